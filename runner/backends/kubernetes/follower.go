package kubernetes

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/runnerkit/runnerkit/internal/timers"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/internal/containers"
)

const (
	// keptLines and keptBytes bound the log that is kept of a deleted pod.
	keptLines = 1000
	keptBytes = 64 << 10
	// logPatience bounds each wait for a follower, so that a dead node holds nothing up.
	logPatience = 5 * time.Second
)

// follower keeps the redacted end of one log.
type follower struct {
	cancel context.CancelFunc
	// tried is closed once the log was first asked for, and done once no more will come.
	tried, done chan struct{}

	mu   sync.Mutex
	tail []byte
}

// followLog starts to keep the pod's log, unless it is kept already. It returns nil if it never was.
func (d *departure) followLog(c *client) *follower {
	d.mu.Lock()
	defer d.mu.Unlock()
	previous := d.follower
	if previous != nil && (!isClosed(previous.done) || runnerStatus(d.pod).State.Terminated != nil) {
		return previous
	}
	if name, _ := logSource(d.pod); name != containers.RunnerName {
		return previous
	}
	f := &follower{tried: make(chan struct{}), done: make(chan struct{})}
	if previous != nil {
		f.tail = previous.tail
	}
	follow := func(ctx context.Context, w *watcher) {
		if f.run(ctx, c, d) && d.awaitHiddenExit(ctx, c) {
			pod, deleted := d.last()
			w.report(runner.BackendNews{Instances: []runner.Instance{d.translate(pod, deleted)}})
		}
	}
	if f.cancel = d.all.spawn(d.ref.Owner, follow); f.cancel != nil {
		d.follower = f
	}
	return d.follower
}

// awaitLog returns once the log is being kept, since a runner may exit the moment it is signalled.
func (d *departure) awaitLog(ctx context.Context, c *client) {
	if f := d.followLog(c); f != nil {
		await(ctx, f.tried)
	}
}

// keptLog returns the last lines of a pod that has ended, or all that is kept if lines is zero.
func (d *departure) keptLog(ctx context.Context, lines int) (text string, kept bool) {
	d.mu.Lock()
	f := d.follower
	d.mu.Unlock()
	if f == nil {
		return "", false
	}
	await(ctx, f.done)
	f.mu.Lock()
	defer f.mu.Unlock()
	all := slices.Collect(strings.Lines(string(f.tail)))
	if lines > 0 {
		all = all[max(0, len(all)-lines):]
	}
	return strings.Join(all, ""), len(all) > 0
}

// run opens the log again only after an error. A stream that ends cleanly has
// reached the runner's exit, and a second one might find the container cleared away.
func (f *follower) run(ctx context.Context, c *client, d *departure) (clean bool) {
	defer close(f.done)
	tried := sync.OnceFunc(func() { close(f.tried) })
	for {
		stream, err := c.openLog(ctx, d.ref, containers.RunnerName, false, runner.LogOptions{Tail: keptLines, Follow: true})
		tried()
		if err == nil {
			err = f.keep(stream)
		}
		if err == nil || errors.Is(err, runner.ErrNotFound) || errors.Is(err, runner.ErrUnauthorized) || !timers.Sleep(ctx, logPatience) {
			return err == nil
		}
	}
}

// keep replaces the tail with the end of stream, unless that is empty.
func (f *follower) keep(stream io.ReadCloser) error {
	defer stream.Close()
	var tail []byte
	for chunk := make([]byte, 4<<10); ; {
		n, err := stream.Read(chunk)
		// The kubelet answers thus, with status 200, for a container that it has cleared away.
		if len(tail) == 0 && bytes.HasPrefix(chunk[:n], []byte("unable to retrieve container logs for ")) {
			return nil
		}
		if n > 0 {
			tail = append(tail, chunk[:n]...)
			tail = tail[max(0, len(tail)-keptBytes):]
			f.mu.Lock()
			f.tail = tail
			f.mu.Unlock()
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func await(ctx context.Context, signal <-chan struct{}) {
	select {
	case <-signal:
	case <-ctx.Done():
	case <-time.After(logPatience):
	}
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
