package plan

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/scaling"
)

// maxLaunches bounds the launches under way in one pool.
const maxLaunches = 256

// Load is the best guess at a pool's work.
type Load struct {
	Waiting, Busy, Idle, Starting int
}

// Supply returns the number of runners that have a job, or can take one.
func (l Load) Supply() int { return l.Busy + l.Idle + l.Starting }

// boundJobs counts the jobs that need a runner of their own.
type boundJobs struct {
	// running have begun, covered have a runner on its way, and uncovered have none.
	running, covered, uncovered int
	// next are the first of the uncovered ones.
	next []BoundJob
}

func countBound(demand *demandView, byJob map[string]*runner) boundJobs {
	jobs := boundJobs{uncovered: demand.MoreBound}
	for _, job := range demand.Bound {
		switch r := byJob[job.ID]; {
		case r == nil && !demand.served[job.ID] && job.ID != "":
			if jobs.uncovered++; len(jobs.next) < maxLaunches {
				jobs.next = append(jobs.next, job)
			}
		case r == nil:
		case r.place.standing.class == classReserved:
			jobs.covered++
		case r.place.standing.class == classBusy:
			jobs.running++
		}
	}
	return jobs
}

// estimate joins two views that were taken at different times. A runner that is
// busy beyond the running jobs has taken a waiting one; a job that runs beyond
// the busy runners is on one that still looks free.
func estimate(t *tally, demand Demand, bound boundJobs) Load {
	busy, running := t.of(classBusy), demand.Running+bound.running
	unseen := max(0, running-busy)
	onIdle := min(unseen, t.of(classIdle))
	onStarting := min(unseen-onIdle, t.of(classStarting)-t.probes)
	return Load{
		Waiting:  max(0, demand.Waiting-max(0, busy-t.disputed-running)) + bound.covered + bound.uncovered,
		Busy:     busy + onIdle + onStarting,
		Idle:     t.of(classIdle) - onIdle,
		Starting: t.of(classStarting) - t.probes - onStarting + bound.covered,
	}
}

// sizer starts and retires runners, toward the size that the scaler wants.
type sizer struct {
	account *Account
	newName func() string

	bound boundJobs
	load  Load
	// decision is the scaler's latest, and fresh says that it answers the present load.
	decision scaling.Decision
	fresh    bool
	fault    *Fault
	// want is its figure within the pool's limits, for the given reason.
	want   int
	reason string
	// wish is what the pool would start if it had the room.
	wish       starts
	overBudget bool
	// limited says that the pool is smaller than its scaler wants, and cannot grow.
	limited bool
}

// starts counts runners to start.
type starts struct{ bound, unbound int }

func (s starts) total() int { return s.bound + s.unbound }

func (z *sizer) survey(s *scope, ro *roster) scaling.Snapshot {
	z.bound, z.fresh = countBound(&s.demand, ro.byJob), false
	for i, job := range z.bound.next {
		// A job that can never fit would block the queue. It is granted the usual size, so that its launch refuses it.
		if cost := job.cost(s.unitCost); cost != s.unitCost && !z.account.couldHold(cost) {
			z.bound.next[i].CPU, z.bound.next[i].Memory = 0, 0
		}
	}
	z.load = estimate(&s.tally, s.demand.Demand, z.bound)
	return scaling.Snapshot{
		Time: s.now, Waiting: z.load.Waiting, Busy: z.load.Busy, Idle: z.load.Idle, Starting: z.load.Starting,
		Arrived: s.traffic.arrived(s.now, z.load.Waiting+z.load.Busy-s.tally.of(classBusy)), StartTime: s.traffic.startTime, Limited: z.limited, Previous: z.decision,
	}
}

