package terraform_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/terraform/terraformtest"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
	"github.com/runnerkit/runnerkit/scaling"
)

func TestPlanAndApplyGetAnAgentEachUnlessAgentsAreReusable(t *testing.T) {
	t.Parallel()
	for _, reusable := range []bool{false, true} {
		inWorld(t, terraformtest.Config{}, func(w *world) {
			m := w.manage(runner.Pool{Reusable: reusable, Max: 1})
			run := w.queue(1, terraformtest.Run{Duration: 10 * time.Second})[0]
			w.awaitStatus(run, "applied")
			jobs := w.server.RunState(run).Jobs
			assert.Equal(w, reusable, jobs[0].Agent == jobs[1].Agent)
			assert.Empty(w, m.pool().Failures)
			w.drainsClean(m)
		})
	}
}

func TestRunsThatWaitForApprovalLetThePoolReturnToZero(t *testing.T) {
	t.Parallel()
	inWorld(t, terraformtest.Config{}, func(w *world) {
		m := w.manage(runner.Pool{Reusable: true, IdleTimeout: 30 * time.Second})
		runs := w.queue(20, terraformtest.Run{NeedsApproval: true, Duration: 20 * time.Second})
		w.awaitStatus(runs[19], "planned")
		w.await("no agent", time.Minute, func() bool { return len(m.pool().Runners) == 0 })

		w.server.Approve(runs[0])
		w.awaitStatus(runs[0], "applied")
		apply := w.server.RunState(runs[0]).Jobs[1]
		assert.Less(w, apply.StartedAt.Sub(apply.QueuedAt), 3*time.Second, "no cooldown holds back scaling up")

		w.queue(1, terraformtest.Run{Status: "policy_checking"})
		time.Sleep(2 * time.Minute)
		assert.Len(w, m.pool().Runners, 1, "a policy check still holds its agent")
	})
}

func TestAPoolWhoseAgentsNeverRegisterIsNotHealthy(t *testing.T) {
	t.Parallel()
	for name, boot := range map[string]runnertest.Boot{"RunsSomethingElse": {}, "ExitsAtOnce": {Exit: &runner.Exit{}}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, terraformtest.Config{}, func(w *world) {
				w.backend = runnertest.NewBackend(runnertest.BackendConfig{Boot: func(runner.Spec) runnertest.Boot { return boot }})
				m := w.manage(runner.Pool{Min: 1, StartTimeout: 2 * time.Minute})
				failure := w.awaitFailure(m, 5*time.Minute)
				assert.Equal(w, runner.CauseNeverRegistered, failure.Cause)
				assert.Contains(w, failure.Message+failure.Detail, "token was never used")
				assert.NotEqual(w, runner.HealthOK, m.pool().Health)
				w.drainsClean(m)
			})
		})
	}
}

func TestAPoolWithTheWrongKindOfTokenSaysWhyAndRecovers(t *testing.T) {
	t.Parallel()
	inWorld(t, terraformtest.Config{}, func(w *world) {
		w.server.SetAPIToken(terraformtest.DefaultToken, terraformtest.ReadWorkspaces)
		w.queue(1, terraformtest.Run{})
		m := w.manage(runner.Pool{})
		w.await("a problem", time.Minute, func() bool { return m.pool().Problem != nil })
		assert.Equal(w, runner.CauseCredentialRejected, m.pool().Problem.Cause)
		assert.Regexp(w, "kind of token.*permission.*plan", m.pool().Problem.Message)

		w.server.SetAPIToken(terraformtest.DefaultToken, terraformtest.ManageAgentPools)
		w.awaitRuns(5 * time.Minute)
	})
}

func TestAFailedPlanIsAFailedJobAlthoughItsAgentExitsZeroOrLivesOn(t *testing.T) {
	t.Parallel()
	for _, reusable := range []bool{false, true} {
		inWorld(t, terraformtest.Config{}, func(w *world) {
			m := w.manage(runner.Pool{Reusable: reusable})
			run := w.queue(1, terraformtest.Run{Workspace: "net", FailPlan: true, Duration: time.Second, Output: []string{"Error: no such module"}})[0]
			failure := w.awaitFailure(m, time.Minute)
			assert.Equal(w, runner.CauseJobFailed, failure.Cause)
			assert.Equal(w, run, failure.Job.Workflow)
			assert.Equal(w, address+"/app/acme/workspaces/net/runs/"+run, failure.Job.URL)
			assert.Contains(w, failure.LogTail, "Error: no such module")
			w.drainsClean(m)
			assert.Len(w, m.pool().Failures, 1)
		})
	}
}

