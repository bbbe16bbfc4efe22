package metrics_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/internal/rig/viewtest"
	"github.com/runnerkit/runnerkit/providers/fake"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/metrics"
	"github.com/runnerkit/runnerkit/runner/runnertest"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
)

func newWorld() viewtest.World {
	return viewtest.NewWorld(fake.Config{}, runnertest.BackendConfig{StartDelay: 10 * time.Second})
}

func start(t *testing.T, pools ...runner.Pool) (*runner.Manager, *metrics.Collector) {
	manager := viewtest.NewManager(t, pools...)
	collector := metrics.New(manager)
	viewtest.Run(t, manager)
	return manager, collector
}

func TestJobsAreTimed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		world := newWorld()
		_, collector := start(t, world.Pool("linux", 2))
		viewtest.Pass(time.Second)
		world.Provider.Queue("linux", fake.Job{Duration: time.Minute}, fake.Job{Duration: time.Minute, Fail: true}, fake.Job{Duration: time.Hour})

		viewtest.Pass(30 * time.Second)
		scrape(t, collector).requireHas(t, samples{
			"jobs_waiting linux": 1, "runners linux busy": 2, "runners linux idle": 0,
			"pool_desired_runners linux": 2, "pool_min_runners linux": 0, "pool_max_runners linux": 2,
			"manager_mode active": 1, "manager_mode standby": 0, "manager_election_failing": 0,
			"pool_mode active linux": 1, "pool_health ok linux": 1, "pool_health failing linux": 0,
		})
		assert.InDelta(t, 20, scrape(t, collector)["job_wait_seconds_sum linux"], 1)

		viewtest.Pass(2 * time.Hour)
		got := scrape(t, collector)
		got.requireHas(t, samples{
			"runner_starts_total linux": 3, "runner_start_seconds_count linux": 3, "job_wait_seconds_count linux": 3,
			"jobs_total linux succeeded": 2, "jobs_total linux failed": 1, "job_failures_total job_failed linux": 1,
			"runner_failures_total job_failed linux": 0, "job_duration_seconds_count linux": 3, "events_dropped_total": 0,
		})
		assert.InDelta(t, 30, got["runner_start_seconds_sum linux"], 1)
		assert.InDelta(t, 3720, got["job_duration_seconds_sum linux"], 2)
	})
}

func TestFailuresAndProblems(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		world := newWorld()
		_, collector := start(t, world.Pool("linux", 1))
		world.Queue("linux", 1, fake.Job{Duration: time.Hour})
		viewtest.Pass(time.Minute)
		scrape(t, collector).requireHas(t, samples{"runner_failures_total out_of_memory linux": 0})

		world.Backend.Kill(world.Backend.Instances()[0].Name, &runner.Diagnosis{Cause: runner.CauseOutOfMemory, Message: "killed"})
		viewtest.Pass(time.Minute)
		mend := world.Provider.Faults().Inject(fault.Demand, 0, fault.Fault{Err: runner.ErrUnauthorized})
		viewtest.Pass(time.Minute)
		scrape(t, collector).requireHas(t, samples{
			"runner_failures_total out_of_memory linux": 1, "job_failures_total out_of_memory linux": 1,
			"pool_problem credential_rejected linux": 1, "pool_health failing linux": 1,
		})

		mend()
		viewtest.Pass(5 * time.Minute)
		assert.Empty(t, scrape(t, collector).containing("pool_problem"))
	})
}

func TestOwnCausesAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		causes := []runner.Cause{"bad\xffbytes", runner.Cause(strings.Repeat("x", 200))}
		for i := range 40 {
			causes = append(causes, runner.Cause(fmt.Sprint("own_", i)))
		}
		causes = append(causes, runner.CauseDiskFull, "own_0")
		world := newWorld()
		_, collector := start(t, world.Pool("linux", 1))
		for _, cause := range causes {
			world.Queue("linux", 1, fake.Job{Duration: time.Hour})
			viewtest.Pass(5 * time.Minute)
			world.Backend.Kill(world.Backend.Instances()[0].Name, &runner.Diagnosis{Cause: cause, Message: "killed"})
		}
		viewtest.Pass(time.Minute)

		got := scrape(t, collector)
		assert.Len(t, got.containing("runner_failures_total own_"), 32)
		got.requireHas(t, samples{
			"runner_failures_total own_0 linux": 2, "runner_failures_total other linux": 10, "runner_failures_total disk_full linux": 1,
		})
	})
}

func TestAdoptedJobIsNotCountedTwice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		world := newWorld()
		pool := world.Pool("linux", 2)
		pool.Min = 2
		stop := viewtest.Run(t, viewtest.NewManager(t, pool))
		world.Queue("linux", 1, fake.Job{Duration: time.Hour})
		viewtest.Pass(time.Minute)
		stop()

		manager, collector := start(t, pool)
		viewtest.Pass(time.Minute)
		scrape(t, collector).requireHas(t, samples{"runners linux busy": 1, "runners linux idle": 1, "job_wait_seconds_count linux": 0})

		require.NoError(t, manager.PausePool("linux"))
		world.Queue("linux", 1, fake.Job{Duration: time.Minute})
		viewtest.Pass(2 * time.Hour)
		got := scrape(t, collector)
		got.requireHas(t, samples{
			"runner_starts_total linux": 0, "runner_start_seconds_count linux": 0,
			"job_wait_seconds_count linux": 1, "jobs_total linux succeeded": 2,
		})
		assert.InDelta(t, 3660, got["job_duration_seconds_sum linux"], 2)
	})
}

func TestRemovedPoolIsForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		world := newWorld()
		manager, collector := start(t, world.Pool("kept", 1), world.Pool("dropped", 1))
		world.Queue("dropped", 1, fake.Job{Fail: true})
		viewtest.Pass(time.Minute)
		require.NotEmpty(t, scrape(t, collector).containing(" dropped"))

		require.NoError(t, manager.RemovePool(t.Context(), "dropped"))
		viewtest.Pass(2 * time.Minute)
		pools, _ := collector.Remembered()
		assert.Equal(t, 1, pools, "it needs no scrape")
		assert.Empty(t, scrape(t, collector).containing(" dropped"))
	})
}

func TestDroppedEventsAreCountedAndLeaveNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The collector falls behind while it is held in the meter.
		var hold atomic.Bool
		release := make(chan struct{})
		world := newWorld()
		pool := world.Pool("linux", 50)
		pool.Provider = &viewtest.Dressed{Provider: world.Provider, Meter: func() runner.Usage {
			if hold.Load() {
				<-release
			}
			return runner.Usage{}
		}}
		_, collector := start(t, pool)
		world.Queue("linux", 1, fake.Job{Duration: time.Hour})
		viewtest.Pass(time.Minute)
		hold.Store(true)
		viewtest.Pass(time.Minute)
		world.Queue("linux", 700, fake.Job{})
		viewtest.Pass(2 * time.Hour)
		close(release)
		viewtest.Pass(2 * time.Minute)
		_, runners := collector.Remembered()
		assert.Zero(t, runners)

		world.Queue("linux", 1, fake.Job{Duration: time.Hour})
		viewtest.Pass(time.Minute)
		got := scrape(t, collector)
		assert.Positive(t, got["events_dropped_total"])
		got.requireHas(t, samples{"runners linux busy": 1})
	})
}

func TestSharedClientIsReportedOnce(t *testing.T) {
	world := newWorld()
	provider := &viewtest.Dressed{Provider: world.Provider, Kind: "git\xffhub", Meter: func() runner.Usage {
		usage := runner.Usage{Client: "hub#1", Limits: []runner.RateLimit{
			{Name: "core", Limit: 5000, Remaining: 12, ResetAt: time.Unix(1700, 0)}, {Name: "core"},
			{Name: "burst", PausedUntil: time.Now().Add(time.Hour)},
		}}
		usage.Calls = []runner.CallCount{{Operation: "list", Total: 7, Failed: 2}, {Operation: "list", Total: 1}}
		for i := range 100 {
			usage.Calls = append(usage.Calls, runner.CallCount{Operation: fmt.Sprint("get_", i), Total: 1})
		}
		return usage
	}}
	a, b := world.Pool("a", 1), world.Pool("b", 1)
	a.Provider, b.Provider = provider, provider
	collector := metrics.New(viewtest.NewManager(t, a, b))
	defer collector.Close()

	got := scrape(t, collector)
	got.requireHas(t, samples{
		"api_calls_total hub#1 list": 8, "api_call_failures_total hub#1 list": 2, "api_calls_total hub#1 other": 69,
		"api_rate_limit_calls hub#1 core": 5000, "api_rate_limit_remaining_calls hub#1 core": 12,
		"api_rate_limit_reset_timestamp_seconds hub#1 core": 1700, "api_rate_limit_pause_seconds hub#1 core": 0,
		"pool_info fake hub#1 b git\uFFFDhub": 1,
	})
	assert.Greater(t, got["api_rate_limit_pause_seconds hub#1 burst"], 3000.0)
	assert.Len(t, got.containing("burst"), 1, "a limit of unknown size must not look spent")
}

func TestScrapeAfterTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		world := newWorld()
		manager, collector := start(t, world.Pool("linux", 1))
		world.Queue("linux", 1, fake.Job{Duration: time.Hour})
		viewtest.Pass(time.Minute)
		require.NoError(t, manager.Drain(t.Context()))
		synctest.Wait()
		scrape(t, collector).requireHas(t, samples{"manager_mode stopped": 1, "jobs_total linux succeeded": 1})
		collector.Close()
		collector.Close()
	})
}

func TestManagersShareARegistry(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	for _, name := range []string{"east", "west"} {
		manager, err := runner.NewManager(runner.Config{Name: name, Pools: []runner.Pool{newWorld().Pool("linux", 1)}})
		require.NoError(t, err)
		collector := metrics.New(manager)
		t.Cleanup(collector.Close)
		require.NoError(t, registry.Register(collector))
	}
	families, err := registry.Gather()
	require.NoError(t, err)
	assert.Len(t, families[0].GetMetric(), 2)
}

func BenchmarkScrape(b *testing.B) {
	manager := viewtest.Crowd(b, 1000)
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.New(manager))
	b.ReportAllocs()
	for b.Loop() {
		if _, err := registry.Gather(); err != nil {
			b.Fatal(err)
		}
	}
}