func (z *sizer) take(s *scope, scaled Scaled) {
	if z.fault = scaled.Fault; z.fault != nil {
		return
	}
	want, reason := scaled.Decision.Want, scaled.Decision.Reason
	switch {
	case s.mode >= Draining:
		want, reason = 0, "the pool is draining"
	case want > s.Max:
		want, reason = s.Max, fmt.Sprintf("%s; held to the maximum of %d", reason, s.Max)
	case want < s.Min:
		want, reason = s.Min, fmt.Sprintf("%s; raised to the minimum of %d", reason, s.Min)
	}
	if want != z.want {
		s.emit(Event{Kind: Resized, Want: want, Text: reason})
	}
	if scaled.Decision.Recheck.After(s.now) {
		s.wakeAt(scaled.Decision.Recheck)
	}
	s.traffic.told = s.traffic.seen
	z.decision, z.fresh, z.want, z.reason = scaled.Decision, true, want, reason
}

// onTrial reports whether outdated runners stay until one replacement has come online.
func (z *sizer) onTrial(s *scope) bool { return !s.proven && s.tally.outdated > 0 && z.want > 0 }

// stale counts the idle runners that wait for a replacement to come online.
func (z *sizer) stale(s *scope) int {
	if z.onTrial(s) {
		return 1
	}
	return min(s.tally.stale, z.load.Idle)
}

func (z *sizer) room(s *scope) int {
	most := s.Max
	if z.decision.Capped {
		most = min(most, z.want+s.tally.slots()-z.load.Supply())
	}
	return max(0, most-s.tally.slots())
}

func (z *sizer) makeWish(s *scope) starts {
	// A free runner cannot take a bound job, so it does not count against one.
	wish := starts{bound: max(0, min(len(z.bound.next), z.want-z.load.Busy-z.bound.covered))}
	if s.Provider.BoundOnly {
		return wish
	}
	lacking := z.want - z.load.Supply() - wish.bound
	switch next := s.sites.working(s); {
	case z.onTrial(s) && next != nil && next.rollsBack:
		s.sites.skip(s, next) // The trial is left to a probe.
	case !z.onTrial(s), s.tally.trials == 0 && wish.bound == 0 && lacking == 0:
		lacking += z.stale(s)
	}
	wish.unbound = max(0, lacking)
	return wish
}

// resize acts on the latest decision. mayStart is false while a start would be harmed.
func (z *sizer) resize(s *scope, ro *roster, mayStart bool) {
	z.wish = starts{}
	allowed, mayStart := 0, mayStart && z.fresh && s.mode == Active
	if mayStart {
		z.wish = z.makeWish(s)
	}
	room := z.room(s)
	if z.wish.bound > 0 {
		room = max(0, s.Max-s.tally.slots())
	}
	if z.wish.total() > 0 {
		allowed = min(z.wish.total(), room, s.sites.allow(s))
	}
	// A probe comes on top of what the jobs need, so that none waits for it.
	probed, overdue := s.sites.toProbe(s)
	extra := 0
	if probed != nil && mayStart && !s.Provider.BoundOnly && s.tally.slots()+allowed < s.Max && !z.decision.Capped {
		extra = 1
	}
	cost, alike := z.nextCost(s)
	ready := min(allowed, maxLaunches-ro.launching, alike)
	if alike < math.MaxInt {
		extra = 0
	}
	grant := z.drawOnBudget(s, cost, allowed+extra, ready+extra)
	if grant.Starts == alike {
		s.wakeAt(s.now) // The jobs of the next size get a grant of their own.
	}
	z.overBudget, z.limited = grant.Starts < ready, grant.Starts < z.wish.total() || z.want < z.decision.Want || z.decision.Capped || s.mode != Active
	for i := range grant.Starts {
		site, job := s.sites.next(s), BoundJob{}
		if i == ready || i == ready-1 && overdue && grant.Starts == ready {
			site = probed
		}
		if site == nil || site.allows(s) == 0 {
			break
		}
		if i < min(z.wish.bound, ready) {
			job = z.nextBound(&site.throttle)
		}
		z.launch(s, ro, site, job, i == ready)
	}
	if s.polled {
		z.shrink(s, ro, grant.Share)
	}
	if next := s.sites.next(s); grant.Starts == 0 && z.wish.total() > 0 && (z.room(s) == 0 || z.overBudget) && next != nil {
		z.makeRoom(s, ro, next)
	} else if z.wish.total() > 0 && !slices.ContainsFunc(s.sites, func(t *site) bool { return t.obstacle() != ObstacleFull }) {
		z.makeRoom(s, ro, s.sites[0])
	}
}

