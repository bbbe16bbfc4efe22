package main

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/state"
	"github.com/runnerkit/runnerkit/runner"
)

func (d *daemon) servePause(paused bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		pool := r.PathValue("pool")
		if err := d.pause(context.WithoutCancel(r.Context()), pool, paused); err != nil {
			d.refuse(w, r, err)
			return
		}
		respond(w, http.StatusOK, d.manager.Status().Pool(pool))
	}
}

// pause stores a pause, or its end. No command overrules the file.
func (d *daemon) pause(ctx context.Context, name string, paused bool) error {
	d.reloading.Lock()
	defer d.reloading.Unlock()
	setup := d.setup.Load()
	i := slices.IndexFunc(setup.Manager.Pools, func(p runner.Pool) bool { return p.Name == name })
	switch {
	case !d.leading:
		return runner.ErrStandby
	case i < 0 && d.manager.Status().Pool(name).Name == "":
		return runner.ErrNotFound
	case i < 0:
		return &runner.Error{Kind: runner.ErrBusy, Err: fmt.Errorf("pool %q has left the config, and is being drained: put it back there", name)}
	}
	pool, inFile, change := d.poolsOf(setup)[i], setup.Manager.Pools[i].Paused, d.manager.PausePool
	if pool.Paused = inFile || paused; !pool.Paused {
		change = d.manager.ResumePool
	}
	if err := d.manager.UpdatePool(pool); err != nil {
		return err
	}
	if err := change(name); err != nil { // It also ends a drain.
		return err
	}
	d.memory.Edit(name, func(p *state.Pool) { p.Paused = paused })
	if d.memory.save(ctx); inFile && !paused {
		return &runner.Error{Kind: runner.ErrBusy, Err: fmt.Errorf("pool %q stays paused, as the config says: remove its key paused", name)}
	}
	return nil
}
