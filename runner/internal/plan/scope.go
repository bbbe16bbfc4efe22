package plan

import (
	"math/rand/v2"
	"time"
)

// scope is what the parts of a planner share: the time, the pool's settings and
// totals, and the output.
type scope struct {
	now time.Time
	// seq orders polls against news and actions, which time cannot do exactly.
	seq uint64
	// due is when the next pass is needed although no input has come.
	due    time.Time
	jitter *rand.Rand
	out    Output

	Settings
	conditions
	demand        demandView
	registrations poll
	sites         sites
	// unitCost is the most that one new runner takes from a budget.
	unitCost Amount
	tally    tally
	ends     lateEnds
	record   trackRecord
	traffic  traffic
}

// conditions are the states of a pool that bear on each of its runners.
type conditions struct {
	mode Mode
	// polled says that every list has been tried, so that lookups are no waste.
	polled bool
	// proven says that a runner with the pool's present settings has come online.
	proven bool
	// anyDown says that some backend cannot be reached, while another may be.
	anyDown bool
	// credential is the ID of the current shared credential.
	credential string
}

func (s *scope) tick() uint64 {
	s.seq++
	return s.seq
}

func (s *scope) wakeAt(t time.Time) { s.due = earliest(s.due, t) }

func (s *scope) emit(event Event) {
	if event.Time.IsZero() {
		event.Time = s.now
	}
	s.out.Events = append(s.out.Events, event)
}

func (s *scope) act(action Action) {
	action.Seq = s.tick()
	s.out.Actions = append(s.out.Actions, action)
}

// backoff returns a wait that doubles from half a second with each failure, give or take a quarter.
func (s *scope) backoff(failures int, longest time.Duration) time.Duration {
	if failures < 1 {
		return 0
	}
	wait := min(500*time.Millisecond<<min(failures-1, 16), longest)
	return wait*3/4 + time.Duration(s.jitter.Int64N(int64(wait/2)+1))
}

// retryAt returns when to repeat a call that has failed so many times, last with fault.
func (s *scope) retryAt(failures int, longest time.Duration, fault *Fault) time.Time {
	return latest(s.now.Add(s.backoff(failures, longest)), fault.retryAt())
}

// earliest returns the earlier of two times, where zero means never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
