package direct

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"sync"
	"time"

	"github.com/runnerkit/runnerkit/runner"
)

// reconnectDelay is the pause before a log that broke off is opened again.
const reconnectDelay = 500 * time.Millisecond

var errLogRemoved = errors.New("the runner had to be removed before all its output was read")

// output copies a runner's log to a command's caller, across broken connections.
type output struct {
	to io.Writer
	// wanted is the caller's context.
	wanted context.Context
	// readable ends when the log is no longer wanted or no longer there, and live
	// when there is no point in waiting for more of it.
	readable, live context.Context
	stop           context.CancelCauseFunc
	stopFollowing  context.CancelFunc
	// close says that the log is read no more, by closing closed.
	close  func()
	closed chan struct{}

	backlog *backlog
	// collected counts the bytes that were read, and sum is their checksum.
	collected int64
	sum       uint32
}

func newOutput(ctx context.Context, to io.Writer) *output {
	o := &output{to: to, wanted: ctx, backlog: newBacklog(), closed: make(chan struct{})}
	o.readable, o.stop = context.WithCancelCause(ctx)
	o.live, o.stopFollowing = context.WithCancel(o.readable)
	o.close = sync.OnceFunc(func() {
		o.stop(nil)
		close(o.closed)
	})
	return o
}

// copy writes r's log until it is complete, or cannot be. ended is closed when the job has ended.
// The log is read at its own pace, since a backend drops what is not read in time.
func (o *output) copy(r runner.Runner, ended <-chan struct{}) error {
	defer o.backlog.discard()
	var reading sync.WaitGroup
	reading.Go(func() {
		defer o.close()
		o.backlog.end(o.collect(r, ended))
	})
	defer reading.Wait()
	defer o.stop(nil)
	for chunk := make([]byte, 32<<10); ; {
		n, err := o.backlog.read(o.wanted, chunk)
		switch {
		case err == io.EOF: //nolint:errorlint // One that is wrapped is a connection that broke.
			return nil
		case err != nil:
			return fmt.Errorf("read the output: %w", err)
		}
		if written, err := o.to.Write(chunk[:n]); err != nil || written < n {
			return fmt.Errorf("write the output: %w", cmp.Or(err, io.ErrShortWrite))
		}
	}
}

// collect reads r's log into the backlog.
func (o *output) collect(r runner.Runner, ended <-chan struct{}) error {
	err := o.read(o.live, r, true)
	for err != nil && o.worthRetrying(err) {
		select {
		case <-time.After(reconnectDelay):
			err = o.read(o.live, r, true)
		case <-ended:
			return o.read(o.readable, r, false)
		}
	}
	return err
}

func (o *output) worthRetrying(err error) bool {
	return o.readable.Err() == nil && !errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, runner.ErrOutputDropped)
}

// read collects the part of the log that was not read yet.
func (o *output) read(ctx context.Context, r runner.Runner, follow bool) error {
	log, err := r.Log(ctx, runner.LogOptions{Follow: follow, Whole: true})
	if err == nil {
		defer log.Close()
		if err = o.skipKnown(log); err == nil {
			_, err = io.Copy(o, log)
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// skipKnown passes over what was read before. If the log no longer begins with that, its place is lost.
func (o *output) skipKnown(log io.Reader) error {
	sum := crc32.NewIEEE()
	_, err := io.CopyN(sum, log, o.collected)
	if errors.Is(err, io.EOF) || err == nil && sum.Sum32() != o.sum {
		return fmt.Errorf("%w: the log was cut or rotated while its stream was broken", runner.ErrOutputDropped)
	}
	return err
}

func (o *output) Write(data []byte) (int, error) {
	if err := o.backlog.write(o.readable, data); err != nil {
		return 0, err
	}
	o.collected, o.sum = o.collected+int64(len(data)), crc32.Update(o.sum, crc32.IEEETable, data)
	return len(data), nil
}

// drain waits until all the log is read, or until ctx ends. The log of a
// runner that has not exited would never end, so the caller gets it as it is.
func (o *output) drain(ctx context.Context, exited bool) {
	if !exited {
		o.stopFollowing()
	}
	select {
	case <-o.closed:
	case <-ctx.Done():
		o.stop(errLogRemoved)
	}
}
