package e2e

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/moby/moby/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/runnerkit/runnerkit/internal/rig/testbed"
	"github.com/runnerkit/runnerkit/internal/rig/testbed/kubetest"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/docker"
	"github.com/runnerkit/runnerkit/runner/backends/kubernetes"
	"github.com/runnerkit/runnerkit/runner/backends/process"
)

const (
	patience = 2 * time.Minute
	poll     = 100 * time.Millisecond
	// poolName is that of each test's one pool.
	poolName = "e2e"
)

// The kinds of backend.
const (
	onProcess    = "process"
	onDocker     = "docker"
	onKubernetes = "kubernetes"
)

// site is all that a process needs to know to run a test's Manager.
type site struct {
	Kind, Manager string
	// Pool is poolName if empty.
	Pool string
	// URL is where both the Manager and the runners reach the fake service.
	URL string
	// Values holds whatever else a test's pool is made from.
	Values map[string]string

	Program, Image  string
	Dir, Kubeconfig string
}

// command returns the command of a runner that plays a role of the stand-in program.
func (s site) command(role string, args ...string) []string {
	return append([]string{s.Program, role}, args...)
}

func (s site) owner() runner.Owner {
	return runner.Owner{Manager: s.Manager, Pool: cmp.Or(s.Pool, poolName)}
}

// complete names a pool, and gives it the stand-in's image, backend and a Max of 5 where it has none.
func (s site) complete(pool runner.Pool, backend runner.Backend) runner.Pool {
	pool.Name = poolName
	pool.Runner = runner.Template{Image: s.Image}.Merge(pool.Runner)
	if pool.Backend == nil {
		pool.Backend = backend
	}
	if pool.Max == 0 {
		pool.Max = 5
	}
	return pool
}

func (s site) newManager(pool runner.Pool, log io.Writer) (*runner.Manager, error) {
	return runner.NewManager(runner.Config{
		Name: s.Manager, Pools: []runner.Pool{pool}, LookInterval: time.Second, Logger: slog.New(slog.NewTextHandler(log, nil)),
	})
}

func (s site) newBackend() (runner.Backend, error) {
	switch s.Kind {
	case onDocker:
		return docker.New(docker.Config{})
	case onKubernetes:
		return restrictedBackend(kubernetes.Config{Kubeconfig: s.Kubeconfig})
	}
	return process.New(process.Config{Dir: filepath.Join(s.Dir, "runners"), Install: filepath.Join(s.Dir, "install")})
}

func restrictedBackend(config kubernetes.Config) (runner.Backend, error) {
	if err := yaml.UnmarshalStrict([]byte(kubetest.RestrictedPod), &config.PodTemplate); err != nil {
		return nil, err
	}
	return kubernetes.New(config)
}

// bed is one test's share of one backend.
type bed struct {
	site
	t       testing.TB
	backend runner.Backend
	// namespace is set on Kubernetes.
	namespace *kubetest.Namespace
	// sharesRunners says that this process adopts the runners of a child, which so must have its user.
	sharesRunners bool
}

// onBackends runs a test in parallel on the given kinds of backend, or on all three.
func onBackends(t *testing.T, test func(*testing.T, *bed), kinds ...string) {
	t.Parallel()
	if len(kinds) == 0 {
		kinds = []string{onProcess, onDocker, onKubernetes}
	}
	for _, kind := range kinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			test(t, newBed(t, kind))
		})
	}
}

func newBed(t testing.TB, kind string) *bed {
	b := &bed{t: t, site: site{Kind: kind, Manager: testbed.Name("e2e"), Values: map[string]string{}, Program: programInImage}}
	var err error
	switch kind {
	case onProcess:
		b.Program, b.Dir = program(t), t.TempDir()
		require.NoError(t, os.Mkdir(filepath.Join(b.Dir, "install"), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(b.Dir, "install", "run.sh"), script(b.Program, "github"), 0o755))
		b.backend, err = b.newBackend()
	case onDocker:
		testbed.Docker(t)
		b.Image = standInImage(t)
		b.backend, err = b.newBackend()
	case onKubernetes:
		b.namespace = kubetest.New(t)
		b.namespace.Restrict(t)
		b.Kubeconfig = b.namespace.Kubeconfig(t)
		b.Image = standInImage(t)
		b.backend, err = restrictedBackend(b.namespace.Config())
	}
	require.NoError(t, err)
	t.Cleanup(b.clear)
	return b
}

