package plan

import (
	"slices"
	"time"
)

// This file is the rule of evidence. Services lag, skip entries and contradict
// themselves, so no one witness may get a job killed:
//
//  1. A runner has a job if any witness says so, and keeps it until an outcome or its exit.
//  2. Absence proves nothing, and a runner that was not watched from its start may have a job.
//  3. Before anything that could end a job, every witness is asked. Output only ever spares.
//  4. A deadline that kills runs on our own clock or the backend's, never the service's.
//  5. In doubt, wait and say so, for at most the provider's longest job.
//  6. Every kill is a reported failure, unless the runner was proven to have no job.

// Doubt is why a runner is left alone although it would otherwise be removed.
type Doubt int

// The doubts.
const (
	NoDoubt Doubt = iota
	DoubtDisputed
	DoubtTotals
	DoubtUnheard
	DoubtUnlisted
	DoubtMoved
	DoubtUnwatched
	DoubtOutlives
)

// String says it for people.
func (d Doubt) String() string {
	return [...]string{
		DoubtDisputed:  "it took a job that nothing has ended, though its provider no longer shows it as busy",
		DoubtTotals:    "its provider's count of running jobs does not rule that out",
		DoubtUnheard:   "its log cannot be read",
		DoubtUnlisted:  "it still runs, though its provider no longer lists it",
		DoubtMoved:     "it is registered where the pool was before, which cannot be asked from here",
		DoubtUnwatched: "an earlier manager started it, and its provider does not show it as connected",
		DoubtOutlives:  "its backend has lost it, but its provider still hears from it",
	}[d]
}

const (
	// doubtPatience is how long witnesses may disagree, as they do for a moment
	// whenever a job begins or ends, before that is shown.
	doubtPatience = time.Minute
	// doubtHold is how long a runner in doubt holds its slot, if no witness sees it at work.
	doubtHold = lostGrace + time.Minute
	// printLag is how long a runner may take to print that it has a job, which the service gave it before.
	printLag = 3 * time.Second
	// totalsLag is how long a job may be in the service's totals before its runner prints it.
	totalsLag = 15 * time.Second
	// proofLife is how long the answers of an inquiry may be acted on.
	proofLife = 5 * time.Second
	// longestRecheck caps the wait before the witnesses are asked again.
	longestRecheck = 30 * time.Second
)

// inquiry is one round of questions to all the witnesses of a runner. It serves
// one action, and the next needs another.
type inquiry struct {
	// opened is the seq at which the round began, or zero. None begins before notBefore.
	opened    uint64
	notBefore time.Time
	// inspected and inspectedAt are when the latest complete [Inspect] began.
	inspected   uint64
	inspectedAt time.Time
	// answeredAt is when it ended.
	answeredAt time.Time
	// heard says that this Inspect could read the runner's output.
	heard bool
	// rounds counts those in a row that ended in doubt, which was first raised at doubtSince.
	rounds     int
	doubt      Doubt
	doubtSince time.Time
	// heldOn says that the provider has answered that it hears from a runner whose exit nobody saw, and letGo that it no longer does.
	heldOn, letGo bool
	// overruled says that the wait for that was cut short, by the user or by its deadline.
	overruled bool
}

// adjourn ends a round. The next begins later if this one ended in doubt.
func (q *inquiry) adjourn(s *scope, doubt Doubt) {
	q.opened = 0
	if doubt == NoDoubt {
		q.rounds, q.doubt, q.doubtSince, q.notBefore = 0, NoDoubt, time.Time{}, time.Time{}
		return
	}
	if q.rounds++; q.doubt == NoDoubt {
		q.doubtSince = s.now
	}
	q.doubt, q.notBefore = doubt, s.now.Add(s.backoff(q.rounds, longestRecheck))
}

// endsJobByPresence reports whether a provider that shows the runner as free may
// be believed. A reusable runner is then free to be signalled, which kills nothing.
// Its job stays open, and [runner.objection] still heeds it.
func (r *runner) endsJobByPresence(s *scope) bool { return s.Reusable || !r.busy() }

// disputed reports whether it has a job that its provider does not show.
func (r *runner) disputed() bool {
	return r.busy() && r.registration.presence != PresenceBusy && r.registration.presence != PresenceOnline
}

// moved reports whether it is registered at a place that the pool has left.
func (r *runner) moved(s *scope) bool {
	location := r.instance.Labels.Location
	return location != "" && location != s.Provider.Location && !r.registration.known
}

// drainsBySignal reports whether its first signal is certain to spare any job.
func (r *runner) drainsBySignal(s *scope) bool {
	return s.Provider.Drains && (!r.moved(s) || sameKind(r.instance.Labels.Location, s.Provider.Location))
}

