package process

import (
	"context"
	"syscall"

	"golang.org/x/sys/unix"
)

func privateSocketPair() ([2]int, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err == nil {
		unix.CloseOnExec(fds[0])
		unix.CloseOnExec(fds[1])
	}
	return fds, err
}

// killStrays kills nothing: macOS cannot signal a process that is not a child
// without the risk that its ID has been recycled.
func killStrays(context.Context, string) error { return nil }
