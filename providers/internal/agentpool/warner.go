package agentpool

import (
	"log/slog"
	"sync"
)

// maxWarnings bounds what a faulty server can make a client remember.
const maxWarnings = 100

// Warner logs each warning once. It is safe for concurrent use.
type Warner struct {
	logger *slog.Logger

	mu     sync.Mutex
	warned map[string]bool
}

// NewWarner returns a Warner that writes to logger.
func NewWarner(logger *slog.Logger) *Warner {
	return &Warner{logger: logger, warned: map[string]bool{}}
}

// Warn logs a warning, unless it has done so for this value.
func (w *Warner) Warn(message, key, value string) {
	w.mu.Lock()
	fresh := !w.warned[message+value] && len(w.warned) < maxWarnings
	if fresh {
		w.warned[message+value] = true
	}
	w.mu.Unlock()
	if fresh {
		w.logger.Warn(message, key, value)
	}
}
