package testbed

import (
	"cmp"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/require"
)

// RegistryConfig configures a [Registry]. The zero value lets anyone pull.
type RegistryConfig struct {
	// Username and Password, if set, are required of every pull.
	Username, Password string
}

// Registry is an image registry in this process, served over plain HTTP.
type Registry struct {
	// Address is the host and port with which the names of its images begin.
	Address string

	config RegistryConfig
	// pushAddress is a second door to the same store, with no password and no count.
	pushAddress string

	mu       sync.Mutex
	requests int
	gate     chan struct{}
	down     atomic.Bool
}

// NewRegistry starts a registry, which stops when the test ends.
func NewRegistry(t testing.TB, config RegistryConfig) *Registry {
	t.Helper()
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	listener := listen(t, cmp.Or(os.Getenv("TESTBED_REGISTRY_LISTEN"), "127.0.0.1"))
	_, port, err := net.SplitHostPort(listener.Addr().String())
	require.NoError(t, err)
	r := &Registry{
		Address:     net.JoinHostPort(cmp.Or(os.Getenv("TESTBED_REGISTRY_HOST"), "127.0.0.1"), port),
		config:      config,
		pushAddress: strings.TrimPrefix(serve(t, listen(t, "127.0.0.1"), store), "http://"),
	}
	serve(t, listener, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if r.admit(w, req) {
			store.ServeHTTP(w, req)
		}
	}))
	return r
}

func (r *Registry) admit(w http.ResponseWriter, req *http.Request) bool {
	if r.down.Load() {
		w.WriteHeader(http.StatusServiceUnavailable)
		return false
	}
	if user, password, _ := req.BasicAuth(); r.config != (RegistryConfig{}) && r.config != (RegistryConfig{user, password}) {
		w.Header().Set("WWW-Authenticate", `Basic realm="testbed"`)
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusUnauthorized)
		_, _ = io.WriteString(w, `{"errors":[{"code":"UNAUTHORIZED","message":"authentication required"}]}`)
		return false
	}
	r.mu.Lock()
	if _, reference, ok := strings.Cut(req.URL.Path, "/manifests/"); ok && !strings.Contains(reference, ":") {
		r.requests++
	}
	gate := r.gate
	r.mu.Unlock()
	if gate != nil && strings.Contains(req.URL.Path, "/blobs/") {
		select {
		case <-gate:
		case <-req.Context().Done():
			return false
		}
	}
	return true
}

// Push builds image, stores it under a name such as "agent" or "agent:v2", and
// returns the full name by which engines pull it.
func (r *Registry) Push(t testing.TB, repository string, image Image) string {
	t.Helper()
	tag, err := name.NewTag(r.pushAddress+"/"+repository, name.Insecure)
	require.NoError(t, err)
	built, err := image.build()
	require.NoError(t, err)
	transport := &http.Transport{}
	defer transport.CloseIdleConnections()
	require.NoError(t, remote.Write(tag, built, remote.WithTransport(transport)))
	return r.Address + "/" + tag.RepositoryStr() + ":" + tag.TagStr()
}

// Pulls returns how often an engine was let in to resolve a tag, which a pull does once.
func (r *Registry) Pulls() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.requests
}

// SetDown makes the registry answer every pull with 503, or ends that.
func (r *Registry) SetDown(down bool) { r.down.Store(down) }

// Hold stalls every download until release is called, which may be done more than once.
func (r *Registry) Hold() (release func()) {
	gate := make(chan struct{})
	r.mu.Lock()
	defer r.mu.Unlock()
	r.gate = gate
	return sync.OnceFunc(func() { close(gate) })
}