// nextCost returns what the next start takes from a budget, and how many in a row take just that.
func (z *sizer) nextCost(s *scope) (cost Amount, alike int) {
	jobs := z.bound.next[:z.wish.bound]
	if len(jobs) == 0 {
		return s.unitCost, math.MaxInt
	}
	cost = jobs[0].cost(s.unitCost)
	switch i := slices.IndexFunc(z.bound.next, func(job BoundJob) bool { return job.cost(s.unitCost) != cost }); {
	case i >= 0 && slices.ContainsFunc(s.sites, func(t *site) bool { return t.oneAtATime() }):
		return s.unitCost, math.MaxInt // Jobs take turns then, so any may be next.
	case i >= 0:
		return cost, i
	case cost != s.unitCost:
		return cost, len(jobs)
	default:
		return cost, math.MaxInt
	}
}

// nextBound takes the oldest uncovered job or, while starts are tried one at a time,
// the one after that which last failed. So a job that can never start holds up no other.
func (z *sizer) nextBound(t *throttle) BoundJob {
	jobs, i := z.bound.next, 0
	if t.oneAtATime() {
		i = (slices.IndexFunc(jobs, func(job BoundJob) bool { return job.ID == t.failedJob }) + 1) % len(jobs)
	}
	job := jobs[i]
	jobs[i] = jobs[0]
	z.bound.next = jobs[1:]
	return job
}

func (z *sizer) launch(s *scope, ro *roster, site *site, job BoundJob, probe bool) {
	b := site.backend
	r := &runner{
		name: z.newName(), createdAt: s.now, probe: probe, skipped: s.sites.skip(s, site),
		registration: registrationView{presence: PresencePending, since: s.now},
		steps:        stepLog{acting: true, step: Launch, began: s.now, demandSeq: s.demand.seq},
	}
	revision, cost := b.Revision, b.Cost
	if site.rollsBack {
		revision, cost = b.LastGood, b.LastGoodCost
	}
	cost = job.cost(cost)
	r.instance.Labels = Labels{
		Revision: revision, Job: job.ID, StopGrace: s.StopGrace, Location: s.Provider.Location, Backend: b.Name,
		CPU: float64(cost[MilliCPU]) / 1000, Memory: cost[Memory], Metadata: s.metadataFor(job),
	}
	r.moveTo(b)
	ro.add(r)
	ro.launching++
	st, _ := stand(s, r)
	ro.recount(s, r, st)
	s.act(Action{Op: Launch, Backend: b.Name, Runner: r.view(s)})
}

// drawOnBudget returns the pool's share, and how many of the ready starts may be made.
func (z *sizer) drawOnBudget(s *scope, cost Amount, allowed, ready int) Grant {
	load := z.load
	// A pool claims only what it could start, so that a failing one hogs nothing.
	want := max(load.Busy, min(load.Supply(), z.want))
	if allowed > 0 || z.stale(s) > 0 {
		want = load.Supply() + allowed
	}
	grant := z.account.draw(s.now, Claim{
		Priority: s.Priority, Weight: s.Weight, Cost: cost, SupplyCost: s.tally.averageCost(), Lingering: s.tally.lingering,
		Supply: load.Supply(), Needed: min(want, load.Busy+load.Waiting), Want: want,
		CanYield: s.Reusable && s.tally.of(classBusy) > 0 && s.tally.aboutToLeave() == 0,
	}, s.tally.held, ready)
	s.wakeAt(grant.RetryAt)
	return grant
}

