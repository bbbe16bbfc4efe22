//go:build unix

package bench

import (
	"context"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/internal/rig/testbed"
	"github.com/runnerkit/runnerkit/providers/fake"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
)

// fleet is a Manager on the fakes, whose own memory and time count as the Manager's.
type fleet struct {
	*runner.Manager
	provider *fake.Provider
	backend  *runnertest.Backend
	pools    []string
	stop     func()
	// running holds the IDs of the jobs, oldest first, one pool after another in turn.
	running []string
	// finished yields once for each runner's final record.
	finished chan struct{}
}

var endless = fake.Job{Duration: 24 * time.Hour}

func newFleet(b *testing.B, pools int) *fleet {
	f := &fleet{provider: fake.New(fake.Config{}), finished: make(chan struct{}, 1024)}
	f.backend = runnertest.NewBackend(runnertest.BackendConfig{Programs: []runnertest.Program{f.provider}})
	configs := make([]runner.Pool, pools)
	for i := range configs {
		f.pools = append(f.pools, "pool"+strconv.Itoa(i))
		configs[i] = runner.Pool{
			Name: f.pools[i], Provider: f.provider, Backend: f.backend, Max: 10_000,
			Finish: func(context.Context, runner.Record) error { f.finished <- struct{}{}; return nil },
		}
	}
	m, stop := run(b, configs...)
	f.Manager, f.stop = m, func() { stop(); f.backend.Close() }
	f.awaitBusy(b, 0)
	return f
}

func (f *fleet) awaitBusy(b *testing.B, want int) {
	await(b, "the fleet settles", func() bool {
		busy := 0
		for _, pool := range f.Status().Pools {
			if busy += pool.Count(runner.StateBusy); pool.DesiredReason == "" {
				return false
			}
		}
		return busy == want
	})
}

func (f *fleet) fill(b *testing.B, runners int) {
	for i := range runners {
		f.running = append(f.running, f.provider.Queue(f.pools[i%len(f.pools)], endless)...)
	}
	f.awaitBusy(b, runners)
}

func (f *fleet) awaitStart(job string) {
	for f.provider.Job(job).StartedAt.IsZero() {
		time.Sleep(100 * time.Microsecond)
	}
}

// churn replaces the oldest jobs with new ones as fast as it can, 100 at a time,
// and returns the processor time that one took.
func (f *fleet) churn(b *testing.B, jobs int) time.Duration {
	const batch = 100
	live, began := len(f.running), cpuTime(b)
	for range jobs / batch {
		for _, id := range f.running[:batch] {
			f.awaitStart(id)
			f.running = append(f.running, f.provider.Queue(f.provider.Job(id).Pool, endless)...)
			f.provider.Finish(id)
		}
		f.running = f.running[batch:]
		for range batch {
			<-f.finished
		}
	}
	spent := cpuTime(b) - began
	f.awaitBusy(b, live)
	return spent / time.Duration(jobs)
}

// BenchmarkHold keeps 10,000 runners busy in 100 pools, and as its floor 1,000.
func BenchmarkHold(b *testing.B) {
	const (
		pools, few, many = 100, 1_000, 10_000
		// A restful minute has two periodic looks.
		rest = time.Minute
	)
	var perJob, floor, resting time.Duration
	var bytes float64
	for b.Loop() {
		f := newFleet(b, pools)
		f.fill(b, few)
		floor += f.churn(b, 3*many)
		f.stop()

		f = newFleet(b, pools)
		before := heapAndStack()
		f.fill(b, many)
		perJob += f.churn(b, many)
		bytes += heapAndStack() - before
		perJob += 2 * f.churn(b, 2*many)
		began := cpuTime(b)
		time.Sleep(rest)
		resting += cpuTime(b) - began
		f.stop()
	}
	n := float64(b.N)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(bytes/n/many/1024, "KiB/runner")
	b.ReportMetric(milliseconds(perJob/3)/n, "cpu-ms/job")
	b.ReportMetric(milliseconds(floor)/n, "floor-cpu-ms/job")
	b.ReportMetric(float64(perJob/3)/float64(floor), "ratio")
	b.ReportMetric(100*float64(resting)/float64(rest)/n, "resting-%core")
}

// BenchmarkFill takes one pool from zero to 5,000 busy runners, and as its floor to 500.
func BenchmarkFill(b *testing.B) {
	fill := func(runners int) func() time.Duration {
		return func() time.Duration {
			f := newFleet(b, 1)
			defer f.stop()
			started, unsubscribe := f.Subscribe(runner.EventJobStarted)
			defer unsubscribe()
			jobs := slices.Repeat([]fake.Job{endless}, runners)
			runtime.GC()
			began := time.Now()
			f.provider.Queue(f.pools[0], jobs...)
			for seen := 0; seen < runners; {
				seen += 1 + (<-started).Dropped
			}
			return time.Since(began)
		}
	}
	compare(b, fill(5_000), fill(500))
}

// BenchmarkReaction times the Manager's own share of a start, from a job's arrival
// to the call of Start, in a pool with 1,000 busy runners. Its floor is one start
// of a container by a bare client.
func BenchmarkReaction(b *testing.B) {
	floor := containerStart(b)
	f := newFleet(b, 1)
	defer f.stop()
	f.fill(b, 1_000)
	starts := make(chan time.Time, 16)
	f.backend.Faults().SetHook(func(_ context.Context, call fault.Call) fault.Fault {
		if call.Op == fault.Start {
			starts <- time.Now()
		}
		return fault.Fault{}
	})
	var samples []time.Duration
	for b.Loop() {
		for range 5_000 {
			began := time.Now()
			queued := f.provider.Queue(f.pools[0], endless)
			samples = append(samples, (<-starts).Sub(began))
			f.awaitStart(queued[0])
			f.provider.Finish(queued[0])
			<-f.finished
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(milliseconds(percentile(samples, 50)), "p50-ms")
	b.ReportMetric(milliseconds(percentile(samples, 99)), "p99-ms")
	b.ReportMetric(milliseconds(floor), "floor-ms")
	b.ReportMetric(100*float64(percentile(samples, 99))/float64(floor), "p99-%floor")
}

// containerStart returns the median time to create and start one container.
func containerStart(b *testing.B) time.Duration {
	testbed.Docker(b)
	api, err := client.New(client.FromEnv)
	require.NoError(b, err)
	defer api.Close()
	ctx, image := b.Context(), testbed.NewRegistry(b, testbed.RegistryConfig{}).Push(b, "bench", testbed.Image{})
	pull, err := api.ImagePull(ctx, image, client.ImagePullOptions{})
	require.NoError(b, err)
	require.NoError(b, pull.Wait(ctx))
	defer func() { _, _ = api.ImageRemove(ctx, image, client.ImageRemoveOptions{}) }()

	samples := make([]time.Duration, 5)
	for i := range samples {
		began := time.Now()
		made, err := api.ContainerCreate(ctx, client.ContainerCreateOptions{Config: &container.Config{Image: image, Cmd: []string{"sleep", "900"}}})
		require.NoError(b, err)
		_, startErr := api.ContainerStart(ctx, made.ID, client.ContainerStartOptions{})
		samples[i] = time.Since(began)
		_, err = api.ContainerRemove(ctx, made.ID, client.ContainerRemoveOptions{Force: true})
		require.NoError(b, startErr)
		require.NoError(b, err)
	}
	return percentile(samples, 50)
}
