package terraformtest

import (
	"context"
	"io"

	"github.com/runnerkit/runnerkit/internal/rig/fakecore"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
)

// Launch makes s a Program of runnertest's fake backend: it plays each HCP Terraform agent with a [StandIn].
func (s *Server) Launch(spec runner.Spec, output io.Writer, exit func(code int)) (signal func(), kill func(fault.Killer)) {
	getenv := fakecore.Environment(spec)
	if getenv("TFC_AGENT_TOKEN") == "" {
		return nil, nil
	}
	return fakecore.Spawn(struct{}{}, exit, func(ctx context.Context, signals <-chan struct{}) int {
		return StandIn{Getenv: getenv, Output: output, Signals: signals, Transport: s.Transport()}.Run(ctx)
	})
}
