package e2e

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/runnerkit/runnerkit/internal/rig/testbed"
)

func TestMain(m *testing.M) {
	if order := os.Getenv(childVariable); order != "" {
		if err := runChild(order); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	// The tests mostly wait, so more run at once than there are cores, unless -parallel says otherwise.
	_ = flag.Set("test.parallel", "6")
	goleak.VerifyTestMain(withTeardown{m})
}

type withTeardown struct{ *testing.M }

func (m withTeardown) Run() int {
	code := m.M.Run()
	for _, undo := range slices.Backward(built.teardown) {
		undo()
	}
	return code
}

// built holds what is made once, for all tests.
var built = struct {
	sync.Mutex
	programs  map[string]string // by package
	image     string
	realImage string
	teardown  []func()
}{programs: map[string]string{}}

// lasting puts its cleanups off until all tests have ended. It needs the lock of built.
type lasting struct{ testing.TB }

func (lasting) Cleanup(undo func()) { built.teardown = append(built.teardown, undo) }

const (
	programInImage = "/usr/local/bin/standin"
	imageHome      = "/home/runner"
)

// program returns the path of the stand-in program, built for this machine.
func program(t testing.TB) string { return build(t, "./standin") }

// build returns the path of a main package's program, built for this machine.
func build(t testing.TB, pkg string) string { return buildIn(t, "", pkg) }

// buildIn runs the go command in tree. It builds each pkg once, whatever the tree.
func buildIn(t testing.TB, tree, pkg string) string {
	built.Lock()
	defer built.Unlock()
	if built.programs[pkg] == "" {
		dir, err := os.MkdirTemp("", "runnerkit-e2e")
		require.NoError(t, err)
		lasting{t}.Cleanup(func() { _ = os.RemoveAll(dir) })
		require.NoError(t, os.Chmod(dir, 0o755))
		path := filepath.Join(dir, filepath.Base(pkg))
		cmd := exec.Command("go", "build", "-buildvcs=false", "-race=false", "-ldflags=-s -w", "-o", path, pkg)
		cmd.Dir, cmd.Env = tree, append(os.Environ(), "CGO_ENABLED=0")
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
		built.programs[pkg] = path
	}
	return built.programs[pkg]
}

// script returns a program that plays one role of the stand-in.
func script(program, role string) []byte {
	return fmt.Appendf(nil, "#!/bin/sh\nexec '%s' %s \"$@\"\n", program, role)
}

// standInImage returns an image that is laid out as GitHub's, with the stand-in and busybox.
func standInImage(t testing.TB) string {
	built.Lock()
	defer built.Unlock()
	if built.image == "" {
		contents := testbed.RunnerLayout()
		contents.Files[programInImage] = testbed.Program(t, "./standin")
		contents.Files[imageHome+"/run.sh"] = script(programInImage, "github")
		built.image = testbed.NewRegistry(lasting{t}, testbed.RegistryConfig{}).Push(t, testbed.Name("standin"), contents)
		lasting{t}.Cleanup(func() { untag(built.image) })
	}
	return built.image
}
