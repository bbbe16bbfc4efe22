package kubernetes_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/runnerkit/runnerkit/internal/rig/testbed"
	"github.com/runnerkit/runnerkit/internal/rig/testbed/kubetest"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/kubernetes"
)

func TestInjectedContainerThatIgnoresSIGTERMEndsWithItsRunner(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	mesh, running, dead := stubborn(t)
	drainBeside(t, s, s.Config(), mesh.Command, running)
	receive(t, dead, "the death of the injected container")
}

func TestStoppedRunnerEndsBesideSuchAContainerThoughItsPodCannotBePatched(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	config := s.Config()
	config.REST = rest.CopyConfig(config.REST)
	config.REST.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) {
			if req.Method == http.MethodPatch {
				return answeringServer(t, http.StatusForbidden, "{apiVersion: v1, kind: Status, status: Failure, code: 403}").Transport.RoundTrip(req)
			}
			return next.RoundTrip(req)
		})
	})
	mesh, running, _ := stubborn(t)
	drainBeside(t, s, config, mesh.Command, running)
}

func TestRunnerBesideAnotherContainerThatIsStoppedBeforeItStartsNeverRuns(t *testing.T) {
	t.Parallel()
	config, image := kubetest.New(t).Config(), busybox(t)
	config.PodTemplate.Spec.Containers = []corev1.Container{{Name: "mesh", Image: image, Command: []string{"sleep", "600"}}}
	backend := newBackend(t, config)
	gate := testbed.Listen(t) // It answers nothing, so the setup lasts until it is closed.
	setup := runner.Container{Name: "slow", Command: shell("wget -qO- http://" + gate.Addr().String() + " || true")}
	spec := newSpec(runner.Template{Image: image, Command: shell(untilStopped), Setup: []runner.Container{setup}})
	_, err := backend.Start(t.Context(), spec)
	require.NoError(t, err)
	eventually(t, func(c *assert.CollectT) {
		instance, _ := backend.Lookup(t.Context(), spec.Ref)
		require.NotEmpty(c, instance.Facts.Host)
	})
	require.NoError(t, backend.Stop(t.Context(), spec.Ref, runner.StopOptions{Grace: spec.Labels.StopGrace}))
	require.NoError(t, gate.Close())
	ended := reach(t, backend, spec.Ref, runner.PhaseEnded)
	assert.Nil(t, ended.Problem)
	assert.Zero(t, ended.StartedAt)
	assert.NotZero(t, ended.StoppedAt)
	assert.Equal(t, image, ended.Facts.Image)
}

// drainBeside drains a busy agent whose pod has a second container, once that is running.
func drainBeside(t *testing.T, s site, config kubernetes.Config, command []string, running <-chan struct{}) {
	config.Customize = func(_ context.Context, _ runner.Spec, pod *corev1.Pod) error {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: "mesh", Image: s.image, Command: command})
		return nil
	}
	pool := s.pool(t, config)
	pool.Max, pool.Reusable, pool.StopGrace = 1, true, patience+time.Minute
	runs := s.queue(1)
	m := manage(t, pool)
	m.await("a busy runner", func(p runner.PoolStatus) bool { return p.Count(runner.StateBusy) == 1 })
	receive(t, running, "the second container")
	drained := make(chan error, 1)
	go func() { drained <- m.Drain(m.deadline()) }()
	m.await("the stop", func(p runner.PoolStatus) bool {
		instances, _ := pool.Backend.List(t.Context(), runner.Owner{Manager: m.Status().Name, Pool: poolName})
		return len(instances) == 1 && !instances[0].StoppedAt.IsZero()
	})
	s.finish(t, runs, func() { require.NoError(t, <-drained) })
	assert.Empty(t, m.Status().Pool(poolName).Failures)
}
