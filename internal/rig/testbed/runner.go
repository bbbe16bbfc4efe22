package testbed

import (
	"archive/tar"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/stretchr/testify/require"
)

const (
	runnerVariable = "RUNNERKIT_TEST_RUNNER"
	runnerHome     = "/home/runner"
	runnerUID      = 1001
)

// Runner returns the directory of a release of GitHub's runner, or skips the test if
// none was named. The runner writes beside its files, so run only a copy.
func Runner(t testing.TB) string {
	t.Helper()
	dir := os.Getenv(runnerVariable)
	if dir == "" {
		t.Skipf("needs GitHub's runner: set %s to the directory of its run.sh", runnerVariable)
	}
	require.FileExists(t, filepath.Join(dir, "run.sh"))
	return dir
}

// RunnerLayout returns an image that is laid out as ghcr.io/actions/actions-runner,
// with its user, groups, variables and /var/run, but without the runner.
func RunnerLayout() Image {
	return Image{
		WorkDir: runnerHome, User: "runner", Dirs: []string{runnerHome},
		Env: []string{"RUNNER_MANUALLY_TRAP_SIG=1", "ACTIONS_RUNNER_PRINT_LOG_TO_STDOUT=1", "ImageOS=ubuntu24"},
		Files: map[string][]byte{
			"/etc/passwd": []byte("root:x:0:0::/:/bin/sh\nrunner:x:1001:1001::" + runnerHome + ":/bin/sh\n"),
			"/etc/group":  []byte("root:x:0:\nrunner:x:1001:\ndocker:x:123:runner\n"),
		},
		varRunLink: true,
	}
}

// RunnerImage returns [RunnerLayout] with the release of [Runner] in /home/runner,
// and with this machine's bash and libraries.
func RunnerImage(t testing.TB) Image {
	t.Helper()
	Runner(t)
	layer, err := runnerLayer()
	require.NoError(t, err)
	image := RunnerLayout()
	image.layers = []v1.Layer{layer}
	return image
}

var runnerLayer = sync.OnceValues(func() (v1.Layer, error) {
	var root archive
	release := os.Getenv(runnerVariable)
	if err := root.tree(runnerHome, release, runnerUID); err != nil {
		return nil, err
	}
	// .NET loads these by name, so that no program lists them.
	loaded, err := systemLibraries(`libicu(uc|i18n)\.so\.\d+|libssl\.so\.3|libz\.so\.1|lib(dl|pthread|rt)\.so\.\d`)
	if err != nil {
		return nil, err
	}
	if err := root.programs(append(loaded, "/bin/bash")...); err != nil {
		return nil, err
	}
	return root.layer()
})

// systemLibraries returns the paths of the shared libraries whose names match.
func systemLibraries(pattern string) (paths []string, err error) {
	listing, err := exec.Command("/sbin/ldconfig", "-p").Output()
	if err != nil {
		return nil, fmt.Errorf("list the system's libraries: %w", err)
	}
	for _, match := range regexp.MustCompile(`(?m)=> (\S+/(?:`+pattern+`))$`).FindAllSubmatch(listing, -1) {
		paths = append(paths, string(match[1]))
	}
	return paths, nil
}

var neededLibrary = regexp.MustCompile(`(/\S+) \(0x`)

// programs adds files of this machine at their own paths, with the shared libraries that they need.
func (a *archive) programs(files ...string) error {
	all := slices.Clone(files)
	for _, file := range files {
		needs, _ := exec.Command("ldd", file).Output() // It fails for a static program, which needs none.
		for _, match := range neededLibrary.FindAllSubmatch(needs, -1) {
			all = append(all, string(match[1]))
		}
	}
	slices.Sort(all)
	for _, file := range slices.Compact(all) {
		content, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		a.file(file, content)
	}
	return nil
}

// tree adds a copy of the directory source as dir, which belongs to the user and group id.
func (a *archive) tree(dir, source string, id int) error {
	a.dir(path.Dir(dir), 0o755)
	files := os.DirFS(source)
	return fs.WalkDir(files, ".", func(name string, found fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		e := entry{header: tar.Header{Name: strings.TrimPrefix(path.Join(dir, name), "/"), Mode: 0o755, Uid: id, Gid: id}}
		switch found.Type() {
		case fs.ModeDir:
			e.header.Typeflag, e.header.Name = tar.TypeDir, e.header.Name+"/"
		case fs.ModeSymlink:
			e.header.Typeflag = tar.TypeSymlink
			e.header.Linkname, err = fs.ReadLink(files, name)
		default:
			e.content, err = fs.ReadFile(files, name)
			e.header.Size = int64(len(e.content))
		}
		*a = append(*a, e)
		return err
	})
}
