package testbed

import (
	"io"
	"net"
	"net/http"
	"os"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestProxyBreaksConnectionsUntilRestored(t *testing.T) {
	server := listen(t, "127.0.0.1")
	serve(t, server, http.NotFoundHandler())
	proxy := NewProxy(t, "tcp", server.Addr().String())
	get := func() error {
		response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get("http://" + proxy.Address)
		if err != nil {
			return err
		}
		return response.Body.Close()
	}
	open, err := net.Dial("tcp", proxy.Address)
	require.NoError(t, err)
	defer open.Close()
	require.NoError(t, get())

	proxy.Cut()
	_, err = open.Read(make([]byte, 1))
	assert.ErrorIs(t, err, io.EOF)
	assert.Error(t, get())

	proxy.Restore()
	assert.NoError(t, get())
}

func TestRegistryServesOnlyThoseWithThePassword(t *testing.T) {
	if os.Getenv("RUNNERKIT_TEST_KUBERNETES") != "1" {
		Docker(t) // Images need busybox.
	}
	registry := NewRegistry(t, RegistryConfig{Username: "ci", Password: "sesame"})
	ref, err := name.ParseReference(registry.Push(t, "agent", Image{User: "1001", WrongArchitecture: true}), name.Insecure)
	require.NoError(t, err)

	_, err = remote.Image(ref)
	require.ErrorContains(t, err, "UNAUTHORIZED")

	image, err := remote.Image(ref, remote.WithAuth(&authn.Basic{Username: "ci", Password: "sesame"}))
	require.NoError(t, err)
	config, err := image.ConfigFile()
	require.NoError(t, err)
	assert.Equal(t, "1001", config.Config.User)
	assert.Equal(t, ForeignArchitecture(), config.Architecture)
	assert.Equal(t, 1, registry.Pulls())
}
