package testbed

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/stretchr/testify/require"
)

// Image describes an image for [Registry.Push]. The zero value has busybox's
// commands in /bin, and a /tmp.
type Image struct {
	// Entrypoint and Cmd are as in a Dockerfile. With neither, Cmd is "sh".
	Entrypoint, Cmd []string
	// WorkDir is the working directory.
	WorkDir string
	// User is numeric, such as "1001" or "1001:1001". Empty means root.
	User string
	// Env holds NAME=value pairs, beside PATH.
	Env []string
	// Files maps absolute paths to contents. Anyone may read and run each.
	Files map[string][]byte
	// Dirs are directories that anyone may write to.
	Dirs []string
	// Links maps absolute paths to the targets of symbolic links.
	Links map[string]string
	// Programs are paths on this machine, which are copied with their shared libraries.
	Programs []string
	// WrongArchitecture marks the image as one for [ForeignArchitecture], and
	// makes its busybox one that no kernel or emulator runs.
	WrongArchitecture bool

	// layers lie between busybox and Files.
	layers []v1.Layer
	// varRunLink makes /var/run a link to /run, as it is in every distribution.
	varRunLink bool
}

// ForeignArchitecture returns an architecture other than this machine's.
func ForeignArchitecture() string {
	if runtime.GOARCH == "arm64" {
		return "amd64"
	}
	return "arm64"
}

// programs maps each package's path to a function that builds it once.
var programs sync.Map

// Program returns the Go main package pkg as a static program for Linux, for
// [Image.Files]. It is built once in a process.
func Program(t testing.TB, pkg string) []byte {
	t.Helper()
	build, _ := programs.LoadOrStore(pkg, sync.OnceValues(func() ([]byte, error) { return buildProgram(pkg) }))
	program, err := build.(func() ([]byte, error))()
	require.NoError(t, err)
	return program
}

func buildProgram(pkg string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "testbed")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	program := filepath.Join(dir, "program")
	cmd := exec.Command("go", "build", "-buildvcs=false", "-race=false", "-ldflags=-s -w", "-o", program, pkg)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux")
	if output, err := cmd.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("build %s: %w\n%s", pkg, err, output)
	}
	return os.ReadFile(program)
}

func (i Image) build() (v1.Image, error) {
	architecture, base := runtime.GOARCH, nativeBusybox
	if i.WrongArchitecture {
		architecture, base = ForeignArchitecture(), foreignBusybox
	}
	if len(i.Entrypoint)+len(i.Cmd) == 0 {
		i.Cmd = []string{"sh"}
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: i.Entrypoint, Cmd: i.Cmd, WorkingDir: i.WorkDir, User: i.User,
			Env: append([]string{"PATH=/usr/local/bin:/usr/bin:/bin"}, i.Env...),
		},
	})
	if err != nil {
		return nil, err
	}
	busybox, err := base()
	if err != nil {
		return nil, err
	}
	var own archive
	for _, dir := range i.Dirs {
		own.dir(dir, 0o777)
	}
	for _, link := range slices.Sorted(maps.Keys(i.Links)) {
		own.dir(path.Dir(link), 0o755)
		own = append(own, entry{header: tar.Header{Typeflag: tar.TypeSymlink, Name: link[1:], Linkname: i.Links[link], Mode: 0o777}})
	}
	if err := own.programs(i.Programs...); err != nil {
		return nil, err
	}
	for _, file := range slices.Sorted(maps.Keys(i.Files)) {
		own.file(file, i.Files[file])
	}
	if i.varRunLink {
		own.dir("/run", 0o755)
		own.dir("/var", 0o755)
		own = append(own, entry{header: tar.Header{Typeflag: tar.TypeSymlink, Name: "var/run", Linkname: "/run", Mode: 0o777}})
	}
	layers := append([]v1.Layer{busybox}, i.layers...)
	if len(own) == 0 {
		return mutate.AppendLayers(image, layers...)
	}
	top, err := own.layer()
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, append(layers, top)...)
}

var (
	nativeBusybox  = sync.OnceValues(func() (v1.Layer, error) { return busyboxLayer(false) })
	foreignBusybox = sync.OnceValues(func() (v1.Layer, error) { return busyboxLayer(true) })
)

func busyboxLayer(foreign bool) (v1.Layer, error) {
	file := cmp.Or(os.Getenv("TESTBED_BUSYBOX"), "/bin/busybox")
	program, readErr := os.ReadFile(file)
	commands, listErr := exec.Command(file, "--list").Output()
	if err := errors.Join(readErr, listErr); err != nil {
		return nil, fmt.Errorf("install a static busybox, or name one in TESTBED_BUSYBOX: %w", err)
	}
	if foreign {
		const machineOffset = 18
		binary.LittleEndian.PutUint16(program[machineOffset:], uint16(elf.EM_VAX))
	}
	var root archive
	root.dir("/tmp", 0o1777)
	root.file("/bin/busybox", program)
	for _, command := range strings.Fields(string(commands)) {
		if command != "busybox" {
			root = append(root, entry{header: tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + command, Linkname: "busybox", Mode: 0o777}})
		}
	}
	return root.layer()
}

type entry struct {
	header  tar.Header
	content []byte
}

// archive is the content of a layer, with each directory before what it holds.
type archive []entry

func (a *archive) dir(dir string, mode int64) {
	name := strings.TrimPrefix(dir, "/") + "/"
	if dir == "/" || dir == "." || slices.ContainsFunc(*a, func(e entry) bool { return e.header.Name == name }) {
		return
	}
	if dir == "/tmp" {
		mode = 0o1777
	}
	a.dir(path.Dir(dir), 0o755)
	*a = append(*a, entry{header: tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: mode}})
}

func (a *archive) file(file string, content []byte) {
	a.dir(path.Dir(file), 0o755)
	*a = append(*a, entry{tar.Header{Name: strings.TrimPrefix(file, "/"), Mode: 0o755, Size: int64(len(content))}, content})
}

func (a archive) layer() (v1.Layer, error) {
	var packed bytes.Buffer
	// Layers only cross loopback, where compression costs more than it saves.
	zipper, err := gzip.NewWriterLevel(&packed, gzip.NoCompression)
	if err != nil {
		return nil, err
	}
	w := tar.NewWriter(zipper)
	for _, e := range a {
		if err := w.WriteHeader(&e.header); err != nil {
			return nil, err
		}
		if _, err := w.Write(e.content); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(w.Close(), zipper.Close()); err != nil {
		return nil, err
	}
	return tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed.Bytes())), nil })
}
