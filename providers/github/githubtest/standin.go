package githubtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	ossignal "os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

// StandIn takes the place of the runner's run.sh. It connects to a [Server] with a
// just-in-time config, runs one job, and prints and exits as the real one does:
// with 0 even after most fatal errors.
type StandIn struct {
	// Getenv gives the environment. It heeds ACTIONS_RUNNER_INPUT_JITCONFIG,
	// ACTIONS_RUNNER_PRINT_LOG_TO_STDOUT, RUNNER_ALLOW_RUNASROOT, RUNNER_MANUALLY_TRAP_SIG
	// and ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE. Nil means [os.Getenv].
	Getenv func(name string) string
	// Args are the arguments, of which it heeds --jitconfig.
	Args []string
	// Transport reaches the server. Nil means [http.DefaultTransport].
	Transport http.RoundTripper
	// Stdout and Stderr get the output. Nil discards it.
	Stdout, Stderr io.Writer
	// Version is the runner's, and decides what it says where releases differ. Empty means 2.336.0.
	Version string
	// Root says that it runs as root, which it refuses without RUNNER_ALLOW_RUNASROOT.
	Root bool
	// Signals delivers SIGINT or SIGTERM. Either ends a running job, which is reported as failed.
	Signals <-chan os.Signal
	// Steps, if set, runs when a job's time is up. An error fails the job;
	// see also [ErrListenerKilled] and [ErrWorkerKilled].
	Steps func(context.Context, Job) error
}

// Errors with which [StandIn.Steps] has one of the runner's two processes killed, as
// the kernel may for memory. The stand-in exits with 0 after either.
var (
	// ErrListenerKilled leaves the job unreported.
	ErrListenerKilled = errors.New("githubtest: the listener was killed")
	// ErrWorkerKilled has the job reported as failed.
	ErrWorkerKilled = errors.New("githubtest: the worker was killed")
)

// since reports whether the stand-in's version is 2.minor or later.
func (s StandIn) since(minor int) bool {
	var own [2]int
	_, err := fmt.Sscanf(s.Version, "%d.%d", &own[0], &own[1])
	return err != nil || slices.Compare(own[:], []int{2, minor}) >= 0
}

// Exit codes.
const (
	exitOutdated = 7
	exitSignal   = 128 // plus the signal's number
	exitKilled   = exitSignal + 9
)

// Main runs the stand-in as this process, whose environment, arguments, output,
// user and signals replace those fields, and then exits.
func (s StandIn) Main() {
	s.Getenv = os.Getenv
	signals := make(chan os.Signal, 1)
	ossignal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	s.Args, s.Stdout, s.Stderr, s.Root, s.Signals = os.Args[1:], os.Stdout, os.Stderr, os.Geteuid() == 0, signals
	os.Exit(s.Run(context.Background()))
}

// Run runs the stand-in, and returns its exit code. The end of ctx is a SIGKILL.
func (s StandIn) Run(ctx context.Context) int {
	if s.Getenv == nil {
		s.Getenv = os.Getenv
	}
	if s.Stdout == nil {
		s.Stdout = io.Discard
	}
	if s.Stderr == nil {
		s.Stderr = io.Discard
	}
	if s.Transport == nil {
		s.Transport = http.DefaultTransport
	}
	s.Version = cmp.Or(s.Version, "2.336.0")
	if s.Root && s.Getenv("RUNNER_ALLOW_RUNASROOT") == "" {
		fmt.Fprintln(s.Stdout, "Must not run interactively with sudo")
		fmt.Fprintln(s.Stdout, "Exiting runner...")
		if s.Getenv("RUNNER_MANUALLY_TRAP_SIG") != "" {
			return 1
		}
		return 0
	}

	if agent := s.Getenv("GITHUB_ACTIONS_RUNNER_EXTRA_USER_AGENT"); agent != "" && !strings.Contains(agent, "/") {
		fmt.Fprintln(s.Stderr, "Unhandled exception. System.IndexOutOfRangeException: Index was outside the bounds of the array.")
		fmt.Fprintln(s.Stdout, "Exiting with unknown error code: 134")
		fmt.Fprintln(s.Stdout, "Exiting runner...")
		return 0
	}

	l := &listener{StandIn: s, alive: ctx}
	code, received := l.runUntilSignal()
	switch {
	case ctx.Err() != nil:
		return exitKilled
	case code == exitKilled:
		fmt.Fprintln(s.Stdout, "Exiting with unknown error code:", code)
	case code == exitOutdated:
		fmt.Fprintln(s.Stdout, "Runner listener exit with deprecated version exit code: 7.")
	case code == 0:
		fmt.Fprintln(s.Stdout, "Runner listener exit with 0 return code, stop the service, no retry needed.")
	case code == listenerConflict:
		fmt.Fprintln(s.Stdout, "Runner listener exit with Session Conflict error, stop the service, no retry needed.")
	default:
		fmt.Fprintln(s.Stdout, "Runner listener exit with terminated error, stop the service, no retry needed.")
	}
	switch {
	case received == os.Interrupt:
		return exitSignal + 2
	case received != nil:
		return exitSignal + 15
	}
	fmt.Fprintln(s.Stdout, "Exiting runner...")
	if code == exitOutdated {
		return code
	}
	return 0
}

func (s StandIn) jitConfig() string {
	if i := slices.Index(s.Args, "--jitconfig"); i >= 0 && i+1 < len(s.Args) {
		return s.Args[i+1]
	}
	return s.Getenv("ACTIONS_RUNNER_INPUT_JITCONFIG")
}

func timestamp() string { return time.Now().UTC().Format("2006-01-02 15:04:05Z") }

func (s StandIn) say(format string, args ...any) {
	s.print(s.Stdout, "INFO Terminal", "WRITE LINE", fmt.Sprintf(format, args...))
}

func (s StandIn) complain(format string, args ...any) {
	s.print(s.Stderr, "ERR  Terminal", "WRITE ERROR", fmt.Sprintf(format, args...))
}

func (s StandIn) print(w io.Writer, source, kind, line string) {
	s.trace(source, kind+": "+line)
	fmt.Fprintln(w, line)
}

// trace prints the listener's diagnostics, if they were asked for.
func (s StandIn) trace(source, text string) {
	if s.Getenv("ACTIONS_RUNNER_PRINT_LOG_TO_STDOUT") == "" {
		return
	}
	for line := range strings.SplitSeq(text, "\n") {
		fmt.Fprintf(s.Stdout, "[RUNNER %s %s] %s\n", timestamp(), source, line)
	}
}
