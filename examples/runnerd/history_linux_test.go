package main

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/runnerkit/runnerkit/internal/rig/testbed"
	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/runner"
)

func TestJobsRunOnAFullDiskAndAreRecordedOnceItIsFreed(t *testing.T) {
	if testbed.Docker(t); os.Geteuid() != 0 { // The testbed gives root, in a mount namespace of its own.
		t.Skip("needs root, to mount a small disk")
	}
	for _, fromTheStart := range []bool{true, false} {
		t.Run("from the start: "+strconv.FormatBool(fromTheStart), func(t *testing.T) {
			s := newSite(t, briskPool)
			disk := filepath.Join(s.dir, "state")
			require.NoError(t, os.Mkdir(disk, 0o700))
			require.NoError(t, unix.Mount("tmpfs", disk, "tmpfs", 0, "size=2m,mode=0700"))
			t.Cleanup(func() { assert.NoError(t, unix.Unmount(disk, unix.MNT_DETACH)) })
			filler := filepath.Join(disk, "filler")
			fill := func() { require.ErrorIs(t, os.WriteFile(filler, make([]byte, 3<<20), 0o600), unix.ENOSPC) }
			if fromTheStart {
				fill()
			}
			d := s.start()
			if !fromTheStart {
				s.jobs()
				fill()
			}

			s.github.Queue(githubtest.Job{Labels: []string{"linux"}})
			awaitGitHub(t, s.github, func(r githubtest.Record) bool { return r.Done == 1 })
			awaitEmpty(t, d, "linux")
			eventually(t, func(t *assert.CollectT) {
				assert.Regexp(t, `The history cannot be written, though jobs still run:\n.*check the disk of `+disk, s.ask(0, "status"))
			})

			require.NoError(t, os.Remove(filler))
			eventually(t, func(t *assert.CollectT) { assert.NotContains(t, s.ask(0, "status"), "The history cannot") })
			assert.False(t, s.awaitResult(runner.ResultSucceeded).Incomplete)
			s.assertClean()
		})
	}
}
