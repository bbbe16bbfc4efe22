package main

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
	"github.com/runnerkit/runnerkit/examples/runnerd/internal/state"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/dashboard"
)

// daemon is a Manager that follows a config file, with its listeners.
type daemon struct {
	load    func() (*config.File, error)
	logger  *slog.Logger
	manager *runner.Manager
	// servers begins with the main one.
	servers []*server
	// stateDir is empty if it cannot be written. store is never nil.
	stateDir string
	store    *state.Store
	// history and page are set once the daemon runs.
	history *historyStore
	page    *dashboard.Dashboard

	// sweeping is taken before reloading.
	sweeping sync.Mutex
	swept    atomic.Pointer[[]leftover]
	leader   leaderCache

	// reloading guards the next three, and each change to the Manager's pools.
	reloading sync.Mutex
	leading   bool
	memory    memory
	// managed names the pools that the Manager was given, and may still have.
	managed map[string]bool

	setup      atomic.Pointer[config.Setup]
	lastReload atomic.Pointer[reloadStatus]
	// leases holds each granted *direct.Lease by its runner's name.
	leases sync.Map
}

// reloadStatus is how the latest reload went.
type reloadStatus struct {
	Time time.Time `json:"time"`
	// Errors are the mistakes for which the file was refused.
	Errors []string `json:"errors,omitempty"`
}

// newDaemon opens the listeners, so that a second daemon on one address fails
// before it has touched a runner. Only run closes them.
func newDaemon(load func() (*config.File, error), logger *slog.Logger) (*daemon, error) {
	d := &daemon{load: load, logger: logger, managed: map[string]bool{}}
	setup, err := d.build()
	if err != nil {
		return nil, err
	}
	if setup.Manager.Elector != nil {
		setup.Manager.Elector = elector{setup.Manager.Elector, d}
	}
	if d.manager, err = runner.NewManager(setup.Manager); err != nil {
		return nil, setup.Explain(err)
	}
	d.setup.Store(setup)
	d.record(setup)
	for _, warning := range setup.File.Warnings() {
		logger.Warn(warning.String())
	}
	d.openState(setup.File)
	return d, d.listen(setup.File)
}

func (d *daemon) build() (*config.Setup, error) {
	file, err := d.load()
	if err != nil {
		return nil, err
	}
	return file.Build(d.setup.Load(), d.logger)
}

// run returns when ctx has ended or the Manager has drained.
func (d *daemon) run(ctx context.Context) error {
	if t := d.setup.Load().File.Tracing; t != nil {
		defer d.startTracing(ctx, t.Endpoint)()
	}
	d.history = d.startHistory()
	defer d.history.close()
	d.page = dashboard.NewWith(d.manager, dashboard.Config{History: d.history.History, Notices: d.notices, Hint: config.WithKeys})
	defer d.page.Close()
	group, ctx := errgroup.WithContext(ctx)
	for _, s := range d.servers {
		d.logger.Info("listening", "for", s.purpose, "address", s.listener.Addr().String())
		group.Go(s.serve)
	}
	group.Go(func() (err error) {
		for _, s := range d.servers {
			defer s.close()
		}
		if d.setup.Load().Manager.Elector != nil {
			return d.manager.Run(ctx)
		}
		d.lead(ctx, func(ctx context.Context) { err = d.manager.Run(ctx) })
		return err
	})
	return group.Wait()
}

// reload applies all of the config file, or none of it.
func (d *daemon) reload() error {
	d.reloading.Lock()
	defer d.reloading.Unlock()
	status := &reloadStatus{Time: time.Now()}
	defer d.lastReload.Store(status)
	if err := d.apply(); err != nil {
		status.Errors = strings.Split(err.Error(), "\n")
		d.logger.Error("the reload failed, and the running config is kept", "error", err)
		return fmt.Errorf("the reload failed, and the running config is kept:\n%w", err)
	}
	d.logger.Info("reloaded the config", "pools", len(d.setup.Load().Manager.Pools))
	return nil
}

func (d *daemon) apply() error {
	setup, err := d.build()
	if err != nil {
		return err
	}
	if d.leading {
		d.recordProven(d.setup.Load(), d.manager.Status())
		d.primeForecasts(context.Background(), setup, d.setup.Load().Forecasts)
	}
	if err := d.manager.Update(d.poolsOf(setup), setup.Manager.Budgets); err != nil {
		return setup.Explain(err)
	}
	d.setup.Store(setup)
	if d.record(setup); d.leading {
		d.memory.save(context.Background())
	}
	return nil
}
