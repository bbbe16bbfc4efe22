package main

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

// elector has a daemon take over before its Manager does.
type elector struct {
	runner.Elector
	daemon *daemon
}

func (e elector) Lead(ctx context.Context, name string, act func(context.Context)) error {
	return e.Elector.Lead(ctx, name, func(term context.Context) {
		e.daemon.catchUp()
		e.daemon.lead(term, act)
	})
}

// catchUp applies a file that has changed while the daemon stood by.
func (d *daemon) catchUp() {
	if file, err := d.load(); err != nil || file.Describe() != d.setup.Load().File.Describe() {
		_ = d.reload() // It logs its error.
	}
}

// lead calls act, in which the Manager leads, and keeps the state meanwhile.
func (d *daemon) lead(ctx context.Context, act func(context.Context)) {
	d.reloading.Lock()
	moves := d.takeOver(ctx)
	tending, stop := context.WithCancel(ctx)
	var chores sync.WaitGroup
	chores.Go(func() {
		d.finishMoves(tending, moves)
		d.reloading.Unlock()
		chores.Go(func() { d.sweep(tending) })
		for resaved := time.Now(); timers.Sleep(tending, tendInterval); {
			d.reloading.Lock()
			if time.Since(resaved) > resaveInterval {
				d.memory.saved, resaved = nil, time.Now()
			}
			d.tend(tending)
			d.reloading.Unlock()
		}
	})
	act(ctx)
	stop()
	chores.Wait()
	d.reloading.Lock()
	defer d.reloading.Unlock()
	d.leading = false
}

// takeOver gives the Manager, which does not lead yet, what the last leader left.
func (d *daemon) takeOver(ctx context.Context) []move {
	setup := d.setup.Load()
	remembered := d.memory.recall(ctx)
	moves := d.findMoves(setup)
	d.primeForecasts(ctx, setup, nil)
	d.update(slices.DeleteFunc(d.poolsOf(setup), func(p runner.Pool) bool {
		return slices.ContainsFunc(moves, func(m move) bool { return m.old.Name == p.Name })
	}))
	for name := range d.managed {
		// The state knows better than a standby which dropped pools are left to drain.
		if remembered && !setup.File.Has(name) {
			d.manager.ForgetPool(name)
			delete(d.managed, name)
		}
	}
	for _, m := range moves {
		d.logger.Info("the pool has moved, and is first drained with its old settings", "pool", m.old.Name)
		d.drainOld(m.old)
	}
	d.restoreDropped(setup)
	d.leading, d.memory.Leader, d.memory.Webhooks = true, d.advertise(d.servers[0]), d.advertise(d.servers[len(d.servers)-1])
	d.record(setup, moves...)
	d.memory.save(ctx)
	return moves
}

// poolsOf returns the file's pools, with the pauses that were commanded, and the settings to roll back to.
func (d *daemon) poolsOf(setup *config.Setup) []runner.Pool {
	pools := slices.Clone(setup.Manager.Pools)
	for i, pool := range pools {
		pools[i].Paused = pool.Paused || d.memory.Pools[pool.Name].Paused
		good := d.memory.Pools[pool.Name].Good
		if !pool.Rollback || good == "" || good == setup.File.Pools[i].Settings() {
			continue
		}
		if earlier, err := setup.LastGood(good); err == nil {
			pools[i].LastGood = &earlier
		} else {
			d.logger.Warn("cannot build the pool's last good settings", "pool", pool.Name, "error", err)
		}
	}
	return pools
}

// recordProven notes the settings that work, of the pools that may roll back.
func (d *daemon) recordProven(setup *config.Setup, status runner.Status) {
	for _, pool := range setup.File.Pools {
		if pool.Rollback && status.Pool(pool.Name).Proven {
			d.memory.Edit(pool.Name, func(p *state.Pool) { p.Good = p.Applied })
		}
	}
}

// update is for pools that the Manager has accepted before.
func (d *daemon) update(pools []runner.Pool) {
	if err := d.manager.Update(pools, d.setup.Load().Manager.Budgets); err != nil {
		d.logger.Warn("cannot update the pools", "error", err)
	}
}

// record notes the settings of the file's pools, but for those that have yet to take them.
func (d *daemon) record(setup *config.Setup, pending ...move) {
	for _, pool := range setup.File.Pools {
		d.managed[pool.Name] = true
		if d.leading && !slices.ContainsFunc(pending, func(m move) bool { return m.old.Name == pool.Name }) {
			d.memory.Edit(pool.Name, func(p *state.Pool) { p.Applied = pool.Settings() })
		}
	}
}

// restoreDropped drains the pools that left the file while another daemon led, or none.
func (d *daemon) restoreDropped(setup *config.Setup) {
	for name, remembered := range d.memory.Pools {
		if d.managed[name] || remembered.Applied == "" {
			continue
		}
		d.managed[name] = true
		old, err := setup.Restore(remembered.Applied)
		if err != nil {
			d.logger.Warn("cannot drain a pool that has left the config", "pool", name, "error", err)
			continue
		}
		d.logger.Info("the pool has left the config, and is drained with its old settings", "pool", name)
		d.drainOld(old)
	}
}

// drainOld adds a restored pool, which is paused, and has it removed.
func (d *daemon) drainOld(old runner.Pool) {
	err := d.manager.AddPool(old)
	if err != nil && old.Budget != "" {
		old.Budget = "" // It may have shrunk.
		err = d.manager.AddPool(old)
	}
	if err != nil {
		d.logger.Warn("cannot drain a pool with its old settings", "pool", old.Name, "error", err)
		return
	}
	noWait, cancel := context.WithCancel(context.Background())
	cancel()
	_ = d.manager.RemovePool(noWait, old.Name) // The draining goes on.
}

// tend forgets the pools that have drained, and saves the state.
func (d *daemon) tend(ctx context.Context) {
	setup := d.setup.Load()
	d.restoreDropped(setup)
	if status := d.manager.Status(); status.Mode == runner.ModeActive {
		d.recordProven(setup, status)
		for name, remembered := range d.memory.Pools {
			if setup.File.Has(name) || status.Pool(name).Name != "" {
				continue
			}
			delete(d.managed, name)
			if d.memory.Pools[name] = (state.Pool{Former: remembered.Former}); len(remembered.Former) == 0 {
				delete(d.memory.Pools, name)
			}
		}
	}
	d.memory.save(ctx)
}
