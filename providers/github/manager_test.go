package github_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/github"
	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
	"github.com/runnerkit/runnerkit/scaling"
)

const look = 30 * time.Second

// manage runs the pools until the test ends, and then checks that a drain kills
// no job and leaves nothing. It fills in what a pool leaves out.
func (w world) manage(pools ...runner.Pool) (status func(pool string) runner.PoolStatus) {
	return w.manageKilling(0, pools...)
}

// manageKilling is manage for a test that itself kills so many jobs.
func (w world) manageKilling(jobs int, pools ...runner.Pool) (status func(pool string) runner.PoolStatus) {
	for i := range pools {
		if pools[i].Name == "" {
			pools[i].Name = owner.Pool
		}
		if pools[i].Backend == nil {
			pools[i].Backend = w.backend(nil)
		}
		if pools[i].Max == 0 {
			pools[i].Max = 10
		}
	}
	m, err := runner.NewManager(runner.Config{Name: owner.Manager, Pools: pools})
	require.NoError(w, err)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(w, m.Run(ctx)) })
	w.Cleanup(func() {
		defer running.Wait()
		defer cancel()
		bounded, stop := context.WithTimeout(ctx, 24*time.Hour)
		defer stop()
		assert.NoError(w, m.Drain(bounded))
		record := w.server.Record()
		assert.Equal(w, jobs, record.Killed)
		assert.Empty(w, record.Runners)
		for _, set := range record.ScaleSets {
			assert.Empty(w, set.Listener)
		}
	})
	w.pass(time.Second)
	return func(pool string) runner.PoolStatus { return m.Status().Pool(pool) }
}

func (w world) work(n int, d time.Duration, labels ...string) []int64 {
	return w.server.Queue(slices.Repeat([]githubtest.Job{{Labels: labels, Duration: d}}, n)...)
}

// callsDuring returns the calls that the server got while do ran, by operation.
func (w world) callsDuring(do func()) map[string]int {
	before := w.server.Record().Calls
	do()
	calls := map[string]int{}
	for operation, n := range w.server.Record().Calls {
		if n > before[operation] {
			calls[operation] = n - before[operation]
		}
	}
	return calls
}

func TestJobRunsWithinOneLookThoughEveryWebhookIsLost(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		client := w.client(github.Config{})
		w.hook(client, githubtest.Webhook{Loss: 1})
		w.manage(runner.Pool{Provider: w.poller(client, "linux")})
		w.work(1, time.Minute, "linux")
		w.pass(look)
		assert.Equal(w, 1, w.server.Record().Running)
	})
}

func TestRerunJobRunsAmidTheCompletionsOfItsSiblings(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		client := w.client(github.Config{})
		w.hook(client, githubtest.Webhook{Repeat: 0.5, MaxDelay: time.Second})
		w.manage(runner.Pool{Provider: w.poller(client, "linux"), IdleTimeout: -1})
		ids := w.work(6, 10*time.Second, "linux")
		w.pass(2 * look)
		require.Equal(w, 6, w.server.Record().Done)
		require.Empty(w, w.server.Record().Runners)

		again := w.server.Rerun(ids[0])
		calls := w.callsDuring(func() { w.pass(3 * time.Second) })
		assert.Equal(w, "in_progress", w.server.Job(again).Status)
		assert.Equal(w, 1, calls[githubtest.OpGenerateJITConfig])
	})
}

func TestCompletionsAreChargedToThePoolThatRanTheJobs(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		client := w.client(github.Config{})
		w.hook(client, githubtest.Webhook{})
		var finishing atomic.Bool
		warm := scaling.Func(func(s scaling.Snapshot) scaling.Decision {
			if !finishing.Load() {
				return scaling.Decision{Want: 3, Reason: "warm until the first jobs"}
			}
			return scaling.Demand().Scale(s)
		})
		status := w.manage(
			runner.Pool{Name: "a", Provider: w.poller(client, "linux"), Max: 3},
			runner.Pool{Name: "b", Provider: w.poller(client, "linux"), Max: 3, Scaler: warm})
		ids := w.queue(6, "linux")
		w.pass(time.Second)
		require.Equal(w, 6, w.server.Record().Running)
		finishing.Store(true)
		for _, id := range ids {
			if (runner.Owner{Manager: owner.Manager, Pool: "b"}).Owns(w.server.Job(id).Runner) {
				w.server.Finish(id)
			} else {
				w.Cleanup(func() { w.server.Finish(id) })
			}
		}
		w.pass(10 * time.Minute)
		assert.Equal(w, 3, status("a").Count(runner.StateBusy))
		assert.Empty(w, status("b").Runners)
	})
}

