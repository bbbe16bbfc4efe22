package kubernetes_test

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/runnerkit/runnerkit/internal/rig/testbed"
	"github.com/runnerkit/runnerkit/internal/rig/testbed/kubetest"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/kubernetes"
)

func TestCacheVolumeOutlivesRunnersThatAreNotRoot(t *testing.T) {
	t.Parallel()
	ns := kubetest.New(t)
	config := ns.Config()
	config.CacheClaim.StorageClassName = ns.StorageClass(t)
	backend := newBackend(t, config)
	template := runner.Template{
		Image:   testbed.NewRegistry(t, testbed.RegistryConfig{}).Push(t, "plain-user", testbed.Image{User: "1001:1001"}),
		Command: shell(`echo run >>/cache/runs; wc -l </cache/runs`),
		Volumes: []runner.Volume{{Name: "tools", Path: "/cache", Cache: true}},
	}
	for _, want := range []string{"1\n", "2\n"} {
		spec := newSpec(template)
		assert.Equal(t, want, runToEnd(t, backend, spec))
		require.NoError(t, backend.Remove(t.Context(), spec.Ref))
	}
}

func TestClaimThatCannotBeBoundIsNamedAndMadeAnewOnceMended(t *testing.T) {
	t.Parallel()
	ns := kubetest.New(t)
	config := ns.Config()
	template := runner.Template{
		Image: busybox(t), Command: shell(`echo run >>/cache/runs; wc -l </cache/runs`), Volumes: []runner.Volume{{Name: "tools", Path: "/cache", Cache: true}},
	}
	config.CacheClaim.StorageClassName = new("misspelt")
	misspelt, spec := newBackend(t, config), newSpec(template)
	_, err := misspelt.Start(t.Context(), spec)
	require.NoError(t, err)
	eventually(t, func(c *assert.CollectT) {
		instance, _ := misspelt.Lookup(t.Context(), spec.Ref)
		require.NotNil(c, instance.Problem)
		assert.Contains(c, instance.Problem.Message, spec.Owner.Prefix()+"cache-tools")
		assert.Contains(c, instance.Problem.Detail, `"misspelt" not found`)
	})
	require.NoError(t, misspelt.Remove(t.Context(), spec.Ref))

	config.CacheClaim.StorageClassName = ns.StorageClass(t)
	assert.Equal(t, "1\n", runToEnd(t, newBackend(t, config), newSpec(template)))
	assert.Equal(t, "2\n", runToEnd(t, misspelt, newSpec(template)), "a claim that holds data is kept")
}

func TestRunnerThatIsNotRootCanWriteBetweenAVolumeAndACacheInIt(t *testing.T) {
	t.Parallel()
	ns := kubetest.New(t)
	ns.Restrict(t)
	config := ns.Config()
	config.PodTemplate, config.CacheClaim.StorageClassName = podTemplate(t, kubetest.RestrictedPod), ns.StorageClass(t)
	assert.Equal(t, "1001\n", runToEnd(t, newBackend(t, config), newSpec(runner.Template{
		Image: busybox(t), Command: shell(`set -e; cd /work; touch a/b/go/kept a/b/new a/new; mv a/new .; id -u`),
		Volumes: []runner.Volume{{Name: "go", Path: "/work/a/b/go", Cache: true}, {Name: "work", Path: "/work"}},
	})))
}

func TestDefaultGroupIsWithdrawnWhereAdmissionChoosesOne(t *testing.T) {
	var pod *corev1.Pod
	server := roundTripper(func(req *http.Request) (*http.Response, error) {
		status, body := http.StatusOK, "{}"
		if strings.HasSuffix(req.URL.Path, "/pods") && pod.Spec.SecurityContext.FSGroup != nil {
			status, body = http.StatusForbidden, "{apiVersion: v1, kind: Status, status: Failure, code: 403, message: 'fsGroup: 1000 is not an allowed group'}"
		}
		return answeringServer(t, status, body).Transport.RoundTrip(req)
	})
	backend := newBackend(t, kubernetes.Config{
		Namespace: "ci", REST: &rest.Config{Transport: server},
		Customize: func(_ context.Context, _ runner.Spec, sent *corev1.Pod) error {
			pod = sent
			assert.NotNil(t, pod.Spec.SecurityContext.FSGroup)
			return nil
		},
	})
	_, err := backend.Start(t.Context(), newSpec(runner.Template{Image: "a", Volumes: []runner.Volume{{Name: "tools", Cache: true}}}))
	assert.NoError(t, err)
}
