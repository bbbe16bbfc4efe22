// Package asynclog keeps a log that blocks, such as a pipe that nobody reads, from
// holding up those who write to it.
package asynclog

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/runnerkit/runnerkit/internal/serial"
)

// backlog holds the lines of a burst of several thousand runners.
const backlog = 20_000

// Handler hands records on from another goroutine, and drops them when too many wait.
type Handler struct {
	next slog.Handler
	*shared
}

type shared struct {
	queue   serial.Queue
	dropped atomic.Int64
	// told is how many of those the log has been told of. Only the queue uses it.
	told int64
}

// New returns a Handler in front of next, or next itself if that is one.
func New(next slog.Handler) Handler {
	if h, ok := next.(Handler); ok {
		return h
	}
	return Handler{next, &shared{queue: serial.Queue{Limit: backlog}}}
}

// Enabled asks the standard handlers at once, so that lines below their level cost
// nothing. For any other it leaves the question for later, since that may block too.
func (h Handler) Enabled(ctx context.Context, level slog.Level) bool {
	switch h.next.(type) {
	case *slog.TextHandler, *slog.JSONHandler:
		return h.next.Enabled(ctx, level)
	default:
		return h.next != slog.DiscardHandler
	}
}

// Handle implements [slog.Handler]. It never blocks.
func (h Handler) Handle(ctx context.Context, record slog.Record) error {
	ctx, record = context.WithoutCancel(ctx), record.Clone()
	if !h.queue.Post(func() { h.write(ctx, record) }) {
		h.dropped.Add(1)
	}
	return nil
}

func (h Handler) write(ctx context.Context, record slog.Record) {
	defer func() {
		if recover() != nil {
			h.dropped.Add(1)
		}
	}()
	if dropped := h.dropped.Load(); dropped > h.told {
		slog.New(h.next).Warn("the log fell behind, and lines were dropped", "lines", dropped-h.told)
		h.told = dropped
	}
	if h.next.Enabled(ctx, record.Level) {
		_ = h.next.Handle(ctx, record) // There is nowhere else to tell of it.
	}
}

// WithAttrs implements [slog.Handler].
func (h Handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return Handler{h.next.WithAttrs(attrs), h.shared}
}

// WithGroup implements [slog.Handler].
func (h Handler) WithGroup(name string) slog.Handler {
	return Handler{h.next.WithGroup(name), h.shared}
}

// Dropped counts the records that were lost.
func (h Handler) Dropped() int64 { return h.dropped.Load() }

// Flush waits, for at most a second, until the records so far are written.
func (h Handler) Flush() { h.queue.Flush(time.Second) }
