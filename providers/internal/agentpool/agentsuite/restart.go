package agentsuite

import (
	"context"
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
