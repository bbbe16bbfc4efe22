package github_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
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

// These tests are of what a Manager makes of its runners' output.

func TestRunnersThatKeepLeavingForNoKnownReasonAreAProblem(t *testing.T) {
	withEachAPI(t, githubtest.Config{}, func(w world, _ api, p runner.Provider) {
		status := w.manage(runner.Pool{Provider: p, Min: 1, Backend: playing(func(ctx context.Context, p *runnertest.Process) int {
			fmt.Fprintln(p.Output, listening)
			timers.Sleep(ctx, 5*time.Second)
			fmt.Fprintln(p.Output, "Words that no release has printed yet.")
			return 0
		})})
		w.pass(10 * time.Minute)
		assert.NotEqual(w, runner.HealthOK, status("linux").Health)
		assert.Contains(w, status("linux").Reason, "ended early")
	})
}

func TestRunnerThatCannotConnectIsNamedWithinSeconds(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		mended := time.Now().Add(time.Minute)
		status := w.manage(runner.Pool{Provider: w.scaleSet(), Min: 1, Backend: w.backend(func(s *githubtest.StandIn) {
			s.Transport = roundTripper(func(req *http.Request) (*http.Response, error) {
				if time.Now().Before(mended) {
					return nil, syscall.ENETUNREACH
				}
				return w.server.Transport().RoundTrip(req)
			})
		})})
		w.pass(14 * time.Second)
		problem := status("linux").Problem
		require.NotNil(w, problem)
		assert.Equal(w, runner.CauseUnreachable, problem.Cause)
		assert.Contains(w, problem.Detail, syscall.ENETUNREACH.Error())

		w.pass(2 * time.Minute)
		assert.Equal(w, runner.HealthOK, status("linux").Health)
		assert.Empty(w, status("linux").Failures)
	})
}

func TestFailedJobsHintGivesItsPageAndItsTailLeadsWithTheRunnersWords(t *testing.T) {
	withEachAPI(t, githubtest.Config{}, func(w world, _ api, p runner.Provider) {
		status := w.manage(runner.Pool{Provider: p})
		noise := strings.Split(strings.Repeat("[WORKER 2030-01-01 00:00:11Z INFO StepsRunner] Routine\n", 200), "\n")
		w.server.Queue(githubtest.Job{Labels: linux, Duration: time.Minute, Fail: true, Output: noise})
		w.pass(5 * time.Minute)
		failures := status("linux").Failures
		require.Len(w, failures, 1)
		require.NotEmpty(w, failures[0].Job.URL)
		assert.Contains(w, failures[0].Hint, failures[0].Job.URL)
		lead := strings.Join(failures[0].LogTail[:min(len(failures[0].LogTail), 15)], "\n")
		assert.Contains(w, lead, "Running job: build")
		assert.Contains(w, lead, "completed with result: Failed")
	})
}

func TestListeningRunnerIsIdleAtOnceThoughGitHubListsItOffline(t *testing.T) {
	withEachAPI(t, githubtest.Config{}, func(w world, a api, p runner.Provider) {
		w.server.SetLies(githubtest.Lies{Offline: true})
		status := w.manage(runner.Pool{Provider: p, Min: 3})
		w.pass(3 * time.Second)
		assert.Equal(w, 3, status("linux").Count(runner.StateIdle))
		w.pass(time.Hour)
		assert.Equal(w, 3, status("linux").Count(runner.StateIdle))
		assert.Equal(w, 3, w.calls(a.create))
		assert.Empty(w, status("linux").Failures)
	})
}

func TestIdleRunnerThatSaysItsRegistrationIsDeletedIsRetired(t *testing.T) {
	withEachAPI(t, githubtest.Config{}, func(w world, a api, p runner.Provider) {
		backend := playing(func(ctx context.Context, p *runnertest.Process) int {
			code := githubtest.StandIn{Getenv: p.Getenv, Transport: w.server.Transport(), Stdout: p.Output}.Run(ctx)
			fmt.Fprintln(p.Output, spent)
			return code
		})
		status := w.manage(runner.Pool{Provider: p, Min: 1, Backend: backend})
		w.pass(10 * time.Minute)
		require.NoError(w, w.server.RemoveRunner(w.server.Record().Runners[0].Name))
		w.pass(time.Minute)
		assert.Equal(w, 2, w.calls(a.create), "another runner takes its place")
		assert.Equal(w, 1, status("linux").Count(runner.StateIdle))
		assert.Empty(w, status("linux").Failures)
	})
}
