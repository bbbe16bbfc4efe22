package process

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/runnerkit/runnerkit/internal/timers"
)

func privateSocketPair() ([2]int, error) {
	return unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
}

// killStrays kills what a supervisor left when it was itself killed: every
// process that has variable, a NAME=value that only this runner was given.
func killStrays(ctx context.Context, variable string) error {
	marked := func(pid string) bool {
		environ, _ := os.ReadFile("/proc/" + pid + "/environ")
		return bytes.Contains(append([]byte{0}, environ...), []byte("\x00"+variable+"\x00"))
	}
	for {
		entries, err := os.ReadDir("/proc")
		if err != nil {
			return err
		}
		found := false
		for _, entry := range entries {
			pid, err := strconv.Atoi(entry.Name())
			if err != nil || pid == os.Getpid() || !marked(entry.Name()) {
				continue
			}
			found = true
			// The handle names one process for good, so the mark is read again once it is held.
			if handle, err := unix.PidfdOpen(pid, 0); err == nil {
				if marked(entry.Name()) {
					_ = unix.PidfdSendSignal(handle, unix.SIGKILL, nil, 0)
				}
				unix.Close(handle)
			}
		}
		if !found {
			return nil
		}
		if !timers.Sleep(ctx, 10*time.Millisecond) {
			return fmt.Errorf("kill the processes that have %s: %w", variable, ctx.Err())
		}
	}
}
