package main

import (
	"context"
	"log/slog"

	"golang.org/x/sync/errgroup"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
	"github.com/runnerkit/runnerkit/examples/runnerd/internal/fleet"
	"github.com/runnerkit/runnerkit/examples/runnerd/internal/historydb"
	"github.com/runnerkit/runnerkit/examples/runnerd/internal/server"
	"github.com/runnerkit/runnerkit/runner"
)

// daemon joins a fleet, its history and its listeners.
type daemon struct {
	fleet   *fleet.Fleet
	manager *runner.Manager
	server  *server.Server
	logger  *slog.Logger
}

// newDaemon opens the listeners, so that a second daemon on one address fails
// before it has touched a runner. Only run closes them.
func newDaemon(load func() (*config.File, error), logger *slog.Logger) (*daemon, error) {
	f, err := fleet.New(load, logger)
	if err != nil {
		return nil, err
	}
	s, err := server.Listen(f, logger)
	return &daemon{fleet: f, manager: f.Manager(), server: s, logger: logger}, err
}

// run returns when ctx has ended or the Manager has drained.
func (d *daemon) run(ctx context.Context) error {
	file := d.fleet.Setup().File
	if file.Tracing != nil {
		defer startTracing(ctx, d.manager, file.Tracing.Endpoint, d.logger)()
	}
	history := historydb.Start(d.fleet, d.logger)
	defer history.Close()
	group, ctx := errgroup.WithContext(ctx)
	d.server.Start(history, group.Go)
	group.Go(func() error {
		defer d.server.Close()
		return d.fleet.Run(ctx, fleet.Host{
			Address: d.server.Main.Advertise(file.Elector), WebhookAddress: d.server.Webhooks.Advertise(file.Elector), PrimeForecasts: history.PrimeForecasts,
		})
	})
	return group.Wait()
}
