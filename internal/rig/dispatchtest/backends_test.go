//go:build linux || darwin

package dispatchtest

import (
	"bufio"
	"context"
	"errors"
	"io"
	"log/slog"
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

	"github.com/runnerkit/runnerkit/internal/rig/testbed"
	"github.com/runnerkit/runnerkit/internal/rig/testbed/kubetest"
	"github.com/runnerkit/runnerkit/internal/rig/testserver"
	"github.com/runnerkit/runnerkit/providers/direct"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/docker"
	"github.com/runnerkit/runnerkit/runner/backends/kubernetes"
	"github.com/runnerkit/runnerkit/runner/backends/process"
)

func TestMain(m *testing.M) {
	if os.Getenv(asServer) != "" {
		testserver.Main()
	}
	goleak.VerifyTestMain(m)
}

// asServer makes the test binary a server runner.
const asServer = "DIRECT_TEST_AS_SERVER"

const patience = 5 * time.Minute

// site is a real backend, with a template that runs package testserver on it.
type site struct {
	backend runner.Backend
	server  runner.Template
}

func onEveryBackend(t *testing.T, test func(*testing.T, site)) {
	t.Parallel()
	for name, newSite := range map[string]func(*testing.T) site{"process": processSite, "docker": dockerSite, "kubernetes": kubernetesSite} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newSite(t))
		})
	}
}

func processSite(t *testing.T) site {
	backend, err := process.New(process.Config{Dir: t.TempDir()})
	require.NoError(t, err)
	self, err := os.Executable()
	require.NoError(t, err)
	return site{backend, runner.Template{Command: []string{self}, Env: map[string]string{asServer: "1"}}}
}

func dockerSite(t *testing.T) site {
	testbed.Docker(t)
	backend, err := docker.New(docker.Config{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, backend.Close()) })
	return site{backend, serverImage(t)}
}

func kubernetesSite(t *testing.T) site {
	return site{kubernetesBackend(t), serverImage(t)}
}

func kubernetesBackend(t *testing.T) runner.Backend {
	namespace := kubetest.New(t)
	t.Cleanup(func() { namespace.AwaitEmpty(t) })
	backend, err := kubernetes.New(namespace.Config())
	require.NoError(t, err)
	return backend
}

func serverImage(t *testing.T) runner.Template {
	return runner.Template{Image: testbed.NewRegistry(t, testbed.RegistryConfig{}).Push(t, "server", testbed.Image{
		Entrypoint: []string{"/server"}, User: "1001",
		Files: map[string][]byte{"/server": testbed.Program(t, "../testserver/main")},
	})}
}

// platform is a dispatcher with one lease pool on a real backend.
type platform struct {
	*direct.Dispatcher
	manager *runner.Manager
	stop    func()
}

func (s site) start(t *testing.T, name string, config direct.LeaseConfig, pool runner.Pool) platform {
	dispatcher, err := direct.NewDispatcher(direct.Config{})
	require.NoError(t, err)
	pool.Name, pool.Backend, pool.Runner, pool.Max = "servers", s.backend, s.server, 2
	pool.Provider, err = dispatcher.Leases(config)
	require.NoError(t, err)
	manager, stop := runManager(t, runner.Config{Name: name, Pools: []runner.Pool{pool}})
	t.Cleanup(func() {
		if manager.Status().Mode == runner.ModeStopped {
			return
		}
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		if t.Failed() {
			assert.NoError(t, manager.Abort(ctx))
		} else {
			assert.NoError(t, manager.Drain(ctx))
		}
		assert.Eventually(t, func() bool {
			left, err := s.backend.List(ctx, runner.Owner{Manager: name, Pool: pool.Name})
			return err == nil && len(left) == 0
		}, patience, 100*time.Millisecond, "an instance or a Secret is left")
	})
	return platform{Dispatcher: dispatcher, manager: manager, stop: stop}
}

func runManager(t *testing.T, config runner.Config) (manager *runner.Manager, stop func()) {
	config.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	manager, err := runner.NewManager(config)
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, manager.Run(ctx)) })
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return manager, stop
}

func (p platform) lease(t *testing.T, key string) *direct.Lease {
	lease, err := p.Lease(t.Context(), direct.LeaseRequest{Key: key, MaxWait: patience})
	require.NoError(t, err)
	t.Cleanup(lease.Release)
	return lease
}

