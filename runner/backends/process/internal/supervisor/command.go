//go:build linux || darwin

package supervisor

import (
	"errors"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// startCommand starts the runner in a process group of its own, so that a job's
// "kill 0" spares the supervisor.
func startCommand(launch Launch, output *os.File) (pid int, err error) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return 0, err
	}
	defer null.Close()
	attr := &syscall.ProcAttr{
		Dir: string(launch.Dir), Env: texts(launch.Env),
		Files: []uintptr{null.Fd(), output.Fd(), output.Fd()},
		Sys:   commandAttributes(),
	}
	if user := launch.User; user != nil {
		attr.Sys.Credential = &syscall.Credential{Uid: user.UID, Gid: user.GID, Groups: user.Groups}
	}
	// The command inherits its groups. The supervisor leaves them, to outlive a kill for memory.
	for _, group := range launch.Groups {
		if err := join(group.Dir); err != nil {
			return 0, err
		}
		defer join(group.Home) //nolint:errcheck // It then only shares the command's limits.
	}
	// A program that the Manager has just written stays open for writing in any
	// child that it forked meanwhile, until that child has called exec.
	for deadline := time.Now().Add(patience); ; time.Sleep(5 * time.Millisecond) {
		pid, err = syscall.ForkExec(string(launch.Path), texts(launch.Args), attr)
		if !errors.Is(err, unix.ETXTBSY) || time.Now().After(deadline) {
			return pid, err
		}
	}
}

func join(group string) error { return os.WriteFile(group+"/cgroup.procs", []byte("0"), 0) }

func classify(launch Launch, binary bool, err error) Failure {
	errno, _ := errors.AsType[syscall.Errno](err)
	switch {
	case errno == errBadArchitecture && binary: // A script with no "#!" line gets the same error.
		return FailedArchitecture
	case errno == unix.EPERM && launch.User != nil:
		return FailedUser
	case errno == unix.EAGAIN, errno == unix.ENOMEM, errno == unix.EMFILE, errno == unix.ENFILE:
		return FailedResources
	default:
		return FailedCommand
	}
}

// family is the command and its descendants.
type family struct {
	command int
	// changed has a value when a child may have exited.
	changed chan os.Signal
	// exited is set, on macOS, when the command has exited and is not yet reaped.
	exited atomic.Bool //nolint:unused // See above.
	// status is set once the command is reaped.
	status unix.WaitStatus
	// memoryPeak is the largest resident size that any one process reached.
	memoryPeak int64
}

// pause waits for a child to exit, but no longer than limit.
func (f *family) pause(limit time.Duration) {
	select {
	case <-f.changed:
	case <-time.After(limit):
	}
}

// killWithGroup kills a child that is not yet reaped, and the group that it leads, if any.
func killWithGroup(child int) {
	_ = unix.Kill(-child, unix.SIGKILL)
	_ = unix.Kill(child, unix.SIGKILL)
}

func texts(list [][]byte) []string {
	converted := make([]string, len(list))
	for i, item := range list {
		converted[i] = string(item)
	}
	return converted
}
