package kubernetes_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"

	"github.com/runnerkit/runnerkit/internal/testbed/kubetest"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
)

// BenchmarkBurst makes 100 Secrets and pods at once, in turn through Start and through
// a bare, unthrottled client whose objects are ready made. No node runs them.
func BenchmarkBurst(b *testing.B) {
	ns := kubetest.New(b)
	config := ns.Config()
	config.PodTemplate = podTemplate(b, `spec: {schedulerName: none}`)
	backend := newBackend(b, config)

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
		starts := make([]func() error, 100)
		for i := range starts {
			starts[i] = via(newSpec(runner.Template{Image: "a", Secrets: map[string]registration.Secret{"TOKEN": registration.NewSecret("hunter22")}}))
		}
		var group errgroup.Group
		began := time.Now()
		for _, start := range starts {
			group.Go(start)
		}
		require.NoError(b, group.Wait())
		took := time.Since(began)
		ns.Must(b, http.MethodDelete, "pods", "", nil)
		ns.Must(b, http.MethodDelete, "secrets", "", nil)
		return took
	}
	var ours, theirs time.Duration
	for b.Loop() {
		ours += burst(viaStart)
		theirs += burst(viaBare)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(ours.Milliseconds())/float64(b.N), "start-ms")
	b.ReportMetric(float64(theirs.Milliseconds())/float64(b.N), "bare-ms")
	b.ReportMetric(float64(ours)/float64(theirs), "ratio")
}
