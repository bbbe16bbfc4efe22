package plan

import "time"

// Step is the next thing to do for a runner.
type Step int

// The steps. Those below Steps call out, and can fail.
const (
	// Confirm looks the runner up, at the backend and then at the provider.
	Confirm Step = iota
	// Examine gathers the evidence of a failed job.
	Examine
	// Mark tells the backend whether the runner is busy.
	Mark
	Retire
	Stop
	StopAgain
	// Conclude gathers evidence, and judges the runner's end.
	Conclude
	// Report hands out the final record.
	Report
	Remove
	// Steps counts those above.
	Steps

	// Wait does nothing until news comes, or the decision's Due.
	Wait
	// Leave has the runner retired without a fault, GiveUp with one, and Kill
	// whatever the provider answers.
	Leave
	GiveUp
	Kill
	// Forget drops a runner of which nothing is left.
	Forget
)

// Decision is a step, with the reason for leaving or the end of a wait.
type Decision struct {
	Step Step
	Why  Why
	Due  time.Time
	// Retrying says that a step which has failed is still needed, and awaits its time.
	Retrying bool
}

// Rules is what a pool asks of each of its runners.
type Rules struct {
	StartTimeout, JobTimeout, MaxAge, KeepFailed time.Duration

	Reusable, MarksBusy bool
	Draining, Aborting  bool
	// Looked says that both lists have been tried, so that lookups are no waste.
	Looked bool
	// Proven says that a runner with the pool's present settings has come online.
	Proven bool
	// JobsWait spares idle runners a rotation, which could else outrun their starts.
	JobsWait bool
}

const (
	// unlistedGrace spares the lookup of a runner that has deregistered and is about to exit.
	unlistedGrace = 10 * time.Second
	// lostGrace is how long a live runner may be offline, or without a registration.
	lostGrace = 2 * time.Minute
	// strangerGrace is the stop grace of a runner that never connected, and so has no job.
	strangerGrace = 30 * time.Second
	// resignalAfter is how long after its signal an idle runner proves that it was lost.
	resignalAfter = 2 * time.Minute
)

// Next decides what to do for r now.
func (r *Runner) Next(now time.Time, rules Rules) Decision {
	c := choice{r: r, now: now, Decision: Decision{Step: Wait}}
	if r.Concluded() && r.Failing {
		c.reached(r.ConcludedAt.Add(failedHold)) // Its class changes then.
	}
	switch {
	case rules.Aborting && !r.Doomed():
		c.decide(Kill, WhyAborted)
	case rules.Draining && !r.Doomed() && !r.Leaving():
		c.decide(Leave, WhyDrained)
	case r.Dismissed && !r.Doomed() && !r.Leaving():
		c.decide(Leave, WhyDismissed)
	case r.Acting:
	case r.Adopted && !rules.Looked && !r.Ended() && (r.Phase == PhaseUnseen || r.Presence == PresenceUnseen):
	case r.Phase == PhaseUnseen, r.Missing && !r.Doomed():
		c.try(Confirm)
	case r.Doomed():
		c.tearDown(rules)
	default:
		c.checkLimits(rules)
		c.checkFreshness(rules)
		c.tend(rules)
	}
	return c.Decision
}

// choice takes the first step offered to it that is not held back, and else
// knows how long to wait.
type choice struct {
	Decision
	r   *Runner
	now time.Time
}

func (c *choice) decide(step Step, why Why) {
	if c.Step == Wait {
		c.Step, c.Why = step, why
	}
}

func (c *choice) reached(deadline time.Time) bool {
	if c.now.Before(deadline) {
		c.Due = Earliest(c.Due, deadline)
		return false
	}
	return true
}

func (c *choice) try(step Step) {
	if c.reached(c.r.RetryAt[step]) {
		c.decide(step, Staying)
	} else {
		c.Retrying = true
	}
}

// limit takes a step at a deadline, but only on facts that are newer than it.
func (c *choice) limit(deadline time.Time, step Step, why Why) {
	switch {
	case !c.reached(deadline):
	case c.r.ConfirmedAt.Before(deadline):
		c.try(Confirm)
	default:
		c.decide(step, why)
	}
}

func (c *choice) checkLimits(rules Rules) {
	r := c.r
	if r.Stopped() {
		c.limit(r.graceBegins().Add(r.Grace), Kill, WhyGraceOver)
		if r.Presence == PresenceAbsent {
			c.limit(latest(r.StoppedAt, r.Since).Add(lostGrace), Kill, r.Why)
		}
		if !r.WasOnline {
			c.limit(r.StoppedAt.Add(strangerGrace), Kill, r.Why)
		}
		if r.Presence == PresenceIdle {
			c.limit(latest(r.Since, latest(r.StoppedAt, r.AgainAt).Add(resignalAfter)), StopAgain, Staying)
		}
	}
	if r.Busy() && rules.JobTimeout > 0 {
		c.checkJobTime(rules)
	}
	switch {
	case r.Failing:
	case r.Spent && r.Stopped() && r.Presence == PresenceOffline:
		c.limit(latest(r.StoppedAt, r.Since).Add(lostGrace), GiveUp, WhyLost)
	case r.useless():
		if !r.Leaving() {
			c.limit(r.Since.Add(lostGrace), Leave, WhyUseless)
		}
	case r.Broken && !r.Busy() && !r.Bound && !r.Leaving():
		c.decide(GiveUp, WhyBroken)
	case r.Presence == PresenceOffline:
		c.limit(r.Since.Add(lostGrace), GiveUp, WhyLost)
	case !r.WasOnline && !r.Stopped():
		c.limit(r.CreatedAt.Add(rules.StartTimeout), GiveUp, WhyNeverOnline)
	case r.Bound && !r.Busy() && !r.Leaving():
		c.limit(r.Since.Add(rules.StartTimeout), Leave, WhyUseless)
	}
}

