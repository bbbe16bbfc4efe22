package runner

import (
	"fmt"
	"math"
	"slices"

	"github.com/runnerkit/runnerkit/runner/internal/plan"
	"github.com/runnerkit/runnerkit/scaling"
)

// sizing is a shift's latest decision on its size, and what holds that back.
type sizing struct {
	size     plan.Pool
	decision scaling.Decision
	// wantReason is the scaler's reason, with the limit that overruled it.
	wantReason string
	wish       plan.Starts
	overBudget bool

	gate plan.Gate
	// startFault is why the latest start failed, and startErr its error if it had one.
	startFault *Diagnosis
	startErr   *launchError
	// failedJob is the bound job of the latest failed start, if it may be to blame.
	failedJob string
	// earlyEnds counts the runners in a row that ended young, with no job and no known fault.
	earlyEnds int
	proven    bool
	launches  int
	// served holds the bound jobs that need no runner, although the demand still lists them.
	served map[string]bool
}

func (z *sizing) lastStartErr() error {
	if z.startErr == nil {
		return nil
	}
	return z.startErr
}

func (z *sizing) markServed(job string) {
	if z.served == nil {
		z.served = map[string]bool{}
	}
	z.served[job] = true
}

// resize starts and retires runners, toward the size that the scaler wants.
func (sh *shift) resize() {
	if sh.instances.good == 0 {
		return // What it already has is unknown.
	}
	s := sh.settings
	demand, uncovered := sh.countDemand()
	size := plan.Pool{
		Tally: sh.tally, Demand: demand, Load: plan.Estimate(sh.tally, demand),
		Max: s.Max, BoundOnly: s.providerInfo.BoundOnly, Proven: sh.proven,
	}
	scaled := sh.demandClock != 0 && sh.scale(&size)
	if sh.configured != s {
		return // The settings changed while the scaler ran, and another pass follows.
	}
	if !scaled {
		size.Want = sh.size.Want
	}
	sh.size, sh.wish = size, plan.Starts{}
	if scaled && sh.mode == ModeActive && !sh.sweep.clearing {
		sh.wish = size.Wish()
	}

	allowed := min(sh.wish.Total(), size.Room(), sh.gate.Allow(sh.now, sh.tally.Trials))
	if sh.wish.Total() > 0 && sh.now.Before(sh.gate.OpenAt) {
		sh.wakeAt(sh.gate.OpenAt)
	}
	granted := sh.drawOnBudget(allowed)
	starts := sh.wish.Limit(granted.starts)
	for _, job := range sh.inTurn(uncovered)[:starts.Bound] {
		sh.launch(job)
	}
	for range starts.Unbound {
		sh.launch(BoundJob{})
	}
	// Without the demand, nobody knows what is spare.
	sh.shrink(granted, scaled && sh.mode == ModeActive && sh.jobs.failures == 0)
	if granted.starts == 0 && (size.Room() == 0 || sh.overBudget) {
		sh.makeRoom()
	}
}

func (sh *shift) countDemand() (demand plan.Demand, uncovered []BoundJob) {
	demand = plan.Demand{Waiting: sh.demand.Waiting, Running: sh.demand.Running}
	for _, job := range sh.demand.Bound {
		switch r := sh.byJob[job.ID]; {
		case r == nil && !sh.served[job.ID] && job.ID != "":
			if demand.Uncovered++; len(uncovered) < maxLaunches {
				uncovered = append(uncovered, job)
			}
		case r == nil:
		case r.standing.Class == plan.ClassReserved:
			demand.Covered++
		case r.standing.Class == plan.ClassBusy:
			demand.Running++
		}
	}
	return demand, uncovered
}

// inTurn puts the jobs after the one that last failed to start first, while starts
// are tried one at a time. Else a job that can never start would hold up the rest.
func (z *sizing) inTurn(jobs []BoundJob) []BoundJob {
	if !z.gate.OneAtATime() {
		return jobs
	}
	next := slices.IndexFunc(jobs, func(job BoundJob) bool { return job.ID == z.failedJob }) + 1
	return slices.Concat(jobs[next:], jobs[:next])
}

