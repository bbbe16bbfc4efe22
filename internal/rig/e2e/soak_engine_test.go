//go:build linux

package e2e

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/moby/moby/client"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/runnerkit/runnerkit/internal/fakeserver"
	"github.com/runnerkit/runnerkit/runner"
)

// engine is what runs a bed's runners, reached past the backend under test.
type engine struct {
	// backendConfig is the daemon's setting. It reaches Docker and Kubernetes through front.
	backendConfig string
	front         *front
	injector      *fakeserver.Injector
	// targets lists what runs of a pool's runners.
	targets func(runner.Owner) []target
}

// target is a process, a container or a pod.
type target struct {
	runner string
	// kill reports whether the target was still there.
	kill func() bool
}

func newEngine(b *bed) *engine {
	e := &engine{injector: fakeserver.NewInjector(fakeserver.Config{Seed: *soakSeed})}
	switch b.Kind {
	case onDocker:
		e.useDocker(b)
	case onKubernetes:
		e.useKubernetes(b)
	default:
		e.useProcesses(b)
	}
	return e
}

// useProcesses finds runners and their supervisors by their working directories.
func (e *engine) useProcesses(b *bed) {
	e.backendConfig, e.front = backendConfig(b.site, ""), &front{server: &http.Server{}}
	dir, err := filepath.EvalSymlinks(b.Dir)
	require.NoError(b.t, err)
	runnerOf := func(pid int, owner runner.Owner) string {
		cwd, _ := os.Readlink(fmt.Sprintf("/proc/%d/cwd", pid))
		return runnerNamed(owner, strings.TrimPrefix(cwd, dir+"/runners/"))
	}
	e.targets = func(owner runner.Owner) (targets []target) {
		entries, err := os.ReadDir("/proc")
		require.NoError(b.t, err)
		for _, entry := range entries {
			pid, _ := strconv.Atoi(entry.Name())
			if name := runnerOf(pid, owner); name != "" {
				targets = append(targets, target{name, func() bool {
					process, _ := os.FindProcess(pid) // It holds the process itself, whoever gets the ID next.
					defer process.Release()           //nolint:errcheck // It cannot fail.
					return runnerOf(pid, owner) == name && process.Kill() == nil
				}})
			}
		}
		return targets
	}
}

// runnerNamed returns the name of owner's runner with which text begins, if any.
func runnerNamed(owner runner.Owner, text string) string {
	if name := text[:min(len(text), len(owner.NewName()))]; owner.Owns(name) {
		return name
	}
	return ""
}

func (e *engine) useDocker(b *bed) {
	docker, err := client.New(client.FromEnv)
	require.NoError(b.t, err)
	transport := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return docker.Dialer()(ctx) }}
	b.t.Cleanup(func() {
		transport.CloseIdleConnections()
		_ = docker.Close()
	})
	e.proxy(b, "http://docker", transport)
	e.backendConfig = backendConfig(b.site, strings.Replace(e.front.url, "http", "tcp", 1))
	e.targets = func(owner runner.Owner) (targets []target) {
		running, err := docker.ContainerList(b.t.Context(), client.ContainerListOptions{Filters: client.Filters{}.Add("name", owner.Prefix())})
		require.NoError(b.t, err)
		for _, container := range running.Items {
			targets = append(targets, target{runnerNamed(owner, strings.TrimPrefix(container.Names[0], "/")), func() bool {
				_, err := docker.ContainerKill(b.t.Context(), container.ID, client.ContainerKillOptions{Signal: "SIGKILL"})
				return err == nil
			}})
		}
		return targets
	}
}

func (e *engine) useKubernetes(b *bed) {
	transport, err := rest.TransportFor(b.namespace.REST)
	require.NoError(b.t, err)
	e.proxy(b, b.namespace.REST.Host, transport)
	proxied := b.site
	proxied.Kubeconfig = filepath.Join(b.t.TempDir(), "kubeconfig")
	require.NoError(b.t, os.WriteFile(proxied.Kubeconfig, fmt.Appendf(nil, `{current-context: soak,
		clusters: [{name: soak, cluster: {server: %q}}], contexts: [{name: soak, context: {cluster: soak, namespace: %s}}]}`,
		e.front.url, b.namespace.Name), 0o600))
	e.backendConfig = backendConfig(proxied, "")
	e.targets = func(owner runner.Owner) (targets []target) {
		var pods corev1.PodList
		b.namespace.Must(b.t, http.MethodGet, "pods", "", &pods)
		for _, pod := range pods.Items {
			if owner.Owns(pod.Name) && (pod.Status.Phase == corev1.PodPending || pod.Status.Phase == corev1.PodRunning) {
				targets = append(targets, target{pod.Name, func() bool {
					return b.namespace.Do(http.MethodDelete, "pods/"+pod.Name, "gracePeriodSeconds: 0", nil) == nil
				}})
			}
		}
		return targets
	}
}

// proxy passes calls on from loopback, through the injector. A stream can be spoiled only as it begins.
func (e *engine) proxy(b *bed, address string, transport http.RoundTripper) {
	upstream, err := url.Parse(address)
	require.NoError(b.t, err)
	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(upstream) }, Transport: transport,
		FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusServiceUnavailable) },
	}
	call, beginStream := e.injector.Wrap("call", proxy.ServeHTTP), e.injector.Wrap("stream", func(http.ResponseWriter, *http.Request) {})
	e.front = newFront(b.t, onProcess, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if query, last := r.URL.Query(), path.Base(r.URL.Path); !query.Has("watch") && !query.Has("follow") && last != "events" && last != "wait" {
			call(w, r)
			return
		}
		begun := httptest.NewRecorder()
		if beginStream(begun, r); begun.Code != http.StatusOK {
			w.WriteHeader(begun.Code)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
}
