package docker_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/internal/rig/testbed"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/docker"
)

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

func TestOutputThatWasRotatedAwayBeforeTheFirstReadIsReported(t *testing.T) {
	b := newBench(t)
	small := container.LogConfig{Type: "json-file", Config: map[string]string{"max-size": "100k", "max-file": "2"}}
	backend, image := newBackend(t, docker.Config{HostConfig: &container.HostConfig{LogConfig: small}}), b.image(testbed.Image{})
	// Each line takes 86 bytes in the engine's file. At 2,340 the first file has just been dropped, and the least is left.
	for lines, want := range map[int]error{1000: nil, 2340: runner.ErrOutputDropped} {
		spec := b.start(backend, runner.Template{Image: image, Command: sh(fmt.Sprint("yes '<\"a>' | head -n ", lines))})
		b.until(backend, spec.Ref, ended)
		stream, err := backend.Describe().Logs.Log(b.ctx(), spec.Ref, runner.LogOptions{Follow: true, Whole: true})
		require.NoError(t, err)
		output, err := io.ReadAll(stream)
		assert.ErrorIs(t, err, want)
		assert.Equal(t, want == nil, bytes.Count(output, []byte("\n")) == lines)
		require.NoError(t, stream.Close())
	}
}

func TestAFollowedLogThatTheEngineEndsEarlyIsFinished(t *testing.T) {
	b := newBench(t)
	address, err := client.ParseHostURL(b.api.DaemonHost())
	require.NoError(t, err)
	// The engine does this only under load, so here a followed log gives just its first entry.
	engine := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "engine" },
		Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, address.Scheme, address.Host)
		}},
		ModifyResponse: func(r *http.Response) error {
			if r.Request.URL.Query().Get("follow") == "" {
				return nil
			}
			const header = 8
			first, err := io.ReadAll(io.LimitReader(r.Body, int64(header+len("one\n"))))
			err = errors.Join(err, r.Body.Close())
			r.Body = io.NopCloser(bytes.NewReader(first))
			return err
		},
	})
	b.Cleanup(engine.Close)
	backend := newBackend(t, docker.Config{Host: "tcp://" + engine.Listener.Addr().String()})
	spec := b.start(backend, runner.Template{Image: b.image(testbed.Image{}), Command: sh("echo one; echo two; echo three")})
	b.until(backend, spec.Ref, ended)
	stream, err := backend.Describe().Logs.Log(b.ctx(), spec.Ref, runner.LogOptions{Follow: true, Whole: true})
	require.NoError(t, err)
	defer stream.Close()
	output, err := io.ReadAll(stream)
	require.NoError(t, err)
	assert.Equal(t, "one\ntwo\nthree\n", string(output))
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
