package fleet

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/api"
	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
	"github.com/runnerkit/runnerkit/examples/runnerd/internal/state"
	"github.com/runnerkit/runnerkit/internal/timers"
	"github.com/runnerkit/runnerkit/runner"
)

// The backends are searched for leftovers rarely, unless there are some.
const (
	sweepInterval     = 5 * time.Minute
	busySweepInterval = 5 * time.Second
	sweepTimeout      = time.Minute
)

// sweeper removes what moved pools have left, and looks for runners of no known pool.
type sweeper struct {
	setup      func() *config.Setup
	remembered func() map[string]state.Pool
	setFormer  func(pool string, former state.Former, left []string)
	logger     *slog.Logger

	// mu allows one sweep at a time. It is taken before the Fleet's.
	mu sync.Mutex
	// found is what the latest sweep could not remove.
	found atomic.Pointer[[]api.Leftover]
}

// run sweeps until ctx ends.
func (s *sweeper) run(ctx context.Context) {
	defer s.found.Store(nil)
	for warned := map[string]bool{}; ; {
		found, complete := s.sweep(ctx)
		for _, l := range found {
			if !warned[l.Pool] {
				warned[l.Pool] = true
				s.logger.Warn(l.Reason, "pool", l.Pool, "runners", len(l.Runners), "command", l.Command)
			}
		}
		pause := sweepInterval
		if len(found) > 0 || !complete {
			pause = busySweepInterval
		}
		if !timers.Sleep(ctx, pause) {
			return
		}
	}
}

func (s *sweeper) sweep(ctx context.Context) (found []api.Leftover, complete bool) {
	ctx, cancel := context.WithTimeout(ctx, sweepTimeout)
	defer cancel()
	s.mu.Lock()
	defer s.mu.Unlock()
	remembered := s.remembered()
	for _, name := range slices.Sorted(maps.Keys(remembered)) {
		for _, former := range remembered[name].Former {
			left := former.Runners
			old, err := s.setup().Restore(former.Settings)
			if err == nil {
				left, err = removeExited(ctx, s.setup(), old, left)
			}
			if s.setFormer(name, former, left); len(left) == 0 {
				continue
			}
			reason := "the pool has moved, and its runners at the old place are removed as they exit"
			if err != nil {
				first, _, _ := strings.Cut(err.Error(), "\n")
				reason = "the pool has moved, and its old place cannot be cleaned: " + first
			}
			found = append(found, api.NewLeftover(name, left, reason))
		}
	}
	refs, err := survey(ctx, s.setup())
	found = append(found, strays(refs, s.setup().File, s.remembered())...)
	s.found.Store(&found)
	return found, err == nil
}

// removeExited removes the named runners of a former pool that no longer run, and returns the others.
func removeExited(ctx context.Context, setup *config.Setup, old runner.Pool, names []string) (left []string, err error) {
	owner := setup.Owner(old.Name)
	for _, name := range names {
		removed, failure := removeIfExited(ctx, old, runner.Ref{Owner: owner, Name: name})
		if err = errors.Join(err, failure); !removed {
			left = append(left, name)
		}
	}
	if len(left) == 0 {
		if err := removeShared(ctx, setup, old); err != nil {
			return names, err
		}
	}
	return left, err
}

func removeIfExited(ctx context.Context, old runner.Pool, ref runner.Ref) (bool, error) {
	r := runner.Runner{Ref: ref, Instance: runner.Instance{Name: ref.Name}, Adopted: true, Ended: true}
	for _, backend := range config.BackendsOf(old) {
		switch instance, err := backend.Lookup(ctx, ref); {
		case errors.Is(err, runner.ErrNotFound):
		case err != nil || instance.Phase < runner.PhaseEnded:
			return false, err
		default:
			r.Instance = instance
		}
	}
	if r.Instance.Exit == nil {
		// No exit was seen, so its node may only be silent.
		registration, err := old.Provider.Lookup(ctx, r)
		if err != nil && !errors.Is(err, runner.ErrNotFound) {
			return false, err
		} else if registration.Presence == runner.PresenceBusy {
			return false, nil
		}
	}
	if answer, err := old.Provider.Retire(ctx, r); answer != runner.RetireRemoved || err != nil {
		return false, err
	}
	for _, backend := range config.BackendsOf(old) {
		if err := backend.Remove(ctx, ref); err != nil {
			return false, err
		}
	}
	return true, nil
}

// removeShared deletes a shared token at a provider that the pool has left.
func removeShared(ctx context.Context, setup *config.Setup, old runner.Pool) error {
	shared := old.Provider.Describe().Sweeper
	if shared == nil || slices.ContainsFunc(setup.Manager.Pools, func(p runner.Pool) bool {
		return p.Name == old.Name && providerPlace(p) == providerPlace(old)
	}) {
		return nil
	}
	// The new place may be the old one by another name, and then has the pool's new runners.
	if registrations, err := old.Provider.List(ctx, setup.Owner(old.Name)); err != nil || len(registrations) > 0 {
		return err
	}
	return shared.Sweep(ctx, runner.SweepRequest{Owner: setup.Owner(old.Name), Final: true})
}
