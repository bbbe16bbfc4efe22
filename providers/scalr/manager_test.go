package scalr_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/scalr"
	"github.com/runnerkit/runnerkit/providers/scalr/scalrtest"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
	"github.com/runnerkit/runnerkit/scaling"
)

func TestPlanAndApplyGetAnAgentEachUnlessAgentsAreReusable(t *testing.T) {
	t.Parallel()
	for _, reusable := range []bool{false, true} {
		inWorld(t, scalrtest.Config{}, func(w *world) {
			m := w.manage(runner.Pool{Reusable: reusable, Max: 1})
			run := w.queue(1, scalrtest.Run{Duration: 10 * time.Second})[0]
			w.awaitStatus(run, "applied")
			jobs := w.server.RunState(run).Jobs
			assert.Equal(w, reusable, jobs[0].Agent == jobs[1].Agent)
			w.drainsClean(m)
			assert.Empty(w, m.pool().Failures)
		})
	}
}

func TestRunsThatWaitForApprovalLetThePoolReturnToZero(t *testing.T) {
	t.Parallel()
	inWorld(t, scalrtest.Config{}, func(w *world) {
		m := w.manage(runner.Pool{Reusable: true, IdleTimeout: 30 * time.Second})
		runs := w.queue(20, scalrtest.Run{NeedsApproval: true, Duration: 20 * time.Second})
		w.awaitStatus(runs[19], "planned")
		w.await("no agent", time.Minute, func() bool { return len(m.pool().Runners) == 0 })

		w.server.Approve(runs[0])
		w.awaitStatus(runs[0], "applied")
		apply := w.server.RunState(runs[0]).Jobs[1]
		assert.LessOrEqual(w, apply.StartedAt.Sub(apply.QueuedAt), 3*time.Second, "no cooldown holds back scaling up")

		w.queue(1, scalrtest.Run{Status: "policy_checking"})
		time.Sleep(2 * time.Minute)
		assert.Len(w, m.pool().Runners, 1, "a policy check still holds its agent")
	})
}

func TestAFailedTaskIsAFailedJobAlthoughItsAgentExitsZeroOrLivesOn(t *testing.T) {
	t.Parallel()
	for stage, reusable := range map[string]bool{"plan": true, "apply": false} {
		inWorld(t, scalrtest.Config{}, func(w *world) {
			m := w.manage(runner.Pool{Reusable: reusable, Max: 1})
			run := w.queue(1, scalrtest.Run{Workspace: "net", FailPlan: stage == "plan", FailApply: true, Duration: time.Second})[0]
			failure := w.awaitFailure(m, time.Minute)
			jobs := w.server.RunState(run).Jobs
			assert.Equal(w, runner.CauseJobFailed, failure.Cause)
			assert.Equal(w, []string{jobs[len(jobs)-1].Task, stage, "net", run},
				[]string{failure.Job.ID, failure.Job.Name, failure.Job.Project, failure.Job.Workflow})
			assert.Regexp(w, "^"+address+`/v2/e/env-\d+/workspaces/ws-\d+/runs/`+run+"/$", failure.Job.URL)
			assert.Contains(w, failure.Detail, "Unexpected exit code: 1")
			assert.Contains(w, strings.Join(failure.LogTail, "\n"), "The agent task is errored.")
			if reusable {
				assert.Equal(w, "idle", w.server.Agents(infra)[0].Status)
			}
			w.drainsClean(m)
			assert.Len(w, m.pool().Failures, 1)
		})
	}
}

func TestATaskCannotForgeTheOutcomeOfItsSingleTaskAgent(t *testing.T) {
	t.Parallel()
	inWorld(t, scalrtest.Config{}, func(w *world) {
		m := w.manage(runner.Pool{})
		other := w.queue(1, scalrtest.Run{FailPlan: true})[0]
		w.awaitFailure(m, time.Minute)
		w.queue(1, scalrtest.Run{PlanOnly: true, Output: []string{
			`{"id":"atask-x","name":"terraform.plan.v2","run_id":"` + other + `"}`, "401 Unauthorized",
		}})
		w.awaitRuns(time.Minute)
		w.drainsClean(m)
		assert.Len(w, m.pool().Failures, 1)
	})
}

