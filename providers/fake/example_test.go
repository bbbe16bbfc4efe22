package fake_test

import (
	"context"
	"fmt"
	"log"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/fake"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
)

// A runner is evicted in the middle of a job, and the Manager says so.
func Example() {
	provider := fake.New(fake.Config{Style: fake.StopFirst})
	backend := runnertest.NewBackend(runnertest.BackendConfig{Programs: []runnertest.Program{provider}})
	manager, err := runner.NewManager(runner.Config{Name: "acme", Pools: []runner.Pool{{
		Name: "infra", Provider: provider, Backend: backend, Max: 5,
	}}})
	if err != nil {
		log.Fatal(err)
	}
	events, unsubscribe := manager.Subscribe(runner.EventJobStarted, runner.EventRunnerFailed)
	defer unsubscribe()

	provider.Queue("infra", fake.Job{ID: "apply", Duration: time.Hour})
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		backend.Evict((<-events).Runner)
		fmt.Println("the runner was", (<-events).Diagnosis.Cause)
	}()
	if err := manager.Run(ctx); err != nil {
		log.Fatal(err)
	}
	job := provider.Job("apply")
	fmt.Println("the job", job.Result, "because of the", job.KilledBy)
	// Output:
	// the runner was evicted
	// the job failed because of the test
}

// In a bubble, a whole platform test takes ten lines and no real time.
func TestHoursOfJobsRunInVirtualTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		provider := fake.New(fake.Config{ConnectDelay: 10 * time.Second})
		backend := runnertest.NewBackend(runnertest.BackendConfig{Programs: []runnertest.Program{provider}})
		manager, err := runner.NewManager(runner.Config{Name: "acme", Pools: []runner.Pool{{Name: "linux", Provider: provider, Backend: backend, Max: 1}}})
		require.NoError(t, err)
		ids := provider.Queue("linux", fake.Job{Duration: time.Hour}, fake.Job{Duration: time.Hour})
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Hour)
		defer cancel()
		require.NoError(t, manager.Run(ctx))
		require.Equal(t, runner.ResultSucceeded, provider.Job(ids[1]).Result)
		require.Empty(t, backend.Instances())
	})
}