func TestJobAssignedJustBeforeTheDeleteCompletes(t *testing.T) {
	for _, a := range apis {
		inWorld(t, githubtest.Config{}, func(w world) {
			var late atomic.Int64
			client := w.client(github.Config{Transport: roundTripper(func(req *http.Request) (*http.Response, error) {
				if req.Method == http.MethodDelete && late.CompareAndSwap(-1, 0) {
					late.Store(w.work(1, time.Hour, "linux")[0])
					time.Sleep(time.Second)
				}
				return w.server.Transport().RoundTrip(req)
			})})
			var wanted atomic.Int64
			wanted.Store(1)
			scaler := scaling.Func(func(s scaling.Snapshot) scaling.Decision { return scaling.Decision{Want: int(wanted.Load())} })
			w.manage(runner.Pool{Provider: a.provider(w, client), Scaler: scaler, IdleTimeout: -1})
			w.pass(look)
			late.Store(-1)
			wanted.Store(0)
			w.pass(2 * time.Hour)
			require.Positive(w, late.Load(), a.name)
			assert.Equal(w, "success", w.server.Job(late.Load()).Conclusion, a.name)
		})
	}
}

func TestRunnerThatListsSkipIsNotDeleted(t *testing.T) {
	withEachAPI(t, githubtest.Config{}, func(w world, a api, p runner.Provider) {
		status := w.manage(runner.Pool{Provider: p, Min: 2})
		w.work(1, time.Hour, "linux")
		w.pass(look)
		for _, r := range w.server.Record().Runners {
			require.NoError(w, w.server.Unlist(r.Name))
		}
		w.pass(30 * time.Minute)
		assert.Zero(w, w.calls(a.remove))
		assert.Positive(w, w.calls(a.get))
		assert.Len(w, status("linux").Runners, 2)
	})
}

func TestRateLimitStopsCallsRemovesNoRunnerAndShowsItsEnd(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		status := w.manage(runner.Pool{Provider: w.poller(w.client(github.Config{}), "linux"), Min: 3})
		w.pass(look)
		w.server.Inject(githubtest.Fault{Status: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"1800"}}, Times: 1})
		w.pass(look)
		w.work(5, time.Hour, "linux")
		assert.Empty(w, w.callsDuring(func() { w.pass(29 * time.Minute) }))

		limited := status("linux")
		assert.Len(w, limited.Runners, 3)
		require.NotNil(w, limited.Problem)
		assert.Equal(w, runner.CauseRateLimited, limited.Problem.Cause)
		assert.Contains(w, limited.Problem.Message, "until 2000-01-01T00:31:00Z")

		w.pass(3 * time.Minute)
		assert.Equal(w, 5, w.server.Record().Running)
		assert.Nil(w, status("linux").Problem)
	})
}

func TestJobsResumeAfterTheScaleSetVanishes(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		status := w.manage(runner.Pool{Provider: w.scaleSet(), Min: 1})
		mend := w.server.Inject(githubtest.Fault{})
		w.pass(3 * time.Minute)
		w.server.DeleteScaleSet("linux")
		mend()
		w.work(3, time.Minute, "linux")
		w.pass(5 * time.Minute)
		assert.Equal(w, 3, w.server.Record().Done)
		assert.Equal(w, runner.HealthOK, status("linux").Health)
	})
}

