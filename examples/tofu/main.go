// Tofu is a small platform in the style of tofu-controller. It leases a runner,
// and has it run tofu init, plan and apply on a directory, over mutual TLS:
//
//	go run ./examples/tofu examples/tofu/hello
//
// The runner is this same program, started as a local process, and needs tofu on
// the PATH. It works on a copy of the directory, and sends back terraform.tfstate.
// Ctrl-C interrupts OpenTofu, which gets two minutes to save its state.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/runnerkit/runnerkit/providers/direct"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/process"
)

// serveFlag makes this program the runner.
const serveFlag = "--serve"

// stopGrace is how long an interrupted OpenTofu has to save its state.
const stopGrace = 2 * time.Minute

func main() {
	// The state would be lost if a second signal or a closed pipe, as after "| tee"
	// and Ctrl-C, ended the program. The stop grace bounds the wait.
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	var err error
	switch {
	case len(os.Args) != 2 || os.Args[1] == "-h" || os.Args[1] == "--help":
		fmt.Fprintln(os.Stderr, "Usage: tofu DIR")
		os.Exit(2)
	case os.Args[1] == serveFlag:
		err = serve(ctx)
	default:
		err = run(ctx, os.Args[1], os.Stdout)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		if diagnosis, ok := errors.AsType[*runner.Diagnosis](err); ok {
			fmt.Fprintln(os.Stderr, strings.Join(append(diagnosis.LogTail, diagnosis.Hint), "\n"))
		}
		os.Exit(1)
	}
}

// run applies the configuration in dir, under a Manager that lasts that long.
func run(ctx context.Context, dir string, output io.Writer) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	if _, err := os.ReadDir(dir); err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "tofu-example-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	dispatcher, manager, err := newPlatform(scratch)
	if err != nil {
		return err
	}

	// The Manager must outlive Ctrl-C, since it is what stops the runner.
	managing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	stopped := make(chan error, 1)
	go func() { stopped <- manager.Run(managing) }()

	err = apply(ctx, dispatcher, dir, output)

	err = errors.Join(err, manager.Drain(managing))
	cancel()
	return errors.Join(err, <-stopped)
}

func newPlatform(scratch string) (*direct.Dispatcher, *runner.Manager, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	backend, err := process.New(process.Config{Dir: scratch})
	if err != nil {
		return nil, nil, err
	}
	dispatcher, err := direct.NewDispatcher(direct.Config{})
	if err != nil {
		return nil, nil, err
	}
	provider, err := dispatcher.Leases(direct.LeaseConfig{StopGrace: stopGrace})
	if err != nil {
		return nil, nil, err
	}
	manager, err := runner.NewManager(runner.Config{Name: "tofu-example", Pools: []runner.Pool{{
		Name:     "tofu",
		Provider: provider,
		Backend:  backend,
		Runner:   runner.Template{Command: []string{self, serveFlag}},
		Max:      4,
	}}})
	return dispatcher, manager, err
}
