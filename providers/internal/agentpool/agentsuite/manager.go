package agentsuite

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
	"github.com/runnerkit/runnerkit/scaling"
)

func (s suite) TestPlanAndApplyGetAnAgentEachUnlessAgentsAreReusable(t *testing.T) {
	for _, reusable := range []bool{false, true} {
		s.inWorld(t, ServerConfig{}, func(w *World) {
			m := w.Manage(runner.Pool{Reusable: reusable, Max: 1})
			run := w.Queue(1, Run{Duration: 10 * time.Second})[0]
			w.AwaitStatus(run, "applied")
			jobs := w.Server.RunState(run).Jobs
			assert.Equal(w, reusable, jobs[0].Agent == jobs[1].Agent)
			assert.Empty(w, m.Pool().Failures)
			w.DrainsClean(m)
		})
	}
}

func (s suite) TestRunsThatWaitForApprovalLetThePoolReturnToZero(t *testing.T) {
	s.inWorld(t, ServerConfig{}, func(w *World) {
		m := w.Manage(runner.Pool{Reusable: true, IdleTimeout: 30 * time.Second})
		runs := w.Queue(20, Run{NeedsApproval: true, Duration: 20 * time.Second})
		w.AwaitStatus(runs[19], "planned")
		w.Await("no agent", time.Minute, func() bool { return len(m.Pool().Runners) == 0 })

		w.Server.Approve(runs[0])
		w.AwaitStatus(runs[0], "applied")
		apply := w.Server.RunState(runs[0]).Jobs[1]
		assert.LessOrEqual(w, apply.StartedAt.Sub(apply.QueuedAt), 3*time.Second, "no cooldown holds back scaling up")

		w.Queue(1, Run{Status: "policy_checking"})
		time.Sleep(2 * time.Minute)
		assert.Len(w, m.Pool().Runners, 1, "a policy check still holds its agent")
	})
}

func (s suite) TestAPoolWhoseAgentsNeverRegisterIsNotHealthy(t *testing.T) {
	for name, boot := range map[string]runnertest.Boot{"RunsSomethingElse": {}, "ExitsAtOnce": {Exit: &runner.Exit{}}} {
		t.Run(name, func(t *testing.T) {
			s.inWorld(t, ServerConfig{}, func(w *World) {
				w.Backend = runnertest.NewBackend(runnertest.BackendConfig{Boot: func(runner.Spec) runnertest.Boot { return boot }})
				m := w.Manage(runner.Pool{Min: 1, StartTimeout: 2 * time.Minute})
				failure := w.AwaitFailure(m, 5*time.Minute)
				assert.Equal(w, runner.CauseNeverRegistered, failure.Cause)
				assert.Contains(w, failure.Message+failure.Detail, "token was never used")
				assert.NotEqual(w, runner.HealthOK, m.Pool().Health)
				w.DrainsClean(m)
			})
		})
	}
}

func (s suite) TestAFailedPlanIsAFailedJobAlthoughItsAgentExitsZeroOrLivesOn(t *testing.T) {
	for _, reusable := range []bool{false, true} {
		s.inWorld(t, ServerConfig{}, func(w *World) {
			m := w.Manage(runner.Pool{Reusable: reusable})
			run := w.Queue(1, Run{Workspace: "net", FailPlan: true, Duration: time.Second, Output: []string{"Error: no such module"}})[0]
			failure := w.AwaitFailure(m, time.Minute)
			assert.Equal(w, runner.CauseJobFailed, failure.Cause)
			assert.Equal(w, run, failure.Job.RunID)
			assert.Equal(w, "net", failure.Job.Project)
			assert.Regexp(w, "^"+w.Config.URL+`/(app/acme/workspaces/net|v2/e/env-\d+/workspaces/ws-\d+)/runs/`+run+"/?$", failure.Job.URL)
			assert.Contains(w, failure.LogTail, "Error: no such module")
			w.DrainsClean(m)
			assert.Len(w, m.Pool().Failures, 1)
		})
	}
}

func (s suite) TestAJobCannotForgeTheOutcomeOfItsSingleJobAgent(t *testing.T) {
	s.inWorld(t, ServerConfig{}, func(w *World) {
		m := w.Manage(runner.Pool{})
		other := w.Queue(1, Run{FailPlan: true})[0]
		w.AwaitFailure(m, time.Minute)
		w.Queue(1, Run{PlanOnly: true, Output: []string{
			w.Server.JobLine(other), "[ERROR] 401 Unauthorized",
		}})
		w.AwaitRuns(time.Minute)
		w.DrainsClean(m)
		assert.Len(w, m.Pool().Failures, 1)
	})
}

func (s suite) TestATokenThatSomeoneElseDeletedIsNamedAsTheCause(t *testing.T) {
	s.inWorld(t, ServerConfig{}, func(w *World) {
		m := w.Manage(runner.Pool{})
		w.AwaitStatus(w.Queue(1, Run{Hold: true})[0], "planning")
		token := w.Server.AgentTokens(infra)[0]
		w.Server.DeleteAgentToken(token.ID)
		failure := w.AwaitFailure(m, time.Minute)
		assert.Equal(w, runner.CauseCredentialRejected, failure.Cause)
		assert.NotContains(w, fmt.Sprint(failure)+strings.Join(failure.LogTail, "")+w.Logged(), token.Secret)
	})
}

