package scalr_test

import (
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool/agentsuite"
	"github.com/runnerkit/runnerkit/providers/scalr"
	"github.com/runnerkit/runnerkit/providers/scalr/scalrtest"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
)

// All times here are virtual, so the figures are the same on any machine.

const (
	apiLatency = 100 * time.Millisecond
	agentBoot  = time.Second
)

// metered is a service that allows just what a client allows itself by default.
func metered() scalrtest.Config { return scalrtest.Config{Latency: apiLatency, RequestsPerMinute: 500} }

func TestMedianWaitInAPoolAtZero(t *testing.T) {
	t.Parallel()
	const runs = 40
	for name, most := range map[string]time.Duration{"Polling": 3200 * time.Millisecond, "Serverless": 1500 * time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, metered(), func(w *world) {
				w.UseBackend(runnertest.BackendConfig{StartDelay: agentBoot})
				provider, random := w.provider(scalr.AgentPoolConfig{}), rand.New(rand.NewPCG(1, 2))
				if name == "Serverless" {
					w.serverless(provider, scalrtest.Webhook{}, 0)
				}
				w.Manage(runner.Pool{Provider: provider, IdleTimeout: -1})
				var waits []time.Duration
				for range runs {
					time.Sleep(time.Duration(random.Int64N(int64(6 * time.Second))))
					run := w.Queue(1, agentsuite.Run{PlanOnly: true, Duration: 5 * time.Second})[0]
					time.Sleep(15 * time.Second)
					plan := w.server.RunState(run).Jobs[0]
					waits = append(waits, plan.StartedAt.Sub(plan.QueuedAt))
				}
				slices.Sort(waits)
				w.Logf("least %s, median %s, most %s", waits[0], waits[runs/2], waits[runs-1])
				assert.GreaterOrEqual(w, waits[0], agentBoot, "each run met a pool with no agent")
				assert.Less(w, waits[runs/2], most)
			})
		})
	}
}

func TestA429PausesTheClientAndIsShown(t *testing.T) {
	t.Parallel()
	for want, header := range map[time.Duration]http.Header{40 * time.Second: {"Retry-After": {"40"}}, time.Minute: nil} {
		inWorld(t, scalrtest.Config{}, func(w *world) {
			provider := w.provider(scalr.AgentPoolConfig{})
			w.server.Inject(scalrtest.Fault{Status: http.StatusTooManyRequests, Header: header, Times: 1})
			w.Queue(1, agentsuite.Run{})
			_, err := provider.Demand(w.Context(), owner)
			require.ErrorIs(w, err, runner.ErrRateLimited)
			assert.Equal(w, want, time.Until(provider.Describe().Meter.Usage().Limits[0].PausedUntil))

			m := w.Manage(runner.Pool{Provider: provider})
			time.Sleep(want - time.Second)
			assert.Equal(w, 1, w.TotalCalls())
			assert.Equal(w, runner.CauseRateLimited, m.Pool().Problem.Cause)
			w.AwaitRuns(time.Minute)
		})
	}
}

func TestALimitBelowTheClientsOwnOnlySlowsThePool(t *testing.T) {
	t.Parallel()
	inWorld(t, scalrtest.Config{Latency: apiLatency, RequestsPerMinute: 80}, func(w *world) {
		m := w.Manage(runner.Pool{})
		w.Queue(40, agentsuite.Run{PlanOnly: true, Duration: 10 * time.Second})
		w.AwaitRuns(20 * time.Minute)
		w.DrainsClean(m)
		assert.Positive(w, w.server.Record().RateLimited)
	})
}

func TestCallsInAnIdleHour(t *testing.T) {
	t.Parallel()
	for interval, want := range map[time.Duration]int{0: 1700, time.Minute: 540} {
		inWorld(t, metered(), func(w *world) {
			w.Config.IdlePollInterval = interval
			w.Manage(runner.Pool{})
			time.Sleep(time.Hour)
			w.Logf("IdlePollInterval %s: %d calls: %v", interval, w.TotalCalls(), w.server.Record().Calls)
			assert.InEpsilon(w, want, w.TotalCalls(), 0.03)
		})
	}
}

// serveRuns keeps pool busy with count dry runs, drains it, and returns the calls
// for each, and how many it served in an hour.
func (w *world) serveRuns(mode string, size, count int, duration time.Duration) (calls, perHour float64) {
	provider := w.provider(scalr.AgentPoolConfig{SharedToken: mode == "SharedToken"})
	if mode == "Serverless" {
		w.serverless(provider, scalrtest.Webhook{}, 0)
	}
	m, began := w.Manage(runner.Pool{Provider: provider, Max: size, Reusable: mode == "Reusable"}), time.Now()
	for queued := 0; queued < count; queued += size {
		w.Queue(size, agentsuite.Run{PlanOnly: true, Duration: duration})
		w.Await("a short queue", 10*time.Minute, func() bool { return w.server.Record().RunsEnded >= queued })
	}
	w.AwaitRuns(10 * time.Minute)
	w.DrainsClean(m)
	calls, perHour = float64(w.TotalCalls())/float64(count), float64(count)/time.Since(began).Hours()
	w.Logf("%d jobs: %.1f calls each, %.0f an hour: %v", count, calls, perHour, w.server.Record().Calls)
	assert.Zero(w, w.server.Record().RateLimited)
	assert.Empty(w, m.Pool().Failures)
	return calls, perHour
}

func TestCallsForEachJob(t *testing.T) {
	t.Parallel()
	for mode, most := range map[string]float64{"OwnTokens": 4, "Serverless": 4, "SharedToken": 2, "Reusable": 2.3} {
		t.Run(mode, func(t *testing.T) {
			inWorld(t, metered(), func(w *world) {
				calls, _ := w.serveRuns(mode, 20, 100, 10*time.Second)
				assert.Less(w, calls, most)
				assert.InDelta(w, 102, w.Calls("read_run"), 2, "one for each job, and one for each lookup of an agent that left the list")
			})
		})
	}
}

// The jobs are so short, and the pool so large, that only the budget of requests holds them back.
func TestJobsAnHourOnOneToken(t *testing.T) {
	t.Parallel()
	if os.Getenv("RUNNERKIT_TEST_LONG") != "1" {
		t.Skip("takes long under the race detector: set RUNNERKIT_TEST_LONG=1")
	}
	for mode, least := range map[string]float64{"OwnTokens": 8500, "Serverless": 8500, "SharedToken": 25000} {
		t.Run(mode, func(t *testing.T) {
			inWorld(t, metered(), func(w *world) {
				_, perHour := w.serveRuns(mode, 100, 5000, time.Second)
				assert.Greater(w, perHour, least)
			})
		})
	}
}
