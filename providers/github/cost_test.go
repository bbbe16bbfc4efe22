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
		assert.Equal(w, map[string]int{githubtest.OpListRuns: 5 * 120, githubtest.OpListRunners: 120, githubtest.OpListRepositories: 12},
			w.callsDuring(func() { w.pass(time.Hour) }))
		assert.Equal(w, 6*120+12, w.server.Record().NotModified)
	})
}

// Each job is a run of its own, and takes 125 seconds, so that it does not end at a look.
func TestCostsOfAnHourWithAHundredJobs(t *testing.T) {
	for name, test := range map[string]struct {
		config           githubtest.Config
		poller, webhooks bool
		interval         time.Duration
		// quota is what the calls take out of the hourly REST limit.
		idleCalls, calls, quota int
		// chance is how much more that can be. Calls at one instant come in any order,
		// so a poll may see a change now or next time, and only a change spends quota.
		chance int
	}{
		"ScaleSet":              {idleCalls: 314, calls: 1052, quota: 1},
		"ScaleSetWithOffers":    {config: githubtest.Config{OfferJobs: true}, idleCalls: 314, calls: 1152, quota: 1},
		"Polling":               {poller: true, idleCalls: 726, calls: 1510, quota: 594, chance: 200},
		"Webhooks":              {poller: true, webhooks: true, idleCalls: 726, calls: 1350, quota: 414},
		"WebhooksWithRarePolls": {poller: true, webhooks: true, interval: 5 * time.Minute, idleCalls: 191, calls: 432, quota: 258},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test.config.Latency = 10 * time.Millisecond
			inWorld(t, test.config, func(w world) {
				client := w.client(github.Config{PollInterval: test.interval})
				p := client.ScaleSet("linux")
				if test.poller {
					p = w.poller(client, "linux")
				}
				if test.webhooks {
					w.hook(client, githubtest.Webhook{})
				}
				w.manage(runner.Pool{Provider: p})
				hour := func(jobs int) (calls, quota int) {
					const gap = 31 * time.Second
					free := w.server.Record().NotModified
					made := w.callsDuring(func() {
						for range jobs {
							w.work(1, 125*time.Second, "linux")
							w.pass(gap)
						}
						w.pass(time.Hour - time.Duration(jobs)*gap)
					})
					for _, n := range made {
						calls += n
					}
					if !test.poller {
						return calls, made[githubtest.OpRegistrationToken]
					}
					return calls, calls - made[githubtest.OpGenerateJITConfig] - (w.server.Record().NotModified - free)
				}
				w.pass(time.Minute)
				idleCalls, idleQuota := hour(0)
				calls, quota := hour(100)
				w.Logf("idle: %d calls, %d of the quota; busy: %d calls, %d of the quota", idleCalls, idleQuota, calls, quota)
				require.Equal(w, 100, w.server.Record().Done)
				// Events at one instant come in any order, which moves a few calls.
				assert.InEpsilon(w, test.idleCalls, idleCalls, 0.02)
				assert.LessOrEqual(w, idleQuota, 1)
				assert.InEpsilon(w, test.calls, calls, 0.03)
				assert.InDelta(w, test.quota+test.chance/2, quota, float64(test.chance)/2+0.03*float64(test.quota))
			})
		})
	}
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
