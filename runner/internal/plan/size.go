package plan

import (
	"cmp"
	"slices"
	"time"
)

// Standing is one runner's part in a [Tally].
type Standing struct {
	Class Class
	// Outdated says that it awaits its replacement, and Trial that it is starting
	// with the pool's present settings.
	Outdated, Trial bool
	// Yielding says that it is busy, and leaves after its job.
	Yielding bool
	// Lingering says that it is slow to leave.
	Lingering bool
}

// Standing returns what r adds to its pool's tally.
func (r *Runner) Standing(now time.Time, rules Rules) Standing {
	class := r.Class(now)
	return Standing{
		Class:     class,
		Outdated:  r.Outdated && r.Replaceable(rules),
		Trial:     !r.Outdated && !r.WasOnline && (class == ClassStarting || class == ClassReserved),
		Yielding:  class == ClassBusy && r.Leaving(),
		Lingering: !r.lingersAt.IsZero() && !now.Before(r.lingersAt),
	}
}

// Tally counts a pool's runners.
type Tally struct {
	byClass                    [ClassLeaving + 1]int
	Outdated, Trials, Yielding int
}

// Add counts s n times more. n may be negative.
func (t *Tally) Add(s Standing, n int) {
	t.byClass[s.Class] += n
	if s.Outdated {
		t.Outdated += n
	}
	if s.Trial {
		t.Trials += n
	}
	if s.Yielding {
		t.Yielding += n
	}
}

// Of returns the number of runners in a class.
func (t Tally) Of(class Class) int { return t.byClass[class] }

// Slots returns the number of runners that count toward the pool's maximum.
func (t Tally) Slots() int {
	return t.Of(ClassStarting) + t.Of(ClassIdle) + t.Of(ClassBusy) + t.Of(ClassReserved) + t.Of(ClassLeaving)
}

// Demand is a provider's figures, with its bound jobs counted.
type Demand struct {
	Waiting, Running int
	// Covered counts the bound jobs whose runners are on their way, and Uncovered
	// those that have none.
	Covered, Uncovered int
}

// Load is the best guess at a pool's work.
type Load struct {
	Waiting, Busy, Idle, Starting int
}

// Supply returns the number of runners that have a job, or can take one.
func (l Load) Supply() int { return l.Busy + l.Idle + l.Starting }

// Estimate joins two views that were taken at different times. A runner that is
// busy beyond the running jobs has taken a waiting one; a job that runs beyond
// the busy runners is on one that still looks free.
func Estimate(t Tally, d Demand) Load {
	busy := t.Of(ClassBusy)
	unseen := max(0, d.Running-busy)
	onIdle := min(unseen, t.Of(ClassIdle))
	onStarting := min(unseen-onIdle, t.Of(ClassStarting))
	return Load{
		Waiting:  max(0, d.Waiting-max(0, busy-d.Running)) + d.Covered + d.Uncovered,
		Busy:     busy + onIdle + onStarting,
		Idle:     t.Of(ClassIdle) - onIdle,
		Starting: t.Of(ClassStarting) - onStarting + d.Covered,
	}
}

// Pool is what sizing a pool takes.
type Pool struct {
	Tally  Tally
	Demand Demand
	Load   Load
	// Want is the scaler's figure, kept within the pool's limits.
	Want, Max int
	// Capped makes Want a ceiling.
	Capped    bool
	BoundOnly bool
	// Proven is as in [Rules].
	Proven bool
}

// Starts counts runners to start.
type Starts struct{ Bound, Unbound int }

// Total returns the sum.
func (s Starts) Total() int { return s.Bound + s.Unbound }

// Limit returns at most n of s, bound jobs first.
func (s Starts) Limit(n int) Starts {
	bound := max(0, min(s.Bound, n))
	return Starts{Bound: bound, Unbound: max(0, min(s.Unbound, n-bound))}
}

// OnTrial reports whether outdated runners stay until one replacement has come online.
func (p Pool) OnTrial() bool { return !p.Proven && p.Tally.Outdated > 0 && p.Want > 0 }

// Wish returns the starts that the pool would make if it had the room.
func (p Pool) Wish() Starts {
	// A free runner cannot take a bound job, so it does not count against one.
	wish := Starts{Bound: max(0, min(p.Demand.Uncovered, p.Want-p.Load.Busy-p.Demand.Covered))}
	if p.BoundOnly {
		return wish
	}
	wish.Unbound = max(0, p.Want-p.Load.Supply()-wish.Bound)
	if p.OnTrial() && p.Tally.Trials == 0 && wish.Total() == 0 && p.Load.Supply() == p.Want {
		wish.Unbound = 1
	}
	return wish
}

// Room returns how many more runners the pool's maximum allows.
func (p Pool) Room() int { return max(0, p.Max-p.Tally.Slots()) }

// Surplus returns how many runners the pool has above Want. A trial comes on top of it.
func (p Pool) Surplus() int {
	surplus := p.Load.Supply() - p.Want
	if p.OnTrial() && p.Tally.Trials > 0 {
		surplus--
	}
	return max(0, surplus)
}

// Excess returns how many runners must leave without waiting for the idle timeout.
func (p Pool) Excess() int {
	if p.Capped {
		return p.Surplus()
	}
	return max(0, p.Load.Supply()-p.Max)
}

// Departure is a runner, by its index, that is to leave.
type Departure struct {
	Index int
	Why   Why
}

// Shrink picks the free runners that leave: excess ones at once, for the given
// reason, and the rest of the surplus when outdated or idle for long enough. It
// also returns when to ask again.
func Shrink(now time.Time, runners []*Runner, surplus, excess int, why Why, idleTimeout time.Duration) ([]Departure, time.Time) {
	var free []int
	for i, r := range runners {
		if r.Free() && (r.WasOnline || excess > 0) {
			free = append(free, i)
		}
	}
	slices.SortStableFunc(free, func(a, b int) int {
		return cmp.Or(runners[a].worth()-runners[b].worth(), runners[a].Since.Compare(runners[b].Since))
	})
	var leaving []Departure
	for _, i := range free {
		switch r := runners[i]; {
		case len(leaving) < excess:
			leaving = append(leaving, Departure{i, why})
		case len(leaving) >= surplus:
			return leaving, time.Time{}
		case !r.WasOnline:
		case r.Outdated:
			leaving = append(leaving, Departure{i, WhyOutdated})
		case now.Before(r.Since.Add(idleTimeout)):
			return leaving, r.Since.Add(idleTimeout)
		default:
			leaving = append(leaving, Departure{i, WhySurplus})
		}
	}
	return leaving, time.Time{}
}

// worth orders free runners: the least useful leave first.
func (r *Runner) worth() int {
	switch {
	case !r.WasOnline:
		return 0
	case r.Outdated:
		return 1
	default:
		return 2
	}
}
