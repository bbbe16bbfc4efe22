package supervisor

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	errBadArchitecture = unix.ENOEXEC
	descriptorDir      = "/proc/self/fd"
)

// becomeSupervisor makes this process the parent of every descendant that is orphaned.
func becomeSupervisor() error {
	_ = os.WriteFile("/proc/self/comm", []byte("runnerkit-super"), 0) // Or ps would show "exe".
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("become a subreaper: %w", err)
	}
	return nil
}

// commandAttributes ties the command to the thread that starts it, which during
// init is the main one.
func commandAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: unix.SIGKILL}
}

func newFamily(command int) *family {
	f := &family{command: command, changed: make(chan os.Signal, 1)}
	signal.Notify(f.changed, unix.SIGCHLD)
	return f
}

// commandExited reaps the children that have exited, and reports whether the command was one.
func (f *family) commandExited() bool {
	f.reap()
	return f.command == 0
}

// reap collects the children that have exited, and reports whether none is left.
func (f *family) reap() (none bool) {
	for {
		var status unix.WaitStatus
		var usage unix.Rusage
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG|unix.WALL, &usage)
		if pid <= 0 {
			return errors.Is(err, unix.ECHILD)
		}
		f.memoryPeak = max(f.memoryPeak, int64(usage.Maxrss)<<10) //nolint:unconvert // It has 32 bits on some machines.
		if pid == f.command {
			f.command, f.status = 0, status
		}
	}
}

// killRest kills one generation of descendants, whose children then become the
// supervisor's. It reports whether none was left.
func (f *family) killRest() (none bool) {
	if f.reap() {
		return true
	}
	self := strconv.Itoa(os.Getpid())
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && parentOf(entry.Name()) == self {
			killWithGroup(pid)
		}
	}
	return false
}

func parentOf(pid string) string {
	// The line reads "PID (NAME) STATE PARENT ...", and NAME may hold anything.
	stat, _ := os.ReadFile("/proc/" + pid + "/stat")
	if after := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(after) > 1 {
		return string(after[1])
	}
	return ""
}
