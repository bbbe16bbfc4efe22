//go:build unix

package direct_test

import (
	"context"
	"fmt"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/direct"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
)

// BenchmarkQueuedCommands gives a pool of ten runners all its commands at once.
func BenchmarkQueuedCommands(b *testing.B) {
	for _, n := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			backend := runnertest.NewBackend(runnertest.BackendConfig{
				Programs: []runnertest.Program{runnertest.Func(func(context.Context, *runnertest.Process) int { return 0 })},
			})
			defer backend.Close()
			d, err := direct.NewDispatcher(direct.Config{MaxWaiting: n})
			require.NoError(b, err)
			_, stop := runManager(b, runner.Config{Name: "test", Pools: []runner.Pool{{Name: "tools", Provider: d.Commands(), Backend: backend, Max: 10}}})
			defer stop()
			began := processorTime(b)
			for b.Loop() {
				var callers sync.WaitGroup
				for range n {
					callers.Go(func() {
						_, err := d.Run(b.Context(), direct.Command{Args: []string{"true"}})
						assert.NoError(b, err)
					})
				}
				callers.Wait()
			}
			b.ReportMetric(float64((processorTime(b)-began).Milliseconds())/float64(b.N), "cpu-ms/op")
		})
	}
}

func processorTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