func TestOutdatedRunnerIsNamedAndRetriedSlowly(t *testing.T) {
	withEachAPI(t, githubtest.Config{}, func(w world, a api, p runner.Provider) {
		w.server.RetireVersion("2.296.2")
		status := w.manage(runner.Pool{Provider: p, Min: 1, Backend: w.backend(func(s *githubtest.StandIn) { s.Version = "2.296.2" })})
		w.pass(10 * time.Minute)
		pool := status("linux")
		assert.NotEqual(w, runner.HealthOK, pool.Health)
		assert.Zero(w, pool.Count(runner.StateIdle))
		assert.Equal(w, runner.CauseRunnerOutdated, pool.Failures[0].Cause)
		assert.Contains(w, pool.Failures[0].Message, "2.296.2")
		assert.Less(w, w.calls(a.create), 20)
	})
}

func TestRunnersWithAWrongClockAreNamedAndRecover(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		w.server.SetClockSkew(20 * time.Minute)
		status := w.manage(runner.Pool{Provider: w.scaleSet()})
		w.work(1, time.Minute, "linux")
		w.pass(6 * time.Minute)
		require.NotEmpty(w, status("linux").Failures)
		assert.Equal(w, runner.CauseClockSkew, status("linux").Failures[0].Cause)
		assert.Contains(w, status("linux").Failures[0].Message, "20m0s behind")

		w.server.SetClockSkew(0)
		w.pass(5 * time.Minute)
		assert.Equal(w, 1, w.server.Record().Done)
	})
}

func TestIdleRunnerThatGitHubRemovesIsReplacedAndIsNoFailure(t *testing.T) {
	withEachAPI(t, githubtest.Config{}, func(w world, _ api, p runner.Provider) {
		status := w.manage(runner.Pool{Provider: p, Min: 1})
		for range 5 {
			require.NoError(w, w.server.RemoveRunner(w.server.Record().Runners[0].Name))
			w.pass(2 * time.Minute)
			assert.Equal(w, 1, status("linux").Count(runner.StateIdle))
		}
		assert.Empty(w, status("linux").Failures)
	})
}

func TestRunnerStrandedByACancelledJobIsReaped(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		status := w.manage(runner.Pool{Provider: w.scaleSet(), Backend: w.backend(func(*githubtest.StandIn) { time.Sleep(5 * time.Second) })})
		id := w.work(1, time.Minute, "linux")[0]
		w.pass(time.Second)
		w.server.Cancel(id)
		w.pass(4 * time.Minute)
		assert.Equal(w, 1, status("linux").Count(runner.StateIdle))
		w.pass(2 * time.Minute)
		assert.Empty(w, status("linux").Runners)
	})
}

func TestStatusShowsTheJobAndItsOutputFakesNoFailure(t *testing.T) {
	withEachAPI(t, githubtest.Config{}, func(w world, _ api, p runner.Provider) {
		status := w.manage(runner.Pool{Provider: p})
		w.server.Queue(
			githubtest.Job{Labels: linux, Name: "long", Duration: time.Hour},
			githubtest.Job{Labels: linux, Name: "x\n" + deprecated, Output: []string{deprecated, spent, noTLS}})
		w.pass(10 * time.Minute)
		pool := status("linux")
		assert.Empty(w, pool.Failures)
		require.Len(w, pool.Runners, 1)
		assert.Equal(w, "acme/app long", pool.Runners[0].Job.Project+" "+pool.Runners[0].Job.Name)
	})
}

func TestEveryJobRunsThroughFlakyCallsAndWebhooks(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		for _, a := range apis {
			inWorld(t, githubtest.Config{Seed: seed, OfferJobs: seed%2 == 1, Latency: 30 * time.Millisecond}, func(w world) {
				client := w.client(github.Config{})
				w.hook(client, githubtest.Webhook{Loss: 0.3, Repeat: 0.3, MaxDelay: time.Minute})
				w.manage(runner.Pool{Provider: a.provider(w, client), Max: 5})
				for _, effect := range []githubtest.Effect{githubtest.ErrorBefore, githubtest.ErrorAfter, githubtest.DropAfter} {
					defer w.server.Inject(githubtest.Fault{Effect: effect, Probability: 0.05})()
				}
				for i := range 10 {
					w.work(3, time.Duration(i)*15*time.Second, "linux")
					w.pass(time.Minute)
				}
				w.pass(20 * time.Minute)
				assert.Equal(w, 30, w.server.Record().Done, "%s, seed %d", a.name, seed)
			})
		}
	}
}

