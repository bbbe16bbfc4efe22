//go:build linux || darwin

package process_test

import (
	"testing"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/process"
	"github.com/runnerkit/runnerkit/runner/runnertest"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	runnertest.TestBackend(t, runnertest.BackendSuite{New: func(t *testing.T) (first, second runner.Backend) {
		h := newHost(t, process.Config{})
		return h.Backend, newHost(t, process.Config{Dir: h.dir}).Backend
	}})
}
