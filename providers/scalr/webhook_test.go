package scalr_test

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/internal/fakeserver"
	"github.com/runnerkit/runnerkit/providers/internal/agentpool/agentsuite"
	"github.com/runnerkit/runnerkit/providers/scalr"
	"github.com/runnerkit/runnerkit/providers/scalr/scalrtest"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
)

const secret = "a-long-random-secret"

// serverless has the fake deliver the tasks of infra to provider, until the test ends.
func (w *world) serverless(provider *scalr.Provider, hook scalrtest.Webhook, delay time.Duration) {
	receiver := fakeserver.Transport(provider.WebhookHandler(registration.FromValue(secret)))
	hook.URL, hook.Transport = "https://manager.test/scalr", agentsuite.RoundTripper(func(req *http.Request) (*http.Response, error) {
		time.Sleep(delay)
		return receiver.RoundTrip(req)
	})
	if hook.Header == nil {
		hook.Header = http.Header{scalr.WebhookHeader: {secret}}
	}
	w.Cleanup(w.server.Serverless(infra, hook))
}

func deliver(handler http.Handler, method, key, body string) int {
	req, answer := httptest.NewRequest(method, "/", strings.NewReader(body)), httptest.NewRecorder()
	req.Header.Set(scalr.WebhookHeader, key)
	handler.ServeHTTP(answer, req)
	return answer.Code
}

// specs records the spec of each runner of a pool.
type specs struct {
	mu  sync.Mutex
	all []runner.Spec
}

func (s *specs) prepare(_ context.Context, spec runner.Spec) (runner.Template, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all = append(s.all, spec)
	return runner.Template{}, nil
}

func (s *specs) list() []runner.Spec {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.all)
}

func TestEachTaskGetsOneDedicatedAgentHoweverOftenItIsDelivered(t *testing.T) {
	t.Parallel()
	for _, reusable := range []bool{false, true} {
		inWorld(t, scalrtest.Config{Latency: apiLatency}, func(w *world) {
			w.UseBackend(runnertest.BackendConfig{StartDelay: agentBoot})
			provider, started := w.provider(scalr.AgentPoolConfig{}), &specs{}
			// Each delivery is slower than a poll.
			w.serverless(provider, scalrtest.Webhook{Repeat: true}, 4*time.Second)
			assert.Empty(w, w.Problems(provider))
			m := w.Manage(runner.Pool{Provider: provider, Reusable: reusable, Prepare: started.prepare})
			var runs []string
			for range 3 {
				time.Sleep(31 * time.Second)
				runs = append(runs, w.Queue(3, agentsuite.Run{Duration: 7 * time.Second})...)
			}
			w.AwaitRuns(time.Minute)
			w.Await("no agent", time.Minute, func() bool { return len(m.Pool().Runners) == 0 })

			want, got := map[string]string{}, map[string]string{}
			for _, run := range runs {
				for i, job := range w.server.RunState(run).Jobs {
					want[job.Agent] = fmt.Sprint(job.Task, run, []string{"plan", "apply"}[i], "true")
				}
			}
			for _, spec := range started.list() {
				env, metadata := spec.Env, spec.Labels.Metadata
				got[spec.Name] = fmt.Sprint(env["SCALR_AGENT_DEDICATED_TASK_ID"], metadata["scalr.run"], metadata["scalr.action"], env["SCALR_AGENT_SINGLE"])
			}
			assert.Equal(w, want, got)
			assert.Empty(w, m.Pool().Failures)
			w.DrainsClean(m)
		})
	}
}

