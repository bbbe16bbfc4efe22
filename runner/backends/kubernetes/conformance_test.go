package kubernetes_test

import (
	"testing"

	"github.com/runnerkit/runnerkit/internal/rig/testbed"
	"github.com/runnerkit/runnerkit/internal/rig/testbed/kubetest"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/kubernetes"
	"github.com/runnerkit/runnerkit/runner/runnertest"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	ns := kubetest.New(t)
	config := ns.Config()
	config.ProtectBusy = true
	runnertest.TestBackend(t, runnertest.BackendSuite{
		New:        func(t *testing.T) (_, _ runner.Backend) { return newBackend(t, config), newBackend(t, config) },
		Runner:     runner.Template{Image: testbed.NewRegistry(t, testbed.RegistryConfig{}).Push(t, "plain-user", testbed.Image{User: "1001"})},
		VolumePath: "/work", LargeOutput: true,
		Unreachable: func(t *testing.T) runner.Backend {
			away, proxy := ns.Proxy(t)
			proxy.Cut()
			return newBackend(t, kubernetes.Config{Namespace: ns.Name, REST: away})
		},
		Slow: &runner.Template{Setup: []runner.Container{{Name: "slow", Command: []string{"sleep", "3"}}}},
	})
}
