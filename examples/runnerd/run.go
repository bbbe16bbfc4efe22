package main

import (
	"context"
	"crypto/sha256"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
	"github.com/runnerkit/runnerkit/examples/runnerd/internal/fleet"
	"github.com/runnerkit/runnerkit/internal/asynclog"
)

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the pools",
		Long: `Run the pools of a config file.

SIGHUP reads the file again; a faulty one changes nothing. SIGTERM or SIGINT stops
the daemon and leaves its runners working, for the next start to adopt.`,
		Args: cobra.NoArgs,
	}
	path, newHandler := configFlag(cmd), logFlags(cmd)
	drain := cmd.Flags().Bool("drain-on-exit", false, "at SIGTERM or SIGINT, let jobs finish and remove every runner; a second signal stops waiting")
	watch := cmd.Flags().Bool("watch", false, "apply the config file whenever it changes")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		signals := notify()
		defer signal.Stop(signals)
		handler, err := newHandler()
		if err != nil {
			return err
		}
		// A log that nobody reads must hold up no provider, request or signal.
		log := asynclog.New(handler)
		defer log.Flush()
		logger := slog.New(log)
		logKubernetesClient(log)
		var applied [sha256.Size]byte
		if *watch {
			applied = fleet.Fingerprint(*path) // Before it is loaded, so that no change is missed.
		}
		d, err := newDaemon(func() (*config.File, error) { return config.Load(*path) }, logger)
		if err != nil {
			return err
		}
		ctx, stop := context.WithCancel(cmd.Context())
		defer stop()
		go d.obey(ctx, signals, *drain, stop)
		if *watch {
			go d.fleet.Watch(ctx, *path, applied)
		}
		return d.run(ctx)
	}
	return cmd
}

func notify() chan os.Signal {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGTERM, os.Interrupt)
	return signals
}

// obey acts on signals until ctx ends.
func (d *daemon) obey(ctx context.Context, signals <-chan os.Signal, drain bool, stop func()) {
	for {
		var received os.Signal
		select {
		case <-ctx.Done():
			return
		case received = <-signals:
		}
		because := slog.String("signal", received.String())
		switch {
		case received == syscall.SIGHUP:
			go d.fleet.Reload() //nolint:errcheck // It logs its error. A file that blocks must not delay a SIGTERM.
		case drain:
			drain = false
			d.logger.Info("draining: jobs finish first, and a second signal leaves them to the next start", because)
			go func() {
				defer stop()
				if err := d.manager.Drain(ctx); err != nil {
					d.logger.Warn("did not drain", "error", err)
				}
			}()
		default:
			d.logger.Info("stopping: runners are left for the next start", because)
			stop()
		}
	}
}
