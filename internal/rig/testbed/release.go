package testbed

import (
	"bytes"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// release is the commit whose users every later one must keep working. .ci/run reads it from this line.
const release = "bdd8458"

// Release skips the test unless tests against the released commit were asked for.
// Otherwise it returns a new directory with that commit's files.
func Release(t testing.TB) string {
	t.Helper()
	if os.Getenv("RUNNERKIT_TEST_RELEASE") != "1" {
		t.Skip("needs git and the project's history: set RUNNERKIT_TEST_RELEASE=1")
	}
	var complaint strings.Builder
	archive := exec.Command("git", "archive", release)
	archive.Dir, archive.Stderr = Root(t), &complaint
	files, err := archive.Output()
	require.NoError(t, err, "the released commit %s cannot be read: use a clone, and in a shallow one run git fetch --unshallow\n%s", release, &complaint)

	dir := t.TempDir()
	extract := exec.Command("tar", "-x", "-C", dir)
	extract.Stdin = bytes.NewReader(files)
	output, err := extract.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return dir
}

// Root returns the directory of this module.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	require.NoError(t, err)
	return strings.TrimSpace(string(dir))
}
