package terraform_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool/agentsuite"
	"github.com/runnerkit/runnerkit/providers/terraform/terraformtest"
	"github.com/runnerkit/runnerkit/runner"
)

func TestAKilledAgentsRecordIsDeletedToFreeItsSeat(t *testing.T) {
	t.Parallel()
	inWorld(t, terraformtest.Config{Seats: 1}, func(w *world) {
		m := w.Manage(runner.Pool{Min: 1, Max: 1})
		w.Await("an idle agent", time.Minute, func() bool { return m.Pool().Count(runner.StateIdle) == 1 })
		killed := w.server.Agents(infra)[0]
		w.Backend.Kill(killed.Name, nil)
		// Left alone, the record would hold the seat for six minutes.
		w.Await("the next agent", 5*time.Minute+30*time.Second, func() bool {
			agents := w.server.Agents(infra)
			return len(agents) == 1 && agents[0].ID != killed.ID
		})
		assert.Equal(w, runner.CauseQuota, m.Pool().Failures[0].Cause)
		w.DrainsClean(m)
	})
}

func TestAPoolWithTheWrongKindOfTokenSaysWhyAndRecovers(t *testing.T) {
	t.Parallel()
	inWorld(t, terraformtest.Config{}, func(w *world) {
		w.server.SetAPIToken(terraformtest.DefaultToken, terraformtest.ReadWorkspaces)
		w.Queue(1, agentsuite.Run{})
		m := w.Manage(runner.Pool{})
		w.Await("a problem", time.Minute, func() bool { return m.Pool().Problem != nil })
		assert.Equal(w, runner.CauseCredentialRejected, m.Pool().Problem.Cause)
		assert.Regexp(w, "kind of token.*permission.*plan", m.Pool().Problem.Message)

		w.server.SetAPIToken(terraformtest.DefaultToken, terraformtest.ManageAgentPools)
		w.AwaitRuns(5 * time.Minute)
	})
}

func TestAPoolWhoseAgentPoolWasDeletedSaysSoAndDrains(t *testing.T) {
	t.Parallel()
	inWorld(t, terraformtest.Config{}, func(w *world) {
		m := w.Manage(runner.Pool{Min: 2})
		w.Await("two idle agents", time.Minute, func() bool { return m.Pool().Count(runner.StateIdle) == 2 })
		w.server.DeleteAgentPool(infra)
		w.Await("a problem", time.Minute, func() bool { return m.Pool().Problem != nil })
		assert.Equal(w, runner.CauseInvalidSpec, m.Pool().Problem.Cause)
		assert.Contains(w, m.Pool().Problem.Message, "no such agent pool")
		w.DrainsClean(m)
	})
}
