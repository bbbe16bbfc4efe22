package kubernetes_test

import (
	"testing"

	"github.com/runnerkit/runnerkit/internal/rig/testbed/kubetest"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
)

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
