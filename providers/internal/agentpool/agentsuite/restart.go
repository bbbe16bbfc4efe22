package agentsuite

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool/agentfake"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
)

// holdRuns returns count runs, once each has an agent that m knows to be busy.
func (w *World) holdRuns(m Running, count int) []string {
	runs := w.Queue(count, Run{PlanOnly: true, Hold: true})
	w.Await("busy agents", time.Minute, func() bool { return m.Pool().Count(runner.StateBusy) == count })
	return runs
}

// finishes ends runs, and checks that each was still under way.
func (w *World) finishes(runs []string) {
	w.Helper()
	for _, run := range runs {
		w.Server.Finish(run)
		w.AwaitStatus(run, "planned_and_finished")
	}
}

func (s suite) TestDrainingAgentsFinishAcrossARestartWhateverTheListSays(t *testing.T) {
	s.inEachLie(t, func(w *World, config PoolConfig, tell func(string)) {
		w.UseBackend(runnertest.BackendConfig{NoLogs: true}) // The service is the only witness.
		first := w.Manage(runner.Pool{Provider: w.Provider(config), Reusable: true, Max: 3})
		runs := w.holdRuns(first, 3)
		for _, r := range first.Pool().Runners {
			require.NoError(w, first.DrainRunner(r.Name))
		}
		time.Sleep(10 * time.Second)
		first.Stop()

		tell(w.Server.Agents(infra)[0].Name)
		m := w.Manage(runner.Pool{Provider: w.Provider(config), Reusable: true, Max: 3})
		time.Sleep(6 * time.Minute)
		w.Server.SetLies(agentfake.Lies{})
		w.finishes(runs)
		w.DrainsClean(m)
	})
}

func (s suite) TestRunsFinishAfterTheirPoolWasMovedAcrossARestart(t *testing.T) {
	for name, test := range map[string]struct{ otherURL, shared, reusable bool }{
		"AgentPool": {}, "AgentPoolReusable": {reusable: true}, "URL": {otherURL: true}, "URLSharedReusable": {true, true, true},
	} {
		t.Run(name, func(t *testing.T) {
			s.inWorld(t, ServerConfig{}, func(w *World) {
				w.Config.PollInterval = 10 * time.Second
				config := PoolConfig{SharedToken: test.shared}
				first := w.Manage(runner.Pool{Provider: w.Provider(config), Reusable: test.reusable})
				runs := w.holdRuns(first, 2)
				first.Stop()

				if test.otherURL {
					w.Config.URL, w.Config.Transport = "https://other.test", s.newWorld(w.T, ServerConfig{}).Server.Transport()
				} else {
					config.Name = "next"
					w.Server.AddAgentPool(config.Name)
				}
				m := w.Manage(runner.Pool{Provider: w.Provider(config), Reusable: test.reusable})
				time.Sleep(15 * time.Minute)
				w.finishes(runs)
				w.Await("the old agents to go", 5*time.Minute, func() bool { return len(w.Backend.Instances()) == 0 })
				require.NoError(w, m.Drain(w.Context()))
				if !test.otherURL {
					assert.Empty(w, w.tokenIDs())
				}
			})
		})
	}
}

// silentNode is a backend that can report one instance as evicted, with no exit, while it works on.
type silentNode struct {
	runner.Backend
	lost atomic.Pointer[string]
}

func (n *silentNode) report(instance runner.Instance) runner.Instance {
	if lost := n.lost.Load(); lost != nil && *lost == instance.Name {
		instance.Phase, instance.Exit = runner.PhaseEnded, nil
		instance.Problem = &runner.Diagnosis{Cause: runner.CauseEvicted, Message: "its node is unreachable"}
	}
	return instance
}

func (n *silentNode) List(ctx context.Context, owner runner.Owner) ([]runner.Instance, error) {
	instances, err := n.Backend.List(ctx, owner)
	return agentfake.Map(instances, n.report), err
}

func (n *silentNode) Lookup(ctx context.Context, ref runner.Ref) (runner.Instance, error) {
	instance, err := n.Backend.Lookup(ctx, ref)
	return n.report(instance), err
}

func (s suite) TestAnAgentOnASilentNodeIsReplacedAndFinishesItsRun(t *testing.T) {
	s.inEachLie(t, func(w *World, config PoolConfig, tell func(string)) {
		w.UseBackend(runnertest.BackendConfig{NoWatcher: true})
		node, provider := &silentNode{Backend: w.Backend}, w.Provider(config)
		m := w.Manage(runner.Pool{Provider: provider, Backend: node, Max: 1})
		runs := w.holdRuns(m, 1)
		name := m.Pool().Runners[0].Name
		node.lost.Store(&name)
		tell(name)
		provider.Rotate()
		time.Sleep(6 * time.Minute)
		w.Server.SetLies(agentfake.Lies{})
		w.AwaitStatus(w.Queue(1, Run{PlanOnly: true})[0], "planned_and_finished")
		w.finishes(runs)
		w.DrainsClean(m)
	})
}

func (s suite) TestAPausedPoolKeepsItsAgentsThroughARotation(t *testing.T) {
	s.inWorld(t, ServerConfig{}, func(w *World) {
		provider := w.Provider(PoolConfig{SharedToken: true})
		m := w.Manage(runner.Pool{Provider: provider, Reusable: true, Min: 3})
		w.Await("three idle agents", time.Minute, func() bool { return m.Pool().Count(runner.StateIdle) == 3 })
		agents, old := w.Server.Agents(infra), w.tokenIDs()[0]
		require.NoError(w, m.PausePool(infra))
		provider.Rotate()
		time.Sleep(10 * time.Minute)
		assert.Equal(w, agents, w.Server.Agents(infra))

		require.NoError(w, m.ResumePool(infra))
		w.Await("the rotation", 10*time.Minute, func() bool { return !slices.Contains(w.tokenIDs(), old) })
		w.DrainsClean(m)
	})
}

func (s suite) TestABusyAgentThatVanishesBetweenManagersIsAFailureWithOneEnd(t *testing.T) {
	s.inWorld(t, ServerConfig{}, func(w *World) {
		first := w.Manage(runner.Pool{})
		w.holdRuns(first, 1)
		name := first.Pool().Runners[0].Name
		first.Stop()
		w.Backend.Vanish(name)

		var finished atomic.Int64
		w.Backend.Faults().Inject(fault.List, 1, fault.Fault{Delay: time.Second}) // Time to subscribe.
		m := w.Manage(runner.Pool{Finish: func(_ context.Context, record runner.Record) error {
			if record.Name == name {
				finished.Add(1)
			}
			return nil
		}})
		ends, cancel := m.Subscribe(runner.EventJobEnded)
		defer cancel()
		assert.Equal(w, runner.CauseVanished, w.AwaitFailure(m, 5*time.Minute).Cause)
		require.NoError(w, m.Drain(w.Context()))
		assert.EqualValues(w, 1, finished.Load())
		assert.Len(w, ends, 1)
		assert.Empty(w, w.tokenIDs())
	})
}
