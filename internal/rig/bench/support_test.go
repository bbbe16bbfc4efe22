//go:build unix

package bench

import (
	"context"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/runner"
)

// run runs a Manager until stop is called, or the benchmark ends.
func run(b *testing.B, pools ...runner.Pool) (m *runner.Manager, stop func()) {
	m, err := runner.NewManager(runner.Config{Name: "bench", Pools: pools})
	require.NoError(b, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		assert.NoError(b, m.Run(ctx))
	}()
	stop = func() { cancel(); <-done }
	b.Cleanup(stop)
	return m, stop
}

// await polls, and so must not be timed.
func await(b *testing.B, what string, done func() bool) {
	require.Eventually(b, done, 2*time.Minute, 10*time.Millisecond, what)
}

// cpuTime is what this process has used so far.
func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func heapAndStack() float64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapInuse + stats.StackInuse)
}

func percentile(samples []time.Duration, p int) time.Duration {
	return slices.Sorted(slices.Values(samples))[len(samples)*p/100]
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1e3 }

// compare takes turns between a piece of work and its floor, so that a noisy host
// slows both alike, and reports their medians and the ratio of those.
func compare(b *testing.B, work, floor func() time.Duration) {
	// More bursts of 100 would reach GitHub's limit of 1,500 new runners in five minutes.
	const rounds = 13
	work()
	floor()
	var ours, bare []time.Duration
	for b.Loop() {
		for range rounds {
			ours, bare = append(ours, work()), append(bare, floor())
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(milliseconds(percentile(ours, 50)), "ms")
	b.ReportMetric(milliseconds(percentile(bare, 50)), "floor-ms")
	b.ReportMetric(float64(percentile(ours, 50))/float64(percentile(bare, 50)), "ratio")
}
