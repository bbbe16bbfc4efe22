package docker_test

import (
	"testing"

	"github.com/runnerkit/runnerkit/internal/rig/testbed"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/docker"
	"github.com/runnerkit/runnerkit/runner/runnertest"
)

func TestConformance(t *testing.T) {
	b := newBench(t)
	runnertest.TestBackend(t, runnertest.BackendSuite{
		New: func(t *testing.T) (first, second runner.Backend) {
			return newBackend(t, docker.Config{}), newBackend(t, docker.Config{})
		},
		Runner:     runner.Template{Image: b.image(testbed.Image{User: "1001"})},
		VolumePath: "/work", LargeOutput: true,
		Unreachable: func(t *testing.T) runner.Backend {
			proxy, config := b.proxy()
			proxy.Hang()
			return newBackend(t, config)
		},
	})
}
