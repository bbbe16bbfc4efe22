package direct

import (
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/registration/mtls"
)

func TestHandshakePassesOnlyWithTheRunnerItself(t *testing.T) {
	ca, err := mtls.NewCA()
	require.NoError(t, err)
	own, err := ca.Issue(t.Context(), mtls.Request{Name: "own"})
	require.NoError(t, err)
	other, err := ca.Issue(t.Context(), mtls.Request{Name: "other"})
	require.NoError(t, err)

	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS, err = own.ServerConfig()
	require.NoError(t, err)
	server.StartTLS()
	defer server.Close()
	address := server.Listener.Addr().String()
	handshake := LeaseConfig{DialContext: new(net.Dialer).DialContext}.handshake

	assert.NoError(t, handshake(t.Context(), Endpoint{Address: address, TLS: own.Client}))
	assert.ErrorContains(t, handshake(t.Context(), Endpoint{Address: address, TLS: other.Client}), "valid for own, not other")
}
