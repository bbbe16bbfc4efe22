package docker_test

import (
	"context"
	"fmt"
	"net/http"
	"runtime"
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
	"github.com/runnerkit/runnerkit/registration"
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

func TestStartsShareOnePullThatShowsProgressAndOutlivesTheFirst(t *testing.T) {
	b := newBench(t)
	backend := newBackend(t, docker.Config{})
	template := runner.Template{Image: b.image(testbed.Image{Files: map[string][]byte{"/unique": []byte(b.owner.Manager)}})}
	release := b.registry.Hold()
	defer release()
	news := b.watch(backend)
	firstCtx, giveUp := context.WithCancel(b.ctx())
	defer giveUp()
	var starts []func() error
	for _, ctx := range []context.Context{firstCtx, b.ctx(), b.ctx()} {
		spec := b.spec(backend, template)
		starts = append(starts, begin(ctx, backend, spec))
		b.until(backend, spec.Ref, doing("layers done"))
	}
	listed, err := backend.List(b.ctx(), b.owner)
	require.NoError(t, err)
	require.Len(t, listed, 3)
	assert.Contains(t, listed[0].Progress, "pulling "+template.Image)
	assert.True(t, slices.ContainsFunc(news(), doing("pulling")))

	giveUp()
	assert.Equal(t, runner.CauseImagePull, runner.Diagnose(starts[0]()).Cause)
	release()
	assert.NoError(t, starts[1]())
	assert.NoError(t, starts[2]())
	assert.Equal(t, 1, b.registry.Pulls())
}

func TestPullPolicyDecidesWhenTheRegistryIsAsked(t *testing.T) {
	b := newBench(t)
	template := runner.Template{Image: b.image(testbed.Image{})}
	never := newBackend(t, docker.Config{PullPolicy: docker.PullNever})
	_, err := never.Start(b.ctx(), b.spec(never, template))
	require.Error(t, err)
	assert.Equal(t, runner.CauseImagePull, runner.Diagnose(err).Cause)
	assert.Zero(t, b.registry.Pulls())

	for _, step := range []struct {
		policy docker.PullPolicy
		pulls  int
	}{{docker.PullIfNotPresent, 1}, {docker.PullNever, 1}, {docker.PullAlways, 2}} {
		b.start(newBackend(t, docker.Config{PullPolicy: step.policy, Platform: "linux/" + runtime.GOARCH}), template)
		assert.Equal(t, step.pulls, b.registry.Pulls(), "after %q", step.policy)
	}
}

func TestPrivateRegistryGetsThePasswordOfTheMoment(t *testing.T) {
	b := newBench(t)
	b.registry = testbed.NewRegistry(t, testbed.RegistryConfig{Username: "ci", Password: "new-password"})
	password := "old-password"
	backend := newBackend(t, docker.Config{Registries: []docker.Registry{
		{Host: "other.test", Username: "ci", Password: registration.FromValue("not for this registry")},
		{Host: b.registry.Address, Username: "ci", Password: registration.FromFunc(func(context.Context) (registration.Credential, error) {
			return registration.Credential{Secret: registration.NewSecret(password)}, nil
		})},
	}})
	template := runner.Template{Image: b.image(testbed.Image{})}
	_, err := backend.Start(b.ctx(), b.spec(backend, template))
	require.ErrorContains(t, err, "unauthorized")
	assert.NotContains(t, fmt.Sprintf("%#v", runner.Diagnose(err)), password)

	password = "new-password"
	b.start(backend, template)
}

func TestChosenPlatformRefusesAnImageForAnother(t *testing.T) {
	b := newBench(t)
	backend := newBackend(t, docker.Config{Platform: "linux/" + testbed.ForeignArchitecture()})
	_, err := backend.Start(b.ctx(), b.spec(backend, runner.Template{Image: b.image(testbed.Image{})}))
	require.Error(t, err)
	assert.Equal(t, runner.CauseWrongArchitecture, runner.Diagnose(err).Cause, err)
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
	api, err := client.New(client.FromEnv, client.WithHTTPResponseHook(func(*http.Response) { calls.Add(1) }))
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

func TestVolumesAndFilesMayLieOnOrUnderALink(t *testing.T) {
	b := newBench(t)
	image := b.image(testbed.Image{User: "1001", Dirs: []string{"/run", "/srv"}, Links: map[string]string{
		"/var/run": "/run", "/data": "srv", "/dangling": "/made/later", "/alias": "/run/target",
	}})
	for _, readOnly := range []bool{false, true} {
		backend := newBackend(t, docker.Config{HostConfig: &container.HostConfig{ReadonlyRootfs: readOnly}})
		assert.Equal(t, "abcd/run\n", b.output(backend, runner.Template{
			Image:   image,
			Volumes: []runner.Volume{{Name: "on", Path: "/var/run"}, {Name: "under", Path: "/data/work"}, {Name: "new", Path: "/dangling"}},
			Files: []runner.File{
				{Path: "/var/run/a", Content: "a"}, {Path: "/srv/work/b", Content: "b"},
				{Path: "/dangling/deep/c", Content: "c"}, {Path: "/alias", Content: "d"},
			},
			Command: sh("touch /run/x /srv/work/x /made/later/x && cat /run/a /data/work/b /dangling/deep/c /alias && readlink /var/run"),
		}), "read-only: %t", readOnly)
	}
}

func TestMovedTagIsPulledWithoutHoldingUpAStart(t *testing.T) {
	b := newBench(t)
	repository := testbed.Name("moving")
	push := func(version string) runner.Template {
		image := b.registry.Push(t, repository, testbed.Image{Files: map[string][]byte{"/version": []byte(version), "/" + repository: nil}})
		return runner.Template{Image: image, Command: []string{"cat", "/version"}}
	}
	template := push("old")
	require.Equal(t, "old", b.output(newBackend(t, docker.Config{}), template))
	old, err := b.api.ImageInspect(b.ctx(), template.Image)
	require.NoError(t, err)
	defer func() {
		for _, image := range []string{template.Image, old.ID} {
			_, _ = b.api.ImageRemove(b.ctx(), image, client.ImageRemoveOptions{Force: true})
		}
	}()

	push("new")
	release := b.registry.Hold()
	defer release()
	backend := newBackend(t, docker.Config{})
	assert.Equal(t, "old", b.output(backend, template), "a registry that hangs stops nothing")
	release()
	b.await("the tag to move", func() bool {
		now, err := b.api.ImageInspect(b.ctx(), template.Image)
		return err == nil && now.ID != old.ID
	})
	assert.Equal(t, "new", b.output(backend, template))
	assert.Equal(t, 2, b.registry.Pulls())

	// An image that was built or tagged here is never replaced.
	template.Image = b.registry.Address + "/" + repository + "-local"
	_, err = b.api.ImageTag(b.ctx(), client.ImageTagOptions{Source: old.ID, Target: template.Image})
	require.NoError(t, err)
	assert.Equal(t, "old", b.output(backend, template))
	assert.Equal(t, 2, b.registry.Pulls())
	_, _ = b.api.ImageRemove(b.ctx(), b.registry.Address+"/"+repository, client.ImageRemoveOptions{Force: true})
}
