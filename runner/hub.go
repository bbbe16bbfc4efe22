package runner

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/runnerkit/runnerkit/internal/asynclog"
)

// subscriberBuffer holds the events of a burst of several hundred runners.
const subscriberBuffer = 4096

// Subscribe returns the events of the given kinds, or of all kinds, from now on.
// A subscriber never holds up the Manager: one that falls 4,096 events behind
// misses some, and learns how many from [Event.Dropped]. The channel is closed by
// cancel, or when [Manager.Run] returns.
func (m *Manager) Subscribe(kinds ...EventKind) (events <-chan Event, cancel func()) {
	return m.whole().Subscribe(kinds...)
}

// Subscribe is [Manager.Subscribe] for the view's pools.
func (v View) Subscribe(kinds ...EventKind) (events <-chan Event, cancel func()) {
	h := &v.manager.hub
	s := &subscriber{shows: v.shows, events: make(chan Event, subscriberBuffer), kinds: slices.Clone(kinds)}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		close(s.events)
	} else {
		h.subscribers = append(h.subscribers, s)
	}
	return s.events, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if i := slices.Index(h.subscribers, s); i >= 0 {
			h.subscribers = slices.Delete(h.subscribers, i, i+1)
			close(s.events)
		}
	}
}

// hub hands each event to the log and the subscribers.
type hub struct {
	// logger writes to lines, which never blocks.
	logger *slog.Logger
	lines  asynclog.Handler

	mu          sync.Mutex
	subscribers []*subscriber
	closed      bool
}

type subscriber struct {
	events  chan Event
	kinds   []EventKind
	shows   func(pool string) bool
	dropped int
}

func (h *hub) publish(event Event) {
	h.log(&event)
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range h.subscribers {
		if len(s.kinds) > 0 && !slices.Contains(s.kinds, event.Kind) || !s.shows(event.Pool) {
			continue
		}
		event.Dropped = s.dropped
		select {
		case s.events <- event:
			s.dropped = 0
		default:
			s.dropped++
		}
	}
}

func (h *hub) logTo(logger *slog.Logger) {
	h.lines = asynclog.New(cmp.Or(logger, slog.New(slog.DiscardHandler)).Handler())
	h.logger = slog.New(h.lines)
}

func (h *hub) close() {
	h.lines.Flush()
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range h.subscribers {
		close(s.events)
	}
	h.subscribers, h.closed = nil, true
}

func (h *hub) log(e *Event) {
	level := slog.LevelInfo
	if e.Diagnosis != nil {
		level = slog.LevelWarn
	} else if e.Kind == EventRunnerProgress {
		level = slog.LevelDebug
	}
	if !h.logger.Enabled(context.Background(), level) {
		return
	}
	var attrs []slog.Attr
	add := func(key, value string) {
		if value != "" {
			attrs = append(attrs, slog.String(key, value))
		}
	}
	add("pool", e.Pool)
	add("runner", e.Runner)
	add("backend", e.Backend)
	add("state", string(e.State))
	add("mode", string(e.Mode))
	if e.Job != nil {
		add("job", e.Job.ID)
	}
	add("result", string(e.Result))
	if e.Kind == EventPoolScaled {
		attrs = append(attrs, slog.Int("desired", e.Desired))
	}
	add("reason", e.Message)
	if d := e.Diagnosis; d != nil {
		add("cause", string(d.Cause))
		add("hint", d.Hint)
		add("detail", d.Detail)
	}
	h.logger.LogAttrs(context.Background(), level, string(e.Kind), attrs...)
}
