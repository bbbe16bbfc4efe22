package runnertest

import (
	"bytes"
	"context"
	"io"

	"github.com/runnerkit/runnerkit/internal/rig/fakecore"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
)

// keptOutput is how much of a log is certain to be kept. At most twice that is.
const keptOutput = 4 << 20

// output is the log of one instance.
type output struct {
	kept    []byte
	dropped int
	// grown is made by a reader that waits, so that an unread log costs no channel.
	grown chan struct{}
}

func (o *output) append(text []byte) {
	o.kept = append(o.kept, text...)
	if extra := len(o.kept) - keptOutput; extra > keptOutput {
		o.kept, o.dropped = bytes.Clone(o.kept[extra:]), o.dropped+extra
	}
	o.wake()
}

func (o *output) wake() {
	if o.grown != nil {
		close(o.grown)
		o.grown = nil
	}
}

// tail returns the offset of the last lines, or of all that is kept.
func (o *output) tail(lines int) int {
	if lines <= 0 {
		return o.dropped
	}
	at := len(o.kept) - 1
	for ; lines > 0 && at >= 0; lines-- {
		at = bytes.LastIndexByte(o.kept[:at], '\n')
	}
	return o.dropped + at + 1
}

// Write takes the program's output. A program that was killed writes in vain.
func (in *instance) Write(text []byte) (int, error) {
	in.backend.mu.Lock()
	defer in.backend.mu.Unlock()
	if in.state.Phase != runner.PhaseRunning {
		return 0, io.ErrClosedPipe
	}
	in.log.append(text)
	return len(text), nil
}

func (b abilities) Log(ctx context.Context, ref runner.Ref, opts runner.LogOptions) (io.ReadCloser, error) {
	return fakecore.Get(ctx, &b.faults, fault.Log, ref, func(fault.Fault) (io.ReadCloser, error) {
		in := b.find(ref)
		b.mu.Lock()
		defer b.mu.Unlock()
		if in == nil || in.state.Phase == runner.PhaseGone {
			return nil, notFound(ref)
		}
		from := in.log.tail(opts.Tail)
		if !opts.Follow {
			return in.redactor.Reader(io.NopCloser(bytes.NewReader(in.log.kept[from-in.log.dropped:]))), nil
		}
		ctx, cancel := context.WithCancel(ctx)
		return in.redactor.Reader(&follower{ctx: ctx, cancel: cancel, in: in, offset: from}), nil
	})
}

// follower reads a log until its instance has ended.
type follower struct {
	ctx    context.Context
	cancel context.CancelFunc
	in     *instance
	offset int
}

func (f *follower) Read(p []byte) (int, error) {
	for f.ctx.Err() == nil {
		n, grown, err := f.poll(p)
		if grown == nil {
			return n, err
		}
		select {
		case <-grown:
		case <-f.ctx.Done():
		}
	}
	return 0, f.ctx.Err()
}

// poll reads what there is, or else returns a channel on which to wait for more.
func (f *follower) poll(p []byte) (n int, grown <-chan struct{}, err error) {
	f.in.backend.mu.Lock()
	defer f.in.backend.mu.Unlock()
	log := &f.in.log
	f.offset = max(f.offset, log.dropped)
	if unread := log.kept[f.offset-log.dropped:]; len(unread) > 0 {
		n = copy(p, unread)
		f.offset += n
		return n, nil, nil
	}
	if f.in.state.Phase >= runner.PhaseEnded {
		return 0, nil, io.EOF
	}
	if log.grown == nil {
		log.grown = make(chan struct{})
	}
	return 0, log.grown, nil
}

func (f *follower) Close() error {
	f.cancel()
	return nil
}