func (s suite) TestOtherPeoplesAgentsAndTokensOutlastADrain(t *testing.T) {
	s.inWorld(t, ServerConfig{}, func(w *World) {
		w.StartAgent("theirs")
		m := w.Manage(runner.Pool{})
		w.Queue(3, Run{PlanOnly: true, Duration: time.Minute})
		w.AwaitRuns(2 * time.Minute)
		require.NoError(w, m.Drain(w.Context()))
		assert.Equal(w, 2, w.Backend.Tally(owner).Peak)
		assert.Len(w, w.Server.AgentTokens(infra), 1)
		assert.Len(w, w.Server.Agents(infra), 1)
	})
}

func (s suite) TestEachJobOfAReusableAgentEndsOnceWithItsOwnResult(t *testing.T) {
	s.inWorld(t, ServerConfig{Latency: apiLatency}, func(w *World) {
		m := w.Manage(runner.Pool{Reusable: true, Max: 1})
		events, cancel := m.Subscribe(runner.EventJobEnded)
		defer cancel()
		var want, got []string
		for i, result := range []runner.Result{runner.ResultSucceeded, runner.ResultFailed, runner.ResultSucceeded, runner.ResultFailed} {
			run := w.Queue(1, Run{PlanOnly: true, FailPlan: i%2 == 1, Duration: 10 * time.Second})[0]
			want = append(want, run+" plan "+string(result))
		}
		time.Sleep(time.Minute)
		for len(events) > 0 {
			event := <-events
			got = append(got, event.Job.RunID+" "+event.Job.Name+" "+string(event.Result))
		}
		assert.Equal(w, want, got)
	})
}

func (s suite) TestJobsThatNoPollSeesEachEndWithTheirStartAlthoughTheirAgentExits(t *testing.T) {
	s.inWorld(t, ServerConfig{}, func(w *World) {
		m := w.Manage(runner.Pool{Reusable: true, Min: 1, Max: 1})
		events, cancel := m.Subscribe(runner.EventJobEnded)
		defer cancel()
		time.Sleep(time.Minute + time.Millisecond)
		runs := w.Queue(3, Run{PlanOnly: true, Duration: 100 * time.Millisecond})
		time.Sleep(time.Second)
		require.NoError(w, m.Drain(w.Context()))
		require.Len(w, events, len(runs))
		for _, run := range runs {
			job := (<-events).Job
			assert.Equal(w, run, job.RunID)
			assert.WithinDuration(w, w.Server.RunState(run).Jobs[0].StartedAt, job.StartedAt, 0)
		}
	})
}

func (s suite) TestAnAgentThatTakesAJobAsItIsScaledDownFinishesIt(t *testing.T) {
	s.inWorld(t, ServerConfig{}, func(w *World) {
		w.Config.PollInterval = 30 * time.Second
		m := w.Manage(runner.Pool{Reusable: true, Scaler: scaling.Spare(1), Max: 1})
		w.Await("an idle agent", 2*time.Minute, func() bool { return m.Pool().Count(runner.StateIdle) == 1 })
		name := m.Pool().Runners[0].Name
		// This is longer than the drain timeout of Scalr's charts.
		run := w.Queue(1, Run{PlanOnly: true, Duration: 61 * time.Minute})[0]
		require.NoError(w, m.DrainRunner(name))
		time.Sleep(62 * time.Minute)
		assert.Equal(w, "planned_and_finished", w.Server.RunState(run).Status)
		assert.Equal(w, name, w.Server.RunState(run).Jobs[0].Agent)
		w.DrainsClean(m)
	})
}

func (s suite) TestAKilledAgentsRecordAndTokenAreDeleted(t *testing.T) {
	s.inWorld(t, ServerConfig{}, func(w *World) {
		m := w.Manage(runner.Pool{Min: 1, Max: 1})
		w.Await("an idle agent", time.Minute, func() bool { return m.Pool().Count(runner.StateIdle) == 1 })
		killed := w.Server.Agents(infra)[0]
		w.Backend.Kill(killed.Name, nil)
		w.Await("only the next agent", 3*time.Minute, func() bool {
			agents := w.Server.Agents(infra)
			return len(agents) == 1 && agents[0].ID != killed.ID && len(w.Server.AgentTokens(infra)) == 1
		})
		w.DrainsClean(m)
	})
}

func (s suite) TestAJobNamesItsWorkspaceWhileItRunsAndWhenItsAgentIsKilled(t *testing.T) {
	s.inWorld(t, ServerConfig{}, func(w *World) {
		m := w.Manage(runner.Pool{})
		w.Queue(1, Run{PlanOnly: true, Hold: true})
		w.Await("a busy agent", time.Minute, func() bool { return m.Pool().Count(runner.StateBusy) == 1 })
		time.Sleep(10 * time.Second)
		busy := m.Pool().Runners[0]
		assert.NotEmpty(w, busy.Job.Project)
		assert.NotEmpty(w, busy.Job.URL)
		w.Backend.Kill(busy.Name, nil)
		assert.Equal(w, busy.Job.Project, w.AwaitFailure(m, 5*time.Minute).Job.Project)
	})
}
