package terraform_test

import (
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool/agentsuite"
	"github.com/runnerkit/runnerkit/providers/terraform/terraformtest"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
)

// All times here are virtual, so the figures are the same on any machine.

const (
	apiLatency = 100 * time.Millisecond
	agentBoot  = time.Second
)

// waits returns how long each run waited for its first agent, shortest first.
func (w *world) waits(runs []string) (waits []time.Duration) {
	for _, run := range runs {
		plan := w.server.RunState(run).Jobs[0]
		waits = append(waits, plan.StartedAt.Sub(plan.QueuedAt))
	}
	slices.Sort(waits)
	return waits
}

func TestAPoolAtZeroHasAnAgentOnARunWithinThreeSecondsAtTheMedian(t *testing.T) {
	t.Parallel()
	for name, pools := range map[string]int{"Alone": 1, "AmongTen": 10} {
		t.Run(name, func(t *testing.T) {
			names := poolNames(pools)
			inWorld(t, terraformtest.Config{AgentPools: names, Latency: apiLatency}, func(w *world) {
				w.UseBackend(runnertest.BackendConfig{StartDelay: agentBoot})
				client, random := w.Client(), rand.New(rand.NewPCG(1, 2))
				var pools []runner.Pool
				for _, name := range names {
					pools = append(pools, runner.Pool{Name: name, Provider: client(agentsuite.PoolConfig{Name: name}), IdleTimeout: -1})
				}
				m := w.Manage(pools...)
				var runs []string
				for i := range 100 {
					time.Sleep(15*time.Second + time.Duration(random.Int64N(int64(10*time.Second))))
					runs = append(runs, w.Queue(1, agentsuite.Run{AgentPool: names[i%len(names)], PlanOnly: true, Duration: 5 * time.Second})...)
				}
				w.AwaitRuns(time.Minute)
				waits := w.waits(runs)
				w.Logf("least %s, median %s, most %s", waits[0], waits[50], waits[99])
				assert.GreaterOrEqual(w, waits[0], agentBoot, "each run met a pool with no agent")
				assert.Less(w, waits[50], 3*time.Second)
				assert.Zero(w, w.server.Record().RateLimited)
				w.DrainsClean(m)
			})
		})
	}
}

func TestCallsInAnIdleHour(t *testing.T) {
	t.Parallel()
	for interval, want := range map[time.Duration]int{0: 2020, time.Minute: 505} {
		inWorld(t, terraformtest.Config{Latency: apiLatency}, func(w *world) {
			w.Config.IdlePollInterval = interval
			w.Manage(runner.Pool{})
			time.Sleep(time.Hour)
			w.Logf("IdlePollInterval %s: %d calls: %v", interval, w.TotalCalls(), w.server.Record().Calls)
			assert.InEpsilon(w, want, w.TotalCalls(), 0.02)
		})
	}
}

// serveRuns keeps pool busy with count speculative plans, drains it, and returns the calls made.
func (w *world) serveRuns(pool runner.Pool, count int, duration time.Duration) map[string]int {
	m := w.Manage(pool)
	for queued := 0; queued < count; queued += pool.Max {
		w.Queue(pool.Max, agentsuite.Run{PlanOnly: true, Duration: duration})
		w.Await("a short queue", 5*time.Minute, func() bool { return w.server.Record().RunsEnded >= queued-pool.Max })
	}
	w.AwaitRuns(5 * time.Minute)
	w.DrainsClean(m)
	record := w.server.Record()
	assert.Zero(w, record.RateLimited)
	assert.Empty(w, m.Pool().Failures)
	w.Logf("%d jobs: %.1f calls each: %v", count, float64(w.TotalCalls())/float64(count), record.Calls)
	return record.Calls
}

func TestCallsForEachJob(t *testing.T) {
	t.Parallel()
	const jobs = 200
	for name, test := range map[string]struct {
		reusable bool
		agents   int
		most     float64
	}{"SingleJob": {false, jobs, 5.6}, "Reusable": {true, 20, 2}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, terraformtest.Config{Latency: apiLatency}, func(w *world) {
				calls := w.serveRuns(runner.Pool{Max: 20, Reusable: test.reusable}, jobs, 10*time.Second)
				assert.InDelta(w, jobs+2, calls["read_run"], 2, "one for each job, and one for each lookup of an agent that left the list")
				for _, operation := range []string{"create_token", "delete_token", "delete_agent"} {
					assert.InDelta(w, test.agents, calls[operation], jobs/20, operation)
				}
				assert.Less(w, float64(w.TotalCalls())/jobs, test.most)
			})
		})
	}
}

// The jobs are so short, and the pool so large, that only the rate limit holds them back.
func TestJobsAnHourOnOneToken(t *testing.T) {
	t.Parallel()
	jobs := 300
	if os.Getenv("RUNNERKIT_TEST_LONG") == "1" {
		jobs = 5000
	}
	inWorld(t, terraformtest.Config{Latency: apiLatency}, func(w *world) {
		began := time.Now()
		w.serveRuns(runner.Pool{Max: 100}, jobs, time.Second)
		perHour := float64(jobs) / time.Since(began).Hours()
		w.Logf("%.0f jobs an hour", perHour)
		assert.Greater(w, perHour, 13_000.0)
	})
}
