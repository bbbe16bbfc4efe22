package direct

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/runnerkit/runnerkit/runner"
)

// reconnectDelay is the pause before a log that broke off is opened again.
const reconnectDelay = 500 * time.Millisecond

var errLogRemoved = errors.New("the runner had to be removed before all its output was written")

// output copies a runner's log to a command's caller, across broken connections.
type output struct {
	to io.Writer
	// readable ends when the log is no longer wanted or no longer there, and live
	// when there is no point in waiting for more of it.
	readable, live context.Context
	stop           context.CancelCauseFunc
	stopFollowing  context.CancelFunc
	// close says that the caller has done with the log, by closing closed.
	close  func()
	closed chan struct{}

	written  int64
	writeErr error
}

func newOutput(ctx context.Context, to io.Writer) *output {
	o := &output{to: to, closed: make(chan struct{})}
	o.readable, o.stop = context.WithCancelCause(ctx)
	o.live, o.stopFollowing = context.WithCancel(o.readable)
	o.close = sync.OnceFunc(func() {
		o.stop(nil)
		close(o.closed)
	})
	return o
}

// copy writes r's log until it is complete, or cannot be. ended is closed when the job has ended.
func (o *output) copy(r runner.Runner, ended <-chan struct{}) error {
	defer o.close()
	err := o.read(o.live, r, true)
	for err != nil && o.worthRetrying(err) {
		select {
		case <-time.After(reconnectDelay):
			err = o.read(o.live, r, true)
		case <-ended:
			return o.explain(o.read(o.readable, r, false))
		}
	}
	return o.explain(err)
}

func (o *output) worthRetrying(err error) bool {
	return o.writeErr == nil && o.readable.Err() == nil && !errors.Is(err, errors.ErrUnsupported)
}

func (o *output) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case o.writeErr != nil:
		return fmt.Errorf("write the output: %w", o.writeErr)
	default:
		return fmt.Errorf("read the output: %w", err)
	}
}

// read writes the part of the log that was not written yet.
func (o *output) read(ctx context.Context, r runner.Runner, follow bool) error {
	log, err := r.Log(ctx, runner.LogOptions{Follow: follow})
	if err == nil {
		defer log.Close()
		if _, err = io.CopyN(io.Discard, log, o.written); err == nil {
			_, err = io.Copy(o, log)
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (o *output) Write(data []byte) (int, error) {
	n, err := o.to.Write(data)
	if err == nil && n < len(data) {
		err = io.ErrShortWrite
	}
	o.written, o.writeErr = o.written+int64(n), err
	return n, err
}

// drain waits until the caller has all the log, or until ctx ends. The log of a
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
