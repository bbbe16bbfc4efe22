package fleet

import (
	"context"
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

func (f *Fleet) findMoves(setup *config.Setup) (moves []move) {
	for i, pool := range setup.Manager.Pools {
		settings := f.memory.Pools[pool.Name].Applied
		if settings == "" || settings == setup.File.Pools[i].Settings() {
			continue
		}
		old, err := setup.Restore(settings)
		if err != nil {
			f.logger.Warn("cannot tell whether the pool has moved", "pool", pool.Name, "error", err)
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
func (f *Fleet) finishMoves(ctx context.Context, moves []move) {
	if len(moves) == 0 {
		return
	}
	patience, cancel := context.WithTimeout(ctx, movePatience)
	defer cancel()
	status := f.manager.Status()
	draining := func(m move) bool { return status.Mode != runner.ModeActive || status.Pool(m.old.Name).Name != "" }
	for slices.ContainsFunc(moves, draining) && timers.Sleep(patience, 50*time.Millisecond) {
		status = f.manager.Status()
	}
	for _, m := range moves {
		f.manager.ForgetPool(m.old.Name)
		if ctx.Err() == nil && draining(m) {
			f.leaveBehind(ctx, m, status.Pool(m.old.Name))
		}
	}
	setup := f.Setup()
	f.update(f.poolsOf(setup))
	if ctx.Err() == nil { // Otherwise the next leader begins again.
		f.record(setup)
		f.memory.save(ctx)
	}
}

// leaveBehind remembers the runners that a moved pool still has at its old place.
func (f *Fleet) leaveBehind(ctx context.Context, m move, status runner.PoolStatus) {
	ctx, cancel := context.WithTimeout(ctx, movePatience/2)
	defer cancel()
	found, err := instancesOf(ctx, f.Setup().Owner(m.old.Name), config.BackendsOf(m.old))
	names := found.names()
	for _, r := range status.Runners {
		names = append(names, r.Name)
	}
	if slices.Sort(names); len(names) == 0 {
		f.logger.Warn("the pool's old place does not answer: remove by hand any runner or token that is left there",
			"pool", m.old.Name, "place", providerPlace(m.old), "reason", status.Reason, "error", err)
		return
	}
	f.memory.Edit(m.old.Name, func(p *state.Pool) {
		p.Former = append(slices.Clip(p.Former), state.Former{Settings: m.settings, Runners: slices.Compact(names)})
	})
}
