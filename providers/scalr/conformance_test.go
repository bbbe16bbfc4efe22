package scalr_test

import (
	"testing"
	"time"

	"github.com/runnerkit/runnerkit/providers/scalr"
	"github.com/runnerkit/runnerkit/providers/scalr/scalrtest"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
)

func TestConforms(t *testing.T) {
	for name, test := range map[string]struct {
		pool scalr.AgentPoolConfig
	}{
		"TokenForEachAgent": {},
		"SharedToken":       {pool: scalr.AgentPoolConfig{SharedToken: true}},
	} {
		t.Run(name, func(t *testing.T) {
			runnertest.TestProvider(t, runnertest.ProviderSuite{Synctest: true, New: func(t *testing.T, _ runner.Owner) runnertest.Service {
				w := newWorld(t, scalrtest.Config{
					OfflineAfter: 10 * time.Second, Latency: 20 * time.Millisecond,
				})
				return runnertest.Service{
					Provider: w.provider(test.pool), Next: w.provider(test.pool), Backend: w.backend,
					Queue: func() func() {
						id := w.queue(1, scalrtest.Run{Hold: true, NeedsApproval: true})[0]
						return func() { w.server.Finish(id) }
					},
					Left: func() (left []string) {
						for _, token := range w.server.AgentTokens(infra) {
							left = append(left, token.Description)
						}
						for _, agent := range w.server.Agents(infra) {
							left = append(left, agent.Name)
						}
						return left
					},
				}
			}})
		})
	}
}
