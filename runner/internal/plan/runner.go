package plan

import (
	"cmp"
	"time"
)

// runner is all that decides one runner's fate. Each fact can be learnt again from
// the witnesses, so losing one only delays a step.
type runner struct {
	name string
	// backend is nil while only its registration has been seen.
	backend *backend
	adopted bool
	// relisted marks a name that was removed and then listed again, most likely by a stale list.
	relisted bool
	// probe says that it was started to try a failing site, and is not counted on. skipped says why it is at no earlier one.
	probe   bool
	skipped []Skipped
	// createdAt is on our own clock, unless the runner was adopted.
	createdAt time.Time

	instance     instanceView
	registration registrationView
	testimony    Testimony
	jobs         jobLog

	departure departure
	inquiry   inquiry
	end       teardown
	steps     stepLog
	place     place
}

// departure is how far a runner has come in leaving alive.
type departure struct {
	reason Reason
	since  time.Time
	// mustStop and retired are the provider's answers while it lived.
	mustStop, retired bool
	// stopTried says that a call to signal it has failed, and may have taken effect.
	stopTried bool
	// retireTried says that the provider was asked since the runner began to leave, or ended.
	retireTried bool
	// askedAt is when the provider was last asked to retire it alive.
	askedAt time.Time
	// stoppedAt is when it was marked for its first signal, and againAt when it got another.
	stoppedAt, againAt time.Time
	// condemned says that it may be killed: it is proven to have no job, or its reason kills.
	condemned bool
	// ordered says that its user has told it to drain, which outlasts any other reason.
	ordered bool
	// stranded says that its backend went down before it came online.
	stranded bool
	// harmless says that its reason is no failure after all: an abort found no sign of a job, or it is stranded.
	harmless bool
}

// teardown is how far the last steps of a runner have come.
type teardown struct {
	// orphan says that it is a remnant, of which no instance was ever seen.
	orphan      bool
	concludedAt time.Time
	verdict     Verdict
	failed      bool
	// outcomeBy is until when the final record waits for the outcome of its job.
	outcomeBy time.Time
	// finishBy is until when a failing Finish hook is tried.
	finishBy time.Time

	// settled says that its last job has been accounted for.
	settled, released, finished, removed, deregistered bool
}

func (r *runner) busy() bool      { return r.jobs.busy() }
func (r *runner) bound() bool     { return r.instance.Labels.Job != "" }
func (r *runner) leaving() bool   { return r.departure.reason != Staying }
func (r *runner) stopped() bool   { return !r.departure.stoppedAt.IsZero() }
func (r *runner) ended() bool     { return r.instance.Phase >= PhaseEnded }
func (r *runner) concluded() bool { return !r.end.concludedAt.IsZero() }

// failing reports whether it leaves for a fault.
func (r *runner) failing() bool { return r.departure.reason.fails() && !r.departure.harmless }

// doomed reports whether nothing stands between it and its removal.
func (r *runner) doomed() bool { return r.ended() || r.departure.condemned }

// useless reports whether it lives on, but can get no job.
func (r *runner) useless() bool {
	return r.jobs.spent || r.registration.presence == PresenceAbsent && (r.registration.wasOnline || r.adopted) && !r.busy()
}

// free reports whether it could be picked to leave, as one of a surplus.
func (r *runner) free() bool {
	return r.instance.Phase != PhaseUnseen && !r.doomed() && !r.leaving() && !r.busy() && !r.bound() && !r.useless()
}

func (r *runner) outdated() bool {
	return r.backend != nil && r.site() != &r.backend.current
}

// site returns where it was made, if runners still are.
func (r *runner) site() *site {
	if r.backend == nil {
		return nil
	}
	return r.backend.siteOf(r.instance.Labels.Revision)
}

// cutOff reports whether it is, or may be, on a backend that is down.
func (r *runner) cutOff(s *scope) bool {
	return r.backend == nil && s.anyDown && !r.ended() || r.backend != nil && r.backend.down
}

// strandsAt returns how long a runner whose backend is down is given to come online all the same.
func (r *runner) strandsAt(s *scope) time.Time {
	switch {
	case r.instance.wasLive:
		return r.createdAt.Add(s.FallbackAfter)
	case r.launching():
		return r.createdAt.Add(launchPatience)
	default:
		return r.createdAt
	}
}

// lastLookAt returns when the provider's list is asked whether a runner that was given up on a backend
// that is down has come online after all. It holds its slot until that list has answered.
func (r *runner) lastLookAt() time.Time {
	return latest(r.createdAt, r.departure.since).Add(failedHold)
}

// keptUntil returns until when the instance of a runner that has exited stays, to be read or examined.
func (r *runner) keptUntil(s *scope) time.Time {
	keep := r.instance.Labels.Keep
	if (r.end.failed || r.jobs.lastFailed() && !s.Reusable) && !r.departure.reason.Kills() {
		keep = max(keep, s.KeepFailed)
	}
	if keep == 0 || !r.instance.Exited || s.mode >= Draining {
		return time.Time{}
	}
	return cmp.Or(r.instance.EndedAt, r.instance.endSeenAt).Add(keep)
}

func (r *runner) moveTo(b *backend) {
	if r.backend != nil {
		r.backend.runners--
	}
	if r.backend = b; b != nil {
		b.runners++
	}
}

func (r *runner) grace(s *scope) time.Duration {
	return cmp.Or(r.instance.Labels.StopGrace, s.StopGrace)
}

