package main

import (
	"context"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/klog/v2"

	"github.com/runnerkit/runnerkit/providers/github/githubtest"
)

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
	stopDaemon(t, cmd)
	s.assertClean()
}

func TestTheKubernetesClientsCancelledCallsAreNotLoggedAsErrors(t *testing.T) {
	defer klog.CaptureState().Restore()
	var log strings.Builder
	logKubernetesClient(slog.NewTextHandler(&log, nil))
	client := klog.FromContext(t.Context()).WithValues("verb", "GET")
	client.Error(context.Canceled, "given up")
	client.Error(io.ErrUnexpectedEOF, "cut off")
	assert.NotContains(t, log.String(), "given up")
	assert.Contains(t, log.String(), "cut off")
}
