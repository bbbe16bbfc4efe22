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
	"testing"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/internal/rig/testbed"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/docker"
)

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
