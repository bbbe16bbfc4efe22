package docker_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/internal/rig/testbed"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/docker"
)

// hog is a command that takes memory until it is killed.
const hog = "tail /dev/zero"

// fault is a way to make a start or a runner fail.
type fault struct {
	name     string
	config   docker.Config
	image    testbed.Image
	template runner.Template
	// missing and private spoil the pull.
	missing, private bool
	cause            runner.Cause
	// words are the engine's or the container's own, which the diagnosis must hold.
	words string
}

func faults() []fault {
	sleep := []string{"sleep", "900"}
	sidecar := func(c runner.Container) runner.Template {
		c.Name = "daemon"
		return runner.Template{Command: sleep, Sidecars: []runner.Container{c}}
	}
	return []fault{
		{name: "MissingImage", missing: true, cause: runner.CauseImagePull, words: "manifest unknown"},
		{name: "RefusedPull", private: true, cause: runner.CauseImagePull, words: "no basic auth credentials"},
		{name: "WrongArchitecture", image: testbed.Image{WrongArchitecture: true}, cause: runner.CauseWrongArchitecture, words: "format error"},
		{name: "MissingExecutable", template: runner.Template{Command: []string{"/no/agent"}}, cause: runner.CauseBadCommand, words: "No such file"},
		{
			name: "MissingExecutableWithoutInit", config: docker.Config{HostConfig: &container.HostConfig{Init: new(false)}},
			template: runner.Template{Command: []string{"agent"}}, cause: runner.CauseBadCommand, words: "executable file not found",
		},
		{
			name: "UnknownFlag", template: runner.Template{Command: sh("echo unknown flag: --grpc-port >&2; exit 2")},
			cause: runner.CauseBadCommand, words: "grpc-port",
		},
		{name: "OutOfMemory", template: runner.Template{Command: strings.Fields(hog), Memory: 32 << 20}, cause: runner.CauseOutOfMemory, words: "32 MiB"},
		{
			name: "ChildOutOfMemory", template: runner.Template{Command: sh(hog + "; sleep 1; exit 1"), Memory: 32 << 20},
			cause: runner.CauseOutOfMemory, words: "one of the runner's processes",
		},
		{
			name: "FailedSetup", template: runner.Template{Setup: []runner.Container{{Name: "copy", Command: sh("echo no source; exit 4")}}},
			cause: runner.CauseSidecarFailed, words: "setup container copy exited with code 4 no source",
		},
		{
			name: "FailedSidecar", template: sidecar(runner.Container{Command: sh("echo no driver; exit 3"), Ready: []string{"false"}}),
			cause: runner.CauseSidecarFailed, words: "sidecar daemon exited with code 3 no driver",
		},
		{
			name: "SidecarNeverReady", template: sidecar(runner.Container{Command: sleep, Ready: []string{"false"}, ReadyTimeout: time.Second}),
			cause: runner.CauseSidecarFailed, words: "sidecar daemon was not ready within 1s",
		},
		{
			name: "MissingReadinessCheck", template: sidecar(runner.Container{Command: sleep, Ready: []string{"probe"}, ReadyTimeout: time.Hour}),
			cause: runner.CauseSidecarFailed, words: "executable file not found",
		},
		{
			name: "UnknownUser", config: docker.Config{ContainerConfig: &container.Config{User: "nobody-here"}},
			cause: runner.CauseInvalidSpec, words: "unable to find user",
		},
		{
			name: "HookRefuses", cause: runner.CauseInvalidSpec, words: "no GPU today",
			config: docker.Config{Customize: func(context.Context, runner.Spec, *docker.Container) error { return errors.New("no GPU today") }},
		},
		{name: "DiskUnderItsFloor", config: docker.Config{MinFreeBytes: 1 << 60}, cause: runner.CauseDiskFull, words: "MiB free"},
		{
			name: "DiskFills", config: docker.Config{HostConfig: &container.HostConfig{Tmpfs: map[string]string{"/diag": "size=1m"}}},
			template: runner.Template{Command: sh("cat /dev/zero >/diag/log; exit 134")},
			cause:    runner.CauseDiskFull, words: "No space left on device",
		},
	}
}

// provoke returns the template that fails as f says.
func (b *bench) provoke(f fault) runner.Template {
	if f.private {
		b.registry = testbed.NewRegistry(b, testbed.RegistryConfig{Username: "ci", Password: "sesame"})
	}
	if f.template.Image = b.image(f.image); f.missing {
		f.template.Image += "-missing"
	}
	return f.template
}

func evidence(d *runner.Diagnosis) string {
	return d.Message + " " + d.Detail + " " + strings.Join(d.LogTail, " ")
}

