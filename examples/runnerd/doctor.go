package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
	"github.com/runnerkit/runnerkit/examples/runnerd/internal/fleet"
	"github.com/runnerkit/runnerkit/runner"
)

// progressInterval is the longest that doctor is silent about a pool.
const progressInterval = 10 * time.Second

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor [POOL...]",
		Short: "Check credentials, rights and backends, and boot a trial runner in each pool",
		Long: `Check credentials, rights and backends, and boot a trial runner in each pool.

It is safe beside a running daemon: it has a name of its own, and opens no message
session. A trial runner that takes a real job finishes it before it is removed.
The exit status is 1 on a fault.`,
	}
	path := configFlag(cmd)
	noTrial := cmd.Flags().Bool("no-trial", false, "start no runner")
	startTimeout := cmd.Flags().Duration("start-timeout", 0, "how long a trial runner has to come online (default the pool's startTimeout)")
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		if *startTimeout < 0 {
			return fmt.Errorf("--start-timeout is %s: give a positive time", *startTimeout)
		}
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		context.AfterFunc(ctx, stop) // A second signal does not wait for the trial runners to go.
		setup, err := loadSetup(*path)
		if err != nil {
			return err
		}
		pools, err := selectPools(setup.Manager.Pools, names)
		if err != nil {
			return err
		}
		r := &report{out: cmd.OutOrStdout()}
		r.add(checkFile(ctx, setup)...)
		var examining sync.WaitGroup
		examining.Go(func() { r.add(fleet.CheckLeftovers(ctx, setup)...) })
		for _, pool := range pools {
			pool.StartTimeout = cmp.Or(*startTimeout, pool.StartTimeout)
			examining.Go(func() { examine(ctx, r, setup, pool, !*noTrial) })
		}
		examining.Wait()
		return r.conclude()
	}
	return cmd
}

func loadSetup(path string) (*config.Setup, error) {
	file, err := config.Load(path)
	if err != nil {
		return nil, err
	}
	return file.Build(nil, nil)
}

func selectPools(pools []runner.Pool, names []string) ([]runner.Pool, error) {
	for _, name := range names {
		if !slices.ContainsFunc(pools, func(p runner.Pool) bool { return p.Name == name }) {
			return nil, fmt.Errorf("the config has no pool %q: runnerd validate lists its pools", name)
		}
	}
	return slices.DeleteFunc(slices.Clone(pools), func(p runner.Pool) bool { return len(names) > 0 && !slices.Contains(names, p.Name) }), nil
}

func checkFile(ctx context.Context, setup *config.Setup) []runner.Check {
	checks := []runner.Check{{Name: "the config file is valid"}}
	for _, path := range slices.Sorted(maps.Keys(setup.Webhooks)) {
		route := setup.Webhooks[path]
		check := runner.Check{Pool: route.Pool, Name: "the secret of " + path + " can be read"}
		if _, err := route.Secret.Load(ctx); err != nil {
			check.Problem = &runner.Diagnosis{Cause: runner.CauseInvalidSpec, Message: err.Error(), Hint: "Put the webhook's secret there."}
		}
		checks = append(checks, check)
	}
	return checks
}

// doctorName is the same at each run, so that each clears up after one that was killed.
func doctorName(daemon string) string {
	return fmt.Sprintf("runnerd doctor %.8x", sha256.Sum256([]byte(daemon)))
}

func examine(ctx context.Context, r *report, setup *config.Setup, pool runner.Pool, boot bool) {
	if len(pool.Backends) > 1 {
		// Each gets a trial of its own, or a faulty one would be passed over.
		for _, backend := range pool.Backends {
			r.say(pool.Name, "backend "+oneLine(backend.Name)+":")
			only := pool
			only.Backends = []runner.PoolBackend{backend}
			examine(ctx, r, setup, only, boot)
		}
		return
	}
	t, err := newTrial(setup, pool, r)
	if err != nil {
		r.add(runner.Check{Pool: pool.Name, Name: "the pool can be set up", Problem: runner.Diagnose(err)})
		return
	}
	stop := r.showProgress(pool.Name, func() string { return "checking the provider and the backend" })
	checks := t.manager.Preflight(ctx)
	stop()
	r.add(checks...)
	switch {
	case !boot:
	case slices.ContainsFunc(checks, isFault):
		r.say(pool.Name, "no trial runner is started until that is mended")
	default:
		t.run(ctx)
	}
}

func isFault(c runner.Check) bool { return c.Problem != nil && !c.Warning }

// report prints the checks of several pools as they come.
type report struct {
	mu               sync.Mutex
	out              io.Writer
	faults, warnings int
}

func (r *report) add(checks ...runner.Check) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, check := range checks {
		mark := "✓"
		if isFault(check) {
			mark, r.faults = "✗", r.faults+1
		} else if check.Problem != nil {
			mark, r.warnings = "!", r.warnings+1
		}
		fmt.Fprintln(r.out, mark, oneLine(strings.TrimPrefix(check.Pool+": "+check.Name, ": ")))
		if check.Problem != nil {
			printDiagnosis(r.out, config.DiagnosisWithKeys(check.Problem))
		}
	}
}

func (r *report) say(pool, text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	fmt.Fprintln(r.out, "…", oneLine(pool+": "+text))
}

// showProgress says what is being waited for, from time to time, until stop is called.
func (r *report) showProgress(pool string, doing func() string) (stop func()) {
	done, began := make(chan struct{}), time.Now()
	go func() {
		for ticks := time.Tick(progressInterval); ; {
			select {
			case <-done:
				return
			case <-ticks:
				r.say(pool, fmt.Sprintf("%s (%s)", doing(), span(time.Since(began))))
			}
		}
	}()
	return func() { done <- struct{}{} }
}

func (r *report) conclude() error {
	fmt.Fprintf(r.out, "\n%s, %s.\n", count(r.faults, "fault"), count(r.warnings, "warning"))
	if r.faults > 0 {
		return exitStatus(1)
	}
	return nil
}
