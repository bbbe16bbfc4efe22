package docker_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/internal/rig/testbed"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/docker"
)

func (b *bench) inspect(name string) container.InspectResponse {
	b.Helper()
	result, err := b.api.ContainerInspect(b.ctx(), name, client.ContainerInspectOptions{})
	require.NoError(b, err)
	return result.Container
}

func TestContainerIsLimitedAndUnprivileged(t *testing.T) {
	b := newBench(t)
	backend := newBackend(t, docker.Config{Client: b.api})
	spec := b.spec(backend, runner.Template{
		Image: b.image(testbed.Image{Entrypoint: []string{"echo", "entry"}, Cmd: []string{"default"}}),
		Args:  []string{"given"}, CPU: 0.5, Memory: 64 << 20,
		Secrets: map[string]registration.Secret{"TOKEN": registration.NewSecret("open-sesame")},
	})
	spec.Labels.StopGrace = time.Hour
	_, err := backend.Start(b.ctx(), spec)
	require.NoError(t, err)
	assert.Equal(t, "entry given\n", b.log(backend, spec.Ref, runner.LogOptions{Follow: true}))

	c := b.inspect(spec.Name)
	host := c.HostConfig
	assert.Equal(t, []int64{512, 0, 64 << 20}, []int64{host.CPUShares, host.NanoCPUs, host.Memory})
	assert.True(t, *host.Init)
	assert.False(t, host.Privileged)
	assert.Empty(t, c.Mounts)
	assert.Equal(t, "16m", host.LogConfig.Config["max-size"], "a log cannot fill the disk")
	assert.Equal(t, 3600, *c.Config.StopTimeout)
	for _, value := range c.Config.Labels {
		assert.NotContains(t, value, "open-sesame")
	}
}

func TestNonRootRunnerUsesFilesAndVolumesAndOnlyTheCacheLasts(t *testing.T) {
	b := newBench(t)
	backend := newBackend(t, docker.Config{})
	template := runner.Template{
		Image:   b.image(testbed.Image{User: "1001:1001", Files: map[string][]byte{"/work/from-image": nil}}),
		Command: sh(`cat /tmp/deep/abs /work/seed; ls /work; echo run >>/cache/runs; echo x >/work/own && touch /tmp/ok && wc -l </cache/runs`),
		Files:   []runner.File{{Path: "/tmp/deep/abs", Content: "abs\n"}, {Path: "/work/seed", Content: "seeded\n"}},
		Volumes: []runner.Volume{{Name: "work", Path: "/work"}, {Name: "cache", Path: "/cache", Cache: true}},
	}
	t.Cleanup(func() {
		caches := b.objects("runnerkit.cache=" + b.owner.ID())
		require.Len(t, caches, 1)
		_, err := b.api.VolumeRemove(b.ctx(), caches[0], client.VolumeRemoveOptions{})
		assert.NoError(t, err)
	})
	assert.Equal(t, "abs\nseeded\nseed\n1\n", b.output(backend, template))
	assert.Equal(t, "abs\nseeded\nseed\n2\n", b.output(backend, template))
}

func TestOwnSettingsAndHookShapeEachContainer(t *testing.T) {
	b := newBench(t)
	backend := newBackend(t, docker.Config{
		ContainerConfig: &container.Config{User: "77", Env: []string{"BASE=base"}},
		HostConfig:      &container.HostConfig{ReadonlyRootfs: true, ExtraHosts: []string{"forge.test:127.0.0.9"}},
		Customize: func(_ context.Context, _ runner.Spec, c *docker.Container) error {
			c.Config.Env = append(c.Config.Env, "HOOK="+c.Name)
			c.Config.Labels = map[string]string{"team": "ci", "runnerkit.owner": "another"}
			return nil
		},
	})
	output := b.output(backend, runner.Template{
		Image:    b.image(testbed.Image{}),
		Command:  sh(`echo $(id -u) $BASE $HOOK $(cat $KEY) $(grep -c forge.test /etc/hosts); touch /work/x && ! touch /tmp/x 2>/dev/null && echo writes`),
		Files:    []runner.File{{Path: "key", Secret: registration.NewSecret("a-private-key"), PathEnv: []string{"KEY"}}},
		Volumes:  []runner.Volume{{Name: "work", Path: "/work"}},
		Sidecars: []runner.Container{{Name: "side", Command: []string{"sleep", "900"}, Ready: sh(`[ $HOOK = side ]`)}},
	})
	assert.Equal(t, "77 base runner [redacted] 1\nwrites\n", output)
}