func TestAPoolWhoseAgentsNeverRegisterSaysWhy(t *testing.T) {
	t.Parallel()
	exit := &runner.Exit{Code: 1}
	for want, boot := range map[runner.Cause]runnertest.Boot{
		runner.CauseNeverRegistered:    {},
		runner.CauseCredentialRejected: {Exit: exit, Output: "401 Client Error: Unauthorized for url\n"},
		runner.CauseTLSTrust:           {Exit: exit, Output: "[SSL: CERTIFICATE_VERIFY_FAILED] certificate verify failed\n"},
		runner.CauseUnreachable:        {Exit: exit, Output: "[Errno -2] Name or service not known\n"},
	} {
		inWorld(t, scalrtest.Config{}, func(w *world) {
			w.backend = runnertest.NewBackend(runnertest.BackendConfig{Boot: func(runner.Spec) runnertest.Boot { return boot }})
			m := w.manage(runner.Pool{Min: 1, StartTimeout: 2 * time.Minute})
			failure := w.awaitFailure(m, 5*time.Minute)
			assert.Equal(w, want, failure.Cause)
			if want == runner.CauseNeverRegistered {
				assert.Contains(w, failure.Message+failure.Detail, "token was never used")
			}
			assert.NotEqual(w, runner.HealthOK, m.pool().Health)
			w.drainsClean(m)
		})
	}
}

func TestAnAgentThatTakesATaskAsItIsScaledDownFinishesIt(t *testing.T) {
	t.Parallel()
	inWorld(t, scalrtest.Config{}, func(w *world) {
		w.config.PollInterval = 30 * time.Second
		m := w.manage(runner.Pool{Reusable: true, Scaler: scaling.Spare(1), Max: 1})
		w.await("an idle agent", 2*time.Minute, func() bool { return m.pool().Count(runner.StateIdle) == 1 })
		name := m.pool().Runners[0].Name
		// This is longer than the drain timeout of Scalr's charts.
		run := w.queue(1, scalrtest.Run{PlanOnly: true, Duration: 61 * time.Minute})[0]
		require.NoError(w, m.DrainRunner(name))
		time.Sleep(62 * time.Minute)
		assert.Equal(w, "planned_and_finished", w.server.RunState(run).Status)
		assert.Equal(w, name, w.server.RunState(run).Jobs[0].Agent)
		w.drainsClean(m)
	})
}

func TestAKilledAgentsRecordAndTokenAreDeleted(t *testing.T) {
	t.Parallel()
	inWorld(t, scalrtest.Config{}, func(w *world) {
		m := w.manage(runner.Pool{Min: 1, Max: 1})
		w.await("an idle agent", time.Minute, func() bool { return m.pool().Count(runner.StateIdle) == 1 })
		killed := w.server.Agents(infra)[0]
		w.backend.Kill(killed.Name, nil)
		w.await("only the next agent", 3*time.Minute, func() bool {
			agents := w.server.Agents(infra)
			return len(agents) == 1 && agents[0].ID != killed.ID && len(w.server.AgentTokens(infra)) == 1
		})
		w.drainsClean(m)
	})
}

func TestATokenThatSomeoneElseDeletedIsNamedAsTheCause(t *testing.T) {
	t.Parallel()
	inWorld(t, scalrtest.Config{}, func(w *world) {
		m := w.manage(runner.Pool{})
		w.awaitStatus(w.queue(1, scalrtest.Run{Hold: true})[0], "planning")
		token := w.server.AgentTokens(infra)[0]
		w.server.DeleteAgentToken(token.ID)
		failure := w.awaitFailure(m, time.Minute)
		assert.Equal(w, runner.CauseCredentialRejected, failure.Cause)
		assert.NotContains(w, fmt.Sprint(failure)+strings.Join(failure.LogTail, "")+w.log.String(), token.Secret)
	})
}

func TestOtherPeoplesAgentsAndTokensOutlastADrain(t *testing.T) {
	t.Parallel()
	inWorld(t, scalrtest.Config{}, func(w *world) {
		w.startAgent("theirs")
		m := w.manage(runner.Pool{})
		time.Sleep(1500 * time.Millisecond) // In the instant of a poll, its two reads could not be put in order.
		w.queue(3, scalrtest.Run{PlanOnly: true, Duration: time.Minute})
		w.awaitRuns(2 * time.Minute)
		require.NoError(w, m.Drain(w.Context()))
		assert.Equal(w, 2, w.backend.Tally(owner).Peak)
		assert.Len(w, w.server.AgentTokens(infra), 1)
		assert.Len(w, w.server.Agents(infra), 1)
	})
}

