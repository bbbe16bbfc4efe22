package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/runnerkit/runnerkit/internal/retry"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/process/internal/supervisor"
)

// A follower looks for more output after a pause that grows while there is none.
const shortestPause, longestPause = time.Millisecond, 100 * time.Millisecond

// droppedNotice stands where output was discarded before a reader got to it.
const droppedNotice = "\n[runnerkit: output was dropped here, to keep the log within its limit]\n"

// Log implements [runner.LogReader]. The supervisor redacted the log as it wrote it.
func (a abilities) Log(ctx context.Context, ref runner.Ref, opts runner.LogOptions) (io.ReadCloser, error) {
	if _, err := a.Lookup(ctx, ref); err != nil {
		return nil, err
	}
	dir, _ := a.dir(ref)
	r := &logReader{dir: dir, follow: opts.Follow, whole: opts.Whole, part: -1}
	r.ctx, r.cancel = context.WithCancel(ctx)
	if opts.Tail > 0 {
		if err := r.seekTail(opts.Tail); err != nil {
			r.Close()
			return nil, explain("read the log of "+ref.Name, err)
		}
	}
	return r, nil
}

// logReader reads the parts of a log as one stream.
type logReader struct {
	ctx    context.Context
	cancel context.CancelFunc
	dir    instanceDir

	mu     sync.Mutex
	follow bool
	// file is the open part, and part its number: -1 before the first.
	file *os.File
	part int
	// notice is given out before any more of file.
	notice string
	// whole makes it an error that output was dropped.
	whole, dropped bool
}

func (r *logReader) Close() error {
	r.cancel()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.use(nil, r.part)
	return nil
}

func (r *logReader) use(file *os.File, part int) {
	if r.file != nil {
		r.file.Close()
	}
	r.file, r.part = file, part
}

func (r *logReader) Read(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for pauses := retry.New(shortestPause, longestPause); ; {
		if err := r.ctx.Err(); err != nil || len(p) == 0 {
			return 0, err
		}
		if n, err := r.readKept(p); !errors.Is(err, io.EOF) {
			return n, err
		}
		var s snapshot
		err := r.dir.withAccess(func() (err error) {
			s, err = r.dir.snapshot()
			return err
		})
		switch {
		case !r.follow && r.whole && r.dropped:
			return 0, fmt.Errorf("%w: raise the backend's MaxLogBytes", runner.ErrOutputDropped)
		case !r.follow && r.whole && s.DiskFull:
			return 0, fmt.Errorf("%w: the disk was full", runner.ErrOutputDropped)
		case !r.follow:
			return 0, io.EOF
		case err != nil:
			return 0, err
		}
		// After the end, one more round reads the last of the output.
		if r.follow = s.alive; r.follow {
			soon, cancel := context.WithTimeout(r.ctx, pauses.Next())
			_ = r.dir.awaitSupervisor(soon) // Any fault shows in the next snapshot.
			cancel()
		}
	}
}

// readKept reads what has been written so far, and then returns [io.EOF].
func (r *logReader) readKept(p []byte) (int, error) {
	for {
		if n, err := r.readPart(p); !errors.Is(err, io.EOF) {
			return n, err
		}
		var parts []int
		err := r.dir.withAccess(func() (err error) {
			parts, err = supervisor.LogParts(string(r.dir))
			return err
		})
		if ignoreMissing(err) != nil {
			return 0, err
		}
		i, _ := slices.BinarySearch(parts, r.part+1)
		if i == len(parts) {
			return 0, io.EOF
		}
		// This part is now known to be complete, but may have grown since it was read.
		if n, err := r.readPart(p); !errors.Is(err, io.EOF) {
			return n, err
		}
		file, err := os.Open(supervisor.LogPath(string(r.dir), parts[i]))
		if errors.Is(err, fs.ErrNotExist) && r.ctx.Err() == nil {
			continue
		} else if err != nil {
			return 0, err
		}
		if parts[i] != r.part+1 {
			r.notice, r.dropped = droppedNotice, true
			if r.file == nil {
				r.notice = droppedNotice[1:]
			}
		}
		r.use(file, parts[i])
	}
}

func (r *logReader) readPart(p []byte) (int, error) {
	if n := copy(p, r.notice); n > 0 {
		r.notice = r.notice[n:]
		return n, nil
	}
	if r.file == nil {
		return 0, io.EOF
	}
	return r.file.Read(p)
}

// seekTail moves to the start of the last lines, reading backwards no more than those.
func (r *logReader) seekTail(lines int) error {
	parts, err := supervisor.LogParts(string(r.dir))
	if err != nil {
		return ignoreMissing(err)
	}
	buffer, last := make([]byte, 32<<10), true
	for _, part := range slices.Backward(parts) {
		file, err := os.Open(supervisor.LogPath(string(r.dir), part))
		if err != nil {
			return ignoreMissing(err)
		}
		r.use(file, part)
		info, err := file.Stat()
		if err != nil {
			return err
		}
		for end := info.Size(); end > 0; {
			start := max(0, end-int64(len(buffer)))
			chunk := buffer[:end-start]
			if _, err := file.ReadAt(chunk, start); err != nil {
				return err
			}
			for i, b := range slices.Backward(chunk) {
				if b == '\n' && !last { // A final newline begins no line.
					if lines--; lines == 0 {
						_, err := file.Seek(start+int64(i)+1, io.SeekStart)
						return err
					}
				}
				last = false
			}
			end = start
		}
	}
	return nil
}
