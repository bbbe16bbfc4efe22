package simulation

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/runnerkit/runnerkit/runner"
)

// handOver is the least time between two terms. A backend's list lags by less, or no Manager could count its predecessor's last start.
const handOver = time.Second

// manager is one process. To crash it is to cancel it, after which it makes no call.
type manager struct {
	*runner.Manager
	crash context.CancelFunc
	dead  chan struct{}
}

type callerKey struct{}

func callerOf(ctx context.Context) *manager {
	m, _ := ctx.Value(callerKey{}).(*manager)
	return m
}

func (w *world) startManagers() {
	w.managers = []*manager{w.startManager()}
	if w.elector != nil {
		w.managers = append(w.managers, w.startManager())
	}
}

func (w *world) startManager() *manager {
	config := runner.Config{Name: managerName, Pools: w.pools(), Budgets: w.budgets, Logger: slog.New(journalHandler{w})}
	if w.elector != nil {
		config.Elector = w.elector
	}
	inner, err := runner.NewManager(config)
	if err != nil {
		panic(err)
	}
	m := &manager{Manager: inner, dead: make(chan struct{})}
	ctx, crash := context.WithCancel(context.WithValue(context.Background(), callerKey{}, m))
	m.crash = crash
	go func() {
		defer close(m.dead)
		if err := m.Run(ctx); err != nil {
			w.violate("Run: %v", err)
		}
		time.Sleep(handOver)
	}()
	return m
}

func (w *world) reviveManagers() {
	for i, m := range w.managers {
		select {
		case <-m.dead:
			w.note("a new manager starts")
			w.managers[i] = w.startManager()
		default:
		}
	}
}

func (w *world) updateManagers() {
	for _, m := range w.managers {
		_ = m.Update(w.pools(), w.budgets) // One that has just crashed refuses.
	}
}

func (w *world) stopManagers() {
	for _, m := range w.managers {
		m.crash()
	}
	for _, m := range w.managers {
		<-m.dead
	}
}

func (w *world) leader() *manager {
	if w.elector != nil {
		if leader := w.elector.current(); slices.Contains(w.managers, leader) {
			return leader
		}
	}
	return w.managers[0]
}

// elector is a lock that can be taken away.
type elector struct {
	lead chan struct{}

	mu     sync.Mutex
	leader *manager
	cancel context.CancelFunc
}

func newElector() *elector { return &elector{lead: make(chan struct{}, 1), cancel: func() {}} }

func (e *elector) Lead(ctx context.Context, _ string, act func(context.Context)) error {
	select {
	case e.lead <- struct{}{}:
		defer func() { <-e.lead }()
	case <-ctx.Done():
		return nil
	}
	select {
	case <-time.After(handOver):
	case <-ctx.Done():
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	e.mu.Lock()
	e.leader, e.cancel = callerOf(ctx), cancel
	e.mu.Unlock()
	act(ctx)
	return nil
}

func (e *elector) current() *manager {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.leader
}

func (e *elector) revoke() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.cancel()
}
