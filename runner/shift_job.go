package runner

import (
	"cmp"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/runner/internal/plan"
)

// jobLog is what is known of one runner's jobs.
type jobLog struct {
	// current is the latest job that began. It is open until its end is reported.
	current Job
	open    bool
	ended   endedJobs
	last    *Outcome
	// unexplained are the failed jobs that await their evidence.
	unexplained []Outcome
	// tail is the evidence for an outcome that comes after the runner's end.
	tail []string
}

// endedJobs holds the IDs of a runner's latest jobs, so that repeats are dropped.
type endedJobs []string

const endedJobsKept = 8

// has reports whether the job has ended. For a runner that serves one job, an
// empty ID can only be that one's.
func (e endedJobs) has(id string, oneJob bool) bool {
	if oneJob && len(e) > 0 && (id == "" || e[len(e)-1] == "") {
		return true
	}
	return id != "" && slices.Contains(e, id)
}

func (e endedJobs) with(id string) endedJobs { return append(e[max(0, len(e)+1-endedJobsKept):], id) }

// over returns j, with the fields that it lacks taken from known.
func (j Job) over(known Job) Job {
	return Job{
		ID: cmp.Or(j.ID, known.ID), Name: cmp.Or(j.Name, known.Name), Project: cmp.Or(j.Project, known.Project),
		Workflow: cmp.Or(j.Workflow, known.Workflow), URL: cmp.Or(j.URL, known.URL),
		RunID: cmp.Or(j.RunID, known.RunID), Attempt: cmp.Or(j.Attempt, known.Attempt), Labels: cmp.Or(j.Labels, known.Labels),
		QueuedAt: cmp.Or(j.QueuedAt, known.QueuedAt), StartedAt: cmp.Or(j.StartedAt, known.StartedAt),
	}
}

func (j Job) mayBe(other Job) bool { return j.ID == "" || other.ID == "" || j.ID == other.ID }

// startJob notes that r is busy with job, which may be the one that it had.
func (sh *shift) startJob(r *record, job Job) {
	if r.Concluded() && r.Doomed() {
		return
	}
	if r.Failing && !r.Killing {
		sh.reprieve(r)
	}
	log := &r.jobs
	resumed := !r.Busy() && (!sh.settings.Reusable || job.ID != "" && job.ID == log.current.ID)
	if log.open && job.mayBe(log.current) && (r.Busy() || resumed) {
		log.current = job.over(log.current)
		r.JobSince, r.Anonymous = log.current.StartedAt, log.current.ID == ""
		return
	}
	sh.closeJob(r)
	if r.Bound && job.StartedAt.IsZero() {
		job.StartedAt = r.instance.StartedAt
	}
	r.JobFound = r.Adopted && !r.WasBusy && !r.wasFree && job.StartedAt.IsZero()
	job.StartedAt = cmp.Or(job.StartedAt, sh.now)
	log.current, log.open, r.diagnosis = job, true, nil
	r.JobSince, r.Anonymous, r.Spent = job.StartedAt, job.ID == "", false
	sh.noteWork(r)
	sh.show(r)
	sh.publishFor(r, Event{Kind: EventJobStarted, Job: &job})
}

// closeJob reports the end of a job whose outcome has not come. It may yet.
func (sh *shift) closeJob(r *record) {
	if log := &r.jobs; log.open {
		log.open, log.last = false, &Outcome{Runner: r.name(), Job: log.current, Result: ResultUnknown}
		sh.publishJobEnd(r, *log.last, nil)
	}
}

// reprieve takes back the giving up of a runner that turns out to work.
func (sh *shift) reprieve(r *record) {
	if r.failed {
		r.diagnosis = nil
	}
	r.Failing, r.failed, r.ConcludedAt, r.RetireTried = false, false, time.Time{}, false
	if r.Why = plan.Staying; r.Stopped() {
		r.Why = plan.WhyStopped
	}
}

