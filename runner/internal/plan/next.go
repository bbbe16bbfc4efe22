package plan

import (
	"cmp"
	"time"
)

// choice picks a runner's next step. It takes the first that is offered to it and
// is not held back, and otherwise knows how long to wait.
type choice struct {
	*scope
	r *runner

	step   Op
	chosen bool
	// changed says that the runner's course has, so that the choice must be made again.
	changed bool
	// forget says that nothing is left of the runner.
	forget bool
	due    time.Time
	// retrying says that a step which has failed is still needed, and awaitsDemand that an inquiry needs the totals.
	retrying, awaitsDemand bool
}

// choose decides what to do for r now.
func choose(s *scope, r *runner) choice {
	for {
		c := choice{scope: s, r: r}
		if c.run(); !c.changed {
			return c
		}
	}
}

func (c *choice) run() {
	r := c.r
	c.obey()
	switch {
	case r.cutOff(c.scope):
		c.rideOut()
		c.takeLastLook()
	case r.launching() && len(c.Backends) > 1 && !r.steps.doubted && c.reached(r.steps.began.Add(launchPatience)):
		r.backend.list.wanted, r.steps.doubted = true, true
	case r.steps.acting:
	case r.adopted && !c.polled && !r.ended() && (r.instance.Phase == PhaseUnseen || r.registration.presence == PresenceUnseen):
	case r.instance.Phase == PhaseUnseen, r.instance.missing && !r.doomed():
		c.try(Inspect)
	case r.doomed():
		c.tearDown()
	default:
		c.checkDeadlines()
		c.checkHealth()
		c.checkFreshness()
		c.tend()
		c.depart()
	}
}

func (c *choice) done() bool { return c.chosen || c.changed }

func (c *choice) leave(reason Reason) {
	if !c.done() && c.r.leave(c.scope, reason) {
		c.changed = true
	}
}

// reached reports whether a deadline has passed, and otherwise has the runner looked at then.
func (c *choice) reached(deadline time.Time) bool {
	if c.now.Before(deadline) {
		c.due = earliest(c.due, deadline)
		return false
	}
	return true
}

func (c *choice) try(step Op) {
	switch {
	case c.done():
	case c.mode == Discarding && step == Retire && c.r.steps.tries[step] < discardTries && c.reached(c.r.steps.began.Add(time.Second)),
		c.reached(c.r.steps.retryAt(step)):
		c.step, c.chosen = step, true
	default:
		c.retrying = true
	}
}

// confirm has the runner inspected once a deadline has passed, and reports whether that is done.
func (c *choice) confirm(deadline time.Time) bool {
	if !c.reached(deadline) {
		return false
	}
	if c.r.inquiry.inspectedAt.Before(deadline) {
		c.try(Inspect)
		return false
	}
	return true
}

// enforce is [choice.confirm] for a limit that kills, which a provider that
// cannot be asked delays by no more than [lostGrace].
func (c *choice) enforce(deadline time.Time) bool {
	return c.r.steps.tries[Inspect] > 0 && c.reached(deadline.Add(lostGrace)) || c.confirm(deadline)
}

// inquire takes an inquiry one step further, and reports whether it has just proven that the runner has no job.
func (c *choice) inquire() bool {
	q := &c.r.inquiry
	if c.done() || !c.reached(q.notBefore) {
		return false
	}
	if q.opened == 0 {
		q.opened = c.tick()
		// Later rounds make do with the regular reads, which cost nothing more.
		c.demand.poll.wanted = c.demand.poll.wanted || q.rounds < 3 && c.demand.poll.failures == 0
	}
	switch {
	case !c.demand.askedSince(q.opened):
		q.inspected, c.awaitsDemand = 0, true
	case q.inspected < q.opened, c.now.Sub(q.answeredAt) > proofLife:
		c.try(Inspect)
	default:
		doubt := c.r.objection(c.scope)
		if doubt == NoDoubt {
			return true
		}
		q.adjourn(c.scope, doubt)
		c.changed = true
	}
	return false
}

