package process_test

import (
	"os"
	"os/exec"
	"strconv"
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

// scatter leaves children in the runner's group, in another, in another session and
// orphaned there, and prints the IDs of its supervisor, itself and those four.
const scatter = `trap '' TERM HUP
sleep 900 & same=$!
group=$(bash -c 'set -m; sleep 900 >/dev/null 2>&1 & echo $!')
setsid sleep 900 & session=$!
orphan=$(setsid sh -c 'sleep 900 >/dev/null 2>&1 & echo $!')
echo $PPID $$ $same $group $session $orphan
` + awaitGo

func (h host) printedPIDs(ref runner.Ref) (pids []int) {
	for field := range strings.FieldsSeq(h.firstLine(ref)) {
		pid, err := strconv.Atoi(field)
		require.NoError(h.t, err)
		require.True(h.t, lives(pid))
		pids = append(pids, pid)
	}
	return pids
}

func lives(pid int) bool {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

func TestNoDescendantSurvives(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("needs bash, to make a process group")
	}
	for name, end := range map[string]func(h host, ref runner.Ref, supervisor int){
		"TheRunnersExit": func(h host, ref runner.Ref, _ int) {
			h.release(ref)
			h.finish(ref)
		},
		"Remove": func(h host, ref runner.Ref, _ int) { require.NoError(h.t, h.Remove(h.ctx, ref)) },
		"RemoveAfterTheSupervisorWasKilled": func(h host, ref runner.Ref, supervisor int) {
			require.NoError(h.t, syscall.Kill(supervisor, syscall.SIGKILL))
			ended, _ := h.finish(ref)
			require.NotNil(h.t, ended.Problem)
			assert.Equal(h.t, runner.CauseVanished, ended.Problem.Cause)
			assert.Nil(h.t, ended.Exit)
			require.NoError(h.t, h.Remove(h.ctx, ref))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHost(t, process.Config{})
			ref := h.start(shell(scatter))
			pids := h.printedPIDs(ref)
			require.Len(t, pids, 6)
			end(h, ref, pids[0])
			for _, pid := range pids[1:] {
				// The kernel may still be taking a killed process apart.
				assert.Eventually(t, func() bool { return !lives(pid) }, patience, 10*time.Millisecond, "%d of %d", pid, pids)
			}
		})
	}
}

func TestRunnerInheritsNoDescriptorAndNoIgnoredSignal(t *testing.T) {
	t.Parallel()
	h := newHost(t, process.Config{})
	inheritable, err := unix.Open(os.DevNull, unix.O_RDONLY, 0)
	require.NoError(t, err)
	defer unix.Close(inheritable)
	assert.Equal(t, "0\n1\n2\n", h.output(shell("ls /proc/$$/fd; true")))
	assert.Equal(t, "SigBlk:\t0000000000000000\n", h.output(runner.Template{Command: []string{"grep", "SigBlk", "/proc/self/status"}}))
	ended, _ := h.finish(h.start(shell("kill -PIPE $$")))
	assert.Equal(t, &runner.Exit{Code: 141, Signal: "SIGPIPE"}, ended.Exit)
}

// isolated reports whether the test has mounts and process IDs of its own. If not,
// it runs the test again in a child that has.
func isolated(t *testing.T) bool {
	t.Helper()
	const variable = "PROCESS_TEST_ISOLATED"
	if os.Getenv(variable) != "" {
		require.Equal(t, 1, os.Getpid())
		if err := unix.Mount("proc", "/proc", "proc", 0, ""); err != nil {
			t.Skipf("cannot mount in a namespace: %v", err)
		}
		return true
	}
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), variable+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		// With a new user namespace, no mount can propagate to the host.
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil || strings.Contains(string(output), "--- SKIP") {
		t.Skipf("this host gives no namespaces: %v\n%s", err, output)
	}
	require.NoError(t, err, "%s", output)
	return false
}

