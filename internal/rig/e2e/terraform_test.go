package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/terraform"
	"github.com/runnerkit/runnerkit/providers/terraform/terraformtest"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
)

const terraformAgentPool = "infra"

var (
	terraformOwnTokens = newRecipe("terraform", func(s site) (runner.Pool, error) {
		return terraformPool(s, terraform.AgentPoolConfig{})
	})
	terraformRotating = newRecipe("terraform-rotating", func(s site) (runner.Pool, error) {
		pool, err := terraformPool(s, terraform.AgentPoolConfig{SharedToken: true, RotateAfter: time.Second})
		pool.Reusable = true
		return pool, err
	})
)

func terraformPool(s site, config terraform.AgentPoolConfig) (runner.Pool, error) {
	client, err := terraform.NewClient(terraform.Config{
		URL: s.URL, Organization: terraformtest.DefaultOrganization, Token: registration.FromValue(terraformtest.DefaultToken),
		PollInterval: 200 * time.Millisecond,
	})
	if err != nil {
		return runner.Pool{}, err
	}
	config.Name = terraformAgentPool
	provider, err := client.NewAgentPool(config)
	return runner.Pool{Provider: provider, IdleTimeout: -1, Runner: runner.Template{Command: s.command("terraform")}}, err
}

// terraformAgents is the agentService of a fake HCP Terraform.
type terraformAgents struct{ *terraformtest.Server }

func (s terraformAgents) queue(runs int, planOnly bool, duration time.Duration) {
	for range runs {
		s.Queue(terraformtest.Run{AgentPool: terraformAgentPool, PlanOnly: planOnly, Duration: duration})
	}
}

func (s terraformAgents) hold() (started func() bool, release func()) {
	run := s.Queue(terraformtest.Run{AgentPool: terraformAgentPool, PlanOnly: true, Hold: true})
	return func() bool { return s.RunState(run).Status == "planning" }, func() { s.Finish(run) }
}

func (s terraformAgents) idleAgents() (names []string) {
	for _, agent := range s.Agents(terraformAgentPool) {
		if agent.Status == "idle" {
			names = append(names, agent.Name)
		}
	}
	return names
}

func (s terraformAgents) record() agentRecord {
	record := s.Record()
	return agentRecord{
		Runs: record.Runs, RunsEnded: record.RunsEnded, RunsLost: record.RunsLost,
		Tokens: record.Tokens, Agents: record.Agents, TokensMade: record.Calls["create_token"],
	}
}

func onTerraform(t *testing.T, test func(*testing.T, agentBed, *terraformtest.Server), kinds ...string) {
	onBackends(t, func(t *testing.T, b *bed) {
		// The limits are raised to save real time. Tests in virtual time keep the service's own.
		service := terraformtest.NewServer(terraformtest.Config{
			AgentPools: []string{terraformAgentPool}, RequestsPerSecond: 1000, RunListsPerMinute: 1000, UnknownAfter: 15 * time.Second,
		})
		b.serve(service)
		test(t, agentBed{b, terraformAgents{service}}, service)
	}, kinds...)
}

func TestTerraformRunsApplyAndAFailedPlanIsReported(t *testing.T) {
	onTerraform(t, func(t *testing.T, a agentBed, service *terraformtest.Server) {
		pool, err := terraformPool(a.site, terraform.AgentPoolConfig{})
		require.NoError(t, err)
		m := a.run(pool)
		good := service.Queue(terraformtest.Run{AgentPool: terraformAgentPool})
		bad := service.Queue(terraformtest.Run{
			AgentPool: terraformAgentPool, FailPlan: true, Duration: time.Second, Output: []string{"Error: no such module"},
		})
		a.awaitEnded(2)
		assert.Equal(t, "applied", service.RunState(good).Status)

		status := a.awaitPool(m, "the pool is empty", func(p runner.PoolStatus) bool { return len(p.Runners) == 0 && p.Desired == 0 })
		require.Len(t, status.Failures, 1)
		assert.Equal(t, runner.CauseJobFailed, status.Failures[0].Cause)
		assert.Equal(t, bad, status.Failures[0].Job.Workflow)
		assert.Contains(t, status.Failures[0].LogTail, "Error: no such module")
		require.NoError(t, m.Drain(a.ctx()))
		a.checkClean()
	})
}

func TestTerraformReportsAFailedPlanWhileItsAgentLivesOn(t *testing.T) {
	onTerraform(t, func(t *testing.T, a agentBed, service *terraformtest.Server) {
		pool, err := terraformPool(a.site, terraform.AgentPoolConfig{})
		require.NoError(t, err)
		pool.Reusable, pool.Min, pool.Max = true, 1, 1
		m := a.run(pool)
		bad := service.Queue(terraformtest.Run{AgentPool: terraformAgentPool, FailPlan: true, Output: []string{"Error: no such module"}})

		status := a.awaitPool(m, "a job has failed", func(p runner.PoolStatus) bool { return len(p.Failures) > 0 })
		assert.Equal(t, runner.CauseJobFailed, status.Failures[0].Cause)
		assert.Equal(t, bad, status.Failures[0].Job.Workflow)
		assert.Contains(t, status.Failures[0].LogTail, "Error: no such module")
		assert.Equal(t, []string{status.Failures[0].Runner}, a.agents.idleAgents())
		require.NoError(t, m.Drain(a.ctx()))
		a.checkClean()
	})
}

func TestTerraformLosesNoRunToRotationScaleDownOrAKilledManager(t *testing.T) {
	onTerraform(t, func(_ *testing.T, a agentBed, _ *terraformtest.Server) { a.serve200(terraformRotating, false) })
}

// Starting 200 containers would take minutes.
func TestTerraformLosesNoRunAndLeavesNoTokenWithAnAgentForEachJob(t *testing.T) {
	onTerraform(t, func(_ *testing.T, a agentBed, _ *terraformtest.Server) { a.serve200(terraformOwnTokens, true) }, onProcess)
}
