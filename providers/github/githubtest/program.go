package githubtest

import (
	"context"
	"io"
	"os"
	"syscall"

	"github.com/runnerkit/runnerkit/internal/rig/fakecore"
	kit "github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
)

// Launch makes s a Program of runnertest's fake backend: it plays each GitHub runner with a [StandIn].
func (s *Server) Launch(spec kit.Spec, output io.Writer, exit func(code int)) (signal func(), kill func(fault.Killer)) {
	getenv := fakecore.Environment(spec)
	if getenv("ACTIONS_RUNNER_INPUT_JITCONFIG") == "" {
		return nil, nil
	}
	return fakecore.Spawn(os.Signal(syscall.SIGTERM), exit, func(ctx context.Context, signals <-chan os.Signal) int {
		return StandIn{Getenv: getenv, Stdout: output, Stderr: output, Signals: signals, Transport: s.Transport()}.Run(ctx)
	})
}