func TestNothingOfADeliveryButTheTaskIDReachesTheAgent(t *testing.T) {
	inWorld(t, scalrtest.Config{}, func(w *world) {
		provider := w.provider(scalr.AgentPoolConfig{})
		require.Equal(w, http.StatusAccepted, deliver(provider.WebhookHandler(registration.FromValue(secret)), http.MethodPost, secret, `{
			"task_id":"atask-1","run_id":"run 1\n","action":"policy.check","agent_environment":{
			"SCALR_AGENT_DEDICATED_TASK_ID":"atask-1","SCALR_AGENT_DEDICATED_OTHER":1,"SCALR_URL":"https://other.test","PATH":"/tmp"}}`))
		assert.Equal(w, []runner.BoundJob{{ID: "atask-1", Metadata: map[string]string{"scalr.action": "policy.check"}}}, w.Demand(provider).Bound)

		r, plain := w.Register(provider)
		dedicated, err := provider.Register(w.Context(), runner.RegisterRequest{Ref: r.Ref, Job: "atask-1"})
		require.NoError(w, err)
		want := maps.Clone(plain.Runner.Env)
		want["SCALR_AGENT_DEDICATED_TASK_ID"] = "atask-1"
		assert.Equal(w, want, dedicated.Runner.Env)
	})
}

func TestABadDeliveryIsRefusedWithNoCallToScalr(t *testing.T) {
	const task = `{"task_id":"atask-1"}`
	inWorld(t, scalrtest.Config{}, func(w *world) {
		provider := w.provider(scalr.AgentPoolConfig{})
		handler := provider.WebhookHandler(registration.FromValue(secret))
		for _, key := range []string{"", "wrong", secret[1:], secret + "x"} {
			assert.Equal(w, http.StatusUnauthorized, deliver(handler, http.MethodPost, key, task))
		}
		for _, body := range []string{
			"", "null", "[]", "{}", `{"task_id":1}`, `{"task_id":"a b"}`, `{"task_id":"-x"}`, task + "x",
			`{"task_id":"` + strings.Repeat("a", 81) + `"}`, strings.Repeat("[", 60_000),
			`{"task_id":"atask-1","agent_environment":{"SCALR_AGENT_DEDICATED_TASK_ID":"a\nb"}}`,
		} {
			assert.Equal(w, http.StatusBadRequest, deliver(handler, http.MethodPost, secret, body))
		}
		assert.Equal(w, http.StatusMethodNotAllowed, deliver(handler, http.MethodGet, secret, task))
		assert.Equal(w, http.StatusRequestEntityTooLarge, deliver(handler, http.MethodPost, secret, task+strings.Repeat(" ", 64<<10)))
		for _, source := range []registration.Source{nil, registration.FromValue(" ")} {
			assert.Equal(w, http.StatusServiceUnavailable, deliver(provider.WebhookHandler(source), http.MethodPost, "", task))
		}
		assert.Empty(w, w.server.Record().Calls)
		assert.Empty(w, w.Demand(provider).Bound)
		assert.NotContains(w, w.Logged(), secret[1:])
		assert.Contains(w, w.Problems(provider)[0], "is not serverless")
	})
}

func TestAPoolHoldsTenThousandTasksForAnHour(t *testing.T) {
	t.Parallel()
	inWorld(t, scalrtest.Config{}, func(w *world) {
		provider := w.provider(scalr.AgentPoolConfig{})
		handler := provider.WebhookHandler(registration.FromValue(secret))
		offer := func(i int) int {
			return deliver(handler, http.MethodPost, secret, fmt.Sprintf(`{"task_id":"atask-%d"}`, i))
		}
		for i := range 10_000 {
			offer(i)
		}
		assert.Equal(w, http.StatusServiceUnavailable, offer(10_000))
		assert.Equal(w, http.StatusAccepted, offer(0), "a repeat needs no room")
		assert.Len(w, w.Demand(provider).Bound, 10_000)

		time.Sleep(time.Hour + time.Second)
		assert.Equal(w, http.StatusAccepted, offer(10_000), "also on a standby Manager, which never asks for the demand")
		offer(0)
		assert.Len(w, w.Demand(provider).Bound, 1)
	})
}

