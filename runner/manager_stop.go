package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/runnerkit/runnerkit/runner/internal/plan"
)

// ending is how a Manager has been told to stop.
type ending int

const (
	endingNone ending = iota
	endingDrain
	endingAbort
)

// Drain starts no more runners, lets jobs finish, removes everything, and then
// stops the Manager. If ctx ends first, Drain returns and the draining goes on.
// It needs [Manager.Run], and waits for that to be called. It returns
// [ErrStandby] without the lead, and [ErrStopped] if Run stopped sooner.
func (m *Manager) Drain(ctx context.Context) error { return m.end(ctx, endingDrain) }

// Abort is [Manager.Drain], but kills the jobs. It may overtake a Drain.
func (m *Manager) Abort(ctx context.Context) error { return m.end(ctx, endingAbort) }

func (m *Manager) end(ctx context.Context, how ending) error {
	err := m.await(ctx, func() (bool, error) {
		if m.drained {
			return m.mode == ModeStopped, nil
		}
		if err := m.inactive(); err != nil {
			return false, err
		}
		if how > m.ending {
			m.ending = how
			m.direct()
		}
		return false, nil
	})
	return m.explainWait(ctx, err, func(*pool) bool { return true })
}

// inactive says why the Manager cannot act, now or when Run is called.
func (m *Manager) inactive() error {
	switch m.mode {
	case ModeStandby:
		return ErrStandby
	case ModeStopped:
		return fmt.Errorf("the manager has %w", ErrStopped)
	default:
		return nil
	}
}

// explainWait adds to a context's error what the first of the awaited pools still waited for.
func (m *Manager) explainWait(ctx context.Context, err error, awaited func(*pool) bool) error {
	if err == nil || !errors.Is(err, ctx.Err()) {
		return err
	}
	m.mu.Lock()
	pools := slices.Clone(m.pools)
	m.mu.Unlock()
	for _, p := range pools {
		if awaited(p) && !p.isDrained() {
			return fmt.Errorf("pool %q has not drained (%s): %w", p.name, p.status(m.View(p.name).shows).Reason, err)
		}
	}
	return err
}

// DrainRunner has the named runner removed once any job has ended, and does not
// wait. The pool replaces it if need be. An unknown name is [ErrNotFound].
func (m *Manager) DrainRunner(name string) error {
	return m.order(plan.Ordered{Runner: name})
}

// AbortRunner is [Manager.DrainRunner], but kills the job.
func (m *Manager) AbortRunner(name string) error {
	return m.order(plan.Ordered{Runner: name, Abort: true})
}

func (m *Manager) order(order plan.Ordered) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.inactive(); err != nil {
		return err
	}
	for _, p := range m.pools {
		if p.order(order) {
			return nil
		}
	}
	return fmt.Errorf("runner %q: %w", order.Runner, ErrNotFound)
}
