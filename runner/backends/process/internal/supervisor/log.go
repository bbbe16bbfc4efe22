//go:build linux || darwin

package supervisor

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// logParts is how many parts are kept, so a full log loses a quarter at a time.
const logParts = 4

// logWriter keeps the end of a stream in numbered files.
type logWriter struct {
	dir       string
	partBytes int64

	file     *os.File
	next     int
	room     int64
	diskFull bool
}

// Write never fails: output that cannot be kept is dropped, so that the runner does not block.
func (w *logWriter) Write(p []byte) (int, error) {
	if err := w.keep(p); errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		w.diskFull = true
	}
	return len(p), nil
}

func (w *logWriter) keep(p []byte) error {
	for len(p) > 0 {
		if w.room == 0 {
			if err := w.rotate(); err != nil {
				return err
			}
		}
		n, err := w.file.Write(p[:min(int64(len(p)), w.room)])
		p, w.room = p[n:], w.room-int64(n)
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *logWriter) rotate() error {
	if w.next >= logParts {
		_ = os.Remove(LogPath(w.dir, w.next-logParts))
	}
	file, err := os.OpenFile(LogPath(w.dir, w.next), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if w.file != nil {
		w.file.Close()
	}
	w.file, w.next, w.room = file, w.next+1, w.partBytes
	return nil
}
