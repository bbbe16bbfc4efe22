package kubernetes_test

import (
	"context"
	"net/http"
	"path"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"

	"github.com/runnerkit/runnerkit/internal/testbed/kubetest"
	"github.com/runnerkit/runnerkit/providers/fake"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/kubernetes"
)

const burstSize = 100

// BenchmarkBurst makes 100 Secrets and pods at once, in turn through Start, through a
// Manager, and through a bare, unthrottled client whose objects are ready made. No node runs them.
func BenchmarkBurst(b *testing.B) {
	ns := kubetest.New(b)
	config := ns.Config()
	config.PodTemplate = podTemplate(b, `spec: {schedulerName: none}`)
	backend := newBackend(b, config)
	template := runner.Template{Image: "a", Secrets: map[string]registration.Secret{"TOKEN": registration.NewSecret("hunter22")}}

	scheme := runtime.NewScheme()
	require.NoError(b, corev1.AddToScheme(scheme))
	bareConfig := rest.CopyConfig(ns.REST)
	bareConfig.APIPath, bareConfig.GroupVersion, bareConfig.QPS = "/api", &corev1.SchemeGroupVersion, -1
	bareConfig.ContentType, bareConfig.NegotiatedSerializer = runtime.ContentTypeProtobuf, serializer.NewCodecFactory(scheme).WithoutConversion()
	bare, err := rest.RESTClientFor(bareConfig)
	require.NoError(b, err)

	viaStart := func(spec runner.Spec) func() error {
		return func() error {
			_, err := backend.Start(b.Context(), spec)
			return err
		}
	}
	viaBare := func(spec runner.Spec) func() error {
		pod, secret, err := backend.Render(spec)
		require.NoError(b, err)
		return func() error {
			if err := bare.Post().Namespace(ns.Name).Resource("secrets").Body(secret).Do(b.Context()).Error(); err != nil {
				return err
			}
			return bare.Post().Namespace(ns.Name).Resource("pods").Body(pod).Do(b.Context()).Error()
		}
	}
	burst := func(via func(runner.Spec) func() error) time.Duration {
		starts := make([]func() error, burstSize)
		for i := range starts {
			starts[i] = via(newSpec(template))
		}
		var group errgroup.Group
		began := time.Now()
		for _, start := range starts {
			group.Go(start)
		}
		require.NoError(b, group.Wait())
		return time.Since(began)
	}
	sweep := func(took time.Duration) time.Duration {
		ns.Must(b, http.MethodDelete, "pods", "", nil)
		ns.Must(b, http.MethodDelete, "secrets", "", nil)
		return took
	}
	var started, managed, floor time.Duration
	for b.Loop() {
		started += sweep(burst(viaStart))
		managed += sweep(managedBurst(b, config, template))
		floor += sweep(burst(viaBare))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(floor.Milliseconds())/float64(b.N), "bare-ms")
	b.ReportMetric(float64(started)/float64(floor), "start/bare")
	b.ReportMetric(float64(managed)/float64(floor), "manager/bare")
}

// managedBurst times a Manager with its defaults, from its start with a full queue until every pod exists.
func managedBurst(b *testing.B, config kubernetes.Config, template runner.Template) time.Duration {
	made := make(chan struct{}, burstSize)
	config.REST = rest.CopyConfig(config.REST)
	config.REST.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) {
			resp, err := next.RoundTrip(req)
			if err == nil && resp.StatusCode == http.StatusCreated && path.Base(req.URL.Path) == "pods" {
				made <- struct{}{}
			}
			return resp, err
		})
	})
	provider := fake.New(fake.Config{})
	for range burstSize {
		provider.Queue(poolName, fake.Job{})
	}
	manager, err := runner.NewManager(runner.Config{Name: "acme", Pools: []runner.Pool{
		{Name: poolName, Provider: provider, Backend: newBackend(b, config), Runner: template, Max: burstSize},
	}})
	require.NoError(b, err)
	began := time.Now()
	stop := background(b, func(ctx context.Context) { assert.NoError(b, manager.Run(ctx)) })
	defer stop()
	for range burstSize {
		receive(b, made, "a pod")
	}
	return time.Since(began)
}
