package server

import (
	"slices"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
	"github.com/runnerkit/runnerkit/runner"
)

// withKeys returns status with config keys in its hints, which the library gives in terms of Go.
func withKeys(status runner.Status) runner.Status {
	status.Problem, status.Pools = config.DiagnosisWithKeys(status.Problem), slices.Clone(status.Pools)
	for i := range status.Pools {
		p := &status.Pools[i]
		p.Hint, p.Problem, p.Failures = config.WithKeys(p.Hint), config.DiagnosisWithKeys(p.Problem), slices.Clone(p.Failures)
		for j := range p.Failures {
			p.Failures[j].Hint = config.WithKeys(p.Failures[j].Hint)
		}
	}
	return status
}
