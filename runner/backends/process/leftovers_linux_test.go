package process_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/process"
)

func TestRemoveDeletesNothingBehindAMount(t *testing.T) {
	t.Parallel()
	if !isolated(t) {
		return
	}
	for _, place := range []string{"work/deep/data", "work", "beside", "."} {
		h, data := newHost(t, process.Config{}), t.TempDir()
		write(t, filepath.Join(data, "work/precious"), "", 0o644)
		ref := h.start(shell("mkdir -p deep/data ../beside; touch deep/own").Merge(runner.Template{Files: []runner.File{{Path: "key"}}}))
		h.finish(ref)
		require.NoError(t, unix.Mount(data, h.path(ref, place), "", unix.MS_BIND, ""))

		left := runner.Diagnose(h.Remove(h.ctx, ref))
		require.FileExists(t, filepath.Join(data, "work/precious"), place)
		require.NotNil(t, left, place)
		assert.Equal(t, runner.CauseLeftBehind, left.Cause)
		assert.Contains(t, left.Message, h.path(ref, place))
		if place == "." {
			require.NoError(t, unix.Unmount(h.path(ref, place), 0))
			continue
		}
		aside := h.path(ref, "") + ".leftover"
		assert.NoFileExists(t, aside+"/files/key")
		instances, err := h.List(h.ctx, owner)
		require.NoError(t, err)
		assert.Empty(t, instances)
		require.FileExists(t, filepath.Join(data, "work/precious"), "after another try")

		require.NoError(t, unix.Unmount(filepath.Join(aside, place), 0))
		_, err = newHost(t, process.Config{Dir: h.dir}).List(h.ctx, owner)
		require.NoError(t, err)
		h.requireEmpty()
	}
}

func TestRemoveDeletesNothingBehindALinkInPlaceOfTheInstance(t *testing.T) {
	t.Parallel()
	h, data := newHost(t, process.Config{}), t.TempDir()
	write(t, filepath.Join(data, "work/precious"), "", 0o644)
	ref := h.start(shell("true"))
	h.finish(ref)
	require.NoError(t, os.RemoveAll(h.path(ref, "")))
	require.NoError(t, os.Symlink(data, h.path(ref, "")))
	require.NoError(t, h.Remove(h.ctx, ref))
	assert.FileExists(t, filepath.Join(data, "work/precious"))
	h.requireEmpty()
}

// unprivileged reports whether the test is in a process of its own, and has no right
// to ignore a file's mode. If not, it runs the test again in such a child.
func unprivileged(t *testing.T) bool {
	t.Helper()
	const variable = "PROCESS_TEST_UNPRIVILEGED"
	if os.Getenv(variable) != "" {
		return true
	}
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), variable+"=1")
	if os.Geteuid() == 0 {
		cmd.Dir, cmd.Env = "/", append(cmd.Env, "TMPDIR=/tmp", "GOTMPDIR=")
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	}
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	if strings.Contains(string(output), "--- SKIP") {
		t.Skipf("%s", output)
	}
	return false
}

func TestRemoveClearsATreeDeeperThanTheLimitOnOpenFiles(t *testing.T) {
	t.Parallel()
	if !unprivileged(t) {
		return
	}
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 64, Max: 64}))
	h := newHost(t, process.Config{})
	ref := h.start(shell("mkdir -p " + strings.Repeat("d/", 1500) + " && chmod 0 d/d/d && chmod 444 d/d"))
	ended, _ := h.finish(ref)
	require.Equal(t, &runner.Exit{}, ended.Exit)
	require.NoError(t, h.Remove(h.ctx, ref))
	h.requireEmpty()
}

func TestAJobThatDamagesItsDirectoryCostsAtMostItsRunner(t *testing.T) {
	t.Parallel()
	if !unprivileged(t) {
		return
	}
	for script, readable := range map[string]bool{
		"chmod -R 644 ..": true, "chmod 0 ../* ..": true, "chmod 0 ../..": true,
		"rm ../instance.json; mkdir ../instance.json":             false,
		"rm ../lock ../state.jsonl; mkdir ../lock ../state.jsonl": false,
	} {
		h := newHost(t, process.Config{})
		healthy := h.start(shell(awaitGo))
		signals := filepath.Join(t.TempDir(), "fifo")
		require.NoError(t, unix.Mkfifo(signals, 0o600))
		damaged := h.start(shell(": <" + signals + "; " + script + "; echo >" + signals + ".done; exec sleep 900"))
		require.NoError(t, os.WriteFile(signals, nil, 0))
		require.EventuallyWithT(t, func(t *assert.CollectT) { assert.FileExists(t, signals+".done") }, patience, 10*time.Millisecond)

		instances, err := h.List(h.ctx, owner)
		require.NoError(t, err, script)
		require.Len(t, instances, 2)
		for _, instance := range instances {
			assert.Equal(t, runner.PhaseRunning, instance.Phase, script)
			assert.Equal(t, readable || instance.Name == healthy.Name, instance.Problem == nil, script)
		}
		require.NoError(t, h.Remove(h.ctx, damaged), script)
		require.NoError(t, h.Remove(h.ctx, healthy))
		h.requireEmpty()
	}
}
