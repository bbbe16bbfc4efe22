package docker_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/runnerkit/runnerkit/internal/rig/testbed"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/docker"
)

// watch follows the bench's owner until the test ends, and returns a function
// that gives the instances reported so far.
func (b *bench) watch(backend *docker.Backend) func() []runner.Instance {
	var (
		mu        sync.Mutex
		seen      []runner.Instance
		connected atomic.Bool
		watching  sync.WaitGroup
	)
	ctx, cancel := context.WithCancel(context.Background())
	watching.Go(func() {
		assert.NoError(b, backend.Describe().Watcher.Watch(ctx, b.owner, func(news runner.BackendNews) {
			mu.Lock()
			defer mu.Unlock()
			seen = append(seen, news.Instances...)
			connected.Store(true)
		}))
	})
	b.Cleanup(func() { cancel(); watching.Wait() })
	b.await("the watch to connect", connected.Load)
	return func() []runner.Instance {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(seen)
	}
}

// begin calls Start in the background, and returns a function that waits for its error.
func begin(ctx context.Context, backend *docker.Backend, spec runner.Spec) func() error {
	var call errgroup.Group
	call.Go(func() error {
		_, err := backend.Start(ctx, spec)
		return err
	})
	return call.Wait
}

func doing(text string) func(runner.Instance) bool {
	return func(i runner.Instance) bool {
		return i.Phase == runner.PhasePending && strings.Contains(i.Progress, text)
	}
}

// gated is a template that stays pending until the test lets its sidecar be ready.
func (b *bench) gated() (t runner.Template, open func(runner.Ref)) {
	t = runner.Template{
		Image: b.image(testbed.Image{}), Command: []string{"echo", "ran"},
		Volumes:  []runner.Volume{{Name: "work", Path: "/work"}},
		Sidecars: []runner.Container{{Name: "gate", Command: []string{"sleep", "900"}, Ready: []string{"test", "-e", "/open"}}},
	}
	return t, func(ref runner.Ref) {
		// A sidecar that has been ended needs no opening.
		if exec, err := b.api.ExecCreate(b.ctx(), ref.Name+"_gate", client.ExecCreateOptions{Cmd: []string{"touch", "/open"}}); err == nil {
			_, _ = b.api.ExecStart(b.ctx(), exec.ID, client.ExecStartOptions{Detach: true})
		}
	}
}

func TestInstanceStoppedWhileItStartsNeverRuns(t *testing.T) {
	b := newBench(t)
	backend := newBackend(t, docker.Config{})
	template, open := b.gated()
	for _, stopper := range []*docker.Backend{backend, newBackend(t, docker.Config{})} {
		spec := b.spec(backend, template)
		started := begin(b.ctx(), backend, spec)
		b.until(backend, spec.Ref, doing("sidecar gate"))
		require.NoError(t, stopper.Stop(b.ctx(), spec.Ref, runner.StopOptions{}))
		open(spec.Ref)
		assert.Error(t, started())

		again, err := backend.Start(b.ctx(), spec)
		require.NoError(t, err)
		assert.Equal(t, runner.PhaseEnded, again.Phase)
		assert.NotZero(t, again.StoppedAt)
		assert.Zero(t, again.StartedAt)
	}
}

func TestHalfMadeInstanceOfADeadProcessIsGoneUntilStartedAgain(t *testing.T) {
	b := newBench(t)
	dead, next := newBackend(t, docker.Config{}), newBackend(t, docker.Config{})
	template, _ := b.gated()
	spec := b.spec(next, template)
	ctx, die := context.WithCancel(b.ctx())
	defer die()
	started := begin(ctx, dead, spec)
	b.until(dead, spec.Ref, doing("sidecar gate"))
	die()
	require.Error(t, started())
	listsAsGone := func() {
		t.Helper()
		listed, err := next.List(b.ctx(), b.owner)
		require.NoError(t, err)
		found, err := next.Lookup(b.ctx(), spec.Ref)
		require.NoError(t, err)
		require.Len(t, listed, 1)
		for _, instance := range append(listed, found) {
			assert.Equal(t, runner.PhaseGone, instance.Phase)
			assert.Equal(t, spec.Labels, instance.Labels)
		}
	}
	listsAsGone()

	spec.Sidecars = nil
	_, err := next.Start(b.ctx(), spec)
	require.NoError(t, err)
	assert.Equal(t, "ran\n", b.log(next, spec.Ref, runner.LogOptions{Follow: true}))

	_, err = b.api.ContainerRemove(b.ctx(), spec.Name, client.ContainerRemoveOptions{Force: true})
	require.NoError(t, err)
	require.Equal(t, []string{spec.Name + "_work"}, b.objects("runnerkit.runner="+spec.Name))
	listsAsGone()
}

func TestContainerThatOnlyInheritedTheLabelsIsLeftAlone(t *testing.T) {
	b := newBench(t)
	backend := newBackend(t, docker.Config{})
	spec := b.start(backend, runner.Template{Image: b.image(testbed.Image{})})
	foreign, err := b.api.ContainerCreate(b.ctx(), client.ContainerCreateOptions{Config: b.inspect(spec.Name).Config})
	require.NoError(t, err)
	require.NoError(t, backend.Remove(b.ctx(), spec.Ref))
	listed, err := backend.List(b.ctx(), b.owner)
	assert.NoError(t, err)
	assert.Empty(t, listed)
	_, err = b.api.ContainerRemove(b.ctx(), foreign.ID, client.ContainerRemoveOptions{})
	assert.NoError(t, err, "it should still have been there")
}

