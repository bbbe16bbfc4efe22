package terraform_test

import (
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/runnerkit/runnerkit/providers/terraform"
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
				w.useBackend(runnertest.BackendConfig{StartDelay: agentBoot})
				client, random := w.client(), rand.New(rand.NewPCG(1, 2))
				var pools []runner.Pool
				for _, name := range names {
					pools = append(pools, runner.Pool{Name: name, Provider: w.providerOf(client, terraform.PoolConfig{Name: name}), IdleTimeout: -1})
				}
				m := w.manage(pools...)
				var runs []string
				for i := range 100 {
					time.Sleep(15*time.Second + time.Duration(random.Int64N(int64(10*time.Second))))
					runs = append(runs, w.queue(1, terraformtest.Run{AgentPool: names[i%len(names)], PlanOnly: true, Duration: 5 * time.Second})...)
				}
				w.awaitRuns(time.Minute)
				waits := w.waits(runs)
				w.Logf("least %s, median %s, most %s", waits[0], waits[50], waits[99])
				assert.GreaterOrEqual(w, waits[0], agentBoot, "each run met a pool with no agent")
				assert.Less(w, waits[50], 3*time.Second)
				assert.Zero(w, w.server.Stats().RateLimited)
				w.drainsClean(m)
			})
		})
	}
}

func TestTenBusyPoolsDrawNo429(t *testing.T) {
	t.Parallel()
	names := poolNames(10)
	inWorld(t, terraformtest.Config{AgentPools: names, Latency: apiLatency}, func(w *world) {
		client := w.client()
		var pools []runner.Pool
		for _, name := range names {
			pools = append(pools, runner.Pool{Name: name, Max: 10, Provider: w.providerOf(client, terraform.PoolConfig{Name: name})})
			w.queue(10, terraformtest.Run{AgentPool: name, Duration: 30 * time.Second})
		}
		m := w.manage(pools...)
		w.awaitRuns(10 * time.Minute)
		w.drainsClean(m)
		assert.Zero(w, w.server.Stats().RateLimited)
	})
}

func totalOf(calls map[string]int) (total int) {
	for _, count := range calls {
		total += count
	}
	return total
}

func TestCallsInAnIdleHour(t *testing.T) {
	t.Parallel()
	for interval, most := range map[time.Duration]int{0: 2100, time.Minute: 600} {
		inWorld(t, terraformtest.Config{Latency: apiLatency}, func(w *world) {
			w.config.IdlePollInterval = interval
			w.manage(runner.Pool{})
			time.Sleep(time.Hour)
			calls := w.server.Stats().Calls
			w.Logf("IdlePollInterval %s: %d calls: %v", interval, totalOf(calls), calls)
			assert.Less(w, totalOf(calls), most)
		})
	}
}

// serveRuns keeps a pool of 20 busy with count speculative plans, and returns the calls for each.
func serveRuns(w *world, count int) float64 {
	m := w.manage(runner.Pool{})
	for queued := 0; queued < count; queued += 20 {
		w.queue(20, terraformtest.Run{PlanOnly: true, Duration: 10 * time.Second})
		w.await("a short queue", 5*time.Minute, func() bool { return w.server.Stats().RunsEnded >= queued-20 })
	}
	w.awaitRuns(5 * time.Minute)
	w.drainsClean(m)
	assert.Zero(w, w.server.Stats().RateLimited)
	calls := w.server.Stats().Calls
	w.Logf("%d jobs: %.1f calls each: %v", count, float64(totalOf(calls))/float64(count), calls)
	return float64(totalOf(calls)) / float64(count)
}

func TestCallsForEachJob(t *testing.T) {
	t.Parallel()
	inWorld(t, terraformtest.Config{Latency: apiLatency}, func(w *world) { assert.Less(w, serveRuns(w, 200), 7.0) })
}

func TestFiveThousandRunsLeaveNothing(t *testing.T) {
	t.Parallel()
	if os.Getenv("RUNNERKIT_TEST_LONG") != "1" {
		t.Skip("takes long under the race detector: set RUNNERKIT_TEST_LONG=1")
	}
	inWorld(t, terraformtest.Config{Latency: apiLatency}, func(w *world) { assert.Less(w, serveRuns(w, 5000), 7.0) })
}
