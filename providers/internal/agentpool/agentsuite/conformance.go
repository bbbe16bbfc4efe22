package agentsuite

import (
	"testing"
	"time"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
)

// Conformance returns w as the subject of [runnertest.TestProvider].
func (w *World) Conformance(config PoolConfig) runnertest.Service {
	return runnertest.Service{
		Provider: w.Provider(config), Next: w.Provider(config), Backend: w.Backend,
		Queue: func() func() {
			id := w.Queue(1, Run{Hold: true, NeedsApproval: true})[0]
			return func() { w.Server.Finish(id) }
		},
		Left: func() (left []string) {
			for _, token := range w.Server.AgentTokens(infra) {
				left = append(left, token.Description)
			}
			for _, agent := range w.Server.Agents(infra) {
				left = append(left, agent.Name)
			}
			return left
		},
	}
}

func (s suite) TestConforms(t *testing.T) {
	for name, config := range map[string]PoolConfig{"TokenForEachAgent": {}, "SharedToken": {SharedToken: true}} {
		t.Run(name, func(t *testing.T) {
			runnertest.TestProvider(t, runnertest.ProviderSuite{Synctest: true, New: func(t *testing.T, _ runner.Owner) runnertest.Service {
				// The second process polls beside the first, which no real pair does.
				return s.newWorld(t, ServerConfig{OfflineAfter: 10 * time.Second, Latency: 20 * time.Millisecond, Unmetered: true}).Conformance(config)
			}})
		})
	}
}