func (sh *shift) noteWork(r *record) {
	sh.comeOnline(r)
	if !r.WasBusy && !r.Adopted {
		sh.gate.Worked(r.CreatedAt)
	}
	r.WasBusy, sh.earlyEnds = true, 0
}

// comeFree notes that r has no job. The last one stays open, since its outcome may follow.
func (sh *shift) comeFree(r *record) {
	r.wasFree = true
	if r.Busy() {
		r.LastJobSince, r.JobSince, r.Since = r.JobSince, time.Time{}, sh.now
		r.tries[plan.Retire], r.RetryAt[plan.Retire] = 0, sh.now
	}
}

func (sh *shift) hearOfOutcome(outcome Outcome) {
	if r := sh.byName[outcome.Runner]; r != nil {
		r.touched = sh.tick()
		sh.endJob(r, outcome)
		return
	}
	if !sh.settings.owner.Owns(outcome.Runner) {
		return
	}
	gone := sh.departed[outcome.Runner]
	if gone == nil {
		gone = &epitaph{at: sh.now}
		sh.departed[outcome.Runner] = gone
	}
	if !gone.jobs.has(outcome.Job.ID, !sh.settings.Reusable) {
		gone.jobs = gone.jobs.with(outcome.Job.ID)
		sh.explainJob(&record{instance: Instance{Name: outcome.Runner}}, outcome, nil)
	}
}

// endJob takes in an outcome, once. That of a failed job waits for its evidence.
func (sh *shift) endJob(r *record, outcome Outcome) {
	log, oneJob := &r.jobs, !sh.settings.Reusable
	current := log.open && outcome.Job.mayBe(log.current)
	if log.ended.has(outcome.Job.ID, oneJob && !current) {
		return
	}
	sh.touch(r)
	outcome.Runner, outcome.Result = r.name(), cmp.Or(outcome.Result, ResultUnknown)
	if current {
		outcome.Job, log.open = outcome.Job.over(log.current), false
	}
	if !log.open {
		sh.comeFree(r)
		if r.Presence == plan.PresenceBusy {
			r.Presence = plan.PresenceOnline
		}
		if oneJob {
			r.Spent, r.Since = true, sh.now
		}
	}
	if outcome.Result != ResultCancelled {
		sh.noteWork(r)
	}
	log.ended, log.last, r.OutcomeBy = log.ended.with(outcome.Job.ID), &outcome, time.Time{}
	if outcome.Result == ResultFailed && !r.Concluded() {
		log.unexplained, r.Unexamined = append(log.unexplained, outcome), true
		return
	}
	sh.explainJob(r, outcome, log.tail)
}

// explainJobs reports r's failed jobs, now that their evidence is in.
func (sh *shift) explainJobs(r *record, tail []string) {
	for _, outcome := range r.jobs.unexplained {
		sh.explainJob(r, outcome, tail)
	}
	r.jobs.unexplained, r.Unexamined = nil, false
}

// explainJob reports a job's end. One that failed with its runner shares that diagnosis.
func (sh *shift) explainJob(r *record, outcome Outcome, tail []string) {
	switch {
	case outcome.Result != ResultFailed:
		if outcome.Result == ResultSucceeded {
			sh.lost = streak{}
		}
		sh.publishJobEnd(r, outcome, nil)
	case r.failed:
		sh.publishJobEnd(r, outcome, r.diagnosis)
	default:
		r.diagnosis = diagnoseJob(outcome, r.instance, tail, sh.settings.Rules)
		sh.addFailure(r, outcome.Job, r.diagnosis)
		sh.publishJobEnd(r, outcome, r.diagnosis)
	}
}

func (sh *shift) publishJobEnd(r *record, outcome Outcome, d *Diagnosis) {
	event := Event{Kind: EventJobEnded, Job: &outcome.Job, Result: outcome.Result, Diagnosis: d}
	if d != nil {
		event.Message = d.Message
	}
	sh.publishFor(r, event)
}
