package plan

import (
	"cmp"
	"iter"
	"slices"
	"time"
)

// Summary is what a pool is doing as a whole, for its reporter to put in words.
type Summary struct {
	// Sized says that the pool knows its demand and its runners.
	Sized bool
	Load  Load
	// Want is the size that the pool wants, for the scaler's reason.
	Want       int
	WantReason string
	// Wished counts the runners that it would start if it could.
	Wished           int
	Full, OverBudget bool
	// Runners counts all that it has, and Working those that are idle or busy.
	Runners, Working int
	// Outdated counts the runners that stay while new settings are on trial, and Trials those starting with them.
	Outdated, Trials int
	Doubted          int

	// Fault is the first of the pool's calls that fails. Stuck is set if it is a runner's step.
	Fault *Fault
	Stuck string
	// Partial says that it only leaves a part out of the demand.
	Partial bool
	// FailedStarts counts those in a row, while the next is likely to fail too, and RetryAt is its time.
	FailedStarts int
	RetryAt      time.Time
	// LaunchFails says that the latest of them failed in a call.
	LaunchFails bool
	// Losses and EarlyEnds count the latest runners in a row that failed, and that ended young without a job.
	Losses, EarlyEnds int
	// Credential is the ID of the pool's shared credential, if it has one.
	Credential string
	// Serving is where the next runner goes, if some place has room and works.
	Serving         *Serving
	Proven, AnyDown bool
}

// Serving names a backend, and says whether it is used with the last good settings.
type Serving struct {
	Backend    string
	RolledBack bool
}

// BackendSummary is the state of one of a pool's backends.
type BackendSummary struct {
	Backend
	// Runners counts those that hold a slot there.
	Runners  int
	Obstacle Obstacle
	// Fault is why its list fails, if it does, and RetryAt when a failing one is probed.
	Fault   *Fault
	RetryAt time.Time
}

// Backends yields the pool's backends, in order.
func (p *Pool) Backends() iter.Seq[BackendSummary] {
	return func(yield func(BackendSummary) bool) {
		for _, b := range p.backends {
			if !yield(BackendSummary{b.Backend, b.tally.slots(), b.current.obstacle(), b.list.fault, b.current.openAt}) {
				return
			}
		}
	}
}

// Summary returns the state of the pool. It changes nothing.
func (p *Pool) Summary(now time.Time) Summary {
	s, z := &p.scope, &p.sizer
	sum := Summary{
		Sized: p.sized(), Load: z.load, Want: z.want, WantReason: z.reason,
		Wished: z.wish.total(), Full: s.tally.slots() >= s.Max, OverBudget: z.overBudget,
		Runners: len(p.roster.runners), Working: s.tally.of(classIdle) + s.tally.of(classBusy),
		Proven: s.proven, AnyDown: s.anyDown, Trials: s.tally.trials, Doubted: s.tally.doubted, Credential: s.demand.Credential,
	}
	if z.onTrial(s) {
		sum.Outdated = s.tally.outdated
	}
	var listFault, watchFault *Fault
	for _, b := range p.backends {
		if !b.down {
			listFault, watchFault = cmp.Or(listFault, b.list.fault), cmp.Or(watchFault, b.watchFault)
		}
	}
	for _, t := range s.sites {
		if t.failures > sum.FailedStarts && (t.recent(now) || sum.Wished > 0 || t.starting > 0) {
			sum.FailedStarts, sum.RetryAt, sum.LaunchFails = t.failures, t.openAt, t.launchFault != nil
		}
		if obstacle := t.obstacle(); obstacle == NoObstacle && sum.Serving == nil && s.sites.usable(t) {
			sum.Serving = &Serving{Backend: t.backend.Name, RolledBack: t.rollsBack}
		}
	}
	sum.Full = sum.Full || len(s.sites) > 0 && !slices.ContainsFunc(s.sites, func(t *site) bool { return t.room() > 0 })
	sum.Fault = cmp.Or(z.fault, s.demand.poll.fault, listFault, s.registrations.fault, p.newsFault, p.watchFault, watchFault,
		p.sweeper.fault, s.demand.Problem)
	sum.Partial = sum.Fault != nil && sum.Fault == s.demand.Problem
	if sum.Fault == nil && p.roster.stuck != nil {
		sum.Fault, sum.Stuck = p.roster.stuckFault, p.roster.stuck.name
	}
	if now.Sub(s.record.lossAt) < problemLife {
		sum.Losses = s.record.losses
	}
	if now.Sub(s.record.earlyEndAt) < problemLife {
		sum.EarlyEnds = s.record.earlyEnds
	}
	return sum
}

// Capacity returns the most runners that the pool can have in all, as its provider should be told.
func (p *Pool) Capacity() int {
	switch {
	case p.scope.mode != Active:
		return 0
	case p.sizer.decision.Capped:
		return p.sizer.want
	default:
		return p.scope.Max
	}
}

// Has reports whether the pool has the named runner.
func (p *Pool) Has(name string) bool { return p.roster.byName[name] != nil }

// Runners yields the pool's runners, oldest first, each with the job that it has.
func (p *Pool) Runners() iter.Seq2[Runner, Job] {
	return func(yield func(Runner, Job) bool) {
		for _, r := range p.roster.runners {
			var job Job
			if r.busy() {
				job = r.jobs.current
			}
			if !yield(r.view(&p.scope), job) {
				return
			}
		}
	}
}
