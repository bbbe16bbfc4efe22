package agentsuite

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/runnerkit/runnerkit/internal/fakeserver"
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
	return RoundTripper(func(req *http.Request) (*http.Response, error) {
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
func (w *World) manageUntilCrash(config PoolConfig, pool runner.Pool) (*crasher, Provider, Running) {
	c := &crasher{}
	c.life, c.kill = context.WithCancel(w.Context())
	w.Config.PollInterval, w.Config.Transport = 10*time.Second, c.transport(w.Server.Transport())
	w.Backend.Faults().SetHook(c.hook)
	provider := w.Provider(config)
	pool.Provider = provider
	return c, provider, w.manageUntil(c.life, pool)
}

// awaitCrash reports whether m crashed within limit, and clears the way for the next Manager.
func (w *World) awaitCrash(c *crasher, m Running, limit time.Duration) (crashed bool) {
	select {
	case <-c.life.Done():
		crashed = true
	case <-time.After(limit):
	}
	m.Stop()
	w.Config.Transport = w.Server.Transport()
	w.Backend.Faults().SetHook(nil)
	return crashed
}

func (s suite) TestACrashAtAnyStepOfARotationLosesNoRunAndLeavesNoToken(t *testing.T) {
	shared, moments := PoolConfig{SharedToken: true}, int64(0)
	for crashed := true; crashed && !t.Failed(); {
		moments++
		s.inWorld(t, ServerConfig{}, func(w *World) {
			c, provider, first := w.manageUntilCrash(shared, runner.Pool{Reusable: true, Min: 2})
			w.Queue(1, Run{PlanOnly: true, Duration: 90 * time.Second})
			w.Await("a busy and an idle agent", time.Minute, func() bool {
				return first.Pool().Count(runner.StateBusy) == 1 && first.Pool().Count(runner.StateIdle) == 1
			})
			old := w.tokenIDs()[0]

			c.left.Store(moments)
			provider.Rotate()
			if crashed = w.awaitCrash(c, first, 4*time.Minute); !crashed {
				assert.NotContains(w, w.tokenIDs(), old, "with no crash, the rotation completes")
			}

			next := w.Manage(runner.Pool{Provider: w.Provider(shared), Reusable: true, Min: 2})
			w.AwaitRuns(5 * time.Minute)
			w.Await("two agents on one new token", 10*time.Minute, func() bool {
				tokens := w.tokenIDs()
				return len(tokens) == 1 && tokens[0] != old && next.Pool().Count(runner.StateIdle) == 2
			})
			w.DrainsClean(next)
		})
	}
	t.Logf("crashed at each of %d moments", moments-1)
	assert.Greater(t, moments, int64(12))
}

func (s suite) TestACrashAtAnyStepOfAnAgentsLifeLosesNoRunAndLeavesNothing(t *testing.T) {
	moments := int64(0)
	for crashed := true; crashed && !t.Failed(); {
		moments++
		s.inWorld(t, ServerConfig{}, func(w *World) {
			c, _, first := w.manageUntilCrash(PoolConfig{}, runner.Pool{IdleTimeout: -1})
			c.left.Store(moments)
			run := w.Queue(1, Run{Duration: 15 * time.Second})[0]
			crashed = w.awaitCrash(c, first, 2*time.Minute)

			w.Manage(runner.Pool{IdleTimeout: -1})
			w.Await("nothing left, with no drain", 15*time.Minute, func() bool {
				record := w.Server.Record()
				return record.RunsEnded == 1 && record.Tokens+record.Agents+len(w.Backend.Instances()) == 0
			})
			assert.Equal(w, "applied", w.Server.RunState(run).Status)
		})
	}
	t.Logf("crashed at each of %d moments", moments-1)
	assert.Greater(t, moments, int64(16), "two agents, each with at least four calls")
}

func (s suite) TestRunsSurviveRotationScaleDownRestartsAndLostReplies(t *testing.T) {
	for _, shared := range []bool{false, true} {
		for _, reusable := range []bool{false, true} {
			t.Run(fmt.Sprint("shared=", shared, "/reusable=", reusable), func(t *testing.T) {
				s.inWorld(t, ServerConfig{Latency: apiLatency, Seed: 1}, func(w *World) { w.Churn(shared, reusable, func(Provider) {}) })
			})
		}
	}
}

// Churn serves runs through restarts, rotations and failed calls, and checks that
// none is lost. prepare gets each new provider.
func (w *World) Churn(shared, reusable bool, prepare func(Provider)) {
	var mends []func()
	for _, effect := range []fakeserver.Effect{fakeserver.ErrorBefore, fakeserver.DropAfter} {
		mends = append(mends, w.Server.Inject(fakeserver.Fault{Effect: effect, Probability: 0.02}))
	}
	config, random := PoolConfig{SharedToken: shared}, rand.New(rand.NewPCG(3, 4))
	if shared {
		config.RotateAfter = 7 * time.Second
	}
	start := func() Running {
		provider := w.Provider(config)
		prepare(provider)
		return w.Manage(runner.Pool{Provider: provider, Reusable: reusable, Max: 10, IdleTimeout: -1})
	}
	for range 12 {
		m := start()
		w.Queue(5, Run{Duration: time.Duration(random.Int64N(int64(20 * time.Second)))})
		time.Sleep(time.Duration(random.Int64N(int64(40 * time.Second))))
		m.Stop()
	}
	m := start()
	w.AwaitRuns(time.Hour)
	for _, mend := range mends {
		mend()
	}
	w.DrainsClean(m)
}
