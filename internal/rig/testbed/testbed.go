// Package testbed supports tests that run against a real Docker Engine or a real
// cluster. It links the client of neither.
//
// These variables steer it; .ci/testbed sets those that it needs:
//
//	RUNNERKIT_TEST_DOCKER=1      run the tests that need the engine in DOCKER_HOST
//	RUNNERKIT_TEST_KUBERNETES=1  run the tests that need the cluster in KUBECONFIG
//	RUNNERKIT_TEST_RELEASE=1     run the tests that need the released commit, from git
//	RUNNERKIT_TEST_RUNNER        run the tests that need GitHub's runner, from this directory
//	TESTBED_HOST                 the IP address at which containers reach a test's server
//	TESTBED_REGISTRY_HOST        the host at which engines reach a test's registry (127.0.0.1)
//	TESTBED_REGISTRY_LISTEN      the IP address on which that registry listens (127.0.0.1)
//	TESTBED_BUSYBOX              a static busybox for Linux (/bin/busybox)
package testbed

import (
	"crypto/rand"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Docker skips the test unless tests on a Docker Engine were asked for. A test
// that goes on must fail if there is no engine.
func Docker(t testing.TB) {
	t.Helper()
	optIn(t, "RUNNERKIT_TEST_DOCKER")
}

// Kubernetes skips the test unless tests on a cluster were asked for. A test
// that goes on must fail if there is no cluster.
func Kubernetes(t testing.TB) {
	t.Helper()
	optIn(t, "RUNNERKIT_TEST_KUBERNETES")
}

func optIn(t testing.TB, variable string) {
	t.Helper()
	if os.Getenv(variable) != "1" {
		t.Skipf("needs a real engine: set %s=1", variable)
	}
}

// Name returns prefix with a random suffix. It is a DNS label if prefix is a short one.
func Name(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:8]) }

// Host returns the IP address at which containers and pods reach this process.
func Host(t testing.TB) string {
	t.Helper()
	host := os.Getenv("TESTBED_HOST")
	require.NotEmpty(t, host, "set TESTBED_HOST to the address at which containers reach this machine")
	return host
}

// Listen returns a listener on a free port of [Host], which is closed when the test ends.
func Listen(t testing.TB) net.Listener {
	t.Helper()
	return listen(t, Host(t))
}

// Serve serves handler over plain HTTP on [Host] until the test ends, and returns its URL.
func Serve(t testing.TB, handler http.Handler) string {
	t.Helper()
	return serve(t, Listen(t), handler)
}

func listen(t testing.TB, host string) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func serve(t testing.TB, listener net.Listener, handler http.Handler) string {
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	server.Start()
	t.Cleanup(func() {
		// Closing the connections first ends long polls, for which Close would wait.
		_ = server.Config.Close()
		server.Close()
	})
	return server.URL
}
