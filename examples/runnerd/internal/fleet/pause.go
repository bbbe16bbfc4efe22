package fleet

import (
	"context"
	"fmt"
	"slices"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/state"
	"github.com/runnerkit/runnerkit/runner"
)

// Pause stores a pause, or its end. No command overrules the file.
func (f *Fleet) Pause(ctx context.Context, name string, paused bool) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	setup := f.Setup()
	i := slices.IndexFunc(setup.Manager.Pools, func(p runner.Pool) bool { return p.Name == name })
	switch {
	case !f.leading:
		return runner.ErrStandby
	case i < 0 && f.manager.Status().Pool(name).Name == "":
		return runner.ErrNotFound
	case i < 0:
		return &runner.Error{Kind: runner.ErrBusy, Err: fmt.Errorf("pool %q has left the config, and is being drained: put it back there", name)}
	}
	pool, inFile, change := f.poolsOf(setup)[i], setup.Manager.Pools[i].Paused, f.manager.PausePool
	if pool.Paused = inFile || paused; !pool.Paused {
		change = f.manager.ResumePool
	}
	if err := f.manager.UpdatePool(pool); err != nil {
		return err
	}
	if err := change(name); err != nil { // It also ends a drain.
		return err
	}
	f.memory.Edit(name, func(p *state.Pool) { p.Paused = paused })
	if f.memory.save(ctx); inFile && !paused {
		return &runner.Error{Kind: runner.ErrBusy, Err: fmt.Errorf("pool %q stays paused, as the config says: remove its key paused", name)}
	}
	return nil
}

// PauseAll keeps a standby that takes over from starting runners.
func (f *Fleet) PauseAll(ctx context.Context) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.leading {
		return
	}
	for _, pool := range f.Setup().File.Pools {
		f.memory.Edit(pool.Name, func(p *state.Pool) { p.Paused = true })
	}
	f.memory.save(ctx)
}
