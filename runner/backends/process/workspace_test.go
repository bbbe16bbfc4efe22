//go:build linux || darwin

package process_test

import (
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/process"
)

func TestEachRunnerWorksInItsOwnCopyOfTheInstall(t *testing.T) {
	t.Parallel()
	install := t.TempDir()
	write(t, filepath.Join(install, "bin/run.sh"), "#!/bin/sh\ncat state; echo \"$@\"; echo used >state\n", 0o755)
	write(t, filepath.Join(install, "state"), "pristine\n", 0o644)
	require.NoError(t, os.Symlink("bin/run.sh", filepath.Join(install, "run.sh")))
	h := newHost(t, process.Config{Install: install})
	template := runner.Template{Image: "ignored", HostCommand: []string{"./run.sh", "a"}, Args: []string{"b"}}
	for range 2 {
		assert.Equal(t, "pristine\na b\n", h.output(template))
	}
	template.Command = []string{"/only/in/the/image"}
	assert.Equal(t, "pristine\na b\n", h.output(template), "HostCommand stands in for Command")
	assert.Equal(t, "b\n", h.output(template.Merge(runner.Template{Command: []string{"echo"}})), "a later layer's Command wins")
}

func TestOnlyAMinimalEnvironmentIsInherited(t *testing.T) {
	t.Setenv("ADMIN_TOKEN", "for the manager alone")
	t.Setenv("TZ", "Europe/London")
	h := newHost(t, process.Config{})
	ref := h.start(runner.Template{Command: []string{"env"}, Env: map[string]string{"OWN": "1"}})
	_, output := h.finish(ref)
	lines := strings.Split(strings.TrimSpace(output), "\n")
	assert.Subset(t, lines, []string{"OWN=1", "TZ=Europe/London", "HOME=" + h.path(ref, "work"), "TMPDIR=" + h.path(ref, "tmp")})
	allowed := strings.Fields("OWN PATH HOME TMPDIR LANG LC_ALL TZ USER LOGNAME RUNNERKIT_NAME RUNNERKIT_FILES")
	for _, line := range lines {
		name, _, _ := strings.Cut(line, "=")
		assert.Contains(t, allowed, name)
	}
}

func TestSecretVariablesNeverReachTheDisk(t *testing.T) {
	t.Parallel()
	const token = "t0ken-\xff-not-utf8"
	h := newHost(t, process.Config{})
	secrets := runner.Template{Secrets: map[string]registration.Secret{"TOKEN": registration.NewSecret(token)}}
	assert.Equal(t, "is [redacted]\n", h.output(shell(`echo "is $TOKEN"`).Merge(secrets)))
	require.NoError(t, filepath.WalkDir(h.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		text, err := os.ReadFile(path)
		assert.NotContains(t, string(text), "t0ken", path)
		return err
	}))
}

func TestOnlyCacheVolumesOutliveARunner(t *testing.T) {
	t.Parallel()
	h := newHost(t, process.Config{})
	template := shell("echo x >>scratch/f; echo y >>deep/cache/f; cat scratch/f deep/cache/f")
	template.Volumes = []runner.Volume{{Name: "scratch", Path: "scratch"}, {Name: "cache", Path: "deep/cache", Cache: true}}
	first := h.start(template)
	h.finish(first)
	require.NoError(t, h.Remove(h.ctx, first))
	assert.Equal(t, "x\ny\ny\n", h.output(template))
}

func TestRemoveClearsReadOnlyDirectoriesAndFollowsNoLink(t *testing.T) {
	t.Parallel()
	h, outside := newHost(t, process.Config{}), t.TempDir()
	write(t, filepath.Join(outside, "kept"), "", 0o644)
	ref := h.start(shell(`mkdir -p a/b && ln -s "$0" a/link && chmod 0 a/b a`).Merge(runner.Template{Args: []string{outside}}))
	ended, _ := h.finish(ref)
	require.Equal(t, &runner.Exit{}, ended.Exit)
	require.NoError(t, h.Remove(h.ctx, ref))
	h.requireEmpty()
	assert.FileExists(t, filepath.Join(outside, "kept"))
}

