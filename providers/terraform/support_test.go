package terraform_test

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/runnerkit/runnerkit/providers/terraform"
	"github.com/runnerkit/runnerkit/providers/terraform/terraformtest"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	address = "https://terraform.test"
	infra   = "infra"
)

var owner = runner.Owner{Manager: "acme", Pool: infra}

// world is a fake service with the agent pool infra, and a backend that runs
// stand-in agents, all in memory.
type world struct {
	*testing.T
	server  *terraformtest.Server
	backend *runnertest.Backend
	// config is that of each new client.
	config terraform.Config
	log    logBuffer
}

func newWorld(t *testing.T, config terraformtest.Config) *world {
	if config.AgentPools == nil {
		config.AgentPools = []string{infra}
	}
	w := &world{T: t, server: terraformtest.NewServer(config)}
	w.config = terraform.Config{
		URL: address, Organization: terraformtest.DefaultOrganization, Token: registration.FromValue(terraformtest.DefaultToken),
		Transport: w.server.Transport(), Logger: slog.New(slog.NewTextHandler(&w.log, nil)),
	}
	w.useBackend(runnertest.BackendConfig{})
	return w
}

func (w *world) useBackend(config runnertest.BackendConfig) {
	config.Programs = append(config.Programs, standIn(w.server))
	w.backend = runnertest.NewBackend(config)
	w.Cleanup(w.backend.Close)
}

func standIn(server *terraformtest.Server) runnertest.Program {
	return runnertest.Func(func(ctx context.Context, p *runnertest.Process) int {
		return terraformtest.StandIn{
			Getenv: p.Getenv, Output: p.Output, Signals: p.Signals, Transport: server.Transport(),
		}.Run(ctx)
	})
}

// inWorld runs test in virtual time.
func inWorld(t *testing.T, config terraformtest.Config, test func(w *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(newWorld(t, config)) })
}

func (w *world) client() *terraform.Client {
	client, err := terraform.NewClient(w.config)
	require.NoError(w, err)
	return client
}

// provider returns a provider with a client of its own, as a new process would have.
func (w *world) provider(config terraform.AgentPoolConfig) *terraform.Provider {
	return w.providerOf(w.client(), config)
}

func (w *world) providerOf(client *terraform.Client, config terraform.AgentPoolConfig) *terraform.Provider {
	config.Name = cmp.Or(config.Name, infra)
	provider, err := client.NewAgentPool(config)
	require.NoError(w, err)
	return provider
}

func (w *world) queue(count int, run terraformtest.Run) (ids []string) {
	run.AgentPool = cmp.Or(run.AgentPool, infra)
	for range count {
		ids = append(ids, w.server.Queue(run))
	}
	return ids
}

func (w *world) demand(provider runner.Provider) runner.Demand {
	w.Helper()
	demand, err := provider.Demand(w.Context(), owner)
	require.NoError(w, err)
	return demand
}

func (w *world) register(provider runner.Provider) (runner.Runner, runner.Enrollment) {
	w.Helper()
	ref := runner.Ref{Owner: owner, Name: owner.NewName()}
	enrollment, err := provider.Register(w.Context(), runner.RegisterRequest{Ref: ref})
	require.NoError(w, err)
	return runner.Runner{Ref: ref, Instance: runner.Instance{Name: ref.Name, Labels: runner.Labels{Credential: enrollment.Credential}}}, enrollment
}

// startAgent runs an agent with a token of its own, outside any backend, until the test ends.
func (w *world) startAgent(name string) {
	env := map[string]string{"TFC_ADDRESS": address, "TFC_AGENT_NAME": name, "TFC_AGENT_TOKEN": w.server.AddAgentToken(infra, "by hand").Secret}
	go terraformtest.StandIn{
		Getenv: func(name string) string { return env[name] }, Transport: w.server.Transport(),
	}.Run(w.Context())
	synctest.Wait()
}

// watch runs provider's watcher until the test ends.
func (w *world) watch(provider runner.Provider, report func(runner.ProviderNews)) {
	var watcher sync.WaitGroup
	watcher.Go(func() { _ = provider.Describe().Watcher.Watch(w.Context(), runner.WatchRequest{Owner: owner}, report) })
	w.Cleanup(watcher.Wait)
}

// await lets virtual time pass until done.
func (w *world) await(what string, limit time.Duration, done func() bool) {
	w.Helper()
	for deadline := time.Now().Add(limit); !done(); time.Sleep(250 * time.Millisecond) {
		require.True(w, time.Now().Before(deadline), "waited %s for %s; the server has %+v", limit, what, w.server.Record())
	}
}

func (w *world) calls(operation string) int { return w.server.Record().Calls[operation] }

// rewrite makes later clients see the server's answers as edit changes them.
func (w *world) rewrite(edit func(req *http.Request, header http.Header, body string) string) {
	w.config.Transport = roundTripper(func(req *http.Request) (*http.Response, error) {
		resp, err := w.server.Transport().RoundTrip(req)
		if err == nil {
			body, _ := io.ReadAll(resp.Body)
			resp.Body = io.NopCloser(strings.NewReader(edit(req, resp.Header, string(body))))
		}
		return resp, err
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// notify tells handler of a run, and returns the status of its answer.
func (w *world) notify(handler http.Handler, run, key string) int {
	req, err := w.server.Notification(run, "https://manager.test/terraform", key)
	require.NoError(w, err)
	answer := httptest.NewRecorder()
	handler.ServeHTTP(answer, req)
	return answer.Code
}
