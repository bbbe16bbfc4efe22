package direct_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/direct"
	"github.com/runnerkit/runnerkit/runner"
)

// scriptedLogs is a backend whose logs are the given streams, one for each call.
type scriptedLogs struct {
	runner.Backend
	streams chan io.Reader
}

func withLogs(backend runner.Backend, streams ...io.Reader) scriptedLogs {
	s := scriptedLogs{backend, make(chan io.Reader, len(streams))}
	for _, stream := range streams {
		s.streams <- stream
	}
	return s
}

func (s scriptedLogs) Describe() runner.BackendInfo {
	info := s.Backend.Describe()
	info.Logs = s
	return info
}

func (s scriptedLogs) Log(ctx context.Context, ref runner.Ref, opts runner.LogOptions) (io.ReadCloser, error) {
	if !opts.Whole {
		return s.Backend.Describe().Logs.Log(ctx, ref, opts)
	}
	return io.NopCloser(<-s.streams), nil
}

func TestAWriterThatPausesLongAfterTheExitGetsAllOutput(t *testing.T) {
	want := make([]byte, 5<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(want)
	run := func(pause time.Duration) {
		inRig(t, func(r *rig) {
			pool := r.commandPool("jobs", 1)
			pool.Backend = withLogs(r.backend, iotest.HalfReader(bytes.NewReader(want)))
			r.start(pool)
			var got bytes.Buffer
			slow := writerFunc(func(data []byte) (int, error) { time.Sleep(pause); return got.Write(data) })
			result, err := r.submit(r.Context(), direct.Command{Args: []string{"hello", "1s"}, Output: slow}).wait()
			require.NoError(r, err)
			require.NoError(r, result.OutputErr)
			assert.True(r, bytes.Equal(want, got.Bytes()), "got %d bytes of %d", got.Len(), len(want))
		})
	}
	run(time.Minute)
	// With no directory for the backlog's file, the log is read at the writer's pace.
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	run(time.Millisecond)
}

func TestOutputThatWasDroppedIsReported(t *testing.T) {
	broken := func(text string, err error) io.Reader {
		return io.MultiReader(strings.NewReader(text), iotest.ErrReader(err))
	}
	for name, streams := range map[string][]io.Reader{
		"ByTheBackend":         {broken("first\n", runner.ErrOutputDropped)},
		"WhileTheStreamBroke":  {broken("first\n", io.ErrUnexpectedEOF), strings.NewReader("third\nfourth\n")},
		"AndLessIsLeftThanWas": {broken("first\n", io.ErrUnexpectedEOF), strings.NewReader("9\n")},
	} {
		t.Run(name, func(t *testing.T) {
			inRig(t, func(r *rig) {
				pool := r.commandPool("jobs", 1)
				pool.Backend = withLogs(r.backend, streams...)
				r.start(pool)
				var got strings.Builder
				result, err := r.submit(r.Context(), direct.Command{Args: []string{"hello", "1m"}, Output: &got}).wait()
				require.NoError(r, err)
				assert.ErrorIs(r, result.OutputErr, runner.ErrOutputDropped)
				assert.Equal(r, "first\n", got.String())
			})
		})
	}
}

func TestAConnectionThatClosesIsNotTheEndOfTheOutput(t *testing.T) {
	inRig(t, func(r *rig) {
		closed := iotest.ErrReader(fmt.Errorf("get the log: %w", io.EOF))
		pool := r.commandPool("jobs", 1)
		pool.Backend = withLogs(r.backend, slices.Repeat([]io.Reader{closed}, 100)...)
		r.start(pool)
		result, err := r.submit(r.Context(), direct.Command{Args: []string{"hello", "1s"}, Output: io.Discard}).wait()
		require.NoError(r, err)
		assert.ErrorContains(r, result.OutputErr, "get the log")
	})
}