func TestATaskWhoseDeliveriesAllFailIsFoundByPolling(t *testing.T) {
	t.Parallel()
	inWorld(t, scalrtest.Config{}, func(w *world) {
		w.Config.IdlePollInterval = time.Minute
		provider := w.provider(scalr.AgentPoolConfig{})
		w.serverless(provider, scalrtest.Webhook{Header: http.Header{scalr.WebhookHeader: {"stale"}}}, 0)
		run := w.Queue(1, agentsuite.Run{PlanOnly: true})[0]
		m := w.Manage(runner.Pool{Provider: provider})
		w.AwaitStatus(run, "planned_and_finished")
		plan := w.server.RunState(run).Jobs[0]
		assert.InDelta(w, 12, plan.StartedAt.Sub(plan.QueuedAt).Seconds(), 2)
		assert.Equal(w, 1, strings.Count(w.Logged(), "secret is missing or wrong"))
		w.DrainsClean(m)
	})
}

func TestTheAgentOfACancelledTaskLeavesWithoutFault(t *testing.T) {
	t.Parallel()
	inWorld(t, scalrtest.Config{}, func(w *world) {
		w.UseBackend(runnertest.BackendConfig{StartDelay: 10 * time.Second})
		provider, started := w.provider(scalr.AgentPoolConfig{}), &specs{}
		w.serverless(provider, scalrtest.Webhook{}, 0)
		m := w.Manage(runner.Pool{Provider: provider, Prepare: started.prepare})
		w.server.Cancel(w.Queue(1, agentsuite.Run{})[0])
		time.Sleep(5 * time.Minute)
		assert.Len(w, started.list(), 1)
		assert.Empty(w, m.Pool().Runners)
		assert.Empty(w, m.Pool().Failures)
		w.DrainsClean(m)
	})
}

// ignoringTasks prepares agents as those behave that do not know the variable.
func (s *specs) ignoringTasks(ctx context.Context, spec runner.Spec) (runner.Template, error) {
	_, err := s.prepare(ctx, spec)
	return runner.Template{Env: map[string]string{"SCALR_AGENT_DEDICATED_TASK_ID": ""}}, err
}

func TestACancelledTaskCostsOneAgentThoughThatIgnoresIt(t *testing.T) {
	t.Parallel()
	inWorld(t, scalrtest.Config{}, func(w *world) {
		w.UseBackend(runnertest.BackendConfig{StartDelay: 10 * time.Second})
		provider, started := w.provider(scalr.AgentPoolConfig{}), &specs{}
		w.serverless(provider, scalrtest.Webhook{}, 0)
		m := w.Manage(runner.Pool{Provider: provider, Prepare: started.ignoringTasks})
		w.server.Cancel(w.Queue(1, agentsuite.Run{})[0])
		time.Sleep(2 * time.Hour)
		assert.Len(w, started.list(), 1)
		w.DrainsClean(m)
	})
}

func TestNothingOfARunReachesAnAgentThatIsTooOldToBeBound(t *testing.T) {
	t.Parallel()
	for image, bound := range map[string]bool{"scalr/agent:1.4.0": false, "mirror.test/scalr/agent-runner:0.60.0": false, "scalr/agent:1.15.0": true} {
		inWorld(t, scalrtest.Config{}, func(w *world) {
			provider, started := w.provider(scalr.AgentPoolConfig{}), &specs{}
			w.serverless(provider, scalrtest.Webhook{}, 0)
			m := w.Manage(runner.Pool{Provider: provider, Runner: runner.Template{Image: image}, Prepare: started.prepare})
			time.Sleep(time.Second)
			w.Queue(3, agentsuite.Run{})
			w.AwaitRuns(5 * time.Minute)
			for _, spec := range started.list() {
				assert.Equal(w, bound, spec.Labels.Metadata["scalr.run"] != "", image)
			}
			assert.Equal(w, !bound, strings.Contains(m.Pool().Reason, "too old"), m.Pool().Reason)
			w.DrainsClean(m)
		})
	}
}

