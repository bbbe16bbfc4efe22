//go:build linux || darwin

package process_test

import (
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/process"
)

// failures returns the cause of each failed check, by its name.
func (h host) failures(template runner.Template) map[string]runner.Cause {
	failed := map[string]runner.Cause{}
	for _, check := range h.Describe().Checker.Check(h.ctx, h.spec(template)) {
		if check.Problem != nil {
			assert.NotEmpty(h.t, check.Problem.Hint)
			failed[check.Name] = check.Problem.Cause
		}
	}
	return failed
}

func TestCommandThatIsMissingIsRefusedAndLeavesNothing(t *testing.T) {
	t.Parallel()
	install := t.TempDir()
	write(t, filepath.Join(install, "plain"), "", 0o644)
	h := newHost(t, process.Config{Install: install})
	for _, command := range [][]string{nil, {"no-such-program"}, {"./run.sh"}, {"./plain"}, {"/"}, {"echo hello"}} {
		template := runner.Template{Command: command}
		_, err := h.Start(h.ctx, h.spec(template))
		require.ErrorIs(t, err, runner.ErrInvalid, command)
		assert.Equal(t, runner.CauseBadCommand, runner.Diagnose(err).Cause, command)
		assert.Equal(t, map[string]runner.Cause{"the command can be run": runner.CauseBadCommand}, h.failures(template))
		h.requireEmpty()
	}
}

func TestScriptThatCannotRunIsABadCommand(t *testing.T) {
	t.Parallel()
	for _, script := range []string{"#!/no/such/interpreter\n", "echo no first line\n"} {
		install := t.TempDir()
		write(t, filepath.Join(install, "run"), script, 0o755)
		h := newHost(t, process.Config{Install: install})
		ended, _ := h.finish(h.start(runner.Template{Command: []string{"./run"}}))
		require.NotNil(t, ended.Problem)
		assert.Equal(t, runner.CauseBadCommand, ended.Problem.Cause)
		assert.Nil(t, ended.Exit)
	}
}

func TestProgramForAnotherMachineIsNamed(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" || runtime.GOARCH == "s390x" {
		t.Skip("needs a Linux host that is not s390x")
	}
	install := t.TempDir()
	// An ELF header for s390x, too incomplete for an emulator to claim.
	write(t, filepath.Join(install, "agent"), "\x7fELF"+strings.Repeat("\x00", 14)+"\x00\x16"+strings.Repeat("\x00", 44), 0o755)
	h, template := newHost(t, process.Config{Install: install}), runner.Template{Command: []string{"./agent"}}
	assert.Equal(t, map[string]runner.Cause{"the command can be run": runner.CauseWrongArchitecture}, h.failures(template))
	ended, _ := h.finish(h.start(template))
	require.NotNil(t, ended.Problem)
	assert.Equal(t, runner.CauseWrongArchitecture, ended.Problem.Cause)
	assert.Contains(t, ended.Problem.Message, "built for s390x")
	assert.Equal(t, "s390x", ended.Facts.ImageArchitecture)
	assert.Equal(t, runtime.GOARCH, ended.Facts.HostArchitecture)
}

func TestFactsGiveTheMemoryPeakOfAChild(t *testing.T) {
	t.Parallel()
	const buffer = 96 << 20
	h := newHost(t, process.Config{})
	ended, _ := h.finish(h.start(shell("dd if=/dev/zero of=/dev/null bs=98304k count=1; true")))
	assert.GreaterOrEqual(t, ended.Facts.MemoryPeak, int64(buffer))
	assert.Less(t, ended.Facts.MemoryPeak, int64(2*buffer))
	assert.NotEmpty(t, ended.Facts.Host)
	assert.Nil(t, ended.Facts.OOMKilled, "the backend cannot tell")
}

func TestNothingStartsUnderTheFreeSpaceFloor(t *testing.T) {
	t.Parallel()
	h := newHost(t, process.Config{MinFreeBytes: math.MaxInt64})
	_, err := h.Start(h.ctx, h.spec(shell("true")))
	require.ErrorIs(t, err, runner.ErrNoCapacity)
	assert.Equal(t, runner.CauseDiskFull, runner.Diagnose(err).Cause)
	assert.ErrorContains(t, err, "under the floor")
	h.requireEmpty()
}

func TestCheckFindsEveryFaultAndMakesNoDirectory(t *testing.T) {
	t.Parallel()
	parent := t.TempDir()
	h := newHost(t, process.Config{
		Dir: filepath.Join(parent, "a/b"), Install: filepath.Join(parent, "absent"), User: "no-such-account", MinFreeBytes: math.MaxInt64,
	})
	assert.Equal(t, map[string]runner.Cause{
		"the template suits a process":    runner.CauseInvalidSpec,
		"the disk has room":               runner.CauseDiskFull,
		"runners can be given their user": runner.CauseInvalidSpec,
		"the install can be read":         runner.CauseInvalidSpec,
		"the command can be run":          runner.CauseBadCommand,
	}, h.failures(runner.Template{Command: []string{"./run.sh"}, Setup: []runner.Container{{Name: "copy"}}}))
	entries, err := os.ReadDir(parent)
	require.NoError(t, err)
	assert.Empty(t, entries)
}

func TestTemplateThatNoProcessCanRunIsRefusedByField(t *testing.T) {
	t.Parallel()
	h := newHost(t, process.Config{})
	template := runner.Template{
		Command: []string{"true"}, Args: []string{"a\x00"},
		Secrets: map[string]registration.Secret{"KEY": registration.NewSecret("hidden\x00")},
		Setup:   []runner.Container{{}}, Sidecars: []runner.Container{{}},
		Files: []runner.File{{Path: "fine"}, {Path: "/etc/motd"}, {Path: "a/../../b"}},
		Volumes: []runner.Volume{
			{Name: "a", Path: "a"}, {Name: "b", Path: "a/b"}, {Name: "c", Path: "/c"}, {Name: "d", Path: "."}, {Name: "../e"},
		},
	}
	err := h.Describe().Validator.ValidateTemplate(template)
	assert.Equal(t, []string{
		"Setup", "Sidecars", "Files[1].Path", "Files[2].Path",
		"Volumes[1].Path", "Volumes[2].Path", "Volumes[3].Path", "Volumes[4].Name", "Args", "Secrets[KEY]",
	}, faultyFields(err))
	assert.NotContains(t, err.Error(), "hidden")
	_, err = h.Start(h.ctx, h.spec(template))
	assert.ErrorIs(t, err, runner.ErrInvalid)
	assert.NoDirExists(t, h.dir)
}
