package terraform_test

import (
	"testing"
	"time"

	"github.com/runnerkit/runnerkit/providers/terraform"
	"github.com/runnerkit/runnerkit/providers/terraform/terraformtest"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
)

func TestConforms(t *testing.T) {
	for name, test := range map[string]struct {
		version string
		pool    terraform.AgentPoolConfig
	}{
		"TokenForEachAgent": {},
		"SharedToken":       {pool: terraform.AgentPoolConfig{SharedToken: true}},
		"OldEnterprise":     {version: "v202301-1"},
	} {
		t.Run(name, func(t *testing.T) {
			runnertest.TestProvider(t, runnertest.ProviderSuite{Synctest: true, New: func(t *testing.T, _ runner.Owner) runnertest.Service {
				// The suite's second process polls beside the first, which no real pair does.
				w := newWorld(t, terraformtest.Config{
					EnterpriseVersion: test.version, UnknownAfter: 10 * time.Second, RequestsPerSecond: 100, Latency: 20 * time.Millisecond,
				})
				return runnertest.Service{
					Provider: w.provider(test.pool), Next: w.provider(test.pool), Backend: w.backend,
					Queue: func() func() {
						id := w.queue(1, terraformtest.Run{Hold: true, NeedsApproval: true})[0]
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
