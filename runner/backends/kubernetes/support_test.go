package kubernetes_test

import (
	"context"
	"flag"
	"io"
	"log"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/runnerkit/runnerkit/internal/rig/testbed"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/kubernetes"
)

func TestMain(m *testing.M) {
	if os.Getenv(envService) != "" {
		if err := runReplica(); err != nil {
			log.Fatal(err)
		}
		return
	}
	// These tests wait on a cluster, not on this machine's cores. The command line still wins.
	_ = flag.Set("test.parallel", "8")
	goleak.VerifyTestMain(m)
}

const patience = 2 * time.Minute

// untilStopped is a script that says "ready", and "bye" with exit code 7 at SIGTERM.
const untilStopped = `trap 'echo bye; exit 7' TERM; echo ready; sleep 600 & wait`

func shell(script string) []string { return []string{"sh", "-c", script} }

func newBackend(t testing.TB, config kubernetes.Config) *kubernetes.Backend {
	t.Helper()
	backend, err := kubernetes.New(config)
	require.NoError(t, err)
	return backend
}

func busybox(t testing.TB) string {
	t.Helper()
	return testbed.NewRegistry(t, testbed.RegistryConfig{}).Push(t, "busybox", testbed.Image{})
}

func podTemplate(t testing.TB, text string) (template corev1.PodTemplateSpec) {
	t.Helper()
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), &template))
	return template
}

func newSpec(template runner.Template) runner.Spec {
	owner := runner.Owner{Manager: "Acme, Inc. ✓", Pool: "Linux/ARM 64"}
	return runner.Spec{Ref: runner.Ref{Owner: owner, Name: owner.NewName()}, Template: template, Labels: runner.Labels{StopGrace: time.Minute}}
}

func eventually(t testing.TB, check func(t *assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, patience, 200*time.Millisecond)
}

func receive(t testing.TB, signal <-chan struct{}, what string) {
	t.Helper()
	select {
	case <-signal:
	case <-time.After(patience):
		require.FailNow(t, "timed out waiting for "+what)
	}
}

// reach waits until the instance has come as far as phase.
func reach(t testing.TB, backend runner.Backend, ref runner.Ref, phase runner.Phase) (instance runner.Instance) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		var err error
		instance, err = backend.Lookup(t.Context(), ref)
		require.NoError(c, err)
		require.GreaterOrEqual(c, instance.Phase, phase, "%s, %+v", instance.Progress, instance.Problem)
	})
	return instance
}

func readLog(ctx context.Context, backend runner.Backend, ref runner.Ref, opts runner.LogOptions) (string, error) {
	stream, err := backend.Describe().Logs.Log(ctx, ref, opts)
	if err != nil {
		return "", err
	}
	defer stream.Close()
	text, err := io.ReadAll(stream)
	return string(text), err
}

// runToEnd starts spec, and returns all of its output.
func runToEnd(t testing.TB, backend runner.Backend, spec runner.Spec) string {
	t.Helper()
	_, err := backend.Start(t.Context(), spec)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	output, err := readLog(ctx, backend, spec.Ref, runner.LogOptions{Follow: true})
	require.NoError(t, err)
	ended := reach(t, backend, spec.Ref, runner.PhaseEnded)
	require.Equal(t, &runner.Exit{}, ended.Exit, "%+v: %s", ended.Problem, output)
	return output
}

// runUntilReady starts spec, and waits for it to say "ready".
func runUntilReady(t testing.TB, backend runner.Backend, spec runner.Spec) {
	t.Helper()
	_, err := backend.Start(t.Context(), spec)
	require.NoError(t, err)
	awaitReady(t, backend, spec.Ref)
}

func awaitReady(t testing.TB, backend runner.Backend, ref runner.Ref) {
	t.Helper()
	reach(t, backend, ref, runner.PhaseRunning)
	eventually(t, func(c *assert.CollectT) {
		output, err := readLog(t.Context(), backend, ref, runner.LogOptions{})
		require.NoError(c, err)
		require.Contains(c, output, "ready")
	})
}

// background runs task until stop is called or the test ends.
func background(t testing.TB, task func(ctx context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { task(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// watch returns once the backend watches owner.
func watch(t testing.TB, backend runner.Backend, owner runner.Owner) {
	t.Helper()
	connected := make(chan struct{})
	once := sync.OnceFunc(func() { close(connected) })
	background(t, func(ctx context.Context) {
		defer once()
		assert.NoError(t, backend.Describe().Watcher.Watch(ctx, owner, func(runner.BackendNews) { once() }))
	})
	<-connected
}

// writeLog records a client's writes, such as "POST pods".
type writeLog struct {
	mu     sync.Mutex
	writes []string
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func (l *writeLog) wrap(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) {
			if req.Method != http.MethodGet {
				l.mu.Lock()
				l.writes = append(l.writes, req.Method+" "+strings.Split(req.URL.Path, "/")[5])
				l.mu.Unlock()
			}
			return next.RoundTrip(req)
		})
	})
	return config
}

func (l *writeLog) all() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.writes)
}
