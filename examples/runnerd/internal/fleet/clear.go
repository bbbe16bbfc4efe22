package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/api"
	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
	"github.com/runnerkit/runnerkit/runner"
)

// Clear removes now what is left of a dropped or moved pool, and kills any job there.
func (f *Fleet) Clear(ctx context.Context, pool string) (api.Cleared, error) {
	removed, err := f.clear(ctx, pool)
	if err != nil {
		return api.Cleared{}, err
	}
	f.sweeper.sweep(ctx)
	return api.Cleared{Runners: removed, Prefix: f.Setup().Owner(pool).Prefix()}, nil
}

func (f *Fleet) clear(ctx context.Context, pool string) (removed []string, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	setup := f.Setup()
	remembered, known := f.memory.Pools[pool]
	dropped := !setup.File.Has(pool)
	if !dropped && len(remembered.Former) == 0 {
		return nil, fmt.Errorf("pool %q is in the config, and has left nothing behind: use runnerd drain or runnerd abort", pool)
	}
	var backends []runner.Backend
	var former []string
	restore := func(settings string) {
		if old, err := setup.Restore(settings); err == nil {
			backends = append(backends, config.BackendsOf(old)...)
		}
	}
	for _, place := range remembered.Former {
		restore(place.Settings)
		former = append(former, place.Runners...)
	}
	if dropped {
		restore(remembered.Applied)
		backends = append(backends, fileBackends(setup)...)
	}
	found, unlisted := instancesOf(ctx, setup.Owner(pool), backends)
	maps.DeleteFunc(found, func(name string, _ runner.Backend) bool { return !dropped && !slices.Contains(former, name) })
	if !known && len(found) == 0 {
		return nil, errors.Join(fmt.Errorf("nothing is left of a pool %q: runnerd status names what is", pool), unlisted)
	}
	if unlisted != nil {
		// A backend that is gone for good must not keep the pool remembered for good.
		f.logger.Warn("cleared a pool whose backend cannot be listed: remove its runners there by hand", "pool", pool, "error", unlisted)
	}
	for name, backend := range found {
		if err := backend.Remove(ctx, runner.Ref{Owner: f.Setup().Owner(pool), Name: name}); err != nil {
			return nil, fmt.Errorf("remove %s: %w; run the command again", name, err)
		}
		f.logger.Warn("removed a leftover runner on command", "pool", pool, "runner", name)
	}
	if remembered.Former = nil; dropped {
		f.manager.ForgetPool(pool)
		delete(f.memory.Pools, pool)
		delete(f.managed, pool)
	} else {
		f.memory.Pools[pool] = remembered
	}
	f.memory.save(ctx)
	if unlisted != nil {
		return nil, fmt.Errorf("pool %q is forgotten, but a backend could not be listed, so remove its runners there by hand: %w", pool, unlisted)
	}
	return found.names(), nil
}

// instances holds the backend of each runner, by name.
type instances map[string]runner.Backend

func (i instances) names() []string { return slices.Sorted(maps.Keys(i)) }

// instancesOf returns what it could list, even with an error.
func instancesOf(ctx context.Context, owner runner.Owner, backends []runner.Backend) (found instances, err error) {
	found = instances{}
	for _, backend := range backends {
		list, failure := backend.List(ctx, owner)
		err = errors.Join(err, failure)
		for _, instance := range list {
			found[instance.Name] = backend
		}
	}
	return found, err
}
