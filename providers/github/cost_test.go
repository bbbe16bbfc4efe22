package github_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/github"
	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/scaling"
)

func TestScaleSetJobCostsTwoRunnerCalls(t *testing.T) {
	for _, offers := range []bool{false, true} {
		inWorld(t, githubtest.Config{OfferJobs: offers, Latency: 50 * time.Millisecond}, func(w world) {
			status := w.manage(runner.Pool{Provider: w.scaleSet(), Max: 20})
			calls := w.callsDuring(func() {
				for i := range 20 {
					w.work(5, time.Duration(1+7*i)*time.Second, "linux")
					w.pass(41 * time.Second)
				}
				w.pass(10*time.Minute - 20*time.Second)
			})
			require.Equal(w, 100, w.server.Record().Done)
			assert.Empty(w, status("linux").Failures)

			const looks = 1400 / 30
			assert.InDelta(w, looks, calls[githubtest.OpListAgents], 1)
			assert.InDelta(w, looks, calls[githubtest.OpGetScaleSet], 1)
			for _, other := range []string{githubtest.OpListAgents, githubtest.OpGetScaleSet, githubtest.OpGetMessage, githubtest.OpDeleteMessage, githubtest.OpAcquireJobs} {
				delete(calls, other)
			}
			assert.Equal(w, map[string]int{githubtest.OpScaleSetJITConfig: 100, githubtest.OpDeleteAgent: 100}, calls)
		})
	}
}

func TestIdleHourCostsOnlyLongPollsAndLooks(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		client := w.client(github.Config{})
		var pools []runner.Pool
		for _, name := range []string{"a", "b", "c"} {
			pools = append(pools, runner.Pool{Name: name, Provider: client.ScaleSet(name), Scaler: scaling.Spare(2)})
		}
		w.manage(pools...)
		w.pass(time.Minute)
		assert.Equal(w, map[string]int{
			// One poll of each set finds its token expired, and is repeated.
			githubtest.OpGetMessage: 3 * (72 + 1), githubtest.OpGetScaleSet: 3 * 120, githubtest.OpRefreshSession: 3,
			githubtest.OpListAgents: 120, githubtest.OpRegistrationToken: 1, githubtest.OpAdminToken: 1,
		}, w.callsDuring(func() { w.pass(time.Hour) }))
	})
}

func TestIdleHourOfPollingSpendsNoQuota(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		client := w.client(github.Config{})
		w.manage(runner.Pool{Name: "a", Provider: w.poller(client, "a")}, runner.Pool{Name: "b", Provider: w.poller(client, "b")})
		assert.Equal(w, map[string]int{githubtest.OpListRuns: 2 * 120, githubtest.OpListRunners: 120, githubtest.OpListRepositories: 12},
			w.callsDuring(func() { w.pass(time.Hour) }))
		assert.Equal(w, 3*120+12, w.server.Record().NotModified)
	})
}

func TestHundredJobsStartTogether(t *testing.T) {
	for _, a := range apis {
		inWorld(t, githubtest.Config{Latency: 100 * time.Millisecond, RateLimit: githubLimits}, func(w world) {
			client := w.client(github.Config{})
			w.hook(client, githubtest.Webhook{})
			w.manage(runner.Pool{Provider: a.provider(w, client), Max: 100})
			w.work(100, time.Minute, "linux")
			w.pass(time.Second)
			assert.Equal(w, 100, w.server.Record().Running, a.name)
			w.pass(5 * time.Minute)
			assert.Zero(w, w.server.Record().RateLimited)
		})
	}
}
