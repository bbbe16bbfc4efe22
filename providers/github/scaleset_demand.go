package github

import (
	"context"
	"maps"
	"math"
	"net/http"
	"slices"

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
		s.setTotalsLocked(*now.Statistics)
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
	unknown := !s.listed && s.totals.Running > 0
	s.mu.Unlock()
	if unknown {
		_, err = s.registry.list(ctx, runner.Owner{})
	}
	return err
}

// demand leaves out the running jobs that take none of the pool's slots. The
// waiting jobs of a pool that drains are its successor's.
func (s *scaleSet) demand(owner runner.Owner) runner.Demand {
	drains := s.queue.drains(owner)
	s.mu.Lock()
	defer s.mu.Unlock()
	demand := runner.Demand{Running: max(s.totals.Running-s.slotlessLocked(owner), 0)}
	if drains {
		return demand
	}
	demand.Waiting, demand.Problem = s.totals.waiting(), s.offerProblem
	for _, job := range s.waiting {
		demand.Queue = append(demand.Queue, runner.QueuedJob{Job: job})
	}
	// If more are named than wait, the oldest have gone unheard.
	slices.SortFunc(demand.Queue, byAge)
	demand.Queue = demand.Queue[max(len(demand.Queue)-demand.Waiting, 0):]
	demand.Queue = slices.Clip(demand.Queue[:min(len(demand.Queue), maxQueue)])
	return demand
}

// slotlessLocked counts the jobs on runners that are lost, or are another controller's.
func (s *scaleSet) slotlessLocked(owner runner.Owner) (n int) {
	for name := range s.busy {
		if !s.client.cache.works(owner, name) {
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
	s.setTotalsLocked(totals)
	s.pushes++
}

func (s *scaleSet) setTotalsLocked(totals statistics) {
	s.totals = totals
	if totals.Available <= 0 {
		s.offerProblem = nil
	}
	// The message that took a job off the queue may have gone to another listener.
	if totals.waiting() == 0 {
		clear(s.waiting)
	}
}

func (s *scaleSet) available() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.totals.Available
}

// setOfferProblem reports whether there is something to tell.
func (s *scaleSet) setOfferProblem(problem error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	tell := problem != nil || s.offerProblem != nil
	s.offerProblem = problem
	return tell
}

func (s *scaleSet) setCapacity(capacity int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.capacity = capacity
}

// observeRunners takes in a listing. A message that said that a runner is busy stands while it is listed.
func (s *scaleSet) observeRunners(setID int64, records []record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	busy := map[string]bool{}
	for _, r := range records {
		if started := s.busy[r.name]; r.scaleSet == setID && (r.busy || started) {
			busy[r.name] = started
		}
	}
	if !maps.Equal(s.busy, busy) {
		s.wakeListener()
	}
	s.busy, s.listed = busy, true
}

// noteItem keeps track of which jobs wait, and of which runners are busy.
func (s *scaleSet) noteItem(it item) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch it.MessageType {
	case jobStarted:
		delete(s.waiting, it.key())
		s.busy[it.RunnerName] = true
	case jobCompleted:
		delete(s.waiting, it.key())
		delete(s.busy, it.RunnerName)
	default:
		if len(s.waiting) < maxJobs {
			s.waiting[it.key()] = it.job(s.client.scope)
		}
	}
}
