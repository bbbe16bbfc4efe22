// Quickstart runs shell commands, each on a fresh runner, and shows the runners
// come and go. It needs no account, Docker or cluster:
//
//	go run ./examples/quickstart
//	go run ./examples/quickstart 'go version' 'sleep 1; echo done' 'echo oops >&2; exit 3'
//	go run ./examples/quickstart --backend docker --image busybox 'uname -a'
//
// It exits 1 if a command given as an argument failed, and 130 after Ctrl-C.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/runnerkit/runnerkit/providers/direct"
	"github.com/runnerkit/runnerkit/runner"
)

const (
	exitFailed      = 1
	exitUsage       = 2
	exitInterrupted = 130

	cleanupTimeout = time.Minute

	// jobKey is the metadata by which a runner's events name its job.
	jobKey = "job"
)

func main() {
	// Neither a second Ctrl-C nor a closed pipe, as after "| head", may end the
	// program before it has cleaned up, for which it has cleanupTimeout.
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	opts, err := parseOptions(args, stderr)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	} else if err != nil {
		return exitUsage
	}
	commands := opts.commands
	if len(commands) == 0 {
		commands = []string{
			"echo hello from $RUNNERKIT_NAME",
			"uname -sm",
			"for step in 1 2 3; do echo step $step; sleep 0.3; done",
			"echo 'this job fails on purpose' >&2; exit 3",
			"echo $((6 * 7))",
		}
	}
	failed, err := runAll(ctx, opts, commands, &display{to: stdout})
	switch {
	case err != nil:
		fmt.Fprintln(stderr, "quickstart:", err)
		return exitFailed
	case ctx.Err() != nil:
		return exitInterrupted
	case failed > 0 && len(opts.commands) > 0:
		return exitFailed
	default:
		return 0
	}
}

// runAll runs the commands under a Manager of their own, and returns how many failed.
func runAll(ctx context.Context, opts options, commands []string, show *display) (int, error) {
	backend, cleanUp, err := opts.newBackend()
	if err != nil {
		return 0, err
	}
	defer cleanUp()
	dispatcher, err := direct.NewDispatcher(direct.Config{MaxWaiting: len(commands)})
	if err != nil {
		return 0, err
	}
	manager, err := runner.NewManager(runner.Config{
		// A service keeps one name, to adopt its runners after a restart. A name for
		// each run keeps two quickstarts apart.
		Name: "quickstart-" + rand.Text()[:8],
		Pools: []runner.Pool{{
			Name:     "jobs",
			Provider: dispatcher.Commands(),
			Backend:  backend,
			Runner:   runner.Template{Image: opts.image},
			Max:      opts.max,
		}},
	})
	if err != nil {
		return 0, err
	}
	if err := firstFault(manager.Preflight(ctx)); err != nil && ctx.Err() == nil {
		return 0, err
	}

	stopShowing := show.follow(manager)
	wait := dispatch(ctx, dispatcher, commands, show) // Jobs may queue before the Manager runs.
	// The Manager must outlive Ctrl-C, since it is what cleans up.
	managing, stopManaging := context.WithCancel(context.WithoutCancel(ctx))
	defer stopManaging()
	stopped := make(chan error, 1)
	go func() { stopped <- manager.Run(managing) }()

	succeeded := wait()

	err = stop(ctx, manager, show)
	stopManaging()
	err = errors.Join(err, <-stopped)
	stopShowing()
	show.linef("done", "%d of %d jobs succeeded; runners left: %d", succeeded, len(commands), len(manager.Status().Pool("jobs").Runners))
	return len(commands) - succeeded, err
}

// dispatch queues the commands. wait returns how many succeeded, once all have ended.
func dispatch(ctx context.Context, dispatcher *direct.Dispatcher, commands []string, show *display) (wait func() int) {
	var succeeded atomic.Int32
	var jobs sync.WaitGroup
	for i, command := range commands {
		name := fmt.Sprint("job ", i+1)
		show.linef(name, "$ %s", command)
		jobs.Go(func() {
			output := &lineWriter{show: show, source: name}
			result, err := dispatcher.Run(ctx, direct.Command{
				Args: []string{"sh", "-c", command}, Output: output, Name: name, Metadata: map[string]string{jobKey: name},
			})
			output.flush()
			show.ending(name, result, err)
			if err == nil {
				succeeded.Add(1)
			}
		})
		time.Sleep(time.Millisecond) // Only so that jobs tend to start in the order given.
	}
	return func() int {
		jobs.Wait()
		return int(succeeded.Load())
	}
}

// stop removes every runner: in good order, or at once after Ctrl-C.
func stop(ctx context.Context, manager *runner.Manager, show *display) error {
	draining, cancel := context.WithTimeout(ctx, cleanupTimeout)
	defer cancel()
	if ctx.Err() == nil && manager.Drain(draining) == nil {
		return nil
	}
	show.linef("stop", "removing every runner now")
	aborting, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	return manager.Abort(aborting)
}

func firstFault(checks []runner.Check) error {
	for _, check := range checks {
		if check.Problem != nil && !check.Warning {
			return fmt.Errorf("%w\n%s", check.Problem, check.Problem.Hint)
		}
	}
	return nil
}