// scale sets the size's Want, and reports whether the scaler answered. It lets go
// of the lock, so that a slow scaler holds up only its own pool.
func (sh *shift) scale(size *plan.Pool) bool {
	s, load := sh.settings, size.Load
	snapshot := scaling.Snapshot{
		Time: sh.now, Waiting: load.Waiting, Busy: load.Busy, Idle: load.Idle, Starting: load.Starting, Previous: sh.decision,
	}
	var decision scaling.Decision
	sh.unlock()
	err := guard("scale", func() error { decision = s.Scaler.Scale(snapshot); return nil })
	sh.lock()
	if sh.setProblem(sourceScaler, err); err != nil {
		return false
	}
	if decision.Recheck.After(snapshot.Time) {
		sh.wakeAt(decision.Recheck)
	}
	want, reason := decision.Want, decision.Reason
	switch {
	case sh.mode == ModeDraining:
		want, reason = 0, "the pool is draining"
	case want > s.Max:
		want, reason = s.Max, fmt.Sprintf("%s; held to the maximum of %d", reason, s.Max)
	case want < s.Min:
		want, reason = s.Min, fmt.Sprintf("%s; raised to the minimum of %d", reason, s.Min)
	}
	if want != sh.size.Want {
		sh.publish(Event{Kind: EventPoolScaled, Desired: want, Message: reason})
	}
	size.Want, size.Capped = want, decision.Capped
	sh.decision, sh.wantReason = decision, reason
	return true
}

// drawOnBudget returns how many of the allowed starts may be made now.
func (sh *shift) drawOnBudget(allowed int) grant {
	s, load := sh.settings, sh.size.Load
	now := min(allowed, maxLaunches-sh.launches)
	if s.Budget == "" {
		sh.overBudget = false
		return grant{starts: now, Share: plan.Share{Runners: math.MaxInt}}
	}
	// A pool claims only what it could start, so that a failing one hogs nothing.
	want := max(load.Busy, min(load.Supply(), sh.size.Want))
	if allowed > 0 || sh.size.OnTrial() {
		want = load.Supply() + allowed
	}
	aboutToLeave := sh.tally.Yielding + sh.tally.Of(plan.ClassLeaving) - int(sh.lingering[plan.Runners])
	g := sh.manager.ledger.draw(sh.now, &sh.account, plan.Claim{
		Priority: s.Priority, Weight: s.Weight, Cost: s.cost(), Lingering: sh.lingering,
		Supply: load.Supply(), Needed: min(want, load.Busy+load.Waiting), Want: want,
		CanYield: s.Reusable && sh.tally.Of(plan.ClassBusy) > 0 && aboutToLeave == 0,
	}, sh.held, now)
	sh.overBudget = g.starts < now
	sh.wakeAt(g.retryAt)
	return g
}

// shrink retires the runners that a limit or the budget has no room for and, if
// the demand is known, those that are not needed.
func (sh *shift) shrink(g grant, demandKnown bool) {
	if !sh.rules.Looked {
		return
	}
	excess, why := sh.size.Load.Supply()-g.Runners, plan.WhyBudget
	surplus := 0
	if demandKnown {
		surplus = sh.size.Surplus()
		if over := sh.size.Excess(); over >= excess {
			excess, why = over, plan.WhyOverLimit
		}
	}
	if free := sh.tally.Of(plan.ClassIdle); surplus > 0 && free > 0 || excess > 0 && free+sh.tally.Of(plan.ClassStarting) > 0 {
		runners := make([]*plan.Runner, len(sh.records))
		for i, r := range sh.records {
			runners[i] = &r.Runner
		}
		departures, due := plan.Shrink(sh.now, runners, surplus, excess, why, sh.settings.IdleTimeout)
		for _, departure := range departures {
			sh.depart(sh.records[departure.Index], plan.Decision{Step: plan.Leave, Why: departure.Why})
		}
		sh.wakeAt(due)
	}
	if g.Yield {
		sh.departOne(plan.WhyBudget, func(r *record) bool { return r.Busy() })
	}
}

// makeRoom retires one runner of a full pool, for a start that none of its runners can stand in for.
func (sh *shift) makeRoom() {
	switch {
	case sh.tally.Of(plan.ClassLeaving)+sh.tally.Yielding > 0 || sh.now.Before(sh.gate.OpenAt):
	case sh.wish.Bound > 0 && sh.size.Load.Idle > sh.demand.Waiting:
		sh.departOne(plan.WhyDisplaced, func(r *record) bool { return !r.Busy() })
	case sh.size.OnTrial() && sh.wish.Total() > 0 && sh.tally.Trials == 0 && sh.gate.Failures == 0:
		if !sh.departOne(plan.WhyOutdated, func(r *record) bool { return r.Outdated && !r.Busy() }) {
			sh.departOne(plan.WhyOutdated, func(r *record) bool { return r.Outdated })
		}
	}
}

// departOne has the oldest fitting runner leave, and reports whether there was one.
func (sh *shift) departOne(why plan.Why, fits func(*record) bool) bool {
	i := slices.IndexFunc(sh.records, func(r *record) bool { return r.Replaceable(sh.rules) && fits(r) })
	if i >= 0 {
		sh.depart(sh.records[i], plan.Decision{Step: plan.Leave, Why: why})
	}
	return i >= 0
}
