package github

import (
	"context"
	"maps"
	"math"
	"net/http"

	"github.com/runnerkit/runnerkit/runner"
)

// Demand implements [runner.Provider]. It needs no message session.
func (s *scaleSet) Demand(ctx context.Context, owner runner.Owner) (runner.Demand, error) {
	s.mu.Lock()
	pushes := s.pushes
	s.mu.Unlock()
	var now remoteSet
	err := s.withID(ctx, func(id int64) error {
		return s.client.service.do(ctx, request{operation: "get_scale_set", method: http.MethodGet, path: setPath(id), result: &now})
	})
	if err != nil {
		return runner.Demand{}, err
	}
	s.mu.Lock()
	// A message that came meanwhile may be the newer. GitHub is known to send blank
	// totals; if they are true, the runner that is started meanwhile makes them count.
	if now.Statistics != nil && s.pushes == pushes && (*now.Statistics != statistics{} || s.capacity <= 0 || pushes == 0) {
		s.totals = *now.Statistics
	}
	s.mu.Unlock()
	if err := s.learnBusy(ctx); err != nil {
		return runner.Demand{}, err
	}
	return s.demand(owner), nil
}

// learnBusy finds out whose runners have the running jobs, if nothing has said so yet.
func (s *scaleSet) learnBusy(ctx context.Context) (err error) {
	s.mu.Lock()
	unknown := s.busy == nil && s.totals.Running > 0
	s.mu.Unlock()
	if unknown {
		_, err = s.registry.list(ctx, runner.Owner{})
	}
	return err
}

// demand leaves out the running jobs that take none of the pool's slots.
func (s *scaleSet) demand(owner runner.Owner) runner.Demand {
	s.mu.Lock()
	defer s.mu.Unlock()
	running := max(s.totals.Running, 0)
	waiting := max(s.totals.Assigned-running, 0)
	if s.capacity >= 0 && s.totals.Assigned >= s.limitLocked(owner) {
		// Offers are not the set's jobs, but these wait only because it is full.
		waiting += max(s.totals.Available, 0)
	}
	return runner.Demand{Waiting: waiting, Running: max(running-s.slotlessLocked(owner), 0)}
}

// slotlessLocked counts the jobs on runners that are lost, or are another controller's.
func (s *scaleSet) slotlessLocked(owner runner.Owner) (n int) {
	for name := range s.busy {
		if !s.client.ledger.works(owner, name) {
			n++
		}
	}
	return n
}

// limit returns the most jobs that the set should have. GitHub counts all of them
// against it, so it is the pool's capacity plus those that take no slot.
func (s *scaleSet) limit(owner runner.Owner) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.limitLocked(owner)
}

func (s *scaleSet) limitLocked(owner runner.Owner) int {
	if s.capacity <= 0 {
		return 0
	}
	slotless := s.slotlessLocked(owner)
	return min(s.capacity, math.MaxInt32-slotless) + slotless
}

func (s *scaleSet) wakeListener() {
	select {
	case s.recounts <- struct{}{}:
	default:
	}
}

func (s *scaleSet) push(totals statistics) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.totals = totals
	s.pushes++
}

func (s *scaleSet) setCapacity(capacity int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.capacity = capacity
}

func (s *scaleSet) replaceBusy(busy map[string]bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !maps.Equal(s.busy, busy) {
		s.wakeListener()
	}
	s.busy = busy
}

func (s *scaleSet) setBusy(name string, busy bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if busy && s.busy != nil {
		s.busy[name] = true
	} else {
		delete(s.busy, name)
	}
}