func TestRunnerStartsOnlyOnceItsSidecarIsReadyAndEndsIt(t *testing.T) {
	b := newBench(t)
	backend := newBackend(t, docker.Config{})
	shared := []runner.Mount{{Volume: "site", Path: "/site"}}
	spec := b.start(backend, runner.Template{
		Image:   b.image(testbed.Image{User: "1001"}),
		Command: sh(`wget -qO- http://127.0.0.1:8080/page`),
		Files:   []runner.File{{Path: "ca.pem", Content: "shared file\n", PathEnv: []string{"CA"}, Shared: true}, {Path: "private"}},
		Volumes: []runner.Volume{{Name: "site"}},
		Setup:   []runner.Container{{Name: "write", Command: sh(`cat $CA >/site/page; ls $RUNNERKIT_FILES >>/site/page`), Mounts: shared}},
		Sidecars: []runner.Container{{
			Name: "web", Mounts: shared, Secrets: map[string]registration.Secret{"KEY": registration.NewSecret("sidecar-secret")},
			Command: sh(`echo $KEY >>/site/page; sleep 1; exec httpd -f -p 8080 -h /site`),
			Ready:   []string{"wget", "-qO-", "http://127.0.0.1:8080/page"},
		}},
	})
	instance := b.until(backend, spec.Ref, ended)
	assert.Equal(t, &runner.Exit{}, instance.Exit)
	assert.Equal(t, "shared file\nca.pem\n[redacted]\n", b.log(backend, spec.Ref, runner.LogOptions{}))
	b.await("the sidecar to end with its runner", func() bool { return !b.inspect(spec.Name + "_web").State.Running })
	assert.Nil(t, b.until(backend, spec.Ref, ended).Problem)
}

func TestServerIsReachedAtItsAddressAlsoOnceStopped(t *testing.T) {
	b := newBench(t)
	backend := newBackend(t, docker.Config{})
	image := b.image(testbed.Image{Files: map[string][]byte{"/site/index.html": []byte("hello")}})
	web := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 10 * time.Second}
	for _, sidecars := range [][]runner.Container{nil, {{Name: "side", Command: []string{"sleep", "900"}}}} {
		spec := b.start(backend, runner.Template{
			Image: image, Port: 8443, Sidecars: sidecars,
			Command: sh(`trap 'echo signalled' TERM; httpd -p $RUNNERKIT_PORT -h /site; while :; do sleep 1 & wait $!; done`),
		})
		serves := func(i runner.Instance) bool {
			response, err := web.Get("http://" + i.Address)
			if err != nil {
				return false
			}
			defer response.Body.Close()
			body, _ := io.ReadAll(response.Body)
			return string(body) == "hello"
		}
		b.until(backend, spec.Ref, serves)
		for signals := 1; signals <= 2; signals++ {
			require.NoError(t, backend.Stop(b.ctx(), spec.Ref, runner.StopOptions{Again: signals > 1}))
			b.await("the signal", func() bool {
				return strings.Count(b.log(backend, spec.Ref, runner.LogOptions{}), "signalled") == signals
			})
		}
		assert.NotZero(t, b.until(backend, spec.Ref, serves).StoppedAt)
	}
}

func TestLogIsRedactedOrWithheldWhateverTheRunnerDeletes(t *testing.T) {
	b := newBench(t)
	backend := newBackend(t, docker.Config{})
	template := runner.Template{
		Image: b.image(testbed.Image{}), Command: sh(`cat $KEY; rm $KEY`),
		Files: []runner.File{{Path: "key", Secret: registration.NewSecret("a-private-key"), PathEnv: []string{"KEY"}}},
	}
	assert.Equal(t, "[redacted]", strings.TrimSpace(b.output(backend, template)))

	template.Command = sh(`cat $KEY; rm -r /runnerkit`)
	spec := b.start(backend, template)
	b.until(backend, spec.Ref, ended)
	_, err := backend.Describe().Logs.Log(b.ctx(), spec.Ref, runner.LogOptions{})
	assert.ErrorContains(t, err, "cannot be redacted")
	assert.NotErrorIs(t, err, runner.ErrNotFound)
}

func TestARunnerThatIsNotRootCanWriteAboveItsVolumesAndFiles(t *testing.T) {
	b := newBench(t)
	backend := newBackend(t, docker.Config{})
	template := runner.Template{
		Image:   b.image(testbed.Image{User: "1001", Dirs: []string{"/home/ci"}, Files: map[string][]byte{"/etc/passwd": nil}}),
		Volumes: []runner.Volume{{Name: "go", Path: "/home/ci/.cache/go/build"}, {Name: "work", Path: "/work"}},
		Files:   []runner.File{{Path: "/home/ci/.docker/config.json"}, {Path: "/work/deep/file"}, {Path: "/etc/setting"}},
		Command: sh(`for dir in /home/ci/.cache /home/ci/.cache/go /home/ci/.docker /work/deep /etc /home; do [ -w $dir ] || echo $dir; done`),
	}
	for range 2 {
		assert.Equal(t, "/etc\n/home\n", b.output(backend, template), "only the image's own directories stay closed")
	}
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
