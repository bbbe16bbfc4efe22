package github_test

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/rsa"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/runnerkit/runnerkit/providers/github"
	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const hookSecret = "example-secret"

var (
	owner = runner.Owner{Manager: "acme", Pool: "linux"}
	linux = []string{"linux"}

	appKey = sync.OnceValue(func() *rsa.PrivateKey {
		key, err := rsa.GenerateKey(rand.Reader, 2048)
		if err != nil {
			panic(err)
		}
		return key
	})
)

// world is a fake GitHub in a synctest bubble.
type world struct {
	*testing.T
	server *githubtest.Server
}

// inWorld also fails the test if the client made a call that no correct one makes.
func inWorld(t *testing.T, config githubtest.Config, test func(w world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(newWorld(t, config)) })
}

func newWorld(t *testing.T, config githubtest.Config) world {
	w := world{T: t, server: githubtest.NewServer(config)}
	t.Cleanup(func() {
		w.server.Close()
		assert.Empty(t, w.server.Record().Mistakes)
	})
	return w
}

// client fills in what config leaves out.
func (w world) client(config github.Config) *github.Client {
	config.URL = cmp.Or(config.URL, "https://github.com/acme")
	if config.Token == nil && config.App == nil {
		config.Token = registration.FromValue(githubtest.DefaultToken)
	}
	if config.Transport == nil {
		config.Transport = w.server.Transport()
	}
	client, err := github.NewClient(config)
	require.NoError(w, err)
	return client
}

func (w world) scaleSet() runner.Provider { return w.client(github.Config{}).ScaleSet("linux") }

func (w world) poller(client *github.Client, labels ...string) runner.Provider {
	p, err := client.NewPoller(github.PollerConfig{Labels: labels})
	require.NoError(w, err)
	return p
}

func (w world) hook(client *github.Client, hook githubtest.Webhook) {
	hook.Handler, hook.Secret = client.WebhookHandler(registration.FromValue(hookSecret)), hookSecret
	w.server.AddWebhook(hook)
}

// api names what differs between scale sets and pollers.
type api struct {
	name                      string
	provider                  func(world, *github.Client) runner.Provider
	create, list, get, remove string
}

var apis = []api{
	{"ScaleSet", func(_ world, c *github.Client) runner.Provider { return c.ScaleSet("linux") },
		githubtest.OpScaleSetJITConfig, githubtest.OpListAgents, githubtest.OpGetAgent, githubtest.OpDeleteAgent},
	{"Poller", func(w world, c *github.Client) runner.Provider { return w.poller(c, "linux") },
		githubtest.OpGenerateJITConfig, githubtest.OpListRunners, githubtest.OpGetRunner, githubtest.OpDeleteRunner},
}

// withEachAPI runs test for a scale set and for a poller.
func withEachAPI(t *testing.T, config githubtest.Config, test func(w world, a api, p runner.Provider)) {
	for _, a := range apis {
		t.Run(a.name, func(t *testing.T) {
			inWorld(t, config, func(w world) { test(w, a, a.provider(w, w.client(github.Config{}))) })
		})
	}
}

// queue adds one run of n jobs that go on until they are finished.
func (w world) queue(n int, labels ...string) []int64 {
	return w.server.Queue(slices.Repeat([]githubtest.Job{{Labels: labels, Hold: true}}, n)...)
}

func (w world) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (w world) calls(operation string) int { return w.server.Record().Calls[operation] }

func (w world) allCalls() (n int) {
	for _, calls := range w.server.Record().Calls {
		n += calls
	}
	return n
}

// demand leaves out the queue, as a watcher does.
func (w world) demand(p runner.Provider, owner runner.Owner) runner.Demand {
	w.Helper()
	demand, err := p.Demand(w.Context(), owner)
	require.NoError(w, err)
	demand.Queue = nil
	return demand
}

func (w world) list(p runner.Provider) []runner.Registration {
	w.Helper()
	all, err := p.List(w.Context(), owner)
	require.NoError(w, err)
	return all
}

func stranger() runner.Runner {
	return runner.Runner{Ref: runner.Ref{Owner: owner, Name: owner.NewName()}}
}

func (w world) register(p runner.Provider) runner.Runner {
	w.Helper()
	r := stranger()
	_, err := p.Register(w.Context(), runner.RegisterRequest{Ref: r.Ref})
	require.NoError(w, err)
	return r
}

func (w world) connect(p runner.Provider) runner.Runner {
	w.Helper()
	r := w.register(p)
	require.NoError(w, w.server.Connect(r.Name))
	synctest.Wait()
	return r
}

func (w world) retire(p runner.Provider, r runner.Runner) runner.Retirement {
	w.Helper()
	answer, err := p.Retire(w.Context(), r)
	require.NoError(w, err)
	return answer
}

// watcher holds what a Manager would know from a provider's news.
type watcher struct {
	capacity chan int
	stop     func()

	mu   sync.Mutex
	seen runner.ProviderNews
}

func (w world) watch(p runner.Provider, capacity int) *watcher { return w.watchAs(owner, p, capacity) }

func (w world) watchAs(owner runner.Owner, p runner.Provider, capacity int) *watcher {
	ctx, cancel := context.WithCancel(w.Context())
	var running sync.WaitGroup
	v := &watcher{capacity: make(chan int, 1), stop: func() { cancel(); running.Wait() }}
	v.seen.Demand = &runner.Demand{}
	v.capacity <- capacity
	running.Go(func() {
		assert.NoError(w, p.Describe().Watcher.Watch(ctx, runner.WatchRequest{Owner: owner, Capacity: v.capacity}, v.add))
	})
	w.Cleanup(v.stop)
	synctest.Wait()
	return v
}

func (v *watcher) add(news runner.ProviderNews) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if news.Demand != nil {
		news.Demand.Queue = nil
	}
	v.seen = runner.ProviderNews{
		Demand:        cmp.Or(news.Demand, v.seen.Demand),
		Registrations: slices.Concat(v.seen.Registrations, news.Registrations),
		Outcomes:      slices.Concat(v.seen.Outcomes, news.Outcomes),
		Look:          v.seen.Look || news.Look,
		Problem:       news.Problem,
	}
}

func (v *watcher) news() runner.ProviderNews {
	synctest.Wait()
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.seen
}

// playing returns a backend whose runners all run play.
func playing(play runnertest.Func) *runnertest.Backend {
	return runnertest.NewBackend(runnertest.BackendConfig{Programs: []runnertest.Program{play}})
}

// backend plays each runner with a stand-in, which change may alter first.
func (w world) backend(change func(*githubtest.StandIn)) *runnertest.Backend {
	play := func(ctx context.Context, p *runnertest.Process) int {
		standIn := githubtest.StandIn{Getenv: p.Getenv, Transport: w.server.Transport(), Stdout: p.Output, Stderr: p.Output}
		if change != nil {
			change(&standIn)
		}
		// As for the real runner, a signal ends any job.
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		go func() {
			select {
			case <-p.Signals:
				cancel()
			case <-ctx.Done():
			}
		}()
		return standIn.Run(ctx)
	}
	return playing(play)
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// rewriting returns a transport to the server that lets change alter each answer's body.
func (w world) rewriting(change func(req *http.Request, body string) string) http.RoundTripper {
	return roundTripper(func(req *http.Request) (*http.Response, error) {
		resp, err := w.server.Transport().RoundTrip(req)
		if err == nil {
			body, _ := io.ReadAll(resp.Body)
			resp.Body = io.NopCloser(strings.NewReader(change(req, string(body))))
		}
		return resp, err
	})
}
