package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/api"
	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
	"github.com/runnerkit/runnerkit/examples/runnerd/internal/state"
	"github.com/runnerkit/runnerkit/runner"
)

// Leftovers returns what the latest sweep found, and the dropped pools that cannot drain.
func (f *Fleet) Leftovers(status runner.Status) (all []api.Leftover) {
	if swept := f.sweeper.found.Load(); swept != nil {
		all = slices.Clone(*swept)
	}
	for _, pool := range status.Pools {
		if pool.Problem != nil && !f.Setup().File.Has(pool.Name) {
			var names []string
			for _, r := range pool.Runners {
				names = append(names, r.Name)
			}
			all = append(all, cannotDrain(pool.Name, names, pool.Problem))
		}
	}
	return all
}

func cannotDrain(pool string, runners []string, err error) api.Leftover {
	return api.NewLeftover(pool, runners, fmt.Sprintf("the pool has left the config, and cannot be drained with its old settings: %v", err))
}

func (f *Fleet) remembered() map[string]state.Pool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return maps.Clone(f.memory.Pools)
}

// setFormer notes which runners are still left at a pool's former place.
func (f *Fleet) setFormer(pool string, former state.Former, left []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.memory.Edit(pool, func(p *state.Pool) {
		p.Former = slices.Clone(p.Former)
		i := slices.IndexFunc(p.Former, func(other state.Former) bool { return slices.Equal(other.Runners, former.Runners) })
		if i >= 0 && len(left) > 0 {
			p.Former[i].Runners = left
		} else if i >= 0 {
			p.Former = slices.Delete(p.Former, i, i+1)
		}
	})
}

// fileBackends returns one backend for each place that the file names.
func fileBackends(setup *config.Setup) []runner.Backend {
	byPlace := map[string]runner.Backend{}
	for _, pool := range setup.Manager.Pools {
		for _, backend := range config.BackendsOf(pool) {
			byPlace[backendPlace(backend)] = backend
		}
	}
	return slices.Collect(maps.Values(byPlace))
}

// survey returns this Manager's runners on the file's backends, whatever their pool.
func survey(ctx context.Context, setup *config.Setup) (own []runner.Ref, err error) {
	for _, backend := range fileBackends(setup) {
		surveyor := backend.Describe().Surveyor
		if surveyor == nil {
			continue
		}
		refs, failure := surveyor.Survey(ctx)
		err = errors.Join(err, failure)
		for _, ref := range refs {
			// A runner's name begins with its pool's, if that is short and plain.
			guess := runner.Owner{Manager: setup.File.Name, Pool: ref.Name[:max(0, strings.LastIndex(ref.Name, "-rk"))]}
			if ref.Owner = cmp.Or(ref.Owner, guess); ref.Owner.Manager == setup.File.Name && ref.Owner.Owns(ref.Name) {
				own = append(own, ref)
			}
		}
	}
	return own, err
}

// strays returns the runners whose pool is neither in the file nor remembered.
func strays(refs []runner.Ref, file *config.File, remembered map[string]state.Pool) (found []api.Leftover) {
	byPool := map[string][]string{}
	for _, ref := range refs {
		if _, known := remembered[ref.Owner.Pool]; !known && !file.Has(ref.Owner.Pool) {
			byPool[ref.Owner.Pool] = append(byPool[ref.Owner.Pool], ref.Name)
		}
	}
	for _, pool := range slices.Sorted(maps.Keys(byPool)) {
		slices.Sort(byPool[pool])
		found = append(found, api.NewLeftover(pool, slices.Compact(byPool[pool]),
			"runners belong to no known pool, and may still take jobs; to drain them, put the pool back in the config and drop it again"))
	}
	return found
}

// CheckLeftovers is doctor's look at the pools that the file no longer has.
func CheckLeftovers(ctx context.Context, setup *config.Setup) (checks []runner.Check) {
	ctx, cancel := context.WithTimeout(ctx, sweepTimeout)
	defer cancel()
	dir, _ := setup.File.StateDirectory() // Without one, nothing is remembered.
	stored, err := storeOf(setup.File, dir).Load(ctx)
	if err != nil {
		checks = append(checks, runner.Check{Name: "the state can be read", Warning: true, Problem: &runner.Diagnosis{
			Cause: runner.CauseInvalidSpec, Message: err.Error(), Hint: "Check stateDir or, with the kubernetes elector, the right to configmaps.",
		}})
	}
	refs, _ := survey(ctx, setup) // Each pool's own checks name a backend that fails.
	found := strays(refs, setup.File, stored.Pools)
	for _, name := range slices.Sorted(maps.Keys(stored.Pools)) {
		for _, former := range stored.Pools[name].Former {
			found = append(found, api.NewLeftover(name, former.Runners, "the pool has moved, and has runners left at its old place"))
		}
		if settings := stored.Pools[name].Applied; settings != "" && !setup.File.Has(name) {
			old, err := setup.Restore(settings)
			if err == nil {
				_, err = old.Provider.List(ctx, runner.Owner{Manager: setup.File.Name, Pool: name})
			}
			if err != nil {
				found = append(found, cannotDrain(name, nil, err))
			}
		}
	}
	for _, l := range found {
		checks = append(checks, runner.Check{Pool: l.Pool, Name: "nothing is left of earlier settings", Warning: true, Problem: l.Diagnosis()})
	}
	return checks
}