func (c *choice) condemn() { c.r.departure.condemned, c.changed = true, true }

// obey gives the runner the reasons to leave that need no fresh facts.
func (c *choice) obey() {
	r := c.r
	switch {
	case c.mode >= Aborting && !r.doomed():
		c.leave(ReasonAborted)
	case r.leaving() || r.doomed():
	case r.stopped():
		c.leave(ReasonStopped)
	case c.mode == Draining:
		c.leave(ReasonDrained)
	case r.registration.dismissed:
		c.leave(ReasonDismissed)
	}
}

// rideOut is all that is done for a runner whose backend is down: one that never came
// online is deregistered, so that another can take its place. The rest waits for the backend.
func (c *choice) rideOut() {
	r, d := c.r, &c.r.departure
	if r.ended() && !r.adopted && !r.instance.wasLive && !r.end.released && !r.steps.acting {
		c.tearDown() // It never reached its backend, so its job can go elsewhere.
		return
	}
	if r.adopted || r.registration.wasOnline || r.doomed() || r.bound() && c.Provider.Follows {
		return // A command's caller must not see it run twice.
	}
	if !d.stranded {
		if !c.reached(r.strandsAt(c.scope)) {
			return
		}
		// It is the backend that fails, and the pool says so.
		d.stranded = true
		if !r.failing() && r.leave(c.scope, ReasonUnplaced) {
			d.harmless = true
		}
	}
	if !r.steps.acting && !d.retired && !d.mustStop && !c.Provider.Drains && r.instance.Phase < PhaseRunning {
		c.try(Retire)
	}
}

// takeLastLook asks for the list that frees the slot of a runner which may be on its way online.
func (c *choice) takeLastLook() {
	r, list := c.r, &c.registrations
	if lookAt := r.lastLookAt(); !r.registration.wasOnline && classByRegistration(c.scope, r) == classLeaving && c.reached(lookAt) {
		list.wanted = list.wanted || list.began.Before(lookAt)
	}
}

// checkDeadlines heeds the limits that kill.
func (c *choice) checkDeadlines() {
	r := c.r
	switch killAt := r.killAt(c.scope); {
	case r.departure.reason == ReasonJobTimeout:
		if c.reached(killAt) && !c.done() {
			c.condemn()
		}
		return
	case killAt.IsZero() || !c.enforce(killAt):
	case r.stopped():
		c.leave(ReasonGraceOver)
	default:
		c.leave(ReasonOverdue)
	}
	switch {
	case !r.busy() || c.JobTimeout == 0:
	case !c.Reusable || r.jobs.current.ID != "":
		if c.enforce(r.jobs.since.Add(c.JobTimeout)) {
			c.leave(ReasonJobTimeout)
		}
	case r.stopped():
		// One job cannot be told from the next, but since the signal it can have had one only.
		if c.enforce(latest(r.departure.stoppedAt, r.jobs.since).Add(c.JobTimeout)) {
			c.leave(ReasonJobTimeout)
		}
	case !r.leaving() && c.reached(r.jobs.since.Add(c.JobTimeout)):
		c.leave(ReasonLongJob)
	}
}