func TestRunnerThatDiedInAJobHoldsNoSlotAndCostsNoExtraRunner(t *testing.T) {
	for _, size := range []int{1, 5} {
		withEachAPI(t, githubtest.Config{}, func(w world, a api, p runner.Provider) {
			backend := w.backend(nil)
			status := w.manageKilling(1, runner.Pool{Provider: p, Backend: backend, Max: size})
			doomed := w.queue(1, "linux")[0]
			w.pass(2 * look)
			backend.Kill(w.server.Job(doomed).Runner, nil)
			w.pass(time.Minute)

			next := w.work(1, 2*time.Minute, "linux")[0]
			w.pass(2 * look)
			require.Equal(w, "in_progress", w.server.Job(doomed).Status, "GitHub has not let go yet")
			assert.Equal(w, "in_progress", w.server.Job(next).Status)
			assert.Equal(w, 2, w.calls(a.create))

			w.pass(20 * time.Minute)
			assert.Empty(w, status("linux").Runners)
			for _, set := range w.server.Record().ScaleSets {
				assert.Equal(w, size, set.Capacity)
			}
		})
	}
}

func TestRunnerThatOutlivesItsRecordIsReplaced(t *testing.T) {
	withEachAPI(t, githubtest.Config{}, func(w world, _ api, p runner.Provider) {
		// The default program ignores GitHub, and so goes on when its record is gone.
		backend := runnertest.NewBackend(runnertest.BackendConfig{})
		w.manage(runner.Pool{Provider: p, Backend: backend, Min: 1})
		ghost := w.server.Record().Runners[0].Name
		require.NoError(w, w.server.Connect(ghost))
		w.pass(look)
		require.NoError(w, w.server.RemoveRunner(ghost))
		w.pass(4 * time.Minute)
		_, lives := backend.Instance(ghost)
		assert.False(w, lives)
		assert.Len(w, w.server.Record().Runners, 1)
	})
}

func TestPollingAloneKeepsTheLogOfAFailedJob(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		status := w.manage(runner.Pool{Provider: w.poller(w.client(github.Config{}), "linux")})
		w.server.Queue(githubtest.Job{Labels: linux, Duration: 70 * time.Second, Fail: true, Output: []string{"3 problems found"}})
		w.pass(5 * time.Minute)
		failures := status("linux").Failures
		require.Len(w, failures, 1)
		assert.Equal(w, runner.CauseJobFailed, failures[0].Cause)
		assert.Contains(w, failures[0].LogTail, "3 problems found")
	})
}

func TestEveryRepositoryOfALargeOrganizationIsPolled(t *testing.T) {
	t.Parallel()
	repositories := make([]string, 500)
	for i := range repositories {
		repositories[i] = fmt.Sprintf("acme/r%03d", i)
	}
	inWorld(t, githubtest.Config{Repositories: repositories, RateLimit: githubLimits}, func(w world) {
		status := w.manage(runner.Pool{Provider: w.poller(w.client(github.Config{}), "linux")})
		w.pass(2 * time.Minute)
		id := w.server.Queue(githubtest.Job{Repository: repositories[499], Labels: linux})[0]
		for range 8 {
			w.pass(look)
			require.Nil(w, status("linux").Problem)
		}
		assert.Equal(w, "success", w.server.Job(id).Conclusion)
		assert.Zero(w, w.server.Record().RateLimited)
	})
}

func TestJobThatEndsWhileAnotherRunnerStartsCostsNoExtraRunner(t *testing.T) {
	withEachAPI(t, githubtest.Config{Latency: 300 * time.Millisecond}, func(w world, a api, p runner.Provider) {
		w.manage(runner.Pool{Provider: p, Backend: w.backend(func(*githubtest.StandIn) { time.Sleep(10 * time.Second) })})
		for range 5 {
			w.work(1, time.Minute, "linux")
			w.pass(65 * time.Second)
			w.work(1, time.Minute, "linux")
			w.pass(10*time.Minute + 7*time.Second)
		}
		assert.Equal(w, 10, w.calls(a.create))
	})
}
