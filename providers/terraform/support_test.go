package terraform_test

import (
	"context"
	"io"
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool/agentfake"
	"github.com/runnerkit/runnerkit/providers/internal/agentpool/agentsuite"
	"github.com/runnerkit/runnerkit/providers/terraform"
	"github.com/runnerkit/runnerkit/providers/terraform/terraformtest"
	"github.com/runnerkit/runnerkit/runner"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	address = "https://terraform.test"
	infra   = "infra"
)

var owner = runner.Owner{Manager: "acme", Pool: infra}

func TestAgentPools(t *testing.T) {
	agentsuite.Test(t, func(c agentsuite.ServerConfig) agentsuite.Service {
		config := terraformtest.Config{Latency: c.Latency, Seed: c.Seed, UnknownAfter: c.OfflineAfter}
		if c.Unmetered {
			config.RequestsPerSecond = 100
		}
		return service{terraformtest.NewServer(config)}
	})
}

// world is the suite's, for tests of what only this vendor has.
type world struct {
	*agentsuite.World
	server *terraformtest.Server
}

func newWorld(t *testing.T, config terraformtest.Config) *world {
	if config.AgentPools == nil {
		config.AgentPools = []string{infra}
	}
	server := terraformtest.NewServer(config)
	return &world{agentsuite.NewWorld(t, service{server}), server}
}

// inWorld runs test in virtual time.
func inWorld(t *testing.T, config terraformtest.Config, test func(w *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(newWorld(t, config)) })
}

func (w *world) client() *terraform.Client {
	client, err := newClient(w.Config)
	require.NoError(w, err)
	return client
}

func (w *world) provider(config terraform.AgentPoolConfig) *terraform.Provider {
	return w.Provider(agentsuite.PoolConfig(config)).(*terraform.Provider)
}

func newClient(c agentsuite.ClientConfig) (*terraform.Client, error) {
	return terraform.NewClient(terraform.Config{
		URL: c.URL, Token: c.Token, PollInterval: c.PollInterval, IdlePollInterval: c.IdlePollInterval, Transport: c.Transport, Logger: c.Logger,
		Organization: terraformtest.DefaultOrganization,
	})
}

// service implements [agentsuite.Service].
type service struct{ *terraformtest.Server }

func (service) NewClient(config agentsuite.ClientConfig) (func(agentsuite.PoolConfig) (agentsuite.Provider, error), error) {
	client, err := newClient(config)
	return func(c agentsuite.PoolConfig) (agentsuite.Provider, error) {
		return client.NewAgentPool(terraform.AgentPoolConfig(c))
	}, err
}

func (s service) RunAgent(ctx context.Context, getenv func(string) string, output io.Writer, signals <-chan struct{}) int {
	return terraformtest.StandIn{Getenv: getenv, Output: output, Signals: signals, Transport: s.Transport()}.Run(ctx)
}

func (service) Defaults() (url, token string) { return address, terraformtest.DefaultToken }
func (s service) Record() agentfake.Record    { return agentfake.Record(s.Server.Record()) }
func (s service) SetLies(lies agentfake.Lies) { s.Server.SetLies(terraformtest.Lies(lies)) }

func (s service) SwapAPIToken(next string) {
	s.SetAPIToken(next, terraformtest.ManageAgentPools)
	s.SetAPIToken(terraformtest.DefaultToken, terraformtest.Revoked)
}

func (s service) AddAgentToken(pool, description string) agentfake.TokenView {
	return agentfake.TokenView(s.Server.AddAgentToken(pool, description))
}

func (s service) AgentTokens(pool string) []agentfake.TokenView {
	return agentfake.Map(s.Server.AgentTokens(pool), func(t terraformtest.AgentToken) agentfake.TokenView { return agentfake.TokenView(t) })
}

func (s service) Agents(pool string) []agentfake.AgentView {
	return agentfake.Map(s.Server.Agents(pool), func(a terraformtest.Agent) agentfake.AgentView { return agentfake.AgentView(a) })
}

func (s service) RunState(id string) agentsuite.RunState {
	state := s.Server.RunState(id)
	return agentsuite.RunState{Status: state.Status, Jobs: agentfake.Map(state.Jobs, func(j terraformtest.Job) agentsuite.Job {
		return agentsuite.Job{Agent: j.Agent, QueuedAt: j.QueuedAt, StartedAt: j.StartedAt, EndedAt: j.EndedAt}
	})}
}

func (s service) Queue(run agentsuite.Run) string { return s.Server.Queue(terraformtest.Run(run)) }

func (service) AgentEnv(name, token string) map[string]string {
	return map[string]string{"TFC_ADDRESS": address, "TFC_AGENT_NAME": name, "TFC_AGENT_TOKEN": token}
}

func (service) JobLine(run string) string { return "core: Job received: job_type=plan job_id=" + run }

func (s service) HidePools() (mend func()) {
	pools := s.Inject(terraformtest.Fault{Operation: "list_pools", Status: http.StatusOK, Body: `{"data":[]}`})
	s.SetAPIToken(terraformtest.DefaultToken, terraformtest.ReadWorkspaces)
	return func() { pools(); s.SetAPIToken(terraformtest.DefaultToken, terraformtest.ManageAgentPools) }
}