// replaceable reports whether it could be made to leave now, for a newer runner.
// A busy one that is reusable can, since it may never be seen idle.
func (r *runner) replaceable(s *scope) bool {
	return r.registration.wasOnline && r.instance.Phase != PhaseUnseen && !r.bound() && !r.leaving() && !r.doomed() && !r.useless() &&
		(s.Reusable || !r.busy())
}

// hasOtherCredential reports whether its shared credential is not the one that its provider last named.
// Only a figure from after its registration shows that it is the older of the two.
func (r *runner) hasOtherCredential(s *scope) bool {
	credential := r.instance.Labels.Credential
	return s.credential != "" && credential != "" && credential != s.credential
}

// staleness returns why it is due for replacement, or [Staying].
func (r *runner) staleness(s *scope) Reason {
	switch {
	case s.mode != Active || !r.replaceable(s) || r.cutOff(s):
		return Staying
	case r.outdated():
		return ReasonOutdated
	case r.hasOtherCredential(s) && s.demand.seq > r.registration.madeAt:
		return ReasonOldCredential
	case s.MaxAge > 0 && !s.now.Before(r.createdAt.Add(s.MaxAge)):
		return ReasonAged
	default:
		return Staying
	}
}

// leave gives it a reason to leave, and reports whether that is now its reason.
// Only this and [runner.stay] change that.
func (r *runner) leave(s *scope, reason Reason) bool {
	d := &r.departure
	d.ordered = d.ordered || reason == ReasonOrdered
	if !reason.outranks(d.reason) || !reason.appliesIn(s.mode) || r.ended() {
		return false
	}
	// The reported reason stays once the runner is concluded or proven idle. A reason that kills still condemns it.
	if !r.concluded() && (!d.condemned || reason == ReasonAborted && !r.failing()) {
		d.harmless = reason == ReasonAborted && !r.failing() && (d.condemned || !r.mayHaveJob(s))
		d.reason, d.since = reason, s.now
	} else if d.condemned || !reason.Kills() {
		return false
	}
	// A job over its time limit first gets a signal, so that its runner can report it.
	d.condemned = d.condemned || reason.Kills() && (reason != ReasonJobTimeout || r.concluded())
	return true
}

// stay takes back what was decided in the belief that it had no job, or had lost it.
func (r *runner) stay() {
	d := &r.departure
	d.harmless = false
	if d.reason.Kills() || r.ended() || r.registration.dismissed {
		return
	}
	d.condemned, d.retireTried = false, false
	r.end, r.inquiry = teardown{}, inquiry{}
	switch {
	case d.ordered:
		d.reason = ReasonOrdered
	case !reasons[d.reason].yields:
	case r.stopped() && d.reason.fails():
		d.reason = ReasonStopped
	case d.retired:
		d.reason = ReasonUseless
	case !r.stopped():
		d.reason = Staying
	}
}

func (r *runner) view(s *scope) Runner {
	view := Runner{
		Skipped: r.skipped, RolledBack: r.backend != nil && r.site() == &r.backend.lastGood, CutOff: r.cutOff(s),
		Name: r.name, Labels: r.instance.Labels, Phase: r.instance.Phase, Presence: r.registration.presence,
		State: r.place.state, Reason: r.departure.reason, Doubt: r.place.standing.doubt,
		StoppedAt: r.departure.stoppedAt, KillAt: r.killAt(s), StartFault: r.steps.startFault,
		Adopted: r.adopted, Registered: r.registration.made, WasOnline: r.registration.wasOnline, WasBusy: r.jobs.any, Busy: r.busy(),
		Spent: r.jobs.spent, Orphan: r.end.orphan, Ended: r.ended() && !r.mayOutlive(s), Doomed: r.doomed(), Removed: r.end.removed,
		Killed: r.departure.condemned && r.departure.reason.Kills() || r.inquiry.overruled || s.mode >= Aborting,
		Failed: r.end.failed, JobFailed: r.jobs.lastFailed(),
	}
	if r.backend != nil {
		view.Backend, view.Placed = r.backend.Name, true
	}
	return view
}

// show gives it the state that follows from its facts.
func (r *runner) show(s *scope) {
	var state State
	switch shown := r.place.state; {
	case r.relisted, r.adopted && r.instance.Phase == PhaseUnseen && !r.cutOff(s):
		return
	case r.end.failed:
		state = StateFailed
	case r.concluded(), r.end.orphan && !r.busy():
		state = StateRemoving
	case (r.ended() || r.failing()) && shown != "" && !r.busy() && !r.cutOff(s):
		return // It is not yet known whether it failed.
	case r.leaving() && (!r.failing() || shown == StateDraining || r.cutOff(s)):
		state = StateDraining
	case r.busy():
		state = StateBusy
	case r.jobs.spent && shown != "":
		state = shown
	case r.registration.wasOnline:
		state = StateIdle
	case r.registration.made:
		state = StateStarting
	default:
		state = StateRegistering
	}
	// News can overtake a launch's own report, but subscribers see each runner start.
	if r.place.state == StateRegistering && r.registration.made {
		r.enter(s, StateStarting)
	}
	r.enter(s, state)
}

func (r *runner) enter(s *scope, state State) {
	if previous := r.place.state; state != previous {
		r.place.state = state
		s.emit(Event{Kind: StateChanged, Runner: r.view(s), Previous: previous})
	}
}
