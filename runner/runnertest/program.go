package runnertest

import (
	"context"
	"io"
	"io/fs"
	"net"
	"path"
	"slices"
	"strconv"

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
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan struct{}, pendingSignals)
	go func() {
		defer cancel()
		defer port.sever()
		exit(f(ctx, &Process{Spec: spec, Output: output, Signals: signals, Listener: port}))
	}()
	signal = func() {
		select {
		case signals <- struct{}{}:
		default:
		}
	}
	return signal, func(fault.Killer) {
		cancel()
		port.sever()
	}
}

const (
	pendingSignals = 8
	filesDirectory = "/runnerkit/files"
)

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
func (p *Process) Getenv(name string) string {
	switch {
	case name == runner.EnvName:
		return p.Spec.Name
	case name == runner.EnvFiles:
		return filesDirectory
	case name == runner.EnvPort && p.Spec.Port != 0:
		return strconv.Itoa(p.Spec.Port)
	}
	for _, file := range p.Spec.Files {
		if slices.Contains(file.PathEnv, name) {
			return fullPath(file.Path)
		}
	}
	if secret, ok := p.Spec.Secrets[name]; ok {
		return secret.Reveal()
	}
	return p.Spec.Env[name]
}

// ReadFile returns one of the spec's files, by its full path or by one relative
// to the directory in [runner.EnvFiles]. Nothing is on disk.
func (p *Process) ReadFile(name string) ([]byte, error) {
	for _, file := range p.Spec.Files {
		if fullPath(file.Path) == fullPath(name) {
			return file.Data(), nil
		}
	}
	return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
}

func fullPath(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(filesDirectory, name)
}