func TestRecycledProcessIDIsNeverSignalled(t *testing.T) {
	t.Parallel()
	if !isolated(t) {
		return
	}
	h := newHost(t, process.Config{})
	ref := h.start(shell("echo $PPID $$; exec sleep 900"))
	pids := h.printedPIDs(ref)
	require.NoError(t, syscall.Kill(pids[0], syscall.SIGKILL))
	var strangers []*exec.Cmd
	for _, pid := range pids {
		_, err := unix.Wait4(pid, nil, 0, nil) // As process 1, the test inherits the orphan.
		require.NoError(t, err)
	}
	h = newHost(t, process.Config{Dir: h.dir})
	for _, pid := range pids {
		strangers = append(strangers, startWithID(t, pid))
	}

	assert.Equal(t, runner.PhaseEnded, h.lookup(ref).Phase, "a stranger must not pass for the runner")
	require.NoError(t, h.Stop(h.ctx, ref, runner.StopOptions{Again: true}))
	require.NoError(t, h.Remove(h.ctx, ref))
	for _, stranger := range strangers {
		require.NoError(t, stranger.Process.Signal(syscall.SIGUSR1))
		assert.EqualError(t, stranger.Wait(), "signal: user defined signal 1", "the first signal that the stranger got")
	}
}

// startWithID starts a process that leads a group and has the given ID.
func startWithID(t *testing.T, pid int) *exec.Cmd {
	t.Helper()
	for range 20 {
		if err := os.WriteFile("/proc/sys/kernel/ns_last_pid", []byte(strconv.Itoa(pid-1)), 0); err != nil {
			t.Skipf("cannot choose a process ID: %v", err)
		}
		cmd := exec.Command("sleep", "900")
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		require.NoError(t, cmd.Start())
		if cmd.Process.Pid == pid {
			return cmd
		}
		require.NoError(t, cmd.Process.Kill())
		_ = cmd.Wait()
	}
	t.Skip("a new thread took the ID")
	return nil
}

func TestFullDiskIsNamedAndStartsResumeOnceItIsFreed(t *testing.T) {
	t.Parallel()
	if !isolated(t) {
		return
	}
	disk := t.TempDir()
	require.NoError(t, unix.Mount("tmpfs", disk, "tmpfs", 0, "size=8m,mode=0700"))
	t.Cleanup(func() { assert.NoError(t, unix.Unmount(disk, unix.MNT_DETACH)) })
	h := newHost(t, process.Config{Dir: disk, MinFreeBytes: 2 << 20})

	ref := h.start(shell("cat /dev/zero >diagnostics 2>/dev/null; kill -ABRT $$"))
	ended, _ := h.finish(ref)
	assert.Equal(t, &runner.Exit{Code: 134, Signal: "SIGABRT"}, ended.Exit, "the end is recorded on a full disk")
	require.NotNil(t, ended.Problem)
	assert.Equal(t, runner.CauseDiskFull, ended.Problem.Cause)

	for _, backend := range []host{h, newHost(t, process.Config{Dir: disk, MinFreeBytes: -1})} {
		_, err := backend.Start(h.ctx, h.spec(shell("true")))
		require.ErrorIs(t, err, runner.ErrNoCapacity)
		assert.Equal(t, runner.CauseDiskFull, runner.Diagnose(err).Cause)
	}
	require.NoError(t, h.Stop(h.ctx, ref, runner.StopOptions{}))
	require.NoError(t, h.Remove(h.ctx, ref))
	h.requireEmpty()
	assert.Equal(t, "again\n", h.output(shell("echo again")))
}

func TestRunnerWhoseDirectoryIsDeletedIsKilled(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("the supervisor looks only every ten seconds")
	}
	h := newHost(t, process.Config{})
	ref := h.start(shell("echo $PPID $$; exec sleep 900"))
	pids := h.printedPIDs(ref)
	require.NoError(t, os.RemoveAll(h.dir))
	assert.Eventually(t, func() bool { return !lives(pids[0]) && !lives(pids[1]) }, patience, 100*time.Millisecond)
}
