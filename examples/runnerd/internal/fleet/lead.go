package fleet

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
	"github.com/runnerkit/runnerkit/examples/runnerd/internal/state"
	"github.com/runnerkit/runnerkit/internal/timers"
	"github.com/runnerkit/runnerkit/runner"
)

const (
	// tendInterval is how soon the state follows the end of a drain, or a failed write.
	tendInterval = time.Second
	// resaveInterval is how soon a state that was deleted is written again.
	resaveInterval = time.Minute
)

// elector has a Fleet take over before its Manager does.
type elector struct {
	runner.Elector
	fleet *Fleet
}

func (e elector) Lead(ctx context.Context, name string, act func(context.Context)) error {
	return e.Elector.Lead(ctx, name, func(term context.Context) {
		e.fleet.catchUp()
		e.fleet.lead(term, act)
	})
}

// catchUp applies a file that has changed while the daemon stood by.
func (f *Fleet) catchUp() {
	if file, err := f.load(); err != nil || file.Describe() != f.Setup().File.Describe() {
		_ = f.Reload() // It logs its error.
	}
}

// lead calls act, in which the Manager leads, and keeps the state meanwhile.
func (f *Fleet) lead(ctx context.Context, act func(context.Context)) {
	f.mu.Lock()
	moves := f.takeOver(ctx)
	tending, stop := context.WithCancel(ctx)
	var chores sync.WaitGroup
	chores.Go(func() {
		f.finishMoves(tending, moves)
		f.mu.Unlock()
		chores.Go(func() { f.sweeper.run(tending) })
		for resaved := time.Now(); timers.Sleep(tending, tendInterval); {
			f.mu.Lock()
			if time.Since(resaved) > resaveInterval {
				f.memory.saved, resaved = nil, time.Now()
			}
			f.tend(tending)
			f.mu.Unlock()
		}
	})
	act(ctx)
	stop()
	chores.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.leading = false
}

// takeOver gives the Manager, which does not lead yet, what the last leader left.
func (f *Fleet) takeOver(ctx context.Context) []move {
	setup := f.Setup()
	remembered := f.memory.recall(ctx)
	moves := f.findMoves(setup)
	f.host.PrimeForecasts(ctx, setup, nil)
	f.update(slices.DeleteFunc(f.poolsOf(setup), func(p runner.Pool) bool {
		return slices.ContainsFunc(moves, func(m move) bool { return m.old.Name == p.Name })
	}))
	for name := range f.managed {
		// The state knows better than a standby which dropped pools are left to drain.
		if remembered && !setup.File.Has(name) {
			f.manager.ForgetPool(name)
			delete(f.managed, name)
		}
	}
	for _, m := range moves {
		f.logger.Info("the pool has moved, and is first drained with its old settings", "pool", m.old.Name)
		f.drainOld(m.old)
	}
	f.restoreDropped(setup)
	f.leading, f.memory.Leader, f.memory.Webhooks = true, f.host.Address, f.host.WebhookAddress
	f.record(setup, moves...)
	f.memory.save(ctx)
	return moves
}

// poolsOf returns the file's pools, with the pauses that were commanded, and the settings to roll back to.
func (f *Fleet) poolsOf(setup *config.Setup) []runner.Pool {
	pools := slices.Clone(setup.Manager.Pools)
	for i, pool := range pools {
		pools[i].Paused = pool.Paused || f.memory.Pools[pool.Name].Paused
		good := f.memory.Pools[pool.Name].Good
		if !pool.Rollback || good == "" || good == setup.File.Pools[i].Settings() {
			continue
		}
		if earlier, err := setup.LastGood(good); err == nil {
			pools[i].LastGood = &earlier
		} else {
			f.logger.Warn("cannot build the pool's last good settings", "pool", pool.Name, "error", err)
		}
	}
	return pools
}

// recordProven notes the settings that work, of the pools that may roll back.
func (f *Fleet) recordProven(setup *config.Setup, status runner.Status) {
	for _, pool := range setup.File.Pools {
		if pool.Rollback && status.Pool(pool.Name).Proven {
			f.memory.Edit(pool.Name, func(p *state.Pool) { p.Good = pool.Settings() })
		}
	}
}

// update is for pools that the Manager has accepted before.
func (f *Fleet) update(pools []runner.Pool) {
	if err := f.manager.Update(pools, f.Setup().Manager.Budgets); err != nil {
		f.logger.Warn("cannot update the pools", "error", err)
	}
}

// record notes the settings of the file's pools. A pool keeps its old ones while its move is
// pending, or while it drains a backend that only those name, so that a next leader can finish that.
func (f *Fleet) record(setup *config.Setup, pending ...move) {
	status := f.manager.Status()
	for i, pool := range setup.File.Pools {
		f.managed[pool.Name] = true
		drainsBackend := len(status.Pool(pool.Name).Backends) > len(config.BackendsOf(setup.Manager.Pools[i]))
		if f.leading && !drainsBackend && !slices.ContainsFunc(pending, func(m move) bool { return m.old.Name == pool.Name }) {
			f.memory.Edit(pool.Name, func(p *state.Pool) { p.Applied = pool.Settings() })
		}
	}
}

// restoreDropped drains the pools that left the file while another daemon led, or none.
func (f *Fleet) restoreDropped(setup *config.Setup) {
	for name, remembered := range f.memory.Pools {
		if f.managed[name] || remembered.Applied == "" {
			continue
		}
		f.managed[name] = true
		old, err := setup.Restore(remembered.Applied)
		if err != nil {
			f.logger.Warn("cannot drain a pool that has left the config", "pool", name, "error", err)
			continue
		}
		f.logger.Info("the pool has left the config, and is drained with its old settings", "pool", name)
		f.drainOld(old)
	}
}

// drainOld adds a restored pool, which is paused, and has it removed.
func (f *Fleet) drainOld(old runner.Pool) {
	err := f.manager.AddPool(old)
	if err != nil && old.Budget != "" {
		old.Budget = "" // It may have shrunk.
		err = f.manager.AddPool(old)
	}
	if err != nil {
		f.logger.Warn("cannot drain a pool with its old settings", "pool", old.Name, "error", err)
		return
	}
	noWait, cancel := context.WithCancel(context.Background())
	cancel()
	_ = f.manager.RemovePool(noWait, old.Name) // The draining goes on.
}

// tend forgets the pools that have drained, and saves the state.
func (f *Fleet) tend(ctx context.Context) {
	setup := f.Setup()
	f.restoreDropped(setup)
	f.record(setup)
	if status := f.manager.Status(); status.Mode == runner.ModeActive {
		f.recordProven(setup, status)
		for name, remembered := range f.memory.Pools {
			if setup.File.Has(name) || status.Pool(name).Name != "" {
				continue
			}
			delete(f.managed, name)
			if f.memory.Pools[name] = (state.Pool{Former: remembered.Former}); len(remembered.Former) == 0 {
				delete(f.memory.Pools, name)
			}
		}
	}
	f.memory.save(ctx)
}
