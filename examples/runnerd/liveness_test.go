package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/runner"
)

func TestOnlyAStalledPoolOrASilentManagerFailsLiveness(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		probe := func(delay time.Duration, pool runner.PoolStatus) int {
			answer := httptest.NewRecorder()
			(&liveness{status: func() runner.Status {
				time.Sleep(delay)
				return runner.Status{Pools: []runner.PoolStatus{{}, pool}}
			}}).ServeHTTP(answer, nil)
			return answer.Code
		}
		assert.Equal(t, http.StatusOK, probe(time.Second, runner.PoolStatus{Health: runner.HealthFailing}))
		assert.Equal(t, http.StatusServiceUnavailable, probe(0, runner.PoolStatus{Stalled: true}))
		assert.Equal(t, http.StatusServiceUnavailable, probe(time.Minute, runner.PoolStatus{}))
		time.Sleep(time.Minute)
	})
}

func TestALogThatNobodyReadsHoldsUpNothing(t *testing.T) {
	s := newSite(t, linuxPool)
	unread, log, err := os.Pipe()
	require.NoError(t, err)
	defer unread.Close()
	defer log.Close()
	require.NoError(t, log.SetWriteDeadline(time.Now().Add(time.Second)))
	_, err = log.Write(make([]byte, 4<<20))
	require.ErrorIs(t, err, os.ErrDeadlineExceeded, "the pipe is full")

	cmd := exec.CommandContext(t.Context(), self(t), "run", "--config", s.path, "--log-level", "debug", "--drain-on-exit")
	cmd.Stderr = log
	require.NoError(t, cmd.Start())
	s.github.Queue(githubtest.Job{Labels: []string{"linux"}})
	awaitGitHub(t, s.github, func(r githubtest.Record) bool { return r.Done == 1 })
	require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
	require.NoError(t, cmd.Wait())
	s.assertClean()
}