func TestStartAndListMakeFewCalls(t *testing.T) {
	b := newBench(t)
	var calls atomic.Int32
	api, err := client.New(client.FromEnv, client.WithHTTPResponseHook(func(r *http.Response) {
		if !strings.HasSuffix(r.Request.URL.Path, "/_ping") { // A slow call has the engine pinged.
			calls.Add(1)
		}
	}))
	require.NoError(t, err)
	t.Cleanup(func() { _ = api.Close() })
	backend := newBackend(t, docker.Config{Client: api})
	template := runner.Template{Image: b.image(testbed.Image{}), Command: []string{"sleep", "900"}}
	b.start(backend, template)

	calls.Store(0)
	b.start(backend, template)
	assert.EqualValues(t, 6, calls.Swap(0), "list, inspect the image, create, start, list, inspect")
	for _, want := range []int{4, 2} {
		_, err := backend.List(b.ctx(), b.owner)
		require.NoError(t, err)
		assert.EqualValues(t, want, calls.Swap(0))
	}
}

func TestCheckNamesEachFaultAndLeavesNothing(t *testing.T) {
	b := newBench(t)
	image := b.image(testbed.Image{})
	proxy, unreachable := b.proxy()
	proxy.Cut()
	for name, test := range map[string]struct {
		config  docker.Config
		image   string
		cause   runner.Cause
		warning bool
	}{
		"engine":       {config: unreachable, image: image, cause: runner.CauseUnreachable},
		"disk":         {config: docker.Config{MinFreeBytes: 1 << 60}, image: image, cause: runner.CauseDiskFull},
		"image":        {image: image + "-missing", cause: runner.CauseImagePull},
		"architecture": {image: b.image(testbed.Image{WrongArchitecture: true}), cause: runner.CauseWrongArchitecture, warning: true},
		"network":      {config: docker.Config{HostConfig: &container.HostConfig{NetworkMode: "no-such-net"}}, image: image, cause: runner.CauseInvalidSpec},
		"setting":      {config: docker.Config{HostConfig: &container.HostConfig{OomScoreAdj: 5000}}, image: image, cause: runner.CauseInvalidSpec},
	} {
		backend := newBackend(t, test.config)
		checks := backend.Describe().Checker.Check(b.ctx(), runner.Spec{
			Ref:      runner.Ref{Owner: b.owner, Name: b.owner.NewName()},
			Template: runner.Template{Image: test.image, Volumes: []runner.Volume{{Name: "cache", Path: "/cache", Cache: true}}},
		})
		faults := slices.DeleteFunc(checks, func(c runner.Check) bool { return c.Problem == nil })
		if assert.Len(t, faults, 1, name) {
			assert.Equal(t, test.cause, faults[0].Problem.Cause, "%s: %v", name, faults[0].Problem)
			assert.Equal(t, test.warning, faults[0].Warning, name)
		}
	}
	trial := runner.Owner{Manager: b.owner.Manager + "/preflight", Pool: b.owner.Pool}
	assert.Empty(t, slices.Concat(b.objects("runnerkit.owner="+trial.ID()), b.objects("runnerkit.cache="+trial.ID())))
}

// BenchmarkStart20 starts 20 containers at once, in turn through a Backend and
// through a bare client, and reports the ratio of their times.
func BenchmarkStart20(t *testing.B) {
	b := newBench(t)
	backend := newBackend(t, docker.Config{})
	template := runner.Template{Image: b.image(testbed.Image{}), Command: []string{"sleep", "900"}}
	require.NoError(t, backend.Remove(b.ctx(), b.start(backend, template).Ref))
	b.watch(backend)
	ctx := t.Context()
	burst := func(do func(runner.Ref) error, refs []runner.Ref) float64 {
		began := t.Elapsed()
		var calls errgroup.Group
		for _, ref := range refs {
			calls.Go(func() error { return do(ref) })
		}
		assert.NoError(t, calls.Wait())
		return (t.Elapsed() - began).Seconds()
	}
	remove := func(ref runner.Ref) error {
		_, err := b.api.ContainerRemove(ctx, ref.Name, client.ContainerRemoveOptions{Force: true})
		return err
	}
	starts := [2]func(runner.Ref) error{
		func(ref runner.Ref) error {
			_, err := backend.Start(ctx, runner.Spec{Ref: ref, Template: template})
			return err
		},
		func(ref runner.Ref) error {
			config := &container.Config{Image: template.Image, Cmd: template.Command}
			_, err := b.api.ContainerCreate(ctx, client.ContainerCreateOptions{Name: ref.Name, Config: config})
			if err == nil {
				_, err = b.api.ContainerStart(ctx, ref.Name, client.ContainerStartOptions{})
			}
			return err
		},
	}
	var seconds [2]float64
	// Each goes first as often as the other.
	turns := []int{0, 1, 1, 0, 0, 1, 1, 0}
	for t.Loop() {
		for _, i := range turns {
			refs := make([]runner.Ref, 20)
			for j := range refs {
				refs[j] = runner.Ref{Owner: b.owner, Name: b.owner.NewName()}
			}
			seconds[i] += burst(starts[i], refs)
			burst(remove, refs)
		}
	}
	rounds := float64(t.N * len(turns) / 2)
	t.ReportMetric(0, "ns/op")
	t.ReportMetric(1000*seconds[0]/rounds, "ms")
	t.ReportMetric(1000*seconds[1]/rounds, "floor-ms")
	t.ReportMetric(seconds[0]/seconds[1], "ratio")
}