// objection returns why a live runner may have a job, or [NoDoubt] if it is proven
// to have none. It holds only just after an inquiry.
func (r *runner) objection(s *scope) Doubt {
	presence, q := r.registration.presence, &r.inquiry
	unlisted := r.registration.unlisted()
	// A whole log with no job in it cannot be a job's forgery.
	silent := q.heard && !r.testimony.Worked && q.doubt != NoDoubt && q.inspectedAt.Sub(q.doubtSince) >= totalsLag
	switch {
	case r.registration.dismissed, r.jobs.finished():
		return NoDoubt
	case r.moved(s) && r.instance.Phase != PhasePending:
		return DoubtMoved
	case r.busy(), r.jobs.open && r.jobs.current.ID != "" && (s.Provider.Watches || s.Provider.Judges):
		return DoubtDisputed
	case r.instance.Phase == PhasePending:
		return NoDoubt
	case presence != PresenceOnline && s.demand.Running > s.tally.accountedFor && !silent:
		return DoubtTotals
	case r.audible(s) && !s.Reusable && !q.heard && (q.doubt == NoDoubt || s.now.Before(q.doubtSince.Add(doubtPatience))):
		return DoubtUnheard
	case r.stopped() && (s.demand.Running > 0 || s.demand.seq < q.opened || r.mayRunBoundJob(s)) && !silent:
		// No refusal of the provider guards a second signal, and another runner may only seem to account for a job.
		return DoubtTotals
	case s.Provider.Drains && unlisted && (r.adopted || r.registration.wasOnline):
		// It would have exited on its signal if it had no job.
		return DoubtUnlisted
	case s.Provider.Drains && r.adopted && !presence.connected():
		return DoubtUnwatched
	case r.adopted && unlisted && (r.instance.Labels.Location == "" || s.now.Before(r.registration.since.Add(lostGrace))):
		// Only the labels can tell a dead registration from one at another place.
		return DoubtUnwatched
	default:
		return NoDoubt
	}
}

// mayRunBoundJob reports whether it may have come online for a job that the provider still lists. The totals leave such a job out.
func (r *runner) mayRunBoundJob(s *scope) bool {
	own := func(job BoundJob) bool { return job.ID == r.instance.Labels.Job }
	return r.bound() && (r.registration.wasOnline || r.registration.unlisted()) && slices.ContainsFunc(s.demand.Bound, own)
}

// mayHaveJob reports whether a kill now, with no inquiry, may cost a job.
func (r *runner) mayHaveJob(s *scope) bool {
	return r.busy() || r.inquiry.doubt != NoDoubt ||
		r.instance.Phase == PhaseRunning && !r.jobs.finished() && s.demand.Running > s.tally.of(classBusy)
}

// accountsForJob reports whether one of the provider's running jobs may be put down to it.
func (r *runner) accountsForJob(s *scope) bool {
	if r.ended() {
		return r.registration.presence == PresenceBusy && (r.inquiry.doubt != NoDoubt || r.steps.tries[Retire] > 0)
	}
	return r.busy() && !r.moved(s) || r.registration.presence == PresenceOnline && !r.jobs.any && !r.departure.retired && !r.testimony.Listening
}

// mayOutlive reports whether a runner that its backend gives as ended may work on,
// as one on a silent node does. Its provider must let go of it first.
func (r *runner) mayOutlive(s *scope) bool {
	v := &r.instance
	neverRan := !r.adopted && !v.wasRunning && !r.registration.wasOnline && (!v.wasLive || r.leaving() || r.steps.startFault != nil)
	if presence := r.registration.presence; r.end.orphan && (presence == PresencePending || presence == PresenceOffline) && r.inquiry.rounds == 0 {
		return false // The list that named it has said all that a lookup could.
	}
	// A provider that follows its runners and cannot drain them knows only what the Manager tells it.
	independent := s.Provider.Drains || !s.Provider.Follows
	return r.ended() && !v.Exited && !neverRan && independent && !r.departure.condemned && !r.inquiry.letGo && s.mode < Aborting
}

// holdsOn reports whether the provider still hears from a runner that may outlive its instance, by the answer that has just come.
func (r *runner) holdsOn(s *scope) bool {
	if r.moved(s) {
		return r.instance.Phase == PhaseEnded // Nobody can say, and a removal may reach it.
	}
	if r.registration.presence == PresencePending && r.instance.Phase == PhaseEnded && r.instance.ran() {
		return r.steps.began.Before(r.instance.endSeenAt.Add(doubtPatience)) // It may be just about to connect.
	}
	// An absence is believed only once it has lasted, or the totals bear it out.
	if v := &r.registration; v.presence == PresenceAbsent && r.busy() && !r.end.orphan {
		return s.now.Before(v.since.Add(lostGrace)) && r.corroborated(s)
	}
	return r.registration.presence.connected() // Even an idle one can take a job at any moment.
}

// killAt returns when the wait for a signalled runner, or for one in doubt, ends.
func (r *runner) killAt(s *scope) time.Time {
	switch d := &r.departure; {
	case d.reason == ReasonJobTimeout:
		return d.since.Add(interruptGrace)
	case r.stopped() && !r.ended():
		// A job that began after the signal shows that it was lost, and gets a whole grace.
		return latest(d.stoppedAt, r.jobs.watchedSince).Add(r.grace(s))
	case r.inquiry.doubt != NoDoubt:
		return latest(r.inquiry.doubtSince, r.jobs.since).Add(max(s.Provider.LongestJob, r.grace(s)))
	default:
		return time.Time{}
	}
}

// shownDoubt returns the doubt that has lasted long enough to be shown, or else when it will have.
func (r *runner) shownDoubt(s *scope) (Doubt, time.Time) {
	q := &r.inquiry
	if q.doubt == NoDoubt || r.departure.condemned {
		return NoDoubt, time.Time{}
	}
	if shownAt := q.doubtSince.Add(doubtPatience); s.now.Before(shownAt) && q.doubt != DoubtMoved {
		return NoDoubt, shownAt
	}
	return q.doubt, time.Time{}
}