// checkHealth gives up a runner that cannot work.
func (c *choice) checkHealth() {
	r := c.r
	v, stoppedAt := &r.registration, r.departure.stoppedAt
	giveUp := func(deadline time.Time, reason Reason) {
		if reason.outranks(r.departure.reason) && c.confirm(deadline) {
			c.leave(reason)
		}
	}
	if r.busy() && !r.disputed() && r.inquiry.doubt != NoDoubt && !r.moved(c.scope) {
		r.inquiry.adjourn(c.scope, NoDoubt)
	}
	switch {
	case r.failing() || r.departure.retired:
	case r.moved(c.scope) && v.presence == PresenceAbsent:
		c.leave(ReasonMoved)
	case r.jobs.spent && r.stopped() && v.presence == PresenceOffline:
		giveUp(latest(stoppedAt, v.since).Add(lostGrace), ReasonLost)
	case r.useless():
		giveUp(v.since.Add(lostGrace), ReasonUseless)
	case r.busy() && !c.Provider.Drains:
	case r.instance.Phase == PhaseRunning && r.instance.Problem != nil && !r.busy() && !r.bound() && !r.leaving():
		c.leave(ReasonBroken)
	case v.presence == PresenceOffline && r.testimony.Listening && !r.busy():
		// Its own word counts, until jobs have waited that it does not take.
		if c.awaitsDemand = true; !c.demand.waitingSince.IsZero() {
			giveUp(latest(v.since, c.demand.waitingSince).Add(lostGrace), ReasonLost)
		}
	case v.presence == PresenceOffline:
		giveUp(v.since.Add(lostGrace), ReasonLost)
	case !v.wasOnline && !r.stopped() && cmp.Or(r.instance.Problem.obstacle(), r.testimony.Trouble) != nil && c.sites.offersOther(r.site()):
		giveUp(r.createdAt.Add(min(c.FallbackAfter, c.StartTimeout)), ReasonUnplaced)
		if r.departure.reason == ReasonUnplaced {
			r.site().failed(c.scope, r, r.instance.Problem) // At once, or its replacement would go there too.
		}
	case !v.wasOnline && !r.stopped():
		giveUp(r.createdAt.Add(c.StartTimeout), ReasonNeverOnline)
	case r.bound() && !r.busy():
		giveUp(v.since.Add(c.StartTimeout), ReasonUseless)
	}
}

// checkFreshness replaces the stale runners whose leaving costs no spare. The others wait for their replacements.
func (c *choice) checkFreshness() {
	r := c.r
	if r.site() == nil && r.free() && !r.registration.wasOnline && r.registration.presence == PresencePending {
		c.leave(ReasonOutdated)
	}
	if madeAt := r.registration.madeAt; r.hasOtherCredential(c.scope) && c.demand.seq < madeAt {
		c.demand.poll.refresh(madeAt)
		c.awaitsDemand = true
	}
	if c.MaxAge > 0 && r.replaceable(c.scope) {
		c.reached(r.createdAt.Add(c.MaxAge))
	}
	if reason := r.staleness(c.scope); reason != Staying && r.busy() && (reason != ReasonOutdated || c.proven) {
		c.leave(reason)
	}
}

// tend does the chores of a live runner.
func (c *choice) tend() {
	r := c.r
	// A backend that lags has no log yet. A runner that serves one job is about to exit, which may explain more.
	if len(r.jobs.unexplained) > 0 && r.instance.Phase == PhaseRunning && (c.Reusable || c.reached(r.registration.since.Add(interruptGrace))) {
		c.try(Examine)
	}
	if r.backend.MarksBusy && r.steps.marked != r.busy() && (r.busy() || c.Reusable) {
		c.try(Mark)
	}
	if v := &r.registration; !v.unlistedAt.IsZero() && (v.presence == PresenceUnseen || r.moved(c.scope) || c.reached(v.unlistedAt.Add(unlistedGrace))) {
		c.try(Inspect)
	}
	// The inquiry asks after the job itself, and keeps the doubt in view.
	if r.disputed() && !r.registration.dismissed && (r.moved(c.scope) || c.reached(r.registration.since.Add(doubtPatience))) {
		c.inquire()
	}
}