// clear removes what a failed test left running.
func (b *bed) clear() {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if b.Kind == onProcess {
		_ = os.Chown(filepath.Join(b.Dir, "runners"), os.Geteuid(), os.Getegid()) // After [bed.dropRoot].
	}
	instances, err := b.backend.List(ctx, b.owner())
	assert.NoError(b.t, err)
	for _, instance := range instances {
		assert.NoError(b.t, b.backend.Remove(ctx, runner.Ref{Owner: b.owner(), Name: instance.Name}))
	}
	if closer, ok := b.backend.(io.Closer); ok {
		assert.NoError(b.t, closer.Close())
	}
}

// serve serves a fake service until the test ends, and sets b.URL.
func (b *bed) serve(service http.Handler) {
	if b.Kind != onProcess {
		b.URL = testbed.Serve(b.t, service)
		return
	}
	server := httptest.NewServer(service)
	b.URL = server.URL
	b.t.Cleanup(func() {
		_ = server.Config.Close() // This ends long polls, for which Close would wait.
		server.Close()
	})
}

// run runs a Manager with one pool in this process, until the test ends.
func (b *bed) run(pool runner.Pool) *runner.Manager {
	m, err := b.newManager(b.complete(pool, b.backend), b.t.Output())
	require.NoError(b.t, err)
	ended := make(chan error, 1)
	go func() { ended <- m.Run(b.t.Context()) }()
	b.t.Cleanup(func() { assert.NoError(b.t, <-ended) })
	return m
}

// ctx bounds one step of a test.
func (b *bed) ctx() context.Context {
	ctx, cancel := context.WithTimeout(b.t.Context(), patience)
	b.t.Cleanup(cancel)
	return ctx
}

// await polls in the test's own goroutine, so that done may use require.
func (b *bed) await(what string, done func() bool) {
	b.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(poll) {
		require.True(b.t, time.Now().Before(deadline), "gave up waiting until %s", what)
	}
}

// awaitPool returns the first status of the pool that satisfies done. The Manager
// is from [bed.run] or [bed.spawn].
func (b *bed) awaitPool(m interface{ Status() runner.Status }, what string, done func(runner.PoolStatus) bool) (pool runner.PoolStatus) {
	b.t.Helper()
	reached := false
	defer func() {
		if !reached {
			b.t.Logf("the last status: %+v", pool)
		}
	}()
	b.await(what, func() bool {
		pool = m.Status().Pool(poolName)
		reached = done(pool)
		return reached
	})
	return pool
}

// awaitNothingLeft asks the engine itself, not the backend under test.
func (b *bed) awaitNothingLeft() {
	b.t.Helper()
	require.EventuallyWithT(b.t, func(t *assert.CollectT) {
		left, err := b.objects()
		assert.NoError(t, err)
		assert.Empty(t, left, "left behind")
	}, patience, 2*poll)
}

// objects names the test's directories, containers and volumes, or pods and Secrets.
func (b *bed) objects() (names []string, err error) {
	switch b.Kind {
	case onKubernetes:
		return b.namespace.Objects()
	case onDocker:
		return dockerObjects(b.t.Context(), b.owner().Prefix())
	}
	err = filepath.WalkDir(b.Dir, func(path string, _ fs.DirEntry, err error) error {
		if strings.Contains(path, b.owner().Prefix()) {
			names = append(names, path)
		}
		return err
	})
	return names, err
}

func dockerObjects(ctx context.Context, prefix string) (names []string, err error) {
	engine, err := client.New(client.FromEnv)
	if err != nil {
		return nil, err
	}
	defer engine.Close()
	filters := client.Filters{}.Add("name", prefix)
	containers, containersErr := engine.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: filters})
	volumes, volumesErr := engine.VolumeList(ctx, client.VolumeListOptions{Filters: filters})
	for _, container := range containers.Items {
		names = append(names, container.Names...)
	}
	for _, volume := range volumes.Items {
		names = append(names, volume.Name)
	}
	return names, errors.Join(containersErr, volumesErr)
}

// untag drops images from the Docker Engine, if the tests used one.
func untag(images ...string) {
	if os.Getenv("RUNNERKIT_TEST_DOCKER") != "1" {
		return
	}
	engine, err := client.New(client.FromEnv)
	if err != nil {
		return
	}
	defer engine.Close()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for _, image := range images {
		_, _ = engine.ImageRemove(ctx, image, client.ImageRemoveOptions{})
	}
}
