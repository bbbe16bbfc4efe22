package e2e

import (
	"context"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/scalr"
	"github.com/runnerkit/runnerkit/providers/scalr/scalrtest"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
)

const scalrAgentPool = "infra"

var (
	scalrOwnTokens = newRecipe("scalr", func(s site) (runner.Pool, error) { return scalrPool(s, scalr.AgentPoolConfig{}) })
	scalrRotating  = newRecipe("scalr-rotating", func(s site) (runner.Pool, error) {
		pool, err := scalrPool(s, scalr.AgentPoolConfig{SharedToken: true, RotateAfter: time.Second})
		pool.Reusable = true
		return pool, err
	})
)

func scalrPool(s site, config scalr.AgentPoolConfig) (runner.Pool, error) {
	// The budget is raised to save real time. Tests in virtual time keep the default.
	client, err := scalr.NewClient(scalr.Config{
		URL: s.URL, Token: registration.FromValue(scalrtest.DefaultToken), PollInterval: 200 * time.Millisecond, RequestsPerMinute: 60_000,
	})
	if err != nil {
		return runner.Pool{}, err
	}
	config.Name = scalrAgentPool
	provider, err := client.NewAgentPool(config)
	return runner.Pool{Provider: provider, IdleTimeout: -1, Runner: runner.Template{Command: s.command("scalr")}}, err
}

// scalrAgents is the agentService of a fake Scalr.
type scalrAgents struct{ *scalrtest.Server }

func (s scalrAgents) queue(runs int, planOnly bool, duration time.Duration) {
	links := []scalrtest.Link{scalrtest.ByWorkspace, scalrtest.ByEnvironment}
	for i := range runs {
		s.Queue(scalrtest.Run{AgentPool: scalrAgentPool, Link: links[i%len(links)], PlanOnly: planOnly, Duration: duration})
	}
}

func (s scalrAgents) hold() (started func() bool, release func()) {
	run := s.Queue(scalrtest.Run{AgentPool: scalrAgentPool, PlanOnly: true, Hold: true})
	return func() bool { return s.RunState(run).Status == "planning" }, func() { s.Finish(run) }
}

func (s scalrAgents) idleAgents() (names []string) {
	for _, agent := range s.Agents(scalrAgentPool) {
		if agent.Status == "idle" {
			names = append(names, agent.Name)
		}
	}
	return names
}

func (s scalrAgents) record() agentRecord {
	record := s.Record()
	return agentRecord{
		Runs: record.Runs, RunsEnded: record.RunsEnded, RunsLost: record.RunsLost,
		Tokens: record.Tokens, Agents: record.Agents, TokensMade: record.Calls["create_token"],
	}
}

func onScalr(t *testing.T, test func(*testing.T, agentBed, *scalrtest.Server), kinds ...string) {
	onBackends(t, func(t *testing.T, b *bed) {
		service := scalrtest.NewServer(scalrtest.Config{AgentPools: []string{scalrAgentPool}, OfflineAfter: 15 * time.Second})
		b.serve(service)
		test(t, agentBed{b, scalrAgents{service}}, service)
	}, kinds...)
}

func TestScalrServerlessTasksRunOnTheirOwnAgents(t *testing.T) {
	onScalr(t, func(t *testing.T, a agentBed, service *scalrtest.Server) {
		pool, err := scalrPool(a.site, scalr.AgentPoolConfig{})
		require.NoError(t, err)
		receiver := httptest.NewServer(pool.Provider.(*scalr.Provider).WebhookHandler(registration.FromValue("secret")))
		defer receiver.Close()
		defer service.Serverless(scalrAgentPool, scalrtest.Webhook{
			URL: receiver.URL, Header: http.Header{scalr.WebhookHeader: {"secret"}}, Repeat: true, Transport: receiver.Client().Transport,
		})()
		var labels sync.Map
		pool.Finish = func(_ context.Context, record runner.Record) error {
			labels.Store(record.Name, record.Instance.Labels)
			return nil
		}
		// No poll can find this pool's runs, so none can come before a delivery.
		service.Inject(scalrtest.Fault{Operation: "list_runs", Status: http.StatusOK, Body: `{"data":[],"meta":{"pagination":{}}}`})
		m := a.run(pool)
		runs := []string{service.Queue(scalrtest.Run{AgentPool: scalrAgentPool}), service.Queue(scalrtest.Run{AgentPool: scalrAgentPool})}
		a.awaitEnded(len(runs))
		require.NoError(t, m.Drain(a.ctx()))

		for _, run := range runs {
			assert.Equal(t, "applied", service.RunState(run).Status)
			for _, job := range service.RunState(run).Jobs {
				stored, ok := labels.Load(job.Agent)
				require.True(t, ok)
				assert.Equal(t, job.Task, stored.(runner.Labels).Job)
				assert.Equal(t, run, stored.(runner.Labels).Metadata["scalr.run"])
			}
		}
		assert.Equal(t, 4, a.agents.record().TokensMade, "one agent for each task")
		assert.Empty(t, m.Status().Pool(poolName).Failures)
		a.checkClean()
	})
}

func TestScalrReportsAFailedPlanWithWhatRulesOutTheUsualSuspects(t *testing.T) {
	const memory = 256 << 20
	onScalr(t, func(t *testing.T, a agentBed, service *scalrtest.Server) {
		pool, err := scalrPool(a.site, scalr.AgentPoolConfig{})
		require.NoError(t, err)
		pool.Reusable, pool.Min, pool.Max = true, 1, 1
		if a.Kind != onProcess {
			pool.Runner.Memory = memory
		}
		m := a.run(pool)
		bad := service.Queue(scalrtest.Run{AgentPool: scalrAgentPool, FailPlan: true})

		failure := a.awaitPool(m, "a job has failed", func(p runner.PoolStatus) bool { return len(p.Failures) > 0 }).Failures[0]
		assert.Equal(t, runner.CauseJobFailed, failure.Cause)
		assert.Equal(t, bad, failure.Job.Workflow)
		assert.Contains(t, strings.Join(failure.LogTail, "\n"), "Failed to perform terraform plan. Unexpected exit code: 1.")
		assert.Equal(t, []string{failure.Runner}, a.agents.idleAgents(), "the agent lives on")

		facts := failure.Facts
		t.Logf("%+v", facts)
		assert.Equal(t, pool.Runner.Memory, facts.MemoryLimit)
		if a.Kind != onKubernetes {
			assert.Equal(t, []string{runtime.GOARCH, runtime.GOARCH}, []string{facts.ImageArchitecture, facts.HostArchitecture})
		}
		if a.Kind == onDocker {
			assert.Equal(t, new(false), facts.OOMKilled)
		}
		require.NoError(t, m.Drain(a.ctx()))
		a.checkClean()
	})
}

func TestScalrLosesNoRunToRotationScaleDownOrAKilledManager(t *testing.T) {
	onScalr(t, func(_ *testing.T, a agentBed, _ *scalrtest.Server) { a.serve200(scalrRotating, false) })
}

// Starting 200 containers would take minutes.
func TestScalrLosesNoRunAndLeavesNoTokenWithAnAgentForEachTask(t *testing.T) {
	onScalr(t, func(_ *testing.T, a agentBed, _ *scalrtest.Server) { a.serve200(scalrOwnTokens, true) }, onProcess)
}
