package scalr_test

import (
	"context"
	"io"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool/agentfake"
	"github.com/runnerkit/runnerkit/providers/internal/agentpool/agentsuite"
	"github.com/runnerkit/runnerkit/providers/scalr"
	"github.com/runnerkit/runnerkit/providers/scalr/scalrtest"
	"github.com/runnerkit/runnerkit/runner"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	address = "https://acme.scalr.test"
	infra   = "infra"
)

var owner = runner.Owner{Manager: "acme", Pool: infra}

func TestAgentPools(t *testing.T) {
	agentsuite.Test(t, func(c agentsuite.ServerConfig) agentsuite.Service {
		config := scalrtest.Config{Latency: c.Latency, Seed: c.Seed, OfflineAfter: c.OfflineAfter}
		if !c.Unmetered {
			config.RequestsPerMinute = 500
		}
		return service{scalrtest.NewServer(config)}
	})
}

// world is the suite's, for tests of what only this vendor has.
type world struct {
	*agentsuite.World
	server *scalrtest.Server
}

func newWorld(t *testing.T, config scalrtest.Config) *world {
	if config.AgentPools == nil {
		config.AgentPools = []string{infra}
	}
	server := scalrtest.NewServer(config)
	return &world{agentsuite.NewWorld(t, service{server}), server}
}

// inWorld runs test in virtual time.
func inWorld(t *testing.T, config scalrtest.Config, test func(w *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(newWorld(t, config)) })
}

func (w *world) client() *scalr.Client {
	client, err := newClient(w.Config)
	require.NoError(w, err)
	return client
}

func (w *world) provider(config scalr.AgentPoolConfig) *scalr.Provider {
	return w.Provider(agentsuite.PoolConfig(config)).(*scalr.Provider)
}

func newClient(c agentsuite.ClientConfig) (*scalr.Client, error) {
	return scalr.NewClient(scalr.Config{
		URL: c.URL, Token: c.Token, PollInterval: c.PollInterval, IdlePollInterval: c.IdlePollInterval, Transport: c.Transport, Logger: c.Logger,
	})
}

// service implements [agentsuite.Service].
type service struct{ *scalrtest.Server }

func (service) NewClient(config agentsuite.ClientConfig) (func(agentsuite.PoolConfig) (agentsuite.Provider, error), error) {
	client, err := newClient(config)
	return func(c agentsuite.PoolConfig) (agentsuite.Provider, error) {
		return client.NewAgentPool(scalr.AgentPoolConfig(c))
	}, err
}

func (s service) RunAgent(ctx context.Context, getenv func(string) string, output io.Writer, signals <-chan struct{}) int {
	return scalrtest.StandIn{Getenv: getenv, Output: output, Signals: signals, Transport: s.Transport()}.Run(ctx)
}

func (service) Defaults() (url, token string) { return address, scalrtest.DefaultToken }
func (s service) Record() agentfake.Record    { return agentfake.Record(s.Server.Record()) }
func (s service) SetLies(lies agentfake.Lies) { s.Server.SetLies(scalrtest.Lies(lies)) }

func (s service) SwapAPIToken(next string) {
	s.SetAPIToken(next, scalrtest.ManageAgentPools)
	s.SetAPIToken(scalrtest.DefaultToken, scalrtest.Revoked)
}

func (s service) AddAgentToken(pool, description string) agentfake.TokenView {
	return agentfake.TokenView(s.Server.AddAgentToken(pool, description))
}

func (s service) AgentTokens(pool string) []agentfake.TokenView {
	return agentfake.Map(s.Server.AgentTokens(pool), func(t scalrtest.AgentToken) agentfake.TokenView { return agentfake.TokenView(t) })
}

func (s service) Agents(pool string) []agentfake.AgentView {
	return agentfake.Map(s.Server.Agents(pool), func(a scalrtest.Agent) agentfake.AgentView { return agentfake.AgentView(a) })
}

func (s service) RunState(id string) agentsuite.RunState {
	state := s.Server.RunState(id)
	return agentsuite.RunState{Status: state.Status, Jobs: agentfake.Map(state.Jobs, func(j scalrtest.Job) agentsuite.Job {
		return agentsuite.Job{Agent: j.Agent, QueuedAt: j.QueuedAt, StartedAt: j.StartedAt, EndedAt: j.EndedAt}
	})}
}

func (s service) Queue(run agentsuite.Run) string {
	return s.Server.Queue(scalrtest.Run{
		AgentPool: run.AgentPool, Workspace: run.Workspace, PlanOnly: run.PlanOnly, NeedsApproval: run.NeedsApproval, Duration: run.Duration,
		Hold: run.Hold, FailPlan: run.FailPlan, FailApply: run.FailApply, Output: run.Output, Status: run.Status,
	})
}

func (service) AgentEnv(name, token string) map[string]string {
	return map[string]string{"SCALR_URL": address, "SCALR_AGENT_NAME": name, "SCALR_AGENT_TOKEN": token}
}

func (service) JobLine(run string) string {
	return `{"id":"atask-x","name":"terraform.plan.v2","run_id":"` + run + `"}`
}

func (s service) HidePools() (mend func()) {
	s.SetAPIToken(scalrtest.DefaultToken, scalrtest.ReadRuns)
	return func() { s.SetAPIToken(scalrtest.DefaultToken, scalrtest.ManageAgentPools) }
}