func get(ctx context.Context, endpoint direct.Endpoint, path string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+endpoint.Address+path, nil)
	if err != nil {
		return "", err
	}
	response, err := (&http.Transport{TLSClientConfig: endpoint.TLS, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

func requireAnswers(t *testing.T, lease *direct.Lease) {
	t.Helper()
	name, err := get(lease.Context(), lease.Endpoint, "/name")
	require.NoError(t, err)
	require.Equal(t, lease.Runner, name)
}

func TestLeasesWarmAndColdOverMutualTLS(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, s site) {
		p := s.start(t, testbed.Name("lease"), direct.LeaseConfig{}, runner.Pool{Min: 1})
		var status runner.PoolStatus
		require.Eventually(t, func() bool {
			status = p.manager.Status().Pool("servers")
			return status.Count(runner.StateIdle) == 1
		}, patience, 50*time.Millisecond)

		warm, cold := p.lease(t, "a"), p.lease(t, "b")
		assert.Equal(t, status.Runners[0].Name, warm.Runner)
		requireAnswers(t, warm)
		requireAnswers(t, cold)
		log, err := warm.Log(warm.Context(), runner.LogOptions{Follow: true})
		require.NoError(t, err)
		defer log.Close()
		line, err := bufio.NewReader(log).ReadString('\n')
		assert.Equal(t, "serving as "+warm.Runner+"\n", line, err)
		_, err = get(t.Context(), direct.Endpoint{Address: cold.Address, TLS: warm.TLS}, "/name")
		assert.ErrorContains(t, err, "certificate is valid for")

		_, err = get(cold.Context(), cold.Endpoint, "/exit")
		require.Error(t, err)
		select {
		case <-cold.Context().Done():
		case <-time.After(patience):
		}
		var lost *direct.LostError
		require.ErrorAs(t, context.Cause(cold.Context()), &lost)
		assert.Equal(t, new(7), lost.Diagnosis.ExitCode)
		assert.Contains(t, lost.Diagnosis.LogTail, "giving up")
		requireAnswers(t, warm)
	})
}

func TestRestartSignalsARealInheritedRunner(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, s site) {
		name, config := testbed.Name("restart"), direct.LeaseConfig{Deliver: direct.AsVariables, StopGrace: time.Hour}
		first := s.start(t, name, config, runner.Pool{})
		old := first.lease(t, "prod")
		first.stop()
		require.ErrorIs(t, context.Cause(old.Context()), runner.ErrStopped)
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		ref := runner.Ref{Owner: runner.Owner{Manager: name, Pool: "servers"}, Name: old.Runner}
		log, err := s.backend.Describe().Logs.Log(ctx, ref, runner.LogOptions{Follow: true})
		require.NoError(t, err)
		defer log.Close()

		// The hook keeps the log until it has been read to its end.
		output := sync.OnceValues(func() ([]byte, error) { return io.ReadAll(log) })
		next := s.start(t, name, config, runner.Pool{Finish: func(context.Context, runner.Record) error {
			_, err := output()
			return err
		}}).lease(t, "prod")
		instances, err := s.backend.List(ctx, ref.Owner)
		require.NoError(t, err)
		assert.False(t, slices.ContainsFunc(instances, func(i runner.Instance) bool {
			return i.Name == old.Runner && i.Phase == runner.PhaseRunning
		}), "the key was granted while its last holder still ran")
		requireAnswers(t, next)
		text, err := output()
		assert.Contains(t, string(text), "saved", err)
	})
}

func TestWrongImageFailsALeaseWithItsOutput(t *testing.T) {
	t.Parallel()
	backend := kubernetesBackend(t)
	image := testbed.NewRegistry(t, testbed.RegistryConfig{}).Push(t, "controller", testbed.Image{
		Entrypoint: []string{"sh", "-c", `echo "unknown flag: $0" >&2; exit 2`},
	})
	s := site{backend, runner.Template{Image: image, Args: []string{"--grpc-port", "30000"}}}
	p := s.start(t, testbed.Name("wrong"), direct.LeaseConfig{}, runner.Pool{StartTimeout: time.Hour})

	_, err := p.Lease(t.Context(), direct.LeaseRequest{MaxWait: patience})
	var diagnosis *runner.Diagnosis
	require.ErrorAs(t, err, &diagnosis)
	assert.Equal(t, runner.CauseBadCommand, diagnosis.Cause)
	assert.Equal(t, new(2), diagnosis.ExitCode)
	assert.Equal(t, image, diagnosis.Facts.Image)
	assert.Contains(t, diagnosis.LogTail, "unknown flag: --grpc-port")
	assert.Contains(t, diagnosis.Hint, "wrong image")
	assert.Len(t, p.manager.Status().Pool("servers").Failures, 1)
}

func TestMissingProgramFailsOnlyItsOwnCommand(t *testing.T) {
	t.Parallel()
	dispatcher, err := direct.NewDispatcher(direct.Config{})
	require.NoError(t, err)
	manager, _ := runManager(t, runner.Config{Name: "typo", Pools: []runner.Pool{
		{Name: "jobs", Provider: dispatcher.Commands(), Backend: processSite(t).backend, Max: 1},
	}})
	_, err = dispatcher.Run(t.Context(), direct.Command{Args: []string{"no-such-program"}})
	assert.Equal(t, runner.CauseBadCommand, runner.Diagnose(err).Cause)
	var output strings.Builder
	_, err = dispatcher.Run(t.Context(), direct.Command{Args: []string{"echo", "$HOME; *"}, Output: &output})
	require.NoError(t, errors.Join(err, manager.Drain(t.Context())))
	assert.Equal(t, "$HOME; *\n", output.String())
}
