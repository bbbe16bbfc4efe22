// Package agentsuite holds the tests that the providers of HCP Terraform and Scalr
// must both pass, and the World in which they and each vendor's own tests run.
package agentsuite

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/runnerkit/runnerkit/internal/fakeserver"
	"github.com/runnerkit/runnerkit/providers/internal/agentpool/agentfake"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
)

// Test runs the suite. start returns a vendor's fake service, with no agent pool.
func Test(t *testing.T, start func(ServerConfig) Service) {
	t.Parallel()
	for method, test := range reflect.ValueOf(suite{start}).Methods() {
		t.Run(strings.TrimPrefix(method.Name, "Test"), func(t *testing.T) {
			t.Parallel()
			test.Interface().(func(*testing.T))(t)
		})
	}
}

// suite has a test in each exported method.
type suite struct{ start func(ServerConfig) Service }

func (s suite) newWorld(t *testing.T, config ServerConfig) *World {
	server := s.start(config)
	server.AddAgentPool(infra)
	return NewWorld(t, server)
}

// inWorld runs test in virtual time.
func (s suite) inWorld(t *testing.T, config ServerConfig, test func(w *World)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(s.newWorld(t, config)) })
}

// Service is a vendor's fake server, its stand-in agent and its client, in the suite's types.
type Service interface {
	AddAgentPool(name string) string
	AgentPools() []string
	DeleteAgentPool(name string)
	AddAgentToken(pool, description string) agentfake.TokenView
	AgentTokens(pool string) []agentfake.TokenView
	DeleteAgentToken(id string)
	Agents(pool string) []agentfake.AgentView
	Queue(Run) string
	RunState(id string) RunState
	Approve(id string)
	Finish(id string)
	Inject(fakeserver.Fault) (remove func())
	SetLies(agentfake.Lies)
	Record() agentfake.Record
	Transport() http.RoundTripper

	// Defaults returns a client's URL, and the API token that may do everything.
	Defaults() (url, token string)
	// SwapAPIToken revokes that token for another.
	SwapAPIToken(next string)
	// HidePools makes the API token see no agent pool.
	HidePools() (mend func())
	// NewClient returns the NewAgentPool of a new client.
	NewClient(ClientConfig) (func(PoolConfig) (Provider, error), error)
	// RunAgent runs the stand-in. AgentEnv is the least that it needs.
	RunAgent(ctx context.Context, getenv func(string) string, output io.Writer, signals <-chan struct{}) int
	AgentEnv(name, token string) map[string]string
	// JobLine returns a line with which an agent would begin a run's plan.
	JobLine(run string) string
}

// ServerConfig configures a fake server. Zero fields keep the vendor's defaults.
type ServerConfig struct {
	Latency, OfflineAfter time.Duration
	Seed                  uint64
	// Unmetered lifts the rate limit.
	Unmetered bool
}

// ClientConfig holds the settings that both clients have.
type ClientConfig struct {
	URL                            string
	Token                          registration.Source
	PollInterval, IdlePollInterval time.Duration
	Transport                      http.RoundTripper
	Logger                         *slog.Logger
}

// PoolConfig converts to either vendor's AgentPoolConfig.
type PoolConfig struct {
	Name                string
	Create, SharedToken bool
	RotateAfter         time.Duration
}

// Provider is either vendor's provider.
type Provider interface {
	runner.Provider
	Rotate()
}

// Run describes a run, as in the vendors' fakes.
type Run struct {
	AgentPool, Workspace      string
	PlanOnly, NeedsApproval   bool
	Duration                  time.Duration
	Hold, FailPlan, FailApply bool
	Output                    []string
	Status                    string
}

// RunState is what has become of a run.
type RunState struct {
	Status string
	Jobs   []Job
}

// Job is a plan or an apply.
type Job struct {
	Agent                        string
	QueuedAt, StartedAt, EndedAt time.Time
}
