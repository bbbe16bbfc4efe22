package direct

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/runnerkit/runnerkit/runner"
)

const (
	// backlogMemory is how much of a backlog is kept in memory, and maxBacklog how much in a file.
	backlogMemory = 1 << 20
	maxBacklog    = 1 << 30
)

// backlog is a pipe from one goroutine to another that seldom makes the writer wait.
type backlog struct {
	// filled and emptied wake the reader and the writer.
	filled, emptied chan struct{}

	mu     sync.Mutex
	memory bytes.Buffer
	// file is a ring, whose bytes from head to tail come after those in memory.
	file       *os.File
	head, tail int64
	// err follows the last byte.
	err error
}

func newBacklog() *backlog {
	return &backlog{filled: make(chan struct{}, 1), emptied: make(chan struct{}, 1)}
}

// write waits for the reader only if the disk takes nothing.
func (b *backlog) write(ctx context.Context, data []byte) error {
	for {
		if kept, err := b.keep(data); kept || err != nil {
			wake(b.filled)
			return err
		}
		select {
		case <-b.emptied:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (b *backlog) keep(data []byte) (kept bool, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.head == b.tail && b.memory.Len() < backlogMemory {
		b.memory.Write(data)
		return true, nil
	}
	if b.tail-b.head+int64(len(data)) > maxBacklog {
		return false, fmt.Errorf("%w: its writer fell 1 GiB behind", runner.ErrOutputDropped)
	}
	return b.spill(data) == nil, nil
}

func (b *backlog) spill(data []byte) (err error) {
	if b.file == nil {
		if b.file, err = os.CreateTemp("", "runnerkit-output-"); err != nil {
			return err
		}
		_ = os.Remove(b.file.Name()) // Where an open file can lose its name, no crash leaves it behind.
	}
	at := b.tail % maxBacklog
	beforeWrap := min(int64(len(data)), maxBacklog-at)
	if _, err = b.file.WriteAt(data[:beforeWrap], at); err == nil {
		_, err = b.file.WriteAt(data[beforeWrap:], 0)
	}
	if err == nil {
		b.tail += int64(len(data))
	}
	return err
}

// end gives the reader err, or [io.EOF] for nil, after all that was written.
func (b *backlog) end(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.err = cmp.Or(err, io.EOF)
	wake(b.filled)
}

// read waits for some bytes or for the end.
func (b *backlog) read(ctx context.Context, into []byte) (int, error) {
	for ctx.Err() == nil {
		if n, err := b.take(into); n > 0 || err != nil {
			wake(b.emptied)
			return n, err
		}
		select {
		case <-b.filled:
		case <-ctx.Done():
		}
	}
	return 0, context.Cause(ctx)
}

func (b *backlog) take(into []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.memory.Len() > 0 {
		return b.memory.Read(into)
	}
	if b.head == b.tail {
		return 0, b.err
	}
	at := b.head % maxBacklog
	n, err := b.file.ReadAt(into[:min(int64(len(into)), b.tail-b.head, maxBacklog-at)], at)
	if err != nil {
		return 0, fmt.Errorf("%w: its temporary file cannot be read: %s", runner.ErrOutputDropped, err.Error())
	}
	if b.head += int64(n); b.head == b.tail {
		b.head, b.tail = 0, 0
	}
	return n, nil
}

// discard frees the file, once neither end is in use.
func (b *backlog) discard() {
	if b.file != nil {
		_ = b.file.Close()
		_ = os.Remove(b.file.Name())
	}
}

func wake(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
