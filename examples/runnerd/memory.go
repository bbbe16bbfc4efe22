package main

import (
	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
	"github.com/runnerkit/runnerkit/examples/runnerd/internal/state"
)

// openState sets d.stateDir and d.store. No fault of either stops the daemon.
func (d *daemon) openState(file *config.File) {
	dir, err := file.StateDirectory()
	if err == nil {
		err = state.Prepare(dir)
	}
	if err == nil {
		d.stateDir = dir
	} else {
		d.logger.Warn("running without a state directory: set stateDir to one that can be written", "error", err)
	}
	switch {
	case file.Elector != nil && file.Elector.Kubernetes != nil:
		d.store = state.InCluster(file.Elector.Kubernetes.Client(), file.Name)
	case d.stateDir != "":
		d.store = state.InDir(d.stateDir, file.Name)
	default:
		d.store = state.InMemory()
	}
}
