package plan

import (
	"cmp"
	"slices"
	"time"
)

// jobLog is what is known of one runner's jobs.
type jobLog struct {
	// current is the latest job that began. It is open until its end is accounted for.
	current Job
	open    bool
	// unannounced says that its start has yet to be reported, since only a list, which may be stale, shows the runner.
	unannounced bool
	// since is when the runner was first seen to have it, on our own clock. It is zero while the runner is free.
	since time.Time
	// watchedSince is the same for the latest job that was seen to begin, even if it has ended.
	watchedSince time.Time
	// freeAt is when the runner last came free, and any says that it has had a job.
	freeAt time.Time
	any    bool
	// spent says that it has served its one job.
	spent bool
	ended endedJobs
	last  *Outcome
	// unexplained are the ends of failed jobs, which await their evidence.
	unexplained []Event
}

func (l *jobLog) busy() bool { return !l.since.IsZero() }

// unconfirmed reports whether nothing but a list shows its job.
func (l *jobLog) unconfirmed() bool { return l.open && l.unannounced }

// finished reports whether the runner is certain to take no further job. One whose job
// was cancelled before it began is spent, as far as sizing goes, and yet may.
func (l *jobLog) finished() bool { return l.spent && (l.last.Result != Cancelled || l.any) }

func (l *jobLog) hasEnded(s *scope, job Job) bool { return l.ended.has(job.ID, !s.Reusable && l.any) }

func (l *jobLog) lastFailed() bool { return !l.open && l.last != nil && l.last.Result == Failed }

func (l *jobLog) latest() Job {
	if l.last != nil && !l.open {
		return l.last.Job
	}
	return l.current
}

// endedJobs holds the IDs of a runner's latest jobs, so that repeats are dropped.
type endedJobs []string

const endedJobsKept = 32

// has reports whether the job has ended. For a runner that serves one job, an
// empty ID can only be that one's.
func (e endedJobs) has(id string, oneJob bool) bool {
	if oneJob && len(e) > 0 && (id == "" || e[len(e)-1] == "") {
		return true
	}
	return id != "" && slices.Contains(e, id)
}

func (e endedJobs) with(id string) endedJobs { return append(e[max(0, len(e)+1-endedJobsKept):], id) }

// startJob notes that a witness says that the runner has job, which may be the one that it had.
func (r *runner) startJob(s *scope, job Job) {
	log := &r.jobs
	if r.relisted || r.ended() && r.concluded() || r.end.settled && r.departure.reason.Kills() || s.ends.awaits(r.name, job.ID) {
		return
	}
	resumed := !r.busy() && (!s.Reusable || job.ID != "" && job.ID == log.current.ID)
	same := log.open && job.mayBe(log.current) && (r.busy() || resumed)
	if !same || !r.busy() || r.failing() && r.registration.presence == PresenceBusy {
		r.stay()
	}
	if same {
		log.current, log.since = job.over(log.current), cmp.Or(log.since, s.now)
		return
	}
	r.closeJob(s)
	log.since = s.now
	// A job that is found under way began at a time that only its service knows.
	found := r.adopted && !log.any && !r.registration.wasFree
	switch startedAt := r.instance.StartedAt; {
	case r.bound() && !startedAt.IsZero():
		job.StartedAt = cmp.Or(job.StartedAt, startedAt)
		if found {
			log.since = earliest(startedAt, s.now)
		}
	case !found:
		job.StartedAt = cmp.Or(job.StartedAt, s.now)
	}
	if !found {
		log.watchedSince = s.now
		s.traffic.begun++
	}
	log.current, log.open, log.spent = job, true, false
	r.noteWork(s)
	log.unannounced = true
	r.announceJob(s)
}

// announceJob reports the start of the runner's job, once it is certain that the runner exists.
func (r *runner) announceJob(s *scope) {
	exists := !r.adopted || r.instance.wasLive || r.instance.Exited || r.cutOff(s) || r.end.orphan && r.inquiry.heldOn
	if log := &r.jobs; log.unconfirmed() && exists {
		log.unannounced = false
		r.show(s)
		s.emit(Event{Kind: JobStarted, Runner: r.view(s), Outcome: Outcome{Job: log.current}})
	}
}