func TestAJobCannotForgeTheOutcomeOfItsSingleJobAgent(t *testing.T) {
	t.Parallel()
	inWorld(t, terraformtest.Config{}, func(w *world) {
		m := w.manage(runner.Pool{})
		other := w.queue(1, terraformtest.Run{FailPlan: true})[0]
		w.awaitFailure(m, time.Minute)
		w.queue(1, terraformtest.Run{PlanOnly: true, Output: []string{
			"core: Job received: job_type=plan job_id=" + other, "[ERROR] 401 Unauthorized",
		}})
		w.awaitRuns(time.Minute)
		w.drainsClean(m)
		assert.Len(w, m.pool().Failures, 1)
	})
}

func TestAnAgentThatTakesAJobAsItIsScaledDownFinishesIt(t *testing.T) {
	t.Parallel()
	inWorld(t, terraformtest.Config{}, func(w *world) {
		m := w.manage(runner.Pool{Reusable: true, Scaler: scaling.Spare(1), Max: 1})
		w.await("an idle agent", time.Minute, func() bool { return m.pool().Count(runner.StateIdle) == 1 })
		name := m.pool().Runners[0].Name
		run := w.queue(1, terraformtest.Run{PlanOnly: true, Duration: 10 * time.Minute})[0]
		require.NoError(w, m.DrainRunner(name))
		w.awaitRuns(11 * time.Minute)
		assert.Equal(w, "planned_and_finished", w.server.RunState(run).Status)
		assert.Equal(w, name, w.server.RunState(run).Jobs[0].Agent)
		w.drainsClean(m)
	})
}

func TestAKilledAgentsRecordIsDeletedToFreeItsSeat(t *testing.T) {
	t.Parallel()
	inWorld(t, terraformtest.Config{Seats: 1}, func(w *world) {
		m := w.manage(runner.Pool{Min: 1, Max: 1})
		w.await("an idle agent", time.Minute, func() bool { return m.pool().Count(runner.StateIdle) == 1 })
		killed := w.server.Agents(infra)[0]
		w.backend.Kill(killed.Name, nil)
		// Left alone, the record would hold the seat for six minutes.
		w.await("the next agent", 5*time.Minute+30*time.Second, func() bool {
			agents := w.server.Agents(infra)
			return len(agents) == 1 && agents[0].ID != killed.ID
		})
		assert.Equal(w, runner.CauseQuota, m.pool().Failures[0].Cause)
		w.drainsClean(m)
	})
}

func TestATokenThatSomeoneElseDeletedIsNamedAsTheCause(t *testing.T) {
	t.Parallel()
	inWorld(t, terraformtest.Config{}, func(w *world) {
		m := w.manage(runner.Pool{})
		w.awaitStatus(w.queue(1, terraformtest.Run{Hold: true})[0], "planning")
		token := w.server.AgentTokens(infra)[0]
		w.server.DeleteAgentToken(token.ID)
		failure := w.awaitFailure(m, time.Minute)
		assert.Equal(w, runner.CauseCredentialRejected, failure.Cause)
		assert.NotContains(w, fmt.Sprint(failure)+strings.Join(failure.LogTail, "")+w.log.String(), token.Secret)
	})
}

func TestOtherPeoplesAgentsAndTokensOutlastADrain(t *testing.T) {
	t.Parallel()
	inWorld(t, terraformtest.Config{}, func(w *world) {
		w.startAgent("theirs")
		m := w.manage(runner.Pool{})
		time.Sleep(1500 * time.Millisecond) // In the instant of a poll, its two reads could not be put in order.
		w.queue(3, terraformtest.Run{PlanOnly: true, Duration: time.Minute})
		w.awaitRuns(2 * time.Minute)
		require.NoError(w, m.Drain(w.Context()))
		assert.Equal(w, 2, w.backend.Tally(owner).Peak)
		assert.Len(w, w.server.AgentTokens(infra), 1)
		assert.Len(w, w.server.Agents(infra), 1)
	})
}

func TestEachJobOfAReusableAgentEndsOnceWithItsOwnResult(t *testing.T) {
	t.Parallel()
	inWorld(t, terraformtest.Config{Latency: apiLatency}, func(w *world) {
		m := w.manage(runner.Pool{Reusable: true, Max: 1})
		events, cancel := m.Subscribe(runner.EventJobEnded)
		defer cancel()
		var want, got []string
		for i, result := range []runner.Result{runner.ResultSucceeded, runner.ResultFailed, runner.ResultSucceeded, runner.ResultFailed} {
			run := w.queue(1, terraformtest.Run{PlanOnly: true, FailPlan: i%2 == 1, Duration: 10 * time.Second})[0]
			want = append(want, run+"/plan "+string(result))
		}
		time.Sleep(time.Minute)
		for len(events) > 0 {
			event := <-events
			got = append(got, event.Job.ID+" "+string(event.Result))
		}
		assert.Equal(w, want, got)
	})
}