func TestJobOutputThatLooksLikeAFailedExecNamesNoCause(t *testing.T) {
	b := newBench(t)
	backend := newBackend(t, docker.Config{})
	spec := b.start(backend, runner.Template{
		Image: b.image(testbed.Image{}), Command: sh(`echo building; echo 'exec /bin/tool: exec format error'; exit 1`),
	})
	assert.Nil(t, b.until(backend, spec.Ref, ended).Problem)
}

func TestFactsOfALivingAgentRuleMemoryAndArchitectureInOrOut(t *testing.T) {
	b := newBench(t)
	backend := newBackend(t, docker.Config{})
	b.watch(backend)
	image := b.image(testbed.Image{})
	for script, killed := range map[string]bool{"sleep 900": false, hog + "; sleep 900": true} {
		spec := b.start(backend, runner.Template{Image: image, Command: sh(script), Memory: 32 << 20})
		instance := b.until(backend, spec.Ref, func(i runner.Instance) bool { return i.Facts.OOMKilled != nil && *i.Facts.OOMKilled == killed })
		assert.Equal(t, runner.PhaseRunning, instance.Phase)
		assert.Nil(t, instance.Problem)
		facts := instance.Facts
		assert.Equal(t, []string{image, runtime.GOARCH, runtime.GOARCH}, []string{facts.Image, facts.ImageArchitecture, facts.HostArchitecture})
		assert.EqualValues(t, 32<<20, facts.MemoryLimit)
		if b.reportsPeak() {
			assert.Equal(t, killed, facts.MemoryPeak > 24<<20, "the peak is %d", facts.MemoryPeak)
		}
	}
}

func TestSidecarThatDiesUnderItsRunnerIsNamed(t *testing.T) {
	b := newBench(t)
	backend := newBackend(t, docker.Config{})
	spec := b.start(backend, runner.Template{
		Image: b.image(testbed.Image{}), Command: sh("touch /v/go; trap 'exit 9' TERM; sleep 900 & wait"),
		Volumes: []runner.Volume{{Name: "v", Path: "/v"}},
		Sidecars: []runner.Container{{
			Name: "daemon", Command: sh("until [ -e /v/go ]; do sleep 1; done; echo crashed; exit 2"), Mounts: []runner.Mount{{Volume: "v", Path: "/v"}},
		}},
	})
	running := b.until(backend, spec.Ref, func(i runner.Instance) bool { return i.Problem != nil })
	assert.Equal(t, runner.PhaseRunning, running.Phase)
	require.NoError(t, backend.Stop(b.ctx(), spec.Ref, runner.StopOptions{}))
	for _, problem := range []*runner.Diagnosis{running.Problem, b.until(backend, spec.Ref, ended).Problem} {
		require.NotNil(t, problem)
		assert.Equal(t, runner.CauseSidecarFailed, problem.Cause)
		assert.Equal(t, []string{"crashed"}, problem.LogTail)
	}
}

func TestEngineThatGoesAwayIsNeverTakenForAnEmptyOne(t *testing.T) {
	b := newBench(t)
	proxy, config := b.proxy()
	backend := newBackend(t, config)
	spec := b.start(backend, runner.Template{Image: b.image(testbed.Image{}), Command: []string{"sleep", "900"}})

	watchErr := backend.Describe().Watcher.Watch(b.ctx(), b.owner, func(runner.BackendNews) { proxy.Cut() })
	_, listErr := backend.List(b.ctx(), b.owner)
	_, lookupErr := backend.Lookup(b.ctx(), spec.Ref)
	_, startErr := backend.Start(b.ctx(), spec)
	for _, err := range []error{watchErr, listErr, lookupErr, startErr, backend.Remove(b.ctx(), spec.Ref)} {
		if assert.ErrorIs(t, err, runner.ErrTemporary) {
			assert.Equal(t, runner.CauseUnreachable, runner.Diagnose(err).Cause)
		}
	}
	proxy.Restore()
	b.until(backend, spec.Ref, func(i runner.Instance) bool { return i.Phase == runner.PhaseRunning })
}

func TestAStartEndsSoonIfItsLinkHangsAndTheNextOneWorks(t *testing.T) {
	b := newBench(t)
	proxy, config := b.proxy()
	backend, image := newBackend(t, config), b.image(testbed.Image{})
	spec := b.spec(backend, runner.Template{Image: image, Command: sh("echo ran")})
	_, err := backend.List(b.ctx(), b.owner)
	require.NoError(t, err)

	proxy.Hang()
	_, err = backend.Start(b.ctx(), spec)
	proxy.Restore()
	require.ErrorIs(t, err, runner.ErrTemporary)
	assert.Equal(t, runner.CauseUnreachable, runner.Diagnose(err).Cause)
	_, err = backend.Start(b.ctx(), spec)
	require.NoError(t, err)
}
