// Package fleet keeps a Manager in step with a config file, through reloads, restarts and
// failovers. It remembers what it applied, so that a dropped or moved pool is drained.
package fleet

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/api"
	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
	"github.com/runnerkit/runnerkit/examples/runnerd/internal/state"
	"github.com/runnerkit/runnerkit/runner"
)

// Fleet is a Manager that follows a config file.
type Fleet struct {
	load    func() (*config.File, error)
	logger  *slog.Logger
	manager *runner.Manager
	// stateDir is empty if it cannot be written.
	stateDir string
	sweeper  *sweeper
	host     Host

	// mu guards the next three, and each change to the Manager's pools.
	mu      sync.Mutex
	leading bool
	memory  memory
	// managed names the pools that the Manager was given, and may still have.
	managed map[string]bool

	setup      atomic.Pointer[config.Setup]
	lastReload atomic.Pointer[api.Reload]
}

// Host is what a Fleet needs of the daemon when it takes the lead.
type Host struct {
	// Address and WebhookAddress are where a standby reaches this daemon.
	Address, WebhookAddress string
	// PrimeForecasts gives each of setup's forecasts its history, unless it is already in primed.
	PrimeForecasts func(ctx context.Context, setup *config.Setup, primed map[string]*config.PrimedForecast)
}

// New builds the file that load gives. It touches no runner.
func New(load func() (*config.File, error), logger *slog.Logger) (*Fleet, error) {
	f := &Fleet{load: load, logger: logger, managed: map[string]bool{}}
	f.sweeper = &sweeper{setup: f.Setup, remembered: f.remembered, setFormer: f.setFormer, logger: logger}
	setup, err := f.build()
	if err != nil {
		return nil, err
	}
	if setup.Manager.Elector != nil {
		setup.Manager.Elector = elector{setup.Manager.Elector, f}
	}
	if f.manager, err = runner.NewManager(setup.Manager); err != nil {
		return nil, setup.Explain(err)
	}
	f.setup.Store(setup)
	f.record(setup)
	for _, warning := range setup.File.Warnings() {
		logger.Warn(warning.String())
	}
	f.stateDir = prepareStateDir(setup.File, logger)
	f.memory.store, f.memory.logger = storeOf(setup.File, f.stateDir), logger
	return f, nil
}

// Run returns when ctx has ended or the Manager has drained.
func (f *Fleet) Run(ctx context.Context, host Host) (err error) {
	f.host = host
	if f.Setup().Manager.Elector != nil {
		return f.manager.Run(ctx)
	}
	f.lead(ctx, func(ctx context.Context) { err = f.manager.Run(ctx) })
	return err
}

// Manager is for reads, drains and orders to runners. Pools are changed through the Fleet.
func (f *Fleet) Manager() *runner.Manager { return f.manager }

// Setup returns the config that is in force.
func (f *Fleet) Setup() *config.Setup { return f.setup.Load() }

// LastReload returns how the latest reload went, or nil if there was none.
func (f *Fleet) LastReload() *api.Reload { return f.lastReload.Load() }

// StateDir is empty if there is none that can be written.
func (f *Fleet) StateDir() string { return f.stateDir }

// State returns the store that the replicas share.
func (f *Fleet) State() *state.Store { return f.memory.store }

// StateProblem says why the state cannot be kept, or is nil.
func (f *Fleet) StateProblem() *string { return f.memory.problem.Load() }

func (f *Fleet) build() (*config.Setup, error) {
	file, err := f.load()
	if err != nil {
		return nil, err
	}
	return file.Build(f.Setup(), f.logger)
}

// Reload applies all of the config file, or none of it.
func (f *Fleet) Reload() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	status := &api.Reload{Time: time.Now()}
	defer f.lastReload.Store(status)
	if err := f.apply(); err != nil {
		status.Errors = strings.Split(err.Error(), "\n")
		f.logger.Error("the reload failed, and the running config is kept", "error", err)
		return fmt.Errorf("the reload failed, and the running config is kept:\n%w", err)
	}
	f.logger.Info("reloaded the config", "pools", len(f.Setup().Manager.Pools))
	return nil
}

func (f *Fleet) apply() error {
	setup, err := f.build()
	if err != nil {
		return err
	}
	if f.leading {
		f.recordProven(f.Setup(), f.manager.Status())
		f.host.PrimeForecasts(context.Background(), setup, f.Setup().Forecasts)
	}
	if err := f.manager.Update(f.poolsOf(setup), setup.Manager.Budgets); err != nil {
		return setup.Explain(err)
	}
	f.setup.Store(setup)
	if f.record(setup); f.leading {
		f.memory.save(context.Background())
	}
	return nil
}
