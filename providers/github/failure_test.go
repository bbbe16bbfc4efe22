package github_test

import (
	"context"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/internal/timers"
	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
)

// lingering plays a stand-in that takes seconds to heed a signal, and exits a moment
// after GitHub has its job's result, as the real runner does.
func (w world) lingering(steps error) *runnertest.Backend {
	return playing(func(ctx context.Context, p *runnertest.Process) int {
		signals := make(chan os.Signal, 1)
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		go func() {
			select {
			case <-p.Signals:
				timers.Sleep(ctx, 7*time.Second)
				signals <- syscall.SIGTERM
			case <-ctx.Done():
			}
		}()
		defer timers.Sleep(ctx, time.Second)
		return githubtest.StandIn{
			Getenv: p.Getenv, Transport: w.server.Transport(), Stdout: p.Output, Signals: signals,
			Steps: func(context.Context, githubtest.Job) error { return steps },
		}.Run(ctx)
	})
}

func TestKilledListenerOrWorkerIsOneFailureOfTheRunner(t *testing.T) {
	for _, killed := range []error{githubtest.ErrListenerKilled, githubtest.ErrWorkerKilled} {
		withEachAPI(t, githubtest.Config{}, func(w world, _ api, p runner.Provider) {
			status := w.manageKilling(1, runner.Pool{Provider: p, Backend: w.lingering(killed)})
			w.work(1, time.Minute, "linux")
			w.pass(30 * time.Minute)
			failures := status("linux").Failures
			require.Len(w, failures, 1, killed)
			assert.Equal(w, runner.CauseExited, failures[0].Cause, killed)
			assert.Equal(w, new(137), failures[0].ExitCode, killed)
		})
	}
}

func TestJobPastItsTimeLimitIsReportedBeforeItsRunnerIsKilled(t *testing.T) {
	withEachAPI(t, githubtest.Config{}, func(w world, _ api, p runner.Provider) {
		status := w.manageKilling(1, runner.Pool{Provider: p, Backend: w.lingering(nil), JobTimeout: 5 * time.Minute})
		id := w.work(1, time.Hour, "linux")[0]
		w.pass(8 * time.Minute)
		assert.Equal(w, "failure", w.server.Job(id).Conclusion)
		failures := status("linux").Failures
		require.Len(w, failures, 1)
		assert.Equal(w, runner.CauseTimedOut, failures[0].Cause)
	})
}
