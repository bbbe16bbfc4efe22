package process_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/process"
)

// largeScript prints word and its own inode, and then spoils itself.
func largeScript(word string) string {
	return "#!/bin/sh\necho " + word + " $(stat -c %i $0); echo spoilt >$0; exit\n" + strings.Repeat("#", 1<<20)
}

// stocked returns a host whose install is one large script, and which is watched until stop is called.
func stocked(t *testing.T) (h host, script string, stop func()) {
	config := process.Config{Install: t.TempDir()}
	script = filepath.Join(config.Install, "run.sh")
	write(t, script, largeScript("first"), 0o755)
	h = newHost(t, config)
	ctx, cancel := context.WithCancel(h.ctx)
	var watching sync.WaitGroup
	watching.Go(func() { assert.NoError(t, h.Describe().Watcher.Watch(ctx, owner, func(runner.BackendNews) {})) })
	stop = func() { cancel(); watching.Wait() }
	t.Cleanup(stop)
	return h, script, stop
}

// unnamed returns the inodes of the files without a name that this process holds in h.dir.
func (h host) unnamed() (inodes []uint64) {
	descriptors, _ := filepath.Glob("/proc/self/fd/*")
	for _, path := range descriptors {
		target, _ := os.Readlink(path)
		info, err := os.Stat(path)
		if err == nil && strings.HasPrefix(target, h.dir+"/#") {
			inodes = append(inodes, info.Sys().(*syscall.Stat_t).Ino)
		}
	}
	return inodes
}

// awaitStock waits until n copies can be taken, and returns their inodes.
func (h host) awaitStock(n int) []uint64 {
	h.t.Helper()
	require.Eventually(h.t, func() bool { return h.Stocked() == n }, patience, time.Millisecond)
	return h.unnamed()
}

var runScript = runner.Template{Command: []string{"./run.sh"}}

func TestEachRunnerGetsItsOwnCopyThatWasMadeAhead(t *testing.T) {
	t.Parallel()
	h, _, stop := stocked(t)
	ahead := h.awaitStock(1)
	h.requireEmpty()
	burst := []runner.Ref{h.start(runScript), h.start(runScript), h.start(runScript)}
	_, output := h.finish(burst[0])
	assert.Equal(t, fmt.Sprintln("first", ahead[0]), output)
	for _, ref := range burst {
		h.finish(ref)
		require.NoError(t, h.Remove(h.ctx, ref))
	}

	var want, got []string
	for _, inode := range h.awaitStock(len(burst)) {
		want, got = append(want, fmt.Sprintln("first", inode)), append(got, h.output(runScript))
	}
	assert.ElementsMatch(t, want, got)

	require.NoError(t, h.Remove(h.ctx, burst[0]))
	h.awaitStock(len(burst))
	stop()
	assert.Empty(t, h.unnamed())
}

func TestACopyThatIsOlderThanTheInstallIsNotUsed(t *testing.T) {
	t.Parallel()
	h, script, _ := stocked(t)
	h.awaitStock(1)
	before, err := os.Stat(script)
	require.NoError(t, err)
	// The same file, size and modification time. The kernel's clock may take a tick to show the change.
	require.Eventually(t, func() bool {
		write(t, script, largeScript("later"), 0o755)
		after, err := os.Stat(script)
		return err == nil && !after.ModTime().Equal(before.ModTime())
	}, patience, time.Millisecond)
	require.NoError(t, os.Chtimes(script, time.Time{}, before.ModTime()))
	assert.Contains(t, h.output(runScript), "later")
}
