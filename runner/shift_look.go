package runner

import (
	"context"
	"time"
)

// looks are a shift's periodic reads. Each is on its own, so that one that fails
// or hangs holds up no other.
type looks struct {
	jobs, registrations, instances look

	demand Demand
	// demandClock is the clock of the demand, or zero while it is unknown.
	demandClock uint64

	sweep sweep
	// unsettled is the clock of the last change that a drain must see confirmed by a look.
	unsettled uint64
	// movedClock voids the looks that began at another location.
	movedClock uint64
}

type look struct {
	running, wanted bool
	// tried says that one has ended, however.
	tried bool
	// good is the clock at which the latest complete one began.
	good     uint64
	next     time.Time
	failures int
}

type sweep struct {
	// clearing says that the running one is final, and would take what a new runner needs.
	running, clearing bool
	// after is the look at the backend that the latest one followed.
	after uint64
	// final is the clock at which the latest final one that worked began.
	final    uint64
	next     time.Time
	failures int
}

func (sh *shift) lookAtProvider() { sh.jobs.wanted, sh.registrations.wanted = true, true }

func (sh *shift) forgetLooks() {
	sh.movedClock = sh.tick()
	sh.demand, sh.demandClock = Demand{}, 0
	for _, l := range []*look{&sh.jobs, &sh.registrations, &sh.instances} {
		*l = look{running: l.running}
	}
}

func (sh *shift) startLooks() {
	s := sh.settings
	startLook(sh, &sh.instances, sourceInstances, s.backend, "list the instances", s.Backend.List, sh.sawInstances)
	startLook(sh, &sh.jobs, sourceDemand, s.provider, "read the demand", s.Provider.Demand, sh.sawDemand)
	startLook(sh, &sh.registrations, sourceRegistrations, s.provider, "list the registrations", s.Provider.List, sh.sawRegistrations)
}

func startLook[T any](
	sh *shift, l *look, from source, calls *service, what string,
	read func(context.Context, Owner) (T, error), saw func(T, uint64),
) {
	if l.running {
		return
	}
	if !l.wanted && sh.now.Before(l.next) {
		sh.wakeAt(l.next)
		return
	}
	l.running, l.wanted = true, false
	began, owner, interval := sh.tick(), sh.settings.owner, sh.manager.lookInterval
	sh.act(func(ctx context.Context) func() {
		seen, err := ask(ctx, calls, what, func(ctx context.Context) (T, error) { return read(ctx, owner) })
		return func() {
			l.running = false
			if began < sh.movedClock {
				return
			}
			l.tried = true
			sh.pruneDeparted(sh.now)
			sh.setProblem(from, err)
			if err != nil {
				l.failures++
				l.next = nextTry(sh.now, l.failures, interval, err)
				return
			}
			l.good, l.failures, l.next = began, 0, sh.now.Add(interval)
			saw(seen, began)
		}
	})
}

func (sh *shift) sawDemand(demand Demand, clock uint64) {
	if clock < sh.demandClock {
		return // News has overtaken the look.
	}
	if demand.Credential != sh.demand.Credential {
		sh.touchAll()
	}
	demand.Waiting, demand.Running = max(0, demand.Waiting), max(0, demand.Running)
	sh.demand, sh.demandClock = demand, clock
	clear(sh.served)
}

func (sh *shift) sawInstances(instances []Instance, began uint64) {
	listed := make(map[*record]bool, len(instances))
	for i := range instances {
		if r := sh.recordOf(instances[i].Name, began); r != nil {
			listed[r] = true
			sh.hearOfInstance(r, instances[i])
		}
	}
	for _, r := range sh.records {
		if !listed[r] && r.countsFor(began) && !r.Ended() {
			r.Missing = true
			sh.touch(r)
		}
	}
}

func (sh *shift) sawRegistrations(registrations []Registration, began uint64) {
	listed := make(map[*record]bool, len(registrations))
	for i := range registrations {
		r := sh.recordOf(registrations[i].Name, began)
		if r == nil || r.quiet {
			continue
		}
		listed[r] = true
		if r.countsFor(began) || !r.WasOnline && registrations[i].Presence >= PresenceOnline {
			sh.observeRegistration(r, registrations[i])
		}
	}
	for _, r := range sh.records {
		if !listed[r] && r.countsFor(began) {
			sh.observeUnlisted(r)
		}
	}
}

// countsFor reports whether a look that began at the given clock can be trusted on r.
func (r *record) countsFor(began uint64) bool { return began > r.touched && !r.Acting }

// recordOf returns the record of a listed name, adopting it if it is the pool's, or nil.
func (sh *shift) recordOf(name string, began uint64) *record {
	if r := sh.byName[name]; r != nil {
		return r
	}
	gone := sh.departed[name]
	if !sh.settings.owner.Owns(name) || gone != nil && gone.clock > began {
		return nil
	}
	r := &record{instance: Instance{Name: name}, registered: true}
	r.Adopted, r.CreatedAt, r.Since = true, sh.now, sh.now
	if gone != nil {
		r.quiet, r.jobs.ended = gone.clock != 0, gone.jobs
	}
	sh.add(r)
	return r
}

// unsettle makes a drain wait for looks that begin from now on.
func (sh *shift) unsettle() { sh.unsettled = sh.tick() }

// empty reports whether a draining pool has no runner, and fresh looks have found none.
func (sh *shift) empty() bool {
	return sh.mode == ModeDraining && len(sh.records) == 0 && sh.settings == sh.configured &&
		min(sh.instances.good, sh.registrations.good) > sh.unsettled
}

func (sh *shift) drained() bool {
	return sh.empty() && (sh.settings.providerInfo.Sweeper == nil || sh.sweep.final > sh.unsettled)
}

// finishDrain asks for the last looks and sweep of a draining pool, and for the
// ordinary sweep of any.
func (sh *shift) finishDrain() {
	if sh.mode == ModeDraining && len(sh.records) == 0 {
		for _, l := range []*look{&sh.instances, &sh.registrations} {
			l.wanted = l.wanted || l.good <= sh.unsettled && l.failures == 0 && !l.running
		}
	}
	sh.startSweep()
	if sh.drained() {
		sh.manager.changed.fire()
	}
}

func (sh *shift) startSweep() {
	s, sw := sh.settings, &sh.sweep
	sweeper, final := s.providerInfo.Sweeper, sh.empty()
	switch {
	case sweeper == nil || sw.running:
		return
	case final && sw.final <= sh.unsettled && sh.now.Before(sw.next):
		sh.wakeAt(sw.next)
		return
	case final && sw.final <= sh.unsettled:
	case sw.after >= sh.instances.good:
		return
	}
	sw.running, sw.clearing, sw.after = true, final, sh.instances.good
	began, req := sh.tick(), SweepRequest{Owner: s.owner, Final: final, Runners: make([]Runner, len(sh.records))}
	for i, r := range sh.records {
		req.Runners[i] = r.view(s)
	}
	sh.act(func(ctx context.Context) func() {
		err := s.provider.do(ctx, "sweep", func(ctx context.Context) error { return sweeper.Sweep(ctx, req) })
		return func() {
			sh.setProblem(sourceSweep, err)
			sw.running, sw.clearing = false, false
			if err != nil {
				sw.failures++
				sw.next = nextTry(sh.now, sw.failures, longestRetry, err)
				return
			}
			sw.failures = 0
			if final {
				sw.final = began
			}
		}
	})
}
