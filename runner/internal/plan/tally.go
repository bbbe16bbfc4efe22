package plan

import "time"

// class is what a runner counts as when its pool is sized.
type class int

// The classes. All but the first hold a slot.
const (
	classNone class = iota
	classStarting
	classIdle
	classBusy
	// classReserved is a runner that waits for its own bound job.
	classReserved
	// classLeaving is a runner that may still live, and will take no job.
	classLeaving
)

// standing is one runner's part in a [tally].
type standing struct {
	class class
	cost  Amount
	doubt Doubt
	// startingAt is the site at which it is on its way online, and probe says that it only tries that.
	startingAt *site
	probe      bool
	// outdated says that it awaits a replacement with the pool's present settings,
	// and trial that it is starting with those.
	outdated, trial bool
	// stale says that it is idle, and due for replacement.
	stale bool
	// yielding says that it is busy, and leaves after its job.
	yielding bool
	// lingering says that it is slow to leave.
	lingering              bool
	disputed, accountedFor bool
}

// classOf returns what r counts as. One that has ended keeps its class until it is
// concluded, so that a failure slows its replacement.
func classOf(s *scope, r *runner, doubt Doubt) class {
	presence := r.registration.presence
	// Doubt about one runner holds up no other, but a job that some witness still sees does hold a slot.
	unseen := !presence.connected() && (doubt == DoubtMoved || doubt != NoDoubt && !s.now.Before(r.inquiry.doubtSince.Add(doubtHold)))
	corroborated := doubt == DoubtMoved && (r.busy() || r.stopped()) ||
		doubt != DoubtMoved && r.busy() && r.corroborated(s)
	switch {
	case r.end.orphan, r.concluded() && (r.ended() || r.failing() && !s.now.Before(r.end.concludedAt.Add(failedHold))):
		return classNone
	case r.cutOff(s):
		return classByRegistration(s, r)
	case r.end.failed && r.ended(), unseen && !corroborated:
		return classNone
	case r.concluded(), r.useless(), r.moved(s) && presence == PresenceAbsent, r.adopted && r.instance.Phase == PhaseUnseen:
		return classLeaving
	case r.busy():
		return classBusy
	case r.departure.retired, r.registration.dismissed:
		return classLeaving
	case r.bound():
		return classReserved
	case r.leaving() && (!r.failing() || r.departure.reason == ReasonUnplaced):
		return classLeaving
	case r.registration.wasOnline:
		return classIdle
	default:
		return classStarting
	}
}

// classByRegistration is [classOf] for a runner of which only its provider can speak.
func classByRegistration(s *scope, r *runner) class {
	v := &r.registration
	unlisted := !v.unlistedAt.IsZero() || v.presence == PresenceAbsent
	switch {
	case r.ended(), r.jobs.spent:
		return classNone
	case r.busy() && (!unlisted && v.presence != PresenceOffline || r.corroborated(s)):
		return classBusy
	case r.departure.retired, v.wasOnline && (unlisted || !v.presence.connected()):
		return classNone
	case v.wasOnline && r.leaving():
		return classLeaving
	case v.wasOnline:
		return classIdle
	case r.bound() && !r.leaving():
		return classReserved
	case !r.adopted && !r.leaving():
		return classStarting
	case s.registrations.triedAt.Before(r.lastLookAt()):
		return classLeaving // It may be on its way online.
	default:
		return classNone
	}
}

// corroborated reports whether the provider's totals leave a running job for r.
func (r *runner) corroborated(s *scope) bool {
	others := s.tally.of(classBusy)
	if r.place.standing.class == classBusy {
		others--
	}
	return s.demand.Running > others
}

// stand returns what r adds to its pool's tally, and when time alone will change that.
func stand(s *scope, r *runner) (standing, time.Time) {
	doubt, due := r.shownDoubt(s)
	class, stale := classOf(s, r, doubt), r.staleness(s)
	lingersAt := &r.place.lingersAt
	if class != classLeaving {
		*lingersAt = time.Time{}
	} else if lingersAt.IsZero() {
		*lingersAt = s.now.Add(lingerAfter)
	}
	for _, t := range []time.Time{*lingersAt, r.end.concludedAt.Add(failedHold), r.inquiry.doubtSince.Add(doubtHold)} {
		if s.now.Before(t) && class != classNone {
			due = earliest(due, t)
		}
	}
	st := standing{
		class: class, doubt: doubt, outdated: stale == ReasonOutdated, stale: stale != Staying && class == classIdle,
		trial:     !r.outdated() && !r.registration.wasOnline && (class == classStarting || class == classReserved),
		yielding:  class == classBusy && r.leaving(),
		lingering: class == classLeaving && !s.now.Before(*lingersAt),
		disputed:  class == classBusy && r.disputed(), accountedFor: r.accountsForJob(s),
	}
	if class == classStarting || class == classReserved && !r.registration.wasOnline || class == classLeaving && r.departure.reason == ReasonUnplaced && !r.concluded() && !r.departure.stranded {
		st.startingAt, st.probe = r.site(), r.probe && class == classStarting
	}
	if class != classNone && r.backend == nil {
		st.cost = s.unitCost // Its labels cannot be read.
	} else if class != classNone {
		st.cost = AmountOf(1, r.instance.Labels.CPU, r.instance.Labels.Memory)
	}
	return st, due
}

// tally counts runners by their standing.
type tally struct {
	byClass                                                                    [classLeaving + 1]int
	outdated, trials, stale, yielding, disputed, accountedFor, doubted, probes int
	// held is what the runners take from a budget, and lingering the part of those that are slow to leave.
	held, lingering Amount
}

// add counts st n times more. n may be negative.
func (t *tally) add(st standing, n int) {
	count := func(sum *int, counts bool) {
		if counts {
			*sum += n
		}
	}
	count(&t.byClass[st.class], st.class != classNone)
	count(&t.outdated, st.outdated)
	count(&t.trials, st.trial)
	count(&t.probes, st.probe)
	count(&t.stale, st.stale)
	count(&t.yielding, st.yielding)
	count(&t.disputed, st.disputed)
	count(&t.accountedFor, st.accountedFor)
	count(&t.doubted, st.doubt != NoDoubt)
	if t.held = t.held.Plus(st.cost, n); st.lingering {
		t.lingering = t.lingering.Plus(st.cost, n)
	}
}

func (t *tally) of(class class) int { return t.byClass[class] }

// slots returns the number of runners that count toward a maximum.
func (t *tally) slots() int {
	return t.of(classStarting) + t.of(classIdle) + t.of(classBusy) + t.of(classReserved) + t.of(classLeaving)
}

// averageCost returns what a runner that holds a slot takes from a budget, or zero if none does.
func (t *tally) averageCost() (cost Amount) {
	for part := range cost {
		cost[part] = t.held[part] / max(1, t.held[Runners])
	}
	return cost
}

// aboutToLeave counts the runners whose slots will soon be free.
func (t *tally) aboutToLeave() int {
	return t.yielding + t.of(classLeaving) - int(t.lingering[Runners])
}
