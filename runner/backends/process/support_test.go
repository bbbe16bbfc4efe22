//go:build linux || darwin

package process_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/process"
)

const (
	patience = 2 * time.Minute
	// awaitGo is a shell command that waits for a file named go, which [release] makes.
	awaitGo = "until [ -e go ]; do sleep 0.05; done"
	// roleVariable turns the test binary into another process: see [play].
	roleVariable = "PROCESS_TEST_ROLE"
)

var owner = runner.Owner{Manager: "test", Pool: "pool"}

func TestMain(m *testing.M) {
	if role := os.Getenv(roleVariable); role != "" {
		if err := play(role, os.Args[1:]); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
		return
	}
	// A script's background job starts with SIGINT ignored. Children would inherit that, but do not inherit a handler.
	if signal.Ignored(os.Interrupt) {
		signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	}
	goleak.VerifyTestMain(m)
}

// play acts as another process. It prints a line for each step, and holds on until its input ends.
func play(role string, args []string) error {
	ctx, hold := context.Background(), func() { _, _ = io.Copy(io.Discard, os.Stdin) }
	switch role {
	case "manager": // DIR NAME SCRIPT
		backend, err := process.New(process.Config{Dir: args[0], MinFreeBytes: -1})
		if err != nil {
			return err
		}
		spec := runner.Spec{Ref: runner.Ref{Owner: owner, Name: args[1]}, Template: shell(args[2]), Labels: runner.Labels{Job: "inherited"}}
		if _, err := backend.Start(ctx, spec); err != nil {
			return err
		}
		fmt.Println("started")
		hold()
		return nil
	case "leader": // DIR NAME
		elector, err := process.NewElector(process.ElectorConfig{Dir: args[0]})
		if err != nil {
			return err
		}
		return elector.Lead(ctx, args[1], func(context.Context) {
			fmt.Println("leading")
			hold()
		})
	default:
		return fmt.Errorf("unknown role %q", role)
	}
}

// cast starts [play] in a process group of its own, and waits for it to print want.
func cast(t *testing.T, want, role string, args ...string) *exec.Cmd {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), self, args...)
	cmd.Env = append(os.Environ(), roleVariable+"="+role)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	_, err = cmd.StdinPipe()
	require.NoError(t, err)
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	line, _ := bufio.NewReader(output).ReadString('\n')
	require.Equal(t, want+"\n", line)
	return cmd
}

func shell(script string) runner.Template {
	return runner.Template{Command: []string{"/bin/sh", "-c", script}}
}

// host is a Backend with what tests ask of it.
type host struct {
	*process.Backend
	t   *testing.T
	ctx context.Context
	dir string
}

func newHost(t *testing.T, config process.Config) host {
	t.Helper()
	if config.Dir == "" {
		config.Dir = filepath.Join(t.TempDir(), "runners")
	}
	if config.MinFreeBytes == 0 {
		config.MinFreeBytes = -1
	}
	backend, err := process.New(config)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	return host{backend, t, ctx, config.Dir}
}

// spec names a runner, which is removed when the test ends.
func (h host) spec(template runner.Template) runner.Spec {
	ref := runner.Ref{Owner: owner, Name: owner.NewName()}
	h.t.Cleanup(func() { assert.NoError(h.t, h.Remove(h.ctx, ref)) })
	return runner.Spec{Ref: ref, Template: template}
}

func (h host) start(template runner.Template) runner.Ref {
	h.t.Helper()
	spec := h.spec(template)
	_, err := h.Start(h.ctx, spec)
	require.NoError(h.t, err)
	return spec.Ref
}

func (h host) lookup(ref runner.Ref) runner.Instance {
	h.t.Helper()
	instance, err := h.Lookup(h.ctx, ref)
	require.NoError(h.t, err)
	return instance
}

func (h host) open(ref runner.Ref, opts runner.LogOptions) io.Reader {
	h.t.Helper()
	stream, err := h.Describe().Logs.Log(h.ctx, ref, opts)
	require.NoError(h.t, err)
	h.t.Cleanup(func() { stream.Close() })
	return stream
}

func (h host) log(ref runner.Ref, opts runner.LogOptions) string {
	h.t.Helper()
	text, err := io.ReadAll(h.open(ref, opts))
	require.NoError(h.t, err)
	return string(text)
}

// firstLine waits for the runner to print a line.
func (h host) firstLine(ref runner.Ref) string {
	h.t.Helper()
	line, err := bufio.NewReader(h.open(ref, runner.LogOptions{Follow: true})).ReadString('\n')
	require.NoError(h.t, err)
	return strings.TrimSpace(line)
}

// finish waits for the runner's end, and returns it with the log.
func (h host) finish(ref runner.Ref) (runner.Instance, string) {
	h.t.Helper()
	output := h.log(ref, runner.LogOptions{Follow: true})
	instance := h.lookup(ref)
	require.Equal(h.t, runner.PhaseEnded, instance.Phase)
	return instance, output
}

// output runs a runner that must succeed, and returns its log.
func (h host) output(template runner.Template) string {
	h.t.Helper()
	instance, output := h.finish(h.start(template))
	require.Equal(h.t, &runner.Exit{}, instance.Exit, "%v\n%s", instance.Problem, output)
	return output
}

func (h host) path(ref runner.Ref, name string) string { return filepath.Join(h.dir, ref.Name, name) }

// release lets a runner past [awaitGo].
func (h host) release(ref runner.Ref) { write(h.t, h.path(ref, "work/go"), "", 0o644) }

func (h host) requireEmpty() {
	h.t.Helper()
	entries, err := os.ReadDir(h.dir)
	require.NoError(h.t, err)
	require.Empty(h.t, entries)
}

func write(t *testing.T, path, content string, mode os.FileMode) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(content), mode))
}

func receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(patience):
		require.FailNow(t, "nothing came")
		panic("unreachable")
	}
}