// depart takes a live runner that is leaving toward its end.
func (c *choice) depart() {
	r, d := c.r, &c.r.departure
	drains, dismissed := r.drainsBySignal(c.scope), r.registration.dismissed
	// These end by themselves, and a signal could only do harm.
	working := r.busy() && !c.Reusable || r.bound() && !r.registration.wasOnline && !r.useless() && !d.stranded
	switch {
	case !r.leaving():
	case d.reason == ReasonJobTimeout:
		if !r.stopped() {
			c.try(Stop)
		}
	case r.stopped() && !d.retired:
		c.awaitExit()
	case !dismissed && (working && !r.failing() || r.busy() && !drains):
	case d.retired:
		if !c.done() && (dismissed || c.inquire()) {
			c.condemn()
		}
	case r.failing() && !r.concluded() && (d.retireTried || r.inquiry.doubt != NoDoubt):
		c.try(Conclude)
	case d.mustStop && (drains || !r.moved(c.scope)):
		c.try(Stop)
	case drains || dismissed || c.reached(r.steps.retryAt(Retire)) && c.inquire():
		c.try(Retire)
	default:
		c.retrying = c.retrying || r.steps.tries[Retire] > 0
	}
}

// awaitExit waits for a signalled runner, but not its whole grace if it can have no job.
func (c *choice) awaitExit() {
	r, d, v := c.r, &c.r.departure, &c.r.registration
	if r.failing() && !r.concluded() {
		c.try(Conclude)
	}
	switch {
	case r.busy():
	case !v.wasOnline:
		if c.reached(d.stoppedAt.Add(strangerGrace)) && c.inquire() {
			c.condemn()
		}
	case v.presence == PresenceAbsent:
		if (r.moved(c.scope) || c.reached(latest(d.stoppedAt, v.since).Add(lostGrace))) && c.inquire() {
			c.condemn()
		}
	case v.presence == PresenceIdle:
		if c.reached(latest(v.since.Add(exitPatience), latest(d.stoppedAt, d.againAt).Add(resignalAfter))) && c.inquire() {
			c.try(StopAgain)
		}
	}
}

// tearDown orders the last steps. The evidence is taken while it exists, and the
// provider is asked before the removal, and again until it has let go.
func (c *choice) tearDown() {
	r, e := c.r, &c.r.end
	switch outlives := r.mayOutlive(c.scope); {
	case outlives && (r.concluded() || e.orphan || r.inquiry.rounds == 0):
		c.awaitLetGo()
	case e.orphan && !r.concluded() && (r.relisted || !r.registration.wasOnline || r.jobs.unconfirmed() && r.registration.presence == PresenceAbsent):
		e.skipReport(c.now)
		c.changed = true
	case !r.concluded() && (r.ended() || r.departure.retireTried):
		c.try(Conclude)
	case !r.departure.retireTried:
		c.step, c.chosen = Retire, true
	case !e.settled:
		if c.mode >= Aborting || c.reached(e.outcomeBy) {
			r.settle(c.scope)
			c.changed = true
		}
	case !e.released:
		c.try(Release)
	case e.finished && e.removed && e.deregistered:
		c.forget = true
	default:
		c.remove()
	}
}

// awaitLetGo holds back all that could end the job of a runner that may outlive its instance.
func (c *choice) awaitLetGo() {
	q := &c.r.inquiry
	if killAt := c.r.killAt(c.scope); !killAt.IsZero() && c.reached(killAt) {
		c.r.letGo(c.scope, true)
		c.changed = true
	} else if c.reached(q.notBefore) {
		c.try(AskProvider)
	}
}

// remove calls the Finish hook while the log exists, and then deletes what is left.
func (c *choice) remove() {
	r, e := c.r, &c.r.end
	if !e.finished {
		c.try(Finish)
	}
	if r.instance.missing && !r.ended() && r.steps.tries[Remove] > 0 {
		c.try(Inspect) // If it has ended, it holds no slot while its removal fails.
	}
	// A live runner holds a slot, or has a job to be killed, and so waits for three tries only.
	hookDone := e.finished || !r.ended() && r.steps.tries[Finish] >= 3
	if hookDone && !e.removed && c.reached(r.keptUntil(c.scope)) {
		c.try(Remove)
	}
	switch {
	case !r.ended() || e.deregistered:
	case c.mode == Discarding && r.steps.tries[Retire] >= discardTries:
		e.deregistered, c.changed = true, !c.chosen
		c.emit(Event{Kind: Abandoned, Text: r.name})
	default:
		c.try(Retire)
	}
}
