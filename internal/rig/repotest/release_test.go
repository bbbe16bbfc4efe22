package repotest

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/internal/rig/testbed"
)

func TestTheReleasedExamplesPassOnTodaysLibrary(t *testing.T) {
	tree := testbed.Release(t)
	t.Parallel()
	// Of the release there stay the examples, and the internal packages that have since moved.
	library := []string{"providers", "registration", "runner", "scaling"}
	internal, err := fs.Glob(os.DirFS(root), "internal/*")
	require.NoError(t, err)
	for _, dir := range append(library, internal...) {
		require.NoError(t, os.RemoveAll(filepath.Join(tree, dir)))
		require.NoError(t, os.CopyFS(filepath.Join(tree, dir), os.DirFS(filepath.Join(root, dir))))
	}
	for _, file := range []string{"go.mod", "go.sum"} {
		text, err := os.ReadFile(filepath.Join(root, file))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(tree, file), text, 0o600))
	}

	// The tests that need an engine are left out: today's cover the backends.
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "RUNNERKIT_TEST_") })
	cmd := exec.CommandContext(t.Context(), "go", "test", "-buildvcs=false", "-race=false", "-vet=off", "-count=1", "./examples/...")
	cmd.Dir, cmd.Env = tree, append(env, "CGO_ENABLED=0")
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.Regexp(t, `ok\s+\S+/examples/runnerd`, string(output))
}
