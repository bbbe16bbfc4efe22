//go:build linux || darwin

package process

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"runtime"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/runnerkit/runnerkit/internal/retry"
	"github.com/runnerkit/runnerkit/runner/backends/process/internal/supervisor"
)

// startSelf starts this program again, in a session of its own, where no signal
// from the Manager's terminal or to its process group reaches.
func startSelf(args []string, attr *os.ProcAttr) (*os.Process, error) {
	self := "/proc/self/exe" // It works even after an upgrade has replaced the file.
	if runtime.GOOS != "linux" {
		var err error
		if self, err = os.Executable(); err != nil {
			return nil, err
		}
	}
	attr.Sys = &syscall.SysProcAttr{Setsid: true}
	return os.StartProcess(self, args, attr)
}

// socketPair returns a connection whose first end takes deadlines.
func socketPair() (ours, theirs *os.File, err error) {
	fds, err := privateSocketPair()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	_ = unix.SetNonblock(fds[0], true) // It fails only for a bad descriptor.
	return os.NewFile(uintptr(fds[0]), "supervisor"), os.NewFile(uintptr(fds[1]), "manager"), nil
}

// makeFIFO opens the FIFO at path for both reading and writing, making it if need be.
func makeFIFO(path string) (*os.File, error) {
	if err := ignoreExisting(unix.Mkfifo(path, 0o600)); err != nil {
		return nil, &fs.PathError{Op: "mkfifo", Path: path, Err: err}
	}
	return os.OpenFile(path, os.O_RDWR, 0)
}

// openFIFO opens without waiting for the other end.
func openFIFO(path string, mode int) (int, error) {
	for {
		fd, err := unix.Open(path, mode|unix.O_NONBLOCK|unix.O_CLOEXEC|unix.O_NOFOLLOW, 0)
		if err == nil {
			return fd, nil
		}
		if !errors.Is(err, unix.EINTR) {
			return -1, &fs.PathError{Op: "open", Path: path, Err: err}
		}
	}
}

// hasWriter reports whether any process has the FIFO at path open for writing.
func hasWriter(path string) (bool, error) {
	fd, err := openFIFO(path, unix.O_RDONLY)
	if err != nil {
		return false, ignoreMissing(err)
	}
	defer unix.Close(fd)
	n, err := unix.Read(fd, make([]byte, 1))
	if n > 0 || errors.Is(err, unix.EAGAIN) {
		return true, nil
	}
	return false, err
}

// awaitNoWriter waits until no process has the FIFO at path open for writing.
func awaitNoWriter(ctx context.Context, path string) error {
	if runtime.GOOS == "darwin" {
		return pollNoWriter(ctx, path) // Its kqueue does not report that the last writer has left.
	}
	fd, err := openFIFO(path, unix.O_RDONLY)
	if err != nil {
		return ignoreMissing(err)
	}
	fifo := os.NewFile(uintptr(fd), path)
	defer fifo.Close()
	defer context.AfterFunc(ctx, func() { _ = fifo.SetDeadline(time.Now()) })()
	for buffer := make([]byte, 1); err == nil; {
		_, err = fifo.Read(buffer)
	}
	switch {
	case errors.Is(err, io.EOF):
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	default:
		return err
	}
}

func pollNoWriter(ctx context.Context, path string) error {
	for pauses := retry.New(time.Millisecond, 250*time.Millisecond); ; {
		if alive, err := hasWriter(path); !alive {
			return err
		}
		if !pauses.Sleep(ctx) {
			return ctx.Err()
		}
	}
}

// writeToReader writes to the FIFO at path, unless nothing reads it.
func writeToReader(path string, b byte) error {
	fd, err := openFIFO(path, unix.O_WRONLY)
	if err == nil {
		defer unix.Close(fd)
		_, err = unix.Write(fd, []byte{b})
	}
	if errors.Is(err, unix.ENXIO) || errors.Is(err, unix.EPIPE) {
		return nil
	}
	return ignoreMissing(err)
}

func tryLock(file *os.File) (bool, error) {
	err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) || errors.Is(err, unix.EINTR) {
		return false, nil
	}
	return err == nil, os.NewSyscallError("flock", err)
}

func unlock(file *os.File) { _ = unix.Flock(int(file.Fd()), unix.LOCK_UN) }

// freeBytes returns the space that an ordinary user has left, if the file system has a size.
func freeBytes(dir string) (free int64, known bool, err error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return 0, false, &fs.PathError{Op: "statfs", Path: dir, Err: err}
	}
	return int64(min(stat.Bavail*uint64(stat.Bsize), math.MaxInt64)), stat.Blocks > 0, nil
}

// isTrusted reports whether the file belongs to this process's user or to root.
func isTrusted(info fs.FileInfo) bool {
	owner := int(info.Sys().(*syscall.Stat_t).Uid)
	return owner == 0 || owner == os.Geteuid()
}

// isOurGroup reports whether the file's group is this process's own.
func isOurGroup(info fs.FileInfo) bool { return int(info.Sys().(*syscall.Stat_t).Gid) == os.Getegid() }

// permissionShift returns how far up in a file's mode the bits lie that apply to user.
func permissionShift(info fs.FileInfo, user *supervisor.User) int {
	switch stat := info.Sys().(*syscall.Stat_t); {
	case stat.Uid == user.UID:
		return 6
	case stat.Gid == user.GID, slices.Contains(user.Groups, stat.Gid):
		return 3
	default:
		return 0
	}
}
