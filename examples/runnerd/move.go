package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
	"github.com/runnerkit/runnerkit/examples/runnerd/internal/state"
	"github.com/runnerkit/runnerkit/internal/timers"
	"github.com/runnerkit/runnerkit/runner"
)

// movePatience is how long the jobs of a moved pool wait while it drains at its old place.
const movePatience = 8 * time.Second

// move is a pool whose provider or backend has changed place since it last ran.
//
// A Manager cannot run both places at once, since each would take the other's runners
// for remnants. So the pool first drains with its old settings, which removes its idle
// runners and tells the busy ones to leave. It then takes the new settings, and what
// the busy ones leave behind is removed as they exit.
type move struct {
	old      runner.Pool
	settings string
}

func (d *daemon) findMoves(setup *config.Setup) (moves []move) {
	for i, pool := range setup.Manager.Pools {
		settings := d.memory.Pools[pool.Name].Applied
		if settings == "" || settings == setup.File.Pools[i].Settings() {
			continue
		}
		old, err := setup.Restore(settings)
		if err != nil {
			d.logger.Warn("cannot tell whether the pool has moved", "pool", pool.Name, "error", err)
			continue
		}
		left := func(b runner.Backend) bool {
			return !slices.ContainsFunc(config.BackendsOf(pool), func(now runner.Backend) bool { return backendPlace(now) == backendPlace(b) })
		}
		if providerPlace(old) != providerPlace(pool) || slices.ContainsFunc(config.BackendsOf(old), left) {
			moves = append(moves, move{old, settings})
		}
	}
	return moves
}

func providerPlace(pool runner.Pool) string {
	info := pool.Provider.Describe()
	return info.Kind + " " + info.Location
}

func backendPlace(backend runner.Backend) string {
	info := backend.Describe()
	return info.Kind + " " + info.Location
}

// finishMoves gives the moved pools their new settings, once they have drained or patience is over.
func (d *daemon) finishMoves(ctx context.Context, moves []move) {
	if len(moves) == 0 {
		return
	}
	patience, cancel := context.WithTimeout(ctx, movePatience)
	defer cancel()
	status := d.manager.Status()
	draining := func(m move) bool { return status.Mode != runner.ModeActive || status.Pool(m.old.Name).Name != "" }
	for slices.ContainsFunc(moves, draining) && timers.Sleep(patience, 50*time.Millisecond) {
		status = d.manager.Status()
	}
	for _, m := range moves {
		d.manager.ForgetPool(m.old.Name)
		if ctx.Err() == nil && draining(m) {
			d.leaveBehind(ctx, m, status.Pool(m.old.Name))
		}
	}
	setup := d.setup.Load()
	d.update(d.poolsOf(setup))
	if ctx.Err() == nil { // Otherwise the next leader begins again.
		d.record(setup)
		d.memory.save(ctx)
	}
}

// leaveBehind remembers the runners that a moved pool still has at its old place.
func (d *daemon) leaveBehind(ctx context.Context, m move, status runner.PoolStatus) {
	ctx, cancel := context.WithTimeout(ctx, movePatience/2)
	defer cancel()
	found, err := d.instancesOf(ctx, m.old.Name, config.BackendsOf(m.old))
	names := found.names()
	for _, r := range status.Runners {
		names = append(names, r.Name)
	}
	if slices.Sort(names); len(names) == 0 {
		d.logger.Warn("the pool's old place does not answer: remove by hand any runner or token that is left there",
			"pool", m.old.Name, "place", providerPlace(m.old), "reason", status.Reason, "error", err)
		return
	}
	d.memory.Edit(m.old.Name, func(p *state.Pool) {
		p.Former = append(slices.Clip(p.Former), state.Former{Settings: m.settings, Runners: slices.Compact(names)})
	})
}

// removeExited removes the named runners of a former pool that no longer run, and returns the others.
func (d *daemon) removeExited(ctx context.Context, old runner.Pool, names []string) (left []string, err error) {
	owner := d.owner(old.Name)
	for _, name := range names {
		removed, failure := removeIfExited(ctx, old, runner.Ref{Owner: owner, Name: name})
		if err = errors.Join(err, failure); !removed {
			left = append(left, name)
		}
	}
	if len(left) == 0 {
		if err := d.removeShared(ctx, old); err != nil {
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
func (d *daemon) removeShared(ctx context.Context, old runner.Pool) error {
	sweeper := old.Provider.Describe().Sweeper
	if sweeper == nil || slices.ContainsFunc(d.setup.Load().Manager.Pools, func(p runner.Pool) bool {
		return p.Name == old.Name && providerPlace(p) == providerPlace(old)
	}) {
		return nil
	}
	// The new place may be the old one by another name, and then has the pool's new runners.
	if registrations, err := old.Provider.List(ctx, d.owner(old.Name)); err != nil || len(registrations) > 0 {
		return err
	}
	return sweeper.Sweep(ctx, runner.SweepRequest{Owner: d.owner(old.Name), Final: true})
}

func (d *daemon) owner(pool string) runner.Owner {
	return runner.Owner{Manager: d.setup.Load().File.Name, Pool: pool}
}
