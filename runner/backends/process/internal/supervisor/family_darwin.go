package supervisor

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	errBadArchitecture = unix.EBADARCH
	descriptorDir      = "/dev/fd"
)

func becomeSupervisor() error { return nil }

func commandAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func newFamily(command int) *family {
	f := &family{command: command, changed: make(chan os.Signal, 1)}
	go func() {
		awaitExit(command)
		f.exited.Store(true)
		f.changed <- unix.SIGCHLD
	}()
	return f
}

// awaitExit waits without reaping, so that the ID of the child's group stays taken.
func awaitExit(child int) {
	queue, err := unix.Kqueue()
	if err != nil {
		panic(err) // A process with so few descriptors open can have another.
	}
	defer unix.Close(queue)
	exit := []unix.Kevent_t{{Ident: uint64(child), Filter: unix.EVFILT_PROC, Flags: unix.EV_ADD, Fflags: unix.NOTE_EXIT}}
	for {
		// A child that has already exited gives ESRCH as its event.
		if _, err := unix.Kevent(queue, exit, make([]unix.Kevent_t, 1), nil); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

// commandExited reports whether the command has exited, and if so kills its group and reaps it.
func (f *family) commandExited() bool {
	if !f.exited.Load() {
		return false
	}
	killWithGroup(f.command)
	var usage unix.Rusage
	for {
		if _, err := unix.Wait4(f.command, &f.status, 0, &usage); !errors.Is(err, unix.EINTR) {
			f.memoryPeak = usage.Maxrss
			return true
		}
	}
}

// killRest has nothing to do: macOS gives no hold on a process that left the group.
func (*family) killRest() (none bool) { return true }
