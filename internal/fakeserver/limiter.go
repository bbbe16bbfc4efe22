package fakeserver

import (
	"sync"
	"time"
)

// Limiter gives each key a budget for a fixed window, which opens with the key's
// first call. It is safe for concurrent use.
type Limiter struct {
	limit  int
	window time.Duration

	mu      sync.Mutex
	budgets map[string]Budget
}

// Budget is the state of one key's window.
type Budget struct {
	Limit, Used int
	// Reset is when the window ends.
	Reset time.Time
}

// Remaining returns what is left to spend.
func (b Budget) Remaining() int { return b.Limit - b.Used }

// NewLimiter returns a Limiter that lets each key spend limit in each window.
func NewLimiter(limit int, window time.Duration) *Limiter {
	return &Limiter{limit: limit, window: window, budgets: map[string]Budget{}}
}

// Take spends cost of key's budget, or reports false and spends nothing. A cost
// of zero only reads, and a negative one gives back.
func (l *Limiter) Take(key string, cost int) (Budget, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	budget := l.budgets[key]
	if now := time.Now(); !now.Before(budget.Reset) {
		budget = Budget{Limit: l.limit, Reset: now.Add(l.window)}
	}
	ok := cost <= budget.Remaining()
	if ok {
		budget.Used = max(0, budget.Used+cost)
	}
	l.budgets[key] = budget
	return budget, ok
}
