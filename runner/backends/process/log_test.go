//go:build linux || darwin

package process_test

import (
	"bufio"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/process"
)

func TestLogKeepsOnlyItsEnd(t *testing.T) {
	t.Parallel()
	const limit = 8 << 10
	h := newHost(t, process.Config{MaxLogBytes: limit})
	ref := h.start(shell("echo first; " + awaitGo + "; seq 100000"))
	slow := bufio.NewReader(h.open(ref, runner.LogOptions{Follow: true}))
	_, err := slow.ReadString('\n')
	require.NoError(t, err)
	h.release(ref)
	h.finish(ref)

	parts, err := filepath.Glob(h.path(ref, "log.*"))
	require.NoError(t, err)
	kept := 0
	for _, part := range parts {
		text, err := os.ReadFile(part)
		require.NoError(t, err)
		kept += len(text)
	}
	assert.LessOrEqual(t, kept, limit)
	assert.GreaterOrEqual(t, kept, limit*3/4)
	assert.Equal(t, "99999\n100000\n", h.log(ref, runner.LogOptions{Tail: 2}))
	assert.True(t, strings.HasPrefix(h.log(ref, runner.LogOptions{}), "[runnerkit: output was dropped"))

	rest, err := io.ReadAll(slow)
	require.NoError(t, err)
	assert.Contains(t, string(rest), "output was dropped", "a follower that fell behind is told")
	assert.True(t, strings.HasSuffix(string(rest), "\n100000\n"))
}

func TestTailIsTheSameHoweverTheLogIsSplit(t *testing.T) {
	t.Parallel()
	h := newHost(t, process.Config{})
	rapid.Check(t, func(r *rapid.T) {
		parts := rapid.SliceOfN(rapid.StringOfN(rapid.SampledFrom([]rune("ab\n")), 0, 8, -1), 1, 4).Draw(r, "parts")
		tail := rapid.IntRange(1, 8).Draw(r, "tail")
		ref := runner.Ref{Owner: owner, Name: owner.NewName()}
		for i, part := range parts {
			write(t, h.path(ref, "log."+strconv.Itoa(i)), part, 0o600)
		}
		lines := slices.Collect(strings.Lines(strings.Join(parts, "")))
		require.Equal(r, strings.Join(lines[max(0, len(lines)-tail):], ""), h.log(ref, runner.LogOptions{Tail: tail}))
	})
}

func TestFollowerEndsWhenItsRunnerIsRemoved(t *testing.T) {
	t.Parallel()
	h := newHost(t, process.Config{})
	ref := h.start(shell(awaitGo))
	stream := h.open(ref, runner.LogOptions{Follow: true})
	require.NoError(t, h.Remove(h.ctx, ref))
	_, err := io.ReadAll(stream)
	assert.NoError(t, err)
}

func TestAWholeLogEndsWithAnErrorIfOutputWasDropped(t *testing.T) {
	t.Parallel()
	h := newHost(t, process.Config{MaxLogBytes: 4096})
	ref := h.start(shell("head -c 20000 /dev/zero; echo last"))
	h.finish(ref)
	output, err := io.ReadAll(h.open(ref, runner.LogOptions{Whole: true}))
	assert.ErrorIs(t, err, runner.ErrOutputDropped)
	assert.Contains(t, string(output), "last")
}
