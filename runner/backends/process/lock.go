package process

import (
	"context"
	"os"
	"time"

	"github.com/runnerkit/runnerkit/internal/timers"
)

// fileLock is an exclusive lock, which the kernel frees if its process dies.
type fileLock struct{ file *os.File }

// acquire locks the file at path, trying at each interval until ctx ends.
func acquire(ctx context.Context, path string, flags int, interval time.Duration) (*fileLock, error) {
	for {
		file, err := os.OpenFile(path, flags, 0o600)
		if err != nil {
			return nil, err
		}
		lock := &fileLock{file}
		locked, err := tryLock(file)
		if locked && !lock.replaced() {
			return lock, nil
		}
		lock.release()
		if err == nil {
			timers.Sleep(ctx, interval)
			err = ctx.Err()
		}
		if err != nil {
			return nil, err
		}
	}
}

// replaced reports whether the path is certain to lead to the locked file no longer.
func (l *fileLock) replaced() bool {
	now, err := os.Stat(l.file.Name())
	if err != nil {
		return os.IsNotExist(err)
	}
	held, err := l.file.Stat()
	return err == nil && !os.SameFile(held, now)
}

func (l *fileLock) release() {
	unlock(l.file) // Closing would not do while a forked child shares the descriptor.
	l.file.Close()
}