func (r *runner) noteWork(s *scope) {
	r.comeOnline(s)
	if site := r.site(); site != nil && !r.jobs.any && !r.adopted {
		site.worked(r.createdAt)
	}
	r.jobs.any, s.record.earlyEnds = true, 0
}

// comeFree notes that the runner has no job. The last one stays open, since its outcome may follow.
func (r *runner) comeFree(s *scope) {
	r.registration.wasFree = true
	if r.busy() {
		r.jobs.since, r.jobs.freeAt, r.registration.since = time.Time{}, s.now, s.now
		r.steps.reset(Retire)
		if !r.ended() {
			r.inquiry.adjourn(s, NoDoubt)
		}
	}
}

// closeJob ends an open job whose outcome has not come. It may yet.
func (r *runner) closeJob(s *scope) {
	log := &r.jobs
	if !log.open {
		return
	}
	log.open, log.last = false, &Outcome{Runner: r.name, Job: log.current, Result: Unknown}
	log.ended = log.ended.with(log.current.ID)
	endedAt := cmp.Or(r.instance.endSeenAt, s.now)
	if !r.busy() && !log.freeAt.IsZero() {
		endedAt = log.freeAt
	}
	s.ends.postpone(s, Event{Kind: JobEnded, Time: endedAt, Runner: r.view(s), Outcome: *log.last})
}

// endJob takes in an outcome, once. That of a failed job waits for its evidence.
func (r *runner) endJob(s *scope, outcome Outcome) {
	log, oneJob := &r.jobs, !s.Reusable
	outcome.Runner, outcome.Result = r.name, cmp.Or(outcome.Result, Unknown)
	isCurrent := log.open && outcome.Job.ID != "" && outcome.Job.ID == log.current.ID
	if !isCurrent && !slices.Contains(log.ended, outcome.Job.ID) || s.ends.awaits(r.name, outcome.Job.ID) {
		if late, heldBack := s.ends.resolve(outcome); heldBack {
			log.ended = log.ended.with(outcome.Job.ID)
			r.reportEnd(s, late)
			return
		}
	}
	isCurrent = log.open && outcome.Job.mayBe(log.current)
	if log.ended.has(outcome.Job.ID, oneJob && !isCurrent) {
		return
	}
	if isCurrent {
		outcome.Job, log.open = outcome.Job.over(log.current), false
	} else if !r.adopted {
		s.traffic.begun++ // It was too short to be seen.
	}
	if !log.open {
		r.comeFree(s)
		if r.registration.presence == PresenceBusy {
			r.registration.presence = PresenceOnline
		}
		if oneJob {
			log.spent, r.registration.since = true, s.now
		}
	}
	if outcome.Result != Cancelled {
		r.noteWork(s)
	}
	if outcome.Result == Succeeded {
		s.record.losses = 0
	}
	log.ended, log.last, r.end.outcomeBy = log.ended.with(outcome.Job.ID), &outcome, time.Time{}
	r.reportEnd(s, Event{Kind: JobEnded, Runner: r.view(s), Outcome: outcome})
}

func (r *runner) reportEnd(s *scope, end Event) {
	if end.Outcome.Result == Failed && !r.concluded() {
		r.jobs.unexplained = append(r.jobs.unexplained, end)
	} else {
		s.emit(end)
	}
}

// explainJobs reports the runner's failed jobs, now that their evidence is in.
func (r *runner) explainJobs(s *scope) { r.explainFirst(s, len(r.jobs.unexplained)) }

func (r *runner) explainFirst(s *scope, n int) {
	for _, end := range r.jobs.unexplained[:n] {
		end.Runner = r.view(s)
		s.emit(end)
	}
	r.jobs.unexplained = slices.Delete(r.jobs.unexplained, 0, n)
}
