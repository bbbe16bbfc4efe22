package agentsuite

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
)

const (
	infra      = "infra"
	apiLatency = 100 * time.Millisecond
)

var owner = runner.Owner{Manager: "acme", Pool: infra}

// World is a fake service with the agent pool infra, and a backend that runs
// stand-in agents, all in memory. Its runners' owner is the pool infra of the Manager acme.
type World struct {
	*testing.T
	Server  Service
	Backend *runnertest.Backend
	// Config is that of each new client.
	Config ClientConfig
	log    logBuffer
}

// NewWorld returns a World around server.
func NewWorld(t *testing.T, server Service) *World {
	w := &World{T: t, Server: server}
	url, token := server.Defaults()
	w.Config = ClientConfig{URL: url, Token: registration.FromValue(token), Transport: server.Transport(), Logger: slog.New(slog.NewTextHandler(&w.log, nil))}
	w.UseBackend(runnertest.BackendConfig{})
	return w
}

// UseBackend replaces the backend.
func (w *World) UseBackend(config runnertest.BackendConfig) {
	config.Programs = append(config.Programs, runnertest.Func(func(ctx context.Context, p *runnertest.Process) int {
		return w.Server.RunAgent(ctx, p.Getenv, p.Output, p.Signals)
	}))
	w.Backend = runnertest.NewBackend(config)
	w.Cleanup(w.Backend.Close)
}

// Client makes a client, and returns what makes its providers. No name means infra.
func (w *World) Client() func(PoolConfig) Provider {
	newPool, err := w.Server.NewClient(w.Config)
	require.NoError(w, err)
	return func(config PoolConfig) Provider {
		config.Name = cmp.Or(config.Name, infra)
		provider, err := newPool(config)
		require.NoError(w, err)
		return provider
	}
}

// Provider returns a provider with a client of its own, as a new process would have.
func (w *World) Provider(config PoolConfig) Provider { return w.Client()(config) }

// Logged returns what the clients have logged.
func (w *World) Logged() string { return w.log.String() }

// Queue queues count runs, by default for infra.
func (w *World) Queue(count int, run Run) (ids []string) {
	run.AgentPool = cmp.Or(run.AgentPool, infra)
	for range count {
		ids = append(ids, w.Server.Queue(run))
	}
	return ids
}

// Demand returns the demand without its Queue.
func (w *World) Demand(provider runner.Provider) runner.Demand {
	w.Helper()
	demand, err := provider.Demand(w.Context(), owner)
	require.NoError(w, err)
	demand.Queue = nil
	return demand
}

// Register registers a new runner.
func (w *World) Register(provider runner.Provider) (runner.Runner, runner.Enrollment) {
	w.Helper()
	ref := runner.Ref{Owner: owner, Name: owner.NewName()}
	enrollment, err := provider.Register(w.Context(), runner.RegisterRequest{Ref: ref})
	require.NoError(w, err)
	return runner.Runner{Ref: ref, Instance: runner.Instance{Name: ref.Name, Labels: runner.Labels{Credential: enrollment.Credential}}}, enrollment
}

// StartAgent runs an agent with a token of its own, outside any backend, until the test ends.
func (w *World) StartAgent(name string) {
	env := w.Server.AgentEnv(name, w.Server.AddAgentToken(infra, "by hand").Secret)
	go w.Server.RunAgent(w.Context(), func(name string) string { return env[name] }, nil, nil)
	synctest.Wait()
}

// Watch runs provider's watcher until the test ends.
func (w *World) Watch(provider runner.Provider, report func(runner.ProviderNews)) {
	var watcher sync.WaitGroup
	watcher.Go(func() { _ = provider.Describe().Watcher.Watch(w.Context(), runner.WatchRequest{Owner: owner}, report) })
	w.Cleanup(watcher.Wait)
}

// Await lets virtual time pass until done.
func (w *World) Await(what string, limit time.Duration, done func() bool) {
	w.Helper()
	for deadline := time.Now().Add(limit); !done(); time.Sleep(250 * time.Millisecond) {
		require.True(w, time.Now().Before(deadline), "waited %s for %s; the server has %+v", limit, what, w.Server.Record())
	}
}

// Calls counts the API calls of one operation.
func (w *World) Calls(operation string) int { return w.Server.Record().Calls[operation] }

// TotalCalls counts all API calls.
func (w *World) TotalCalls() (total int) {
	for _, count := range w.Server.Record().Calls {
		total += count
	}
	return total
}

// Problems returns what a preflight finds wrong.
func (w *World) Problems(provider runner.Provider) (problems []string) {
	for _, check := range provider.Describe().Checker.Check(w.Context(), owner) {
		if check.Problem != nil {
			problems = append(problems, check.Problem.Message+" "+check.Problem.Hint)
		}
	}
	return problems
}

// Rewrite makes later clients see the server's answers as edit changes them.
func (w *World) Rewrite(edit func(req *http.Request, header http.Header, body string) string) {
	w.Config.Transport = RoundTripper(func(req *http.Request) (*http.Response, error) {
		resp, err := w.Server.Transport().RoundTrip(req)
		if err == nil {
			body, _ := io.ReadAll(resp.Body)
			resp.Body = io.NopCloser(strings.NewReader(edit(req, resp.Header, string(body))))
		}
		return resp, err
	})
}

// Replace makes later clients see the server's answers with one text in place of another.
func (w *World) Replace(old, replacement string) {
	w.Rewrite(func(_ *http.Request, _ http.Header, body string) string {
		return strings.ReplaceAll(body, old, replacement)
	})
}

// RoundTripper is a function as an [http.RoundTripper].
type RoundTripper func(*http.Request) (*http.Response, error)

// RoundTrip calls f.
func (f RoundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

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