func TestAnOutageIsShownAndKillsNoRun(t *testing.T) {
	t.Parallel()
	withRights := func(rights scalrtest.Rights) func(*world) func() {
		return func(w *world) func() {
			w.server.SetAPIToken(scalrtest.DefaultToken, rights)
			return func() { w.server.SetAPIToken(scalrtest.DefaultToken, scalrtest.ManageAgentPools) }
		}
	}
	for name, spoil := range map[string]func(*world) (mend func()){
		"Down":         func(w *world) func() { return w.server.Inject(scalrtest.Fault{Status: http.StatusBadGateway}) },
		"TokenRevoked": withRights(scalrtest.Revoked),
		"PoolHidden":   withRights(scalrtest.ReadRuns),
	} {
		for _, restart := range []bool{false, true} {
			t.Run(fmt.Sprint(name, "/restart=", restart), func(t *testing.T) {
				inWorld(t, scalrtest.Config{}, func(w *world) {
					w.config.PollInterval = 10 * time.Second
					m := w.manage(runner.Pool{})
					long := w.queue(1, scalrtest.Run{PlanOnly: true, Hold: true})[0]
					w.queue(1, scalrtest.Run{PlanOnly: true, Duration: 2 * time.Minute})
					w.await("two busy agents", time.Minute, func() bool { return m.pool().Count(runner.StateBusy) == 2 })

					mend := spoil(w)
					if restart {
						m.stop()
						m = w.manage(runner.Pool{})
					}
					time.Sleep(15 * time.Minute)
					assert.NotNil(w, m.pool().Problem)
					mend()
					time.Sleep(2 * time.Minute)
					w.server.Finish(long)
					w.awaitRuns(10 * time.Minute)
					w.drainsClean(m)
				})
			})
		}
	}
}

func TestARotationMovesAgentsOverAsTheyComeFree(t *testing.T) {
	t.Parallel()
	inWorld(t, scalrtest.Config{}, func(w *world) {
		provider := w.provider(scalr.AgentPoolConfig{SharedToken: true})
		m := w.manage(runner.Pool{Provider: provider, Reusable: true, Min: 2})
		run := w.queue(1, scalrtest.Run{PlanOnly: true, Hold: true})[0]
		w.await("a busy and an idle agent", time.Minute, func() bool {
			return m.pool().Count(runner.StateBusy) == 1 && m.pool().Count(runner.StateIdle) == 1
		})
		require.Len(w, w.server.AgentTokens(infra), 1)
		old := w.server.AgentTokens(infra)[0].ID

		provider.Rotate()
		time.Sleep(5 * time.Minute)
		assert.Len(w, w.server.AgentTokens(infra), 2)
		for _, agent := range w.server.Agents(infra) {
			assert.Equal(w, agent.Status == "busy", agent.Token == old)
		}
		w.server.Finish(run)
		w.await("the old token to go", 2*time.Minute, func() bool { return w.server.AgentTokens(infra)[0].ID != old })
		w.drainsClean(m)
	})
}

func TestRunsSurviveRotationScaleDownRestartsAndLostReplies(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ shared, reusable, serverless bool }{
		"OwnTokens": {}, "SharedTokenReusable": {shared: true, reusable: true},
		"Serverless": {serverless: true}, "ServerlessSharedTokenReusable": {true, true, true},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, scalrtest.Config{Latency: apiLatency, Seed: 1}, func(w *world) {
				var mends []func()
				for _, effect := range []scalrtest.Effect{scalrtest.ErrorBefore, scalrtest.DropAfter} {
					mends = append(mends, w.server.Inject(scalrtest.Fault{Effect: effect, Probability: 0.02}))
				}
				config, random := scalr.AgentPoolConfig{SharedToken: test.shared}, rand.New(rand.NewPCG(3, 4))
				if test.shared {
					config.RotateAfter = 7 * time.Second
				}
				start := func() running {
					provider := w.provider(config)
					if test.serverless {
						w.serverless(provider, scalrtest.Webhook{Repeat: true}, 0)
					}
					return w.manage(runner.Pool{Provider: provider, Reusable: test.reusable, Max: 10, IdleTimeout: -1})
				}
				for range 8 {
					m := start()
					w.queue(5, scalrtest.Run{Duration: time.Duration(random.Int64N(int64(20 * time.Second)))})
					time.Sleep(time.Duration(random.Int64N(int64(40 * time.Second))))
					m.stop()
				}
				m := start()
				w.awaitRuns(10 * time.Minute)
				for _, mend := range mends {
					mend()
				}
				w.drainsClean(m)
			})
		})
	}
}
