package github

import (
	"context"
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
	// A message that came meanwhile may be the newer.
	if now.Statistics != nil && s.pushes == pushes {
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

// demand leaves out the jobs of runners that another controller put in the set.
func (s *scaleSet) demand(owner runner.Owner) runner.Demand {
	s.mu.Lock()
	defer s.mu.Unlock()
	running := max(s.totals.Running, 0)
	waiting := max(s.totals.Assigned-running, 0)
	if s.capacity >= 0 && s.totals.Assigned >= s.capacity {
		// Offers are not the set's jobs, but these wait only because it is full.
		waiting += max(s.totals.Available, 0)
	}
	for name := range s.busy {
		if !owner.Owns(name) {
			running--
		}
	}
	return runner.Demand{Waiting: waiting, Running: max(running, 0)}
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

func (s *scaleSet) setBusy(name string, busy bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if busy && s.busy != nil {
		s.busy[name] = true
	} else {
		delete(s.busy, name)
	}
}
