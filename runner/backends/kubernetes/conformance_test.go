package kubernetes_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/runnerkit/runnerkit/internal/testbed"
	"github.com/runnerkit/runnerkit/internal/testbed/kubetest"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/kubernetes"
	"github.com/runnerkit/runnerkit/runner/runnertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newBackend(t testing.TB, config kubernetes.Config) *kubernetes.Backend {
	t.Helper()
	backend, err := kubernetes.New(config)
	require.NoError(t, err)
	return backend
}

func busybox(t testing.TB) string {
	t.Helper()
	return testbed.NewRegistry(t, testbed.RegistryConfig{}).Push(t, "busybox", testbed.Image{})
}

func TestConformance(t *testing.T) {
	t.Parallel()
	config := kubetest.New(t).Config()
	config.ProtectBusy = true
	runnertest.TestBackend(t, runnertest.BackendSuite{
		New:    func(t *testing.T) (_, _ runner.Backend) { return newBackend(t, config), newBackend(t, config) },
		Runner: runner.Template{Image: busybox(t)},
		Slow:   &runner.Template{Setup: []runner.Container{{Name: "slow", Command: []string{"sleep", "3"}}}},
	})
}
