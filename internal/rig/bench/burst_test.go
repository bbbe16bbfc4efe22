//go:build unix

package bench

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/runnerkit/runnerkit/internal/rig/testbed/kubetest"
	"github.com/runnerkit/runnerkit/providers/github"
	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/kubernetes"
)

// BenchmarkScaleSet times jobs from their queueing at a fake GitHub until their pods
// exist, which a nodeSelector keeps unscheduled. All settings are the defaults. Its
// floor is a bare client that makes the same calls, for the same pod, all at once.
func BenchmarkScaleSet(b *testing.B) {
	b.Run("100 jobs", func(b *testing.B) { scaleSetBurst(b, 100, 50*time.Millisecond) })
	b.Run("1 job", func(b *testing.B) { scaleSetBurst(b, 1, 0) })
}

func scaleSetBurst(b *testing.B, jobs int, latency time.Duration) {
	const pool, barePool = "linux", "bare"
	ns, pods := kubetest.New(b), make(podCounter, jobs)
	connection := rest.CopyConfig(ns.REST)
	connection.Wrap(pods.wrap)

	service := githubtest.NewServer(githubtest.Config{Latency: latency})
	server := httptest.NewServer(service)
	b.Cleanup(server.Close)
	b.Cleanup(service.Close)
	client, err := github.NewClient(github.Config{URL: server.URL + "/acme", Token: registration.FromValue(githubtest.DefaultToken)})
	require.NoError(b, err)

	var model atomic.Pointer[corev1.Pod]
	config := ns.Config()
	config.REST, config.PodTemplate.Spec.NodeSelector = connection, map[string]string{"bench": "nowhere"}
	config.Customize = func(_ context.Context, _ runner.Spec, pod *corev1.Pod) error {
		if model.Load() == nil {
			model.Store(pod.DeepCopy())
		}
		return nil
	}
	backend, err := kubernetes.New(config)
	require.NoError(b, err)
	m, _ := run(b, runner.Pool{Name: pool, Provider: client.ScaleSet(pool), Backend: backend, Max: jobs})
	bare := newBareClient(b, server.URL, barePool, connection, ns.Name)

	burst := func(set string) time.Duration {
		await(b, "the set is polled", func() bool {
			return slices.ContainsFunc(service.Record().ScaleSets, func(s githubtest.ScaleSet) bool { return s.Name == set && s.Capacity == jobs })
		})
		// The cluster is still busy with the last round's deletions.
		time.Sleep(200*time.Millisecond + time.Duration(jobs)*20*time.Millisecond)
		began := time.Now()
		queued := service.Queue(slices.Repeat([]githubtest.Job{{Labels: []string{set}}}, jobs)...)
		pods.await(b, jobs)
		took := time.Since(began)
		for _, id := range queued {
			service.Cancel(id)
		}
		return took
	}
	compare(b, func() time.Duration {
		took := burst(pool)
		require.NoError(b, m.DrainPool(b.Context(), pool))
		require.NoError(b, m.ResumePool(pool))
		return took
	}, func() time.Duration {
		wait := bare.serve(model.Load(), jobs)
		took := burst(barePool)
		require.NoError(b, wait())
		ns.Must(b, http.MethodDelete, "pods", "", nil)
		ns.Must(b, http.MethodDelete, "secrets", "", nil)
		return took
	})
}

// podCounter yields once for each pod that the cluster has made.
type podCounter chan struct{}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func (c podCounter) wrap(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		resp, err := next.RoundTrip(r)
		if err == nil && resp.StatusCode == http.StatusCreated && strings.HasSuffix(r.URL.Path, "/pods") {
			c <- struct{}{}
		}
		return resp, err
	})
}

func (c podCounter) await(b *testing.B, pods int) {
	late := time.After(time.Minute)
	for made := range pods {
		select {
		case <-c:
		case <-late:
			b.Fatalf("%d of %d pods were made", made, pods)
		}
	}
}