func TestDirThatOthersCanWriteToIsRefused(t *testing.T) {
	t.Parallel()
	h := newHost(t, process.Config{Dir: t.TempDir()})
	require.NoError(t, os.Chmod(h.dir, 0o777))
	_, err := h.Start(h.ctx, h.spec(shell("true")))
	assert.ErrorIs(t, err, runner.ErrInvalid)
	_, err = h.List(h.ctx, owner)
	assert.ErrorContains(t, err, "other users can write")
}

func TestNameThatLeavesDirIsRefused(t *testing.T) {
	t.Parallel()
	h := newHost(t, process.Config{})
	write(t, filepath.Join(h.dir, "../beside/kept"), "", 0o644)
	ref := runner.Ref{Owner: owner, Name: "../beside"}
	_, err := h.Start(h.ctx, runner.Spec{Ref: ref, Template: shell("true")})
	assert.ErrorIs(t, err, runner.ErrInvalid)
	assert.NoError(t, h.Remove(h.ctx, ref))
	assert.FileExists(t, h.path(ref, "kept"))
}

func TestRunsAsAnotherUser(t *testing.T) {
	t.Parallel()
	if nobody, err := user.Lookup("nobody"); err != nil || nobody.Uid == strconv.Itoa(os.Geteuid()) {
		t.Skip("needs an account called nobody that is not the test's own")
	}
	dir, err := os.MkdirTemp("/tmp", "runnerkit-test-") // Another user cannot enter t.TempDir.
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	require.NoError(t, os.Chmod(dir, 0o755))
	require.NoError(t, os.Mkdir(filepath.Join(dir, "runners"), 0o711)) // As an earlier release made it.
	write(t, filepath.Join(dir, "install/private"), "copied\n", 0o600)
	h := newHost(t, process.Config{Dir: filepath.Join(dir, "runners"), Install: filepath.Join(dir, "install"), User: "nobody"})
	template := shell(`set -e; id -un; echo $USER; cat private "$RUNNERKIT_FILES/given"; touch new "$TMPDIR/new" cache/new
		ls .. ../.. >/dev/null # GitHub's runner lists every directory above its own.
		for own in ../instance.json ../state.jsonl ../log.0 ../control ../lock; do if [ -r $own ] || [ -w $own ]; then echo "reaches $own"; fi; done`)
	template.Files = []runner.File{{Path: "given", Content: "given\n"}}
	template.Volumes = []runner.Volume{{Name: "cache", Path: "cache", Cache: true}}
	if os.Geteuid() != 0 {
		_, err := h.Start(h.ctx, h.spec(template))
		assert.ErrorContains(t, err, "only root")
		return
	}
	assert.Equal(t, "nobody\nnobody\ncopied\ngiven\n", h.output(template))
}

// A job can open its instance's directory, since GitHub's runner must list it.
func TestALockOnTheInstancesDirectoryDoesNotBlockItsRemoval(t *testing.T) {
	t.Parallel()
	h := newHost(t, process.Config{})
	ref := h.start(shell(awaitGo))
	dir, err := os.Open(h.path(ref, ""))
	require.NoError(t, err)
	defer dir.Close()
	require.NoError(t, syscall.Flock(int(dir.Fd()), syscall.LOCK_EX))
	require.NoError(t, h.Remove(h.ctx, ref))
	h.requireEmpty()
}

func TestCheckNamesAnAncestorThatTheUserCannotList(t *testing.T) {
	t.Parallel()
	if _, err := user.Lookup("nobody"); err != nil || os.Geteuid() != 0 {
		t.Skip("needs root, and an account called nobody")
	}
	dir, err := os.MkdirTemp("/tmp", "runnerkit-test-")
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	require.NoError(t, os.Chmod(dir, 0o711))
	h := newHost(t, process.Config{Dir: filepath.Join(dir, "new/runners"), User: "nobody"})
	problems := func() (found []string) {
		for _, check := range h.Describe().Checker.Check(h.ctx, h.spec(shell("true"))) {
			if check.Problem != nil {
				found = append(found, check.Problem.Message)
			}
		}
		return found
	}
	assert.Equal(t, []string{"check Dir: the user nobody cannot list " + dir}, problems())
	require.NoError(t, os.Chmod(dir, 0o755))
	assert.Empty(t, problems())
}
