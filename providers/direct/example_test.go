//go:build linux || darwin

package direct_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/runnerkit/runnerkit/providers/direct"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/process"
	"github.com/runnerkit/runnerkit/runner/runnertest"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleDispatcher_Run() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)
	backend, err := process.New(process.Config{Dir: dir})
	check(err)
	dispatcher, err := direct.NewDispatcher(direct.Config{})
	check(err)
	manager, err := runner.NewManager(runner.Config{Name: "example", Pools: []runner.Pool{
		{Name: "jobs", Provider: dispatcher.Commands(), Backend: backend, Max: 4},
	}})
	check(err)
	go func() { check(manager.Run(ctx)) }()

	result, err := dispatcher.Run(ctx, direct.Command{Args: []string{"sh", "-c", "echo oops; exit 3"}, Output: os.Stdout})
	if why, ok := errors.AsType[*runner.Diagnosis](err); ok {
		fmt.Println(why.Cause, result.ExitCode, why.LogTail)
	}
	check(manager.Drain(ctx))
	// Output:
	// oops
	// job_failed 3 [oops]
}

func ExampleDispatcher_Lease() {
	ctx := context.Background()
	backend := runnertest.NewBackend(runnertest.BackendConfig{})
	dispatcher, err := direct.NewDispatcher(direct.Config{})
	check(err)
	provider, err := dispatcher.Leases(direct.LeaseConfig{
		// A fake runner does not listen. Without a Probe, a TLS handshake is the test.
		Probe: func(context.Context, direct.Endpoint) error { return nil },
	})
	check(err)
	manager, err := runner.NewManager(runner.Config{Name: "example", Pools: []runner.Pool{
		{Name: "servers", Provider: provider, Backend: backend, Max: 4},
	}})
	check(err)
	go func() { check(manager.Run(ctx)) }()

	lease, err := dispatcher.Lease(ctx, direct.LeaseRequest{Key: "production"})
	check(err)
	defer lease.Release()
	// Call lease.Address with lease.TLS and lease.Context(). Here the runner is evicted instead.
	backend.Evict(lease.Runner)

	<-lease.Context().Done()
	if lost, ok := errors.AsType[*direct.LostError](context.Cause(lease.Context())); ok {
		fmt.Println("lost:", lost.Diagnosis.Cause)
	}
	check(manager.Drain(ctx))
	// Output: lost: evicted
}
