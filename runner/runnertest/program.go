package runnertest

import (
	"context"
	"io"
	"io/fs"
	"net"
	"slices"

	"github.com/runnerkit/runnerkit/internal/rig/fakecore"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
)

// Program plays the command of a fake [Backend]'s instances. The Provider of
// package fake is one, and [Func] makes one from a function.
type Program interface {
	// Launch begins to play spec, or returns nils if that is not its own. The
	// program writes to output, and calls exit if it ends by itself. The backend
	// calls signal for each SIGTERM, and kill at most once. None of them may block.
	Launch(spec runner.Spec, output io.Writer, exit func(code int)) (signal func(), kill func(by fault.Killer))
}

// Func is a [Program] that plays every spec, each on a goroutine of its own, and
// returns its exit code. It must return once ctx has ended: it has been killed.
type Func func(ctx context.Context, p *Process) (code int)

// Launch implements [Program].
func (f Func) Launch(spec runner.Spec, output io.Writer, exit func(code int)) (signal func(), kill func(by fault.Killer)) {
	return f.launch(spec, output, newListener(""), exit)
}

func (f Func) launch(spec runner.Spec, output io.Writer, port *listener, exit func(code int)) (signal func(), kill func(by fault.Killer)) {
	signal, cancel := fakecore.Spawn(struct{}{}, func(code int) {
		defer port.sever()
		exit(code)
	}, func(ctx context.Context, signals <-chan struct{}) int {
		return f(ctx, &Process{Spec: spec, Output: output, Signals: signals, Listener: port})
	})
	return signal, func(by fault.Killer) {
		cancel(by)
		port.sever()
	}
}

// Process is what a [Func] sees of its instance.
type Process struct {
	Spec runner.Spec
	// Output is standard output and error.
	Output io.Writer
	// Signals yields once for each SIGTERM. One that is not read has no effect.
	Signals <-chan struct{}
	// Listener accepts what [Backend.DialContext] connects to a server runner. It and
	// its connections are closed when the instance is killed, or the Func returns.
	Listener net.Listener
}

// Args returns the command and its arguments. HostCommand stands in for the
// entrypoint of an image.
func (p *Process) Args() []string {
	if len(p.Spec.Command) == 0 {
		return slices.Concat(p.Spec.HostCommand, p.Spec.Args)
	}
	return slices.Concat(p.Spec.Command, p.Spec.Args)
}

// Getenv returns a variable: plain, secret, a file's path, or one that every backend sets.
func (p *Process) Getenv(name string) string { return fakecore.Environment(p.Spec)(name) }

// ReadFile returns one of the spec's files, by its full path or by one relative
// to the directory in [runner.EnvFiles]. Nothing is on disk.
func (p *Process) ReadFile(name string) ([]byte, error) {
	for _, file := range p.Spec.Files {
		if fakecore.FullPath(file.Path) == fakecore.FullPath(name) {
			return file.Data(), nil
		}
	}
	return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
}
