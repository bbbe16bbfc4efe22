package terraform_test

import (
	"context"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/runnerkit/runnerkit/providers/terraform"
	"github.com/runnerkit/runnerkit/providers/terraform/terraformtest"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
)

// crasher kills a Manager at one of the calls that change something. From then on,
// no call of that Manager has any effect.
type crasher struct {
	// left counts the moments to go. Each call has two: before and after its effect.
	left atomic.Int64
	// life is the context of the Manager's Run.
	life context.Context
	kill context.CancelFunc
}

// survives reports whether the Manager outlives one more moment.
func (c *crasher) survives() bool {
	if c.left.Add(-1) == 0 {
		c.kill()
	}
	return c.life.Err() == nil
}

func (c *crasher) transport(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(req *http.Request) (*http.Response, error) {
		changes := req.Method != http.MethodGet
		if c.life.Err() != nil || changes && !c.survives() {
			return nil, context.Canceled
		}
		resp, err := next.RoundTrip(req)
		if changes && !c.survives() {
			return nil, context.Canceled
		}
		return resp, err
	})
}

func (c *crasher) hook(_ context.Context, call fault.Call) fault.Fault {
	switch {
	case call.Op != fault.Start && call.Op != fault.Stop && call.Op != fault.Remove:
	case !c.survives():
		return fault.Fault{Err: context.Canceled}
	case !c.survives():
		return fault.Fault{Err: context.Canceled, After: true}
	}
	return fault.Fault{}
}

// manageUntilCrash runs a Manager that the returned crasher kills, once its count is set.
func (w *world) manageUntilCrash(config terraform.AgentPoolConfig, pool runner.Pool) (*crasher, *terraform.Provider, running) {
	c := &crasher{}
	c.life, c.kill = context.WithCancel(w.Context())
	w.config.PollInterval, w.config.Transport = 10*time.Second, c.transport(w.server.Transport())
	w.backend.Faults().SetHook(c.hook)
	provider := w.provider(config)
	pool.Provider = provider
	return c, provider, w.manageUntil(c.life, pool)
}

// awaitCrash reports whether m crashed within limit, and clears the way for the next Manager.
func (w *world) awaitCrash(c *crasher, m running, limit time.Duration) (crashed bool) {
	select {
	case <-c.life.Done():
		crashed = true
	case <-time.After(limit):
	}
	m.stop()
	w.config.Transport = w.server.Transport()
	w.backend.Faults().SetHook(nil)
	return crashed
}

func TestACrashAtAnyStepOfARotationLosesNoRunAndLeavesNoToken(t *testing.T) {
	t.Parallel()
	shared, moments := terraform.AgentPoolConfig{SharedToken: true}, int64(0)
	for crashed := true; crashed && !t.Failed(); {
		moments++
		inWorld(t, terraformtest.Config{}, func(w *world) {
			c, provider, first := w.manageUntilCrash(shared, runner.Pool{Reusable: true, Min: 2})
			w.queue(1, terraformtest.Run{PlanOnly: true, Duration: 90 * time.Second})
			w.await("a busy and an idle agent", time.Minute, func() bool {
				return first.pool().Count(runner.StateBusy) == 1 && first.pool().Count(runner.StateIdle) == 1
			})
			old := w.tokenIDs()[0]

			c.left.Store(moments)
			provider.Rotate()
			if crashed = w.awaitCrash(c, first, 4*time.Minute); !crashed {
				assert.NotContains(w, w.tokenIDs(), old, "with no crash, the rotation completes")
			}

			next := w.manage(runner.Pool{Provider: w.provider(shared), Reusable: true, Min: 2})
			w.awaitRuns(5 * time.Minute)
			w.await("two agents on one new token", 10*time.Minute, func() bool {
				tokens := w.tokenIDs()
				return len(tokens) == 1 && tokens[0] != old && next.pool().Count(runner.StateIdle) == 2
			})
			w.drainsClean(next)
		})
	}
	t.Logf("crashed at each of %d moments", moments-1)
	assert.Greater(t, moments, int64(12))
}

func TestACrashAtAnyStepOfAnAgentsLifeLosesNoRunAndLeavesNothing(t *testing.T) {
	t.Parallel()
	moments := int64(0)
	for crashed := true; crashed && !t.Failed(); {
		moments++
		inWorld(t, terraformtest.Config{}, func(w *world) {
			c, _, first := w.manageUntilCrash(terraform.AgentPoolConfig{}, runner.Pool{IdleTimeout: -1})
			c.left.Store(moments)
			run := w.queue(1, terraformtest.Run{Duration: 15 * time.Second})[0]
			crashed = w.awaitCrash(c, first, 2*time.Minute)

			w.manage(runner.Pool{IdleTimeout: -1})
			w.await("nothing left, with no drain", 15*time.Minute, func() bool {
				record := w.server.Record()
				return record.RunsEnded == 1 && record.Tokens+record.Agents+len(w.backend.Instances()) == 0
			})
			assert.Equal(w, "applied", w.server.RunState(run).Status)
		})
	}
	t.Logf("crashed at each of %d moments", moments-1)
	assert.Greater(t, moments, int64(20), "two agents, each with five calls")
}

func TestATokenWhoseReplyWasLostIsSweptWhileTheManagerRuns(t *testing.T) {
	t.Parallel()
	for shared, left := range map[bool]int{false: 0, true: 1} {
		inWorld(t, terraformtest.Config{}, func(w *world) {
			w.server.Inject(terraformtest.Fault{Operation: "create_token", Effect: terraformtest.DropAfter, Times: 2})
			w.manage(runner.Pool{Provider: w.provider(terraform.AgentPoolConfig{SharedToken: shared}), IdleTimeout: -1})
			w.queue(1, terraformtest.Run{PlanOnly: true, Duration: time.Minute})
			w.awaitRuns(5 * time.Minute)
			w.await("the sweep", 5*time.Minute, func() bool { return len(w.tokenIDs()) == left })
			assert.Equal(w, 3, w.calls("create_token"))
			assert.Zero(w, w.server.Record().RunsLost)
		})
	}
}

func TestRunsSurviveRotationScaleDownRestartsAndLostReplies(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ shared, reusable bool }{
		"OwnTokens": {}, "OwnTokensReusable": {reusable: true}, "SharedToken": {shared: true}, "SharedTokenReusable": {true, true},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, terraformtest.Config{Latency: apiLatency, Seed: 1}, func(w *world) {
				var mends []func()
				for _, effect := range []terraformtest.Effect{terraformtest.ErrorBefore, terraformtest.DropAfter} {
					mends = append(mends, w.server.Inject(terraformtest.Fault{Effect: effect, Probability: 0.02}))
				}
				config, random := terraform.AgentPoolConfig{SharedToken: test.shared}, rand.New(rand.NewPCG(3, 4))
				if test.shared {
					config.RotateAfter = 7 * time.Second
				}
				start := func() running {
					return w.manage(runner.Pool{Provider: w.provider(config), Reusable: test.reusable, Max: 10, IdleTimeout: -1})
				}
				for range 20 {
					m := start()
					w.queue(5, terraformtest.Run{Duration: time.Duration(random.Int64N(int64(20 * time.Second)))})
					time.Sleep(time.Duration(random.Int64N(int64(40 * time.Second))))
					m.stop()
				}
				m := start()
				w.awaitRuns(time.Hour)
				for _, mend := range mends {
					mend()
				}
				w.drainsClean(m)
			})
		})
	}
}
