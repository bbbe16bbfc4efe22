package docker_test

import (
	"context"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/moby/moby/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/runnerkit/runnerkit/internal/rig/testbed"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/docker"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	patience = 2 * time.Minute
	poll     = 100 * time.Millisecond
)

// bench is one test's share of the real engine.
type bench struct {
	testing.TB
	api      *client.Client
	registry *testbed.Registry
	owner    runner.Owner
}

func newBench(t testing.TB) *bench {
	t.Helper()
	testbed.Docker(t)
	if test, ok := t.(*testing.T); ok {
		test.Parallel()
	}
	api, err := client.New(client.FromEnv)
	require.NoError(t, err)
	t.Cleanup(func() { _ = api.Close() })
	return &bench{
		TB: t, api: api, registry: testbed.NewRegistry(t, testbed.RegistryConfig{}),
		owner: runner.Owner{Manager: testbed.Name("docker-test"), Pool: "pool"},
	}
}

// ctx bounds one call, and still works during cleanup.
func (b *bench) ctx() context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	b.Cleanup(cancel)
	return ctx
}

// image serves an image that the engine has not got, and untags it when the test ends.
func (b *bench) image(image testbed.Image) string {
	b.Helper()
	image.Env = append(image.Env, "UNIQUE="+testbed.Name("image"))
	name := b.registry.Push(b, testbed.Name("image"), image)
	b.Cleanup(func() { _, _ = b.api.ImageRemove(b.ctx(), name, client.ImageRemoveOptions{}) })
	return name
}

func newBackend(t testing.TB, config docker.Config) *docker.Backend {
	t.Helper()
	backend, err := docker.New(config)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, backend.Close()) })
	return backend
}

// proxy returns a door to the engine that can be shut.
func (b *bench) proxy() (*testbed.Proxy, docker.Config) {
	address, err := client.ParseHostURL(b.api.DaemonHost())
	require.NoError(b, err)
	proxy := testbed.NewProxy(b, address.Scheme, address.Host)
	return proxy, docker.Config{Host: "tcp://" + proxy.Address, CertDir: os.Getenv("DOCKER_CERT_PATH")}
}

// spec describes a new instance, which is removed when the test ends.
func (b *bench) spec(backend *docker.Backend, t runner.Template) runner.Spec {
	ref := runner.Ref{Owner: b.owner, Name: b.owner.NewName()}
	b.Cleanup(func() {
		assert.NoError(b, backend.Remove(b.ctx(), ref))
		assert.Empty(b, b.objects("runnerkit.runner="+ref.Name))
	})
	return runner.Spec{Ref: ref, Template: t, Labels: runner.Labels{Credential: "token-1"}}
}

func (b *bench) start(backend *docker.Backend, t runner.Template) runner.Spec {
	b.Helper()
	spec := b.spec(backend, t)
	_, err := backend.Start(b.ctx(), spec)
	require.NoError(b, err, "%+v", runner.Diagnose(err))
	return spec
}

// objects returns the names of the containers and volumes that have a label.
func (b *bench) objects(label string) (names []string) {
	b.Helper()
	filters := client.Filters{}.Add("label", label)
	containers, err := b.api.ContainerList(b.ctx(), client.ContainerListOptions{All: true, Filters: filters})
	require.NoError(b, err)
	volumes, err := b.api.VolumeList(b.ctx(), client.VolumeListOptions{Filters: filters})
	require.NoError(b, err)
	for _, c := range containers.Items {
		names = append(names, strings.TrimPrefix(strings.Join(c.Names, ","), "/"))
	}
	for _, v := range volumes.Items {
		names = append(names, v.Name)
	}
	return names
}

// await polls in the test's own goroutine, so that done may use require.
func (b *bench) await(what string, done func() bool) {
	b.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(poll) {
		require.True(b, time.Now().Before(deadline), "gave up waiting for %s", what)
	}
}

func (b *bench) until(backend *docker.Backend, ref runner.Ref, done func(runner.Instance) bool) (instance runner.Instance) {
	b.Helper()
	b.await("the instance to change", func() bool {
		var err error
		instance, err = backend.Lookup(b.ctx(), ref)
		return err == nil && done(instance)
	})
	return instance
}

func ended(i runner.Instance) bool { return i.Phase >= runner.PhaseEnded }

func (b *bench) log(backend *docker.Backend, ref runner.Ref, opts runner.LogOptions) string {
	b.Helper()
	stream, err := backend.Describe().Logs.Log(b.ctx(), ref, opts)
	require.NoError(b, err)
	defer stream.Close()
	text, err := io.ReadAll(stream)
	require.NoError(b, err)
	return string(text)
}

// output runs t to its end, and returns its log.
func (b *bench) output(backend *docker.Backend, t runner.Template) string {
	b.Helper()
	spec := b.start(backend, t)
	b.until(backend, spec.Ref, ended)
	return b.log(backend, spec.Ref, runner.LogOptions{})
}

func sh(script string) []string { return []string{"sh", "-c", script} }

// reportsPeak reports whether the engine tells a container's peak memory.
func (b *bench) reportsPeak() bool {
	result, err := b.api.Info(b.ctx(), client.InfoOptions{})
	require.NoError(b, err)
	return result.Info.CgroupVersion == "1"
}
