//go:build linux || darwin

package main

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/internal/rig/testbed"
	"github.com/runnerkit/runnerkit/internal/rig/testbed/kubetest"
)

const asProgram = "QUICKSTART_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
	}
	os.Exit(m.Run())
}

// quickstart returns the program, and checks at the end that it left no file.
func quickstart(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	temp := t.TempDir()
	t.Cleanup(func() {
		cancel()
		left, err := os.ReadDir(temp)
		require.NoError(t, err)
		assert.Empty(t, left)
	})
	program, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append(os.Environ(), asProgram+"=1", "TMPDIR="+temp)
	return cmd
}

func finish(t *testing.T, wantCode int, args ...string) string {
	t.Helper()
	cmd := quickstart(t, args...)
	output, err := cmd.CombinedOutput()
	require.Equal(t, wantCode, cmd.ProcessState.ExitCode(), "%v\n%s", err, output)
	return string(output)
}

func TestBuiltInJobsExplainTheirFailureAndExitZero(t *testing.T) {
	t.Parallel()
	output := finish(t, 0)
	for _, want := range []string{
		"| hello from jobs-", "| step 3", "cause:     job_failed", "exit code: 3", "log tail:  this job fails on purpose",
		"scales to 0", "4 of 5 jobs succeeded; runners left: 0",
	} {
		assert.Contains(t, output, want)
	}
	assert.Equal(t, 5, strings.Count(output, " starts for job "), output)
	assert.Equal(t, 5, strings.Count(output, " is gone\n"), output)
}

func TestExitCodeSaysWhetherAGivenJobFailed(t *testing.T) {
	t.Parallel()
	assert.Contains(t, finish(t, 0, "printf unfinished", "true"), "job 1   | unfinished\n")
	output := finish(t, exitFailed, "--max", "1", "echo oops >&2; exit 3", "echo fine")
	assert.Contains(t, output, "job 1   | oops\n")
	assert.Contains(t, output, "job 2   | fine\n")
}

func TestCtrlCKillsTheJobsAndLeavesNothing(t *testing.T) {
	t.Parallel()
	const stubborn = "trap '' TERM INT; sleep 600 & echo pid $!; wait"
	cmd := quickstart(t, "--max", "1", stubborn, stubborn)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())

	var output strings.Builder
	var children []string
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		output.WriteString(lines.Text() + "\n")
		if _, pid, ok := strings.Cut(lines.Text(), "| pid "); ok {
			children = append(children, pid)
			// A terminal signals the whole process group.
			require.NoError(t, syscall.Kill(-cmd.Process.Pid, syscall.SIGINT))
		}
	}
	require.Error(t, cmd.Wait())
	assert.Equal(t, exitInterrupted, cmd.ProcessState.ExitCode(), output.String())
	assert.Contains(t, output.String(), "0 of 2 jobs succeeded; runners left: 0")
	require.Len(t, children, 1, "the job that waited never ran")
	pid, err := strconv.Atoi(children[0])
	require.NoError(t, err)
	assert.Eventually(t, func() bool { return syscall.Kill(pid, 0) != nil }, time.Minute, 20*time.Millisecond, "the job's child lives")
}

func TestClosedOutputLeavesNothing(t *testing.T) {
	t.Parallel()
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer writer.Close()
	require.NoError(t, reader.Close())
	cmd := quickstart(t, "echo unread")
	cmd.Stdout = writer
	assert.NoError(t, cmd.Run())
}

func TestMistakesOnTheCommandLineAreExplained(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"--backend vm":          "give process, docker or kubernetes",
		"--backend docker":      "needs --image",
		"--image busybox":       "needs --backend",
		"--max 0":               "at least 1",
		"true --backend docker": "put flags before",
		"--colour":              "Usage:",
	} {
		var stderr strings.Builder
		assert.Equal(t, exitUsage, run(t.Context(), strings.Fields(args), nil, &stderr), args)
		assert.Contains(t, stderr.String(), want)
	}
}

func TestRunsOnDocker(t *testing.T) {
	testbed.Docker(t)
	runInContainers(t, "docker")
}

func TestRunsOnKubernetes(t *testing.T) {
	namespace := kubetest.New(t)
	t.Setenv("KUBECONFIG", namespace.Kubeconfig(t))
	runInContainers(t, "kubernetes")
	namespace.AwaitEmpty(t)
}

func runInContainers(t *testing.T, backend string) {
	image := testbed.NewRegistry(t, testbed.RegistryConfig{}).Push(t, "quickstart", testbed.Image{})
	output := finish(t, exitFailed, "--backend", backend, "--image", image, "uname -a", "echo oops >&2; exit 3")
	for _, want := range []string{"job 1   | Linux", "cause:     job_failed", "exit code: 3", "log tail:  oops", "1 of 2 jobs succeeded; runners left: 0"} {
		assert.Contains(t, output, want)
	}
}