// graceBegins gives a whole grace also to a job that is known to have begun after
// the signal, which must then have been lost. That holds after the job too, since
// the runner may take another at any moment.
func (r *Runner) graceBegins() time.Time {
	if r.JobFound {
		return r.StoppedAt
	}
	return latest(r.StoppedAt, latest(r.JobSince, r.LastJobSince))
}

func (c *choice) checkJobTime(rules Rules) {
	switch r := c.r; {
	case !rules.Reusable || !r.Anonymous:
		c.limit(r.JobSince.Add(rules.JobTimeout), Kill, WhyJobTimeout)
	case r.Stopped():
		// Since the signal it can have had one job only.
		c.limit(r.StoppedAt.Add(rules.JobTimeout), Kill, WhyJobTimeout)
	case !r.Leaving() && c.reached(r.JobSince.Add(rules.JobTimeout)):
		c.decide(Leave, WhyLongJob)
	}
}

// Replaceable reports whether r could be made to leave now, for a newer runner.
// A busy one that is reusable can, since it may never be seen idle.
func (r *Runner) Replaceable(rules Rules) bool {
	return r.WasOnline && !r.Bound && !r.Leaving() && !r.Doomed() && !r.useless() && (rules.Reusable || !r.Busy())
}

func (c *choice) checkFreshness(rules Rules) {
	r := c.r
	if r.Outdated && r.Free() && r.Presence == PresencePending {
		c.decide(Leave, WhyOutdated)
	}
	switch {
	case !r.Replaceable(rules):
	case r.Outdated && rules.Proven:
		c.decide(Leave, WhyOutdated)
	case r.OldCredential && (r.Busy() || !rules.JobsWait):
		c.decide(Leave, WhyOldCredential)
	case rules.MaxAge > 0 && c.reached(r.CreatedAt.Add(rules.MaxAge)):
		c.decide(Leave, WhyAged)
	}
}

// tend does the chores of a live runner.
func (c *choice) tend(rules Rules) {
	r := c.r
	if r.Unexamined && r.Phase == PhaseRunning { // A backend that lags has no log yet.
		c.try(Examine)
	}
	if rules.MarksBusy && r.Marked != r.Busy() && (r.Busy() || rules.Reusable) {
		c.try(Mark)
	}
	if !r.UnlistedAt.IsZero() && (r.Presence == PresenceUnseen || c.reached(r.UnlistedAt.Add(unlistedGrace))) {
		c.try(Confirm)
	}
	// These end by themselves, and a signal could only do harm.
	working := !r.useless() && (r.Busy() && !rules.Reusable || r.Bound && !r.WasOnline)
	switch {
	case !r.Leaving(), working && !r.Dismissed && !r.Failing:
	case r.Failing && !r.Concluded() && (r.RetireTried || r.Stopped()):
		c.try(Conclude)
	case r.Stopped():
	case r.MustStop:
		c.try(Stop)
	default:
		c.try(Retire)
	}
}

// tearDown orders the last steps. The evidence is taken while it exists, and the
// provider is asked before the removal, and again until it has let go.
func (c *choice) tearDown(rules Rules) {
	switch r := c.r; {
	case r.Orphan && r.Presence == PresenceBusy && !rules.Aborting:
		// It may be at work on a backend that the pool had before.
	case !r.Concluded() && (r.Ended() || r.RetireTried):
		c.decide(Conclude, Staying)
	case !r.RetireTried:
		c.decide(Retire, Staying)
	case !r.Reported:
		if rules.Aborting || c.reached(r.OutcomeBy) {
			c.decide(Report, Staying)
		}
	case r.Removed && r.Deregistered:
		c.decide(Forget, Staying)
	default:
		kept := r.Keep && rules.KeepFailed > 0 && !rules.Draining && !r.Killing && !c.reached(r.EndedAt.Add(rules.KeepFailed))
		if r.Missing && !r.Ended() && !r.RetryAt[Remove].IsZero() {
			c.try(Confirm) // If it has ended, it holds no slot while its removal fails.
		}
		if !r.Removed && !kept {
			c.try(Remove)
		}
		if r.Ended() && !r.Deregistered {
			c.try(Retire)
		}
	}
}
