package docker_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/moby/moby/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/internal/rig/testbed"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/docker"
)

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

// twoPlatforms makes an engine seem to have containerd's image store, and each tag for a second platform too, which it describes first.
type twoPlatforms struct {
	client.APIClient
	tooOldToAsk bool
	pulls       atomic.Int32
}

func (e *twoPlatforms) Info(ctx context.Context, options client.InfoOptions) (client.SystemInfoResult, error) {
	result, err := e.APIClient.Info(ctx, options)
	result.Info.DriverStatus = [][2]string{{"driver-type", "io.containerd.snapshotter.v1"}}
	return result, err
}

func (e *twoPlatforms) ImageInspect(ctx context.Context, image string, options ...client.ImageInspectOption) (client.ImageInspectResult, error) {
	result, err := e.APIClient.ImageInspect(ctx, image)
	if len(options) == 0 {
		result.Architecture = testbed.ForeignArchitecture()
	} else if e.tooOldToAsk {
		err = errors.New(`"platform" requires API version 1.49`)
	}
	return result, err
}

func (e *twoPlatforms) ImagePull(ctx context.Context, image string, options client.ImagePullOptions) (client.ImagePullResponse, error) {
	e.pulls.Add(1)
	return e.APIClient.ImagePull(ctx, image, options)
}

func TestAPlatformStartsThoughTheStoreDescribesAnotherOfItsTag(t *testing.T) {
	b := newBench(t)
	for tooOld, pulls := range map[bool]int32{false: 1, true: 2} {
		engine := &twoPlatforms{APIClient: b.api, tooOldToAsk: tooOld}
		backend := newBackend(t, docker.Config{Client: engine, Platform: "linux/" + runtime.GOARCH})
		template := runner.Template{Image: b.image(testbed.Image{}), Command: sh("echo ran")}
		for range 2 {
			assert.Equal(t, "ran\n", b.output(backend, template))
		}
		assert.Equal(t, pulls, engine.pulls.Load())
	}
}