func TestOnceAnAgentTakesAnothersTaskNoFurtherOneIsBound(t *testing.T) {
	t.Parallel()
	inWorld(t, scalrtest.Config{}, func(w *world) {
		w.UseBackend(runnertest.BackendConfig{StartDelay: 10 * time.Second})
		provider, started := w.provider(scalr.AgentPoolConfig{}), &specs{}
		w.serverless(provider, scalrtest.Webhook{}, 0)
		m := w.Manage(runner.Pool{Provider: provider, Max: 1, Prepare: started.ignoringTasks})
		time.Sleep(time.Second)
		cancelled := w.Queue(1, agentsuite.Run{})[0]
		time.Sleep(time.Second)
		w.server.Cancel(cancelled)
		w.Queue(3, agentsuite.Run{PlanOnly: true})
		w.AwaitRuns(5 * time.Minute)
		for i, spec := range started.list() {
			assert.Equal(w, i == 0, spec.Labels.Job != "")
		}
		require.NotNil(w, m.Pool().Problem)
		assert.Equal(w, runner.CauseRunnerOutdated, m.Pool().Problem.Cause)
		w.DrainsClean(m)
	})
}

func TestATaskWhoseAgentFailsToStartGetsAnother(t *testing.T) {
	t.Parallel()
	inWorld(t, scalrtest.Config{}, func(w *world) {
		started := &specs{}
		w.UseBackend(runnertest.BackendConfig{Boot: func(runner.Spec) (boot runnertest.Boot) {
			if len(started.list()) == 1 {
				boot.Exit = &runner.Exit{Code: 1}
			}
			return boot
		}})
		provider := w.provider(scalr.AgentPoolConfig{})
		w.serverless(provider, scalrtest.Webhook{}, 0)
		m := w.Manage(runner.Pool{Provider: provider, Prepare: started.prepare})
		time.Sleep(time.Second)
		run := w.Queue(1, agentsuite.Run{PlanOnly: true})[0]
		w.AwaitRuns(time.Minute)
		w.DrainsClean(m)
		require.Len(w, started.list(), 2)
		assert.Equal(w, w.server.RunState(run).Jobs[0].Task, started.list()[1].Labels.Job)
	})
}

func TestATaskThatIsDeliveredAgainAfterARestartKeepsItsAgent(t *testing.T) {
	t.Parallel()
	inWorld(t, scalrtest.Config{}, func(w *world) {
		first, started := w.provider(scalr.AgentPoolConfig{}), &specs{}
		w.serverless(first, scalrtest.Webhook{}, 0)
		m := w.Manage(runner.Pool{Provider: first, Prepare: started.prepare})
		time.Sleep(time.Second)
		run := w.Queue(1, agentsuite.Run{PlanOnly: true, Duration: time.Minute})[0]
		w.AwaitStatus(run, "planning")
		m.Stop()

		next := w.provider(scalr.AgentPoolConfig{})
		deliver(next.WebhookHandler(registration.FromValue(secret)), http.MethodPost, secret, `{"task_id":"`+w.server.RunState(run).Jobs[0].Task+`"}`)
		m = w.Manage(runner.Pool{Provider: next, Prepare: started.prepare})
		time.Sleep(3 * time.Minute)
		w.DrainsClean(m)
		assert.Len(w, started.list(), 1)
	})
}

func TestServerlessRunsSurviveRotationRestartsAndLostReplies(t *testing.T) {
	t.Parallel()
	for _, sharedAndReusable := range []bool{false, true} {
		inWorld(t, scalrtest.Config{Latency: apiLatency, Seed: 1}, func(w *world) {
			w.Churn(sharedAndReusable, sharedAndReusable, func(provider agentsuite.Provider) {
				w.serverless(provider.(*scalr.Provider), scalrtest.Webhook{Repeat: true}, 0)
			})
		})
	}
}
