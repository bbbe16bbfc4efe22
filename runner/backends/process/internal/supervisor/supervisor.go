//go:build linux || darwin

package supervisor

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/runnerkit/runnerkit/internal/redact"
)

const (
	aliveFD, controlFD = 3, 4
	// patience bounds each wait that would keep an end from being recorded: for a
	// process that will not die, and for one that keeps the output open.
	patience = 3 * time.Second
	// abandonCheck is how often the supervisor looks whether its directory was deleted.
	abandonCheck = 10 * time.Second
	// fullDiskBytes is the free space under which a disk counts as full.
	fullDiskBytes = 1 << 20
)

func init() {
	if len(os.Args) == 0 || os.Args[0] != Name {
		return
	}
	if err := supervise(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		syscall.Exit(1)
	}
	syscall.Exit(0) // Unlike os.Exit, it runs no hook of the embedding program.
}

func supervise() error {
	if os.Getuid() != os.Geteuid() || os.Getgid() != os.Getegid() {
		return errors.New("a set-user-ID or set-group-ID program cannot supervise runners")
	}
	// A service manager signals the runner too, so passing these on would signal it
	// twice. They are caught, since the runner would inherit their being ignored.
	signal.Notify(make(chan os.Signal, 1), unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGQUIT, unix.SIGPIPE)
	unix.CloseOnExec(aliveFD)
	unix.CloseOnExec(controlFD)
	closeInherited()
	if err := becomeSupervisor(); err != nil {
		return err
	}
	var launch Launch
	if err := json.NewDecoder(os.Stdin).Decode(&launch); err != nil {
		return fmt.Errorf("read what to run: %w", err)
	}
	journal, err := os.OpenFile(StateFile, os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	s := supervisor{journal: journal}
	return s.run(launch)
}

// closeInherited closes the descriptors that the Manager itself was started with,
// such as a wrapper script's lock. All that Go opens are marked close-on-exec.
func closeInherited() {
	dir, err := os.Open(descriptorDir)
	if err != nil {
		return
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0)
	for _, name := range names {
		if fd, _ := strconv.Atoi(name); fd > controlFD {
			if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
				unix.Close(fd)
			}
		}
	}
}

type supervisor struct {
	journal *os.File
	state   State
}

// record appends the state. All lines fit in the block that the first one took,
// so the end can be recorded on a full disk.
func (s *supervisor) record() error { return json.NewEncoder(s.journal).Encode(s.state) }

func (s *supervisor) run(launch Launch) error {
	if _, err := os.Lstat(StopFile); err == nil {
		s.state.EndedAt = time.Now()
		return s.record()
	}
	if err := s.record(); err != nil {
		return err
	}
	output, input, err := os.Pipe()
	if err != nil {
		return err
	}
	architecture, binary := Architecture(string(launch.Path))
	pid, err := startCommand(launch, input)
	input.Close()
	if err != nil {
		s.state = State{
			EndedAt: time.Now(), Architecture: architecture,
			Failure: classify(launch, binary, err), Detail: fmt.Sprintf("%.1000s: %v", launch.Path, err),
		}
		return s.record()
	}
	s.state = State{StartedAt: time.Now(), PID: pid, Architecture: architecture}
	_ = s.record() // The command runs, and must be looked after whatever becomes of the record.
	_, _ = unix.Write(unix.Stderr, []byte{Ready})

	log := &logWriter{dir: ".", partBytes: launch.MaxLogBytes / logParts}
	logged := make(chan struct{})
	go func() {
		defer close(logged)
		_, _ = io.Copy(log, redact.New(texts(launch.Secrets)...).Reader(output))
	}()

	family := newFamily(pid)
	s.serve(family)
	full := diskIsFull() // Before the descendants die, which may free space.
	for deadline := time.Now().Add(patience); !family.killRest() && time.Now().Before(deadline); {
		family.pause(10 * time.Millisecond)
	}
	_ = output.SetReadDeadline(time.Now().Add(patience))
	<-logged

	s.state.EndedAt, s.state.MemoryPeak, s.state.DiskFull = time.Now(), family.memoryPeak, full || log.diskFull
	s.state.ExitCode = new(family.status.ExitStatus())
	if family.status.Signaled() {
		s.state.ExitCode, s.state.Signal = new(128+int(family.status.Signal())), unix.SignalName(family.status.Signal())
	}
	err = s.record()
	for !family.killRest() {
		family.pause(time.Second)
	}
	return err
}

// serve obeys orders until the command has exited. This one goroutine both reaps
// and signals, so a process ID that it signals cannot have been recycled.
func (s *supervisor) serve(family *family) {
	orders := make(chan Order)
	go func() {
		control := os.NewFile(controlFD, ControlFile)
		for order := make([]byte, 1); ; orders <- Order(order[0]) {
			if _, err := control.Read(order); err != nil {
				return
			}
		}
	}()
	for check := time.Tick(abandonCheck); !family.commandExited(); {
		select {
		case <-family.changed:
		case order := <-orders:
			switch order {
			case Terminate:
				_ = unix.Kill(family.command, unix.SIGTERM)
			case Kill:
				killWithGroup(family.command)
			}
		case <-check:
			// With its directory gone, no Manager could ever find or end the runner.
			if deleted(controlFD) && deleted(int(s.journal.Fd())) {
				killWithGroup(family.command)
			}
		}
	}
}

func deleted(fd int) bool {
	var stat unix.Stat_t
	return unix.Fstat(fd, &stat) == nil && stat.Nlink == 0
}

func diskIsFull() bool {
	var stat unix.Statfs_t
	if unix.Statfs(".", &stat) != nil {
		return false
	}
	return stat.Blocks > 0 && stat.Bavail*uint64(stat.Bsize) < fullDiskBytes || stat.Files > 0 && stat.Ffree == 0
}
