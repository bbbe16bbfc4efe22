package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
	"github.com/runnerkit/runnerkit/examples/runnerd/internal/server"
	"github.com/runnerkit/runnerkit/runner"
)

//go:embed demo.yaml
var demoConfig string

func demoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run fake services, real runner processes and a stream of jobs, behind the dashboard",
		Long: `Run fake services, real runner processes and a stream of jobs, behind the dashboard.

It needs no account and no config, calls nothing outside this machine, and leaves
nothing behind. Some jobs fail, and the pool named legacy is broken, on purpose. Its
history begins with an invented week.`,
		Args: cobra.NoArgs,
	}
	listen := cmd.Flags().String("listen", config.DefaultListen, "the dashboard's `address`; port 0 picks a free one")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		// A closed output must not cut the clearing up short. A dropped request raises SIGPIPE too, so that is no reason to stop.
		pipes := make(chan os.Signal, 1)
		signal.Notify(pipes, syscall.SIGPIPE)
		defer signal.Stop(pipes)
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		return runDemo(ctx, cmd.OutOrStdout(), *listen)
	}
	return cmd
}

func runDemo(ctx context.Context, out io.Writer, listen string) error {
	dir, err := os.MkdirTemp("", "runnerd-demo")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	services, err := startServices(dir)
	if err != nil {
		return err
	}
	defer services.close()
	d, err := newDaemon(func() (*config.File, error) { return demoFile(dir, listen, services) }, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	fmt.Fprintf(out, `The dashboard is at http://%[1]s. In another terminal, try:

  runnerd status --addr %[1]s
  runnerd why legacy --addr %[1]s
  runnerd advise linux --addr %[1]s

Ctrl-C ends the demo.

`, d.server.Main.Addr())

	var helpers sync.WaitGroup
	defer helpers.Wait()
	events, _ := d.manager.Subscribe(runner.EventJobEnded, runner.EventRunnerFailed)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	helpers.Go(func() {
		if narrate(out, events) != nil {
			stop()
		}
	})
	began, unsubscribe := d.manager.Subscribe(runner.EventRunnerChanged)
	helpers.Go(func() {
		<-began // The history is opened before the Manager runs.
		unsubscribe()
		if h := d.fleet.Setup().Recorder.Load(); h != nil {
			inventWeek(ctx, h)
		}
	})
	helpers.Go(func() { services.queueJobs(ctx) })
	err = d.run(ctx)
	return errors.Join(err, killRunners(d.fleet.Setup().Manager))
}

// killRunners leaves the registrations to end with the fakes. A Manager would wait
// for those, and the services hold on to a killed runner's for minutes.
func killRunners(c runner.Config) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for _, pool := range c.Pools {
		owner := runner.Owner{Manager: c.Name, Pool: pool.Name}
		backends := pool.Backends
		if pool.Backend != nil {
			backends = []runner.PoolBackend{{Backend: pool.Backend}}
		}
		for _, listed := range backends {
			instances, listErr := listed.Backend.List(ctx, owner)
			err = errors.Join(err, listErr)
			for _, instance := range instances {
				err = errors.Join(err, listed.Backend.Remove(ctx, runner.Ref{Owner: owner, Name: instance.Name}))
			}
		}
	}
	return err
}

func demoFile(dir, listen string, s *services) (*config.File, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	text := strings.NewReplacer(
		"$LISTEN", strconv.Quote(listen), "$PUBLIC", strconv.FormatBool(!server.IsLoopback(listen)), "$PROGRAM", strconv.Quote(program),
		"$GITHUB", s.urls.GitHub, "$TERRAFORM", s.urls.Terraform, "$SCALR", s.urls.Scalr,
	).Replace(demoConfig)
	return config.Parse(filepath.Join(dir, "demo.yaml"), []byte(text))
}

// narrate returns when the events end, or out cannot be written.
func narrate(out io.Writer, events <-chan runner.Event) (err error) {
	for e := range events {
		switch {
		case e.Diagnosis != nil:
			_, err = fmt.Fprintf(out, "✗ %s: %s\n", e.Pool, oneLine(e.Diagnosis.Error()))
		case e.Result == runner.ResultSucceeded:
			_, err = fmt.Fprintf(out, "✓ %s: %s\n", e.Pool, oneLine(describeJob(*e.Job)))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
