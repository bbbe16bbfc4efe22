package direct_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/direct"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
)

func TestCommandsConform(t *testing.T) {
	runnertest.TestProvider(t, runnertest.ProviderSuite{Synctest: true, New: func(t *testing.T, _ runner.Owner) runnertest.Service {
		dispatcher, err := direct.NewDispatcher(direct.Config{})
		require.NoError(t, err)
		finished := make(chan struct{}, 1)
		backend := runnertest.NewBackend(runnertest.BackendConfig{Programs: []runnertest.Program{
			runnertest.Func(func(ctx context.Context, _ *runnertest.Process) int {
				select {
				case <-finished:
				case <-ctx.Done():
				}
				return 0
			}),
		}})
		t.Cleanup(backend.Close)
		return runnertest.Service{Provider: dispatcher.Commands(), Backend: backend, Queue: func() func() {
			begin(func() (direct.Result, error) { return dispatcher.Run(context.Background(), command("job")) })
			return func() { finished <- struct{}{} }
		}}
	}})
}

func TestLeasesConform(t *testing.T) {
	runnertest.TestProvider(t, runnertest.ProviderSuite{Synctest: true, New: func(t *testing.T, _ runner.Owner) runnertest.Service {
		dispatcher, err := direct.NewDispatcher(direct.Config{})
		require.NoError(t, err)
		provider, err := dispatcher.Leases(direct.LeaseConfig{Probe: func(context.Context, direct.Endpoint) error { return nil }})
		require.NoError(t, err)
		backend := runnertest.NewBackend(runnertest.BackendConfig{})
		return runnertest.Service{Provider: provider, Backend: backend, Queue: func() func() {
			asked := begin(func() (*direct.Lease, error) { return dispatcher.Lease(context.Background(), direct.LeaseRequest{}) })
			return func() {
				lease, err := asked.wait()
				require.NoError(t, err)
				lease.Release()
				backend.Kill(lease.Runner, nil) // As a Manager would.
			}
		}}
	}})
}