// shrink retires the runners that a limit or the budget has no room for and, if
// the demand is known, those that are not needed or have been replaced.
func (z *sizer) shrink(s *scope, ro *roster, share Share) {
	load := z.load
	excess, reason := load.Supply()-share.Runners, ReasonBudget
	surplus, replaced := 0, 0
	if z.fresh && s.mode == Active && s.demand.poll.failures == 0 {
		surplus = load.Supply() - z.want - z.stale(s)
		if s.tally.stale > 0 {
			replaced = load.Busy + load.Idle - z.want
		}
		limit := s.Max
		if z.decision.Capped {
			// A replacement on its way is no excess. If it were sent away, the next pass would start another.
			limit = min(s.Max, z.want+min(z.stale(s), s.tally.of(classStarting)))
		}
		if over := load.Supply() - limit; over >= excess {
			excess, reason = over, ReasonOverLimit
		}
	}
	if idle := s.tally.of(classIdle); max(surplus, replaced) > 0 && idle > 0 || excess > 0 && idle+s.tally.of(classStarting) > 0 {
		for _, r := range leastUsefulFirst(s, ro) {
			stale, idleUntil := r.staleness(s), r.registration.since.Add(s.IdleTimeout)
			switch {
			case excess > 0:
				z.send(s, ro, r, reason)
				excess, surplus, replaced = excess-1, surplus-1, replaced-1
			case !r.registration.wasOnline:
			case stale != Staying && replaced > 0:
				z.send(s, ro, r, stale)
				replaced--
			case stale != Staying || surplus <= 0 || s.tally.stale > 0:
			case s.now.Before(idleUntil):
				s.wakeAt(idleUntil)
			default:
				z.send(s, ro, r, ReasonSurplus)
				surplus--
			}
		}
	}
	if share.Yield {
		z.sendOldest(s, ro, 1, ReasonBudget, (*runner).busy)
	}
}

// leastUsefulFirst returns the free runners: those not yet online, the stale ones, and then those idle longest.
func leastUsefulFirst(s *scope, ro *roster) []*runner {
	worth := func(r *runner) int {
		switch {
		case !r.registration.wasOnline:
			return 0
		case r.place.standing.stale:
			return 1
		default:
			return 2
		}
	}
	free := slices.DeleteFunc(slices.Clone(ro.runners), func(r *runner) bool { return !r.free() || r.moved(s) || r.cutOff(s) || r.place.standing.probe })
	slices.SortStableFunc(free, func(a, b *runner) int {
		return cmp.Or(worth(a)-worth(b), time.Time.Compare(a.registration.since, b.registration.since))
	})
	return free
}

// makeRoom retires runners of a full pool, for starts that none of its runners can stand in for.
func (z *sizer) makeRoom(s *scope, ro *roster, next *site) {
	isStale := func(r *runner) bool { return r.place.standing.stale }
	switch {
	case s.tally.aboutToLeave() > 0:
	case z.wish.bound > 0 && z.load.Idle > s.demand.Waiting:
		z.sendOldest(s, ro, 1, ReasonDisplaced, func(r *runner) bool { return !r.busy() })
	case s.tally.trials > 0 || next.failures > 0 || next.rollsBack:
	case z.onTrial(s):
		if z.sendOldest(s, ro, 1, ReasonOutdated, isStale) == 0 {
			z.sendOldest(s, ro, 1, ReasonOutdated, (*runner).outdated)
		}
	case s.demand.Waiting == 0:
		// A quarter at a time, so that most spares are always at hand.
		z.sendOldest(s, ro, max(1, z.load.Idle/4), Staying, isStale)
	}
}

// sendOldest has up to n fitting runners leave, for the given reason or else their staleness.
func (z *sizer) sendOldest(s *scope, ro *roster, n int, reason Reason, fits func(*runner) bool) (sent int) {
	for _, r := range ro.runners {
		if sent < n && r.replaceable(s) && fits(r) {
			z.send(s, ro, r, cmp.Or(reason, r.staleness(s)))
			sent++
		}
	}
	return sent
}

func (*sizer) send(s *scope, ro *roster, r *runner, reason Reason) {
	r.leave(s, reason)
	ro.touch(r)
}
