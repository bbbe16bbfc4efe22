package terraform_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/runnerkit/runnerkit/providers/terraform"
	"github.com/runnerkit/runnerkit/providers/terraform/terraformtest"
	"github.com/runnerkit/runnerkit/runner"
)

func TestAnOutageOfTheAPIIsShownAndKillsNoRun(t *testing.T) {
	t.Parallel()
	for name, faults := range map[string][]terraformtest.Fault{
		"Down":         {{Status: http.StatusBadGateway}},
		"TokenRevoked": {{Status: http.StatusUnauthorized}},
		"RightLost":    {{Status: http.StatusNotFound}},
		"PoolHidden": {
			{Operation: "list_pools", Status: http.StatusOK, Body: `{"data":[]}`},
			{Operation: "list_tokens", Status: http.StatusNotFound}, {Operation: "list_agents", Status: http.StatusNotFound},
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, terraformtest.Config{}, func(w *world) {
				w.config.PollInterval = 10 * time.Second
				m := w.manage(runner.Pool{Provider: w.provider(terraform.AgentPoolConfig{})})
				long := w.queue(1, terraformtest.Run{PlanOnly: true, Hold: true})[0]
				w.queue(1, terraformtest.Run{PlanOnly: true, Duration: 2 * time.Minute})
				w.await("two busy agents", time.Minute, func() bool { return m.pool().Count(runner.StateBusy) == 2 })

				var mends []func()
				for _, fault := range faults {
					mends = append(mends, w.server.Inject(fault))
				}
				time.Sleep(15 * time.Minute)
				assert.NotNil(w, m.pool().Problem)
				for _, mend := range mends {
					mend()
				}
				time.Sleep(2 * time.Minute)
				w.server.Finish(long)
				w.awaitRuns(10 * time.Minute)
				w.drainsClean(m)
			})
		})
	}
}

func TestAPoolWhoseAgentPoolWasDeletedSaysSoAndDrains(t *testing.T) {
	t.Parallel()
	inWorld(t, terraformtest.Config{}, func(w *world) {
		m := w.manage(runner.Pool{Min: 2})
		w.await("two idle agents", time.Minute, func() bool { return m.pool().Count(runner.StateIdle) == 2 })
		w.server.DeleteAgentPool(infra)
		w.await("a problem", time.Minute, func() bool { return m.pool().Problem != nil })
		assert.Equal(w, runner.CauseInvalidSpec, m.pool().Problem.Cause)
		assert.Contains(w, m.pool().Problem.Message, "no such agent pool")
		w.drainsClean(m)
	})
}
