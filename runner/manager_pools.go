package runner

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/runner/internal/plan"

	"github.com/runnerkit/runnerkit/internal/fields"
)

// AddPool adds a pool, before [Manager.Run] or during it. An invalid one changes nothing.
func (m *Manager) AddPool(pool Pool) error {
	m.mu.Lock()
	defer m.unlock()
	if err := m.closed(); err != nil {
		return err
	}
	s, err := m.resolvePool(pool, m.budgets)
	var mistakes fields.List
	mistakes.Nest("", err)
	if m.find(pool.Name) != nil {
		mistakes.Addf("Name", "a pool is already named %q: update that one, or pick another name", pool.Name)
	}
	if err := mistakes.Err(); err != nil {
		return err
	}
	m.add(s)
	return nil
}

// UpdatePool replaces the settings of the pool with that name, or returns
// [ErrNotFound]. An invalid update changes nothing.
//
// If the runners' template has changed, one new runner is tried. Once it is
// online, idle runners are replaced, and busy ones finish first. A new value of a
// secret reaches only new runners. A pool that has runners or a shared token cannot
// move to another provider's or backend's location.
func (m *Manager) UpdatePool(pool Pool) error {
	m.mu.Lock()
	defer m.unlock()
	p, err := m.changeable(pool.Name)
	if err != nil {
		return err
	}
	s, err := m.resolvePool(pool, m.budgets)
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.canTake(s); err != nil {
		return err
	}
	p.configure(s)
	return nil
}

// Update replaces all pools and budgets in one step, as after a config file was
// read again. Pools are added or updated by name. Those left out are drained and
// then removed, for which Update does not wait. An invalid update changes nothing.
func (m *Manager) Update(pools []Pool, budgets []Budget) error {
	m.mu.Lock()
	defer m.unlock()
	if err := m.closed(); err != nil {
		return err
	}
	var mistakes fields.List
	all := m.resolve(&mistakes, pools, budgets)
	if err := mistakes.Err(); err != nil {
		return err
	}
	if err := m.updateExisting(all, budgets); err != nil {
		return err
	}
	for _, s := range all {
		if m.find(s.Name) == nil {
			m.add(s)
		}
	}
	place := func(p *pool) int {
		if i := indexOf(all, p.name); i >= 0 {
			return i
		}
		return len(all)
	}
	slices.SortStableFunc(m.pools, func(a, b *pool) int { return place(a) - place(b) })
	m.dropRemoved()
	m.changed.fire()
	return nil
}

func indexOf(all []*settings, name string) int {
	return slices.IndexFunc(all, func(s *settings) bool { return s.Name == name })
}

// updateExisting changes every pool or none, so it holds them all still.
func (m *Manager) updateExisting(all []*settings, budgets []Budget) error {
	var mistakes fields.List
	for _, p := range m.pools {
		p.mu.Lock()
		defer p.mu.Unlock()
		if i := indexOf(all, p.name); i >= 0 {
			mistakes.Nest(fmt.Sprintf("Pools[%d]", i), p.canTake(all[i]))
		}
	}
	if err := mistakes.Err(); err != nil {
		return err
	}
	m.setBudgets(budgets)
	for _, p := range m.pools {
		i := indexOf(all, p.name)
		p.removing = i < 0
		if i >= 0 {
			p.configure(all[i])
		}
		p.announceMode()
	}
	return nil
}

// PausePool has a pool start no runner. Those that it has stay, and take jobs.
// Like a drain, a pause is not stored, and ends with this Manager.
func (m *Manager) PausePool(name string) error { return m.hold(name, ModePaused) }

// ResumePool ends a pool's pause or drain, and cancels its removal.
func (m *Manager) ResumePool(name string) error { return m.hold(name, ModeActive) }

func (m *Manager) hold(name string, mode Mode) error {
	m.mu.Lock()
	defer m.unlock()
	p, err := m.changeable(name)
	if err == nil {
		p.setHold(mode)
		m.changed.fire()
	}
	return err
}

// DrainPool has a pool start no runner, lets its jobs finish, and waits until
// nothing of it is left. It stays empty until [Manager.ResumePool], which makes a
// waiting DrainPool return [ErrBusy]. If ctx ends first, the draining goes on.
func (m *Manager) DrainPool(ctx context.Context, name string) error {
	return m.drainPool(ctx, name, false)
}

// RemovePool is [Manager.DrainPool], and then drops the pool. A Manager that is
// not leading drops it at once, and drains what is left of it when it next leads.
// An [Manager.Update] that lists the pool calls the removal off, as ResumePool does.
func (m *Manager) RemovePool(ctx context.Context, name string) error {
	m.awaitRun(ctx)
	return m.drainPool(ctx, name, true)
}

// AbortPool is [Manager.RemovePool], but kills the pool's jobs, and does not need its
// provider's credential to work. It returns what it could not delete at the service:
// the names of runners, and a pattern that ends in * if it could not list them or
// delete a shared token. It needs the lead, and the pool's backends.
func (m *Manager) AbortPool(ctx context.Context, name string) (left []string, err error) {
	m.awaitRun(ctx)
	m.mu.Lock()
	p, err := m.changeable(name)
	if err == nil && m.mode != ModeActive {
		err = cmp.Or(m.inactive(), fmt.Errorf("%w: call Run first", ErrInvalid))
	}
	if err == nil {
		p.beginDiscard()
	}
	m.unlock()
	if err != nil {
		return nil, err
	}
	err = m.await(ctx, func() (bool, error) {
		switch m.dropRemoved(); {
		case m.mode != ModeActive && !m.drained:
			return false, m.inactive()
		case !p.isHeldTo(true):
			return false, fmt.Errorf("pool %q was put back to work: %w", name, ErrBusy)
		default:
			return !slices.Contains(m.pools, p), nil
		}
	})
	return p.abandoned(), m.explainWait(ctx, err, func(other *pool) bool { return other == p })
}

// awaitRun gives a Run that was started on another goroutine a moment to begin.
func (m *Manager) awaitRun(ctx context.Context) {
	soon, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	_ = m.await(soon, func() (bool, error) { return m.mode != ModePending, nil })
}

// ForgetPool drops a pool at once, and leaves its runners as they are. It is for one
// that cannot be drained, as when its credential is gone. An unknown name is no error.
func (m *Manager) ForgetPool(name string) {
	m.mu.Lock()
	defer m.unlock()
	if p := m.find(name); p != nil {
		p.beginRemoval()
		p.drop(true)
	}
	named := func(p *pool) bool { return p.name == name }
	m.pools, m.parked = slices.DeleteFunc(m.pools, named), slices.DeleteFunc(m.parked, named)
	m.changed.fire()
}

func (m *Manager) drainPool(ctx context.Context, name string, remove bool) error {
	var target *pool
	err := m.await(ctx, func() (_ bool, err error) {
		if target == nil {
			if target, err = m.changeable(name); err != nil {
				return false, err
			}
			switch {
			case remove:
				target.beginRemoval()
			case m.mode == ModeStandby:
				return false, ErrStandby
			default:
				target.setHold(ModeDraining)
			}
		}
		m.dropRemoved()
		switch {
		case !slices.Contains(m.pools, target), !remove && (target.isDrained() || m.drained):
			return true, nil
		case !target.isHeldTo(remove):
			return false, fmt.Errorf("pool %q was put back to work: %w", name, ErrBusy)
		default:
			return false, m.inactive()
		}
	})
	return m.explainWait(ctx, err, func(p *pool) bool { return p == target })
}

// closed says why the Manager takes no more changes, or is nil.
func (m *Manager) closed() error {
	if m.mode == ModeStopped || m.ending != endingNone {
		return fmt.Errorf("the manager has %w taking changes", ErrStopped)
	}
	return nil
}

func (m *Manager) changeable(name string) (*pool, error) {
	if err := m.closed(); err != nil {
		return nil, err
	}
	if p := m.find(name); p != nil {
		return p, nil
	}
	return nil, fmt.Errorf("pool %q: %w", name, ErrNotFound)
}

func (m *Manager) find(name string) *pool {
	if i := slices.IndexFunc(m.pools, func(p *pool) bool { return p.name == name }); i >= 0 {
		return m.pools[i]
	}
	return nil
}

func (m *Manager) setBudgets(budgets []Budget) {
	m.budgets = slices.Clone(budgets)
	limits := make([]plan.Budget, len(budgets))
	for i, budget := range budgets {
		limits[i] = plan.Budget{Name: budget.Name, Parent: budget.Parent, Limit: budget.amount()}
	}
	m.ledger.SetBudgets(limits)
}

func (m *Manager) add(s *settings) {
	p := newPool(m, s)
	m.pools = append(m.pools, p)
	m.parked = slices.DeleteFunc(m.parked, func(old *pool) bool { return old.name == s.Name })
	p.direct(m.mode, m.ending)
	if m.term != nil {
		p.account.Join(time.Now(), s.Budget)
		p.start(m.term)
	}
}

// dropRemoved drops the pools that were to be removed, once nothing is left of them.
// Without the lead it parks them.
func (m *Manager) dropRemoved() {
	idle := m.mode == ModePending || m.mode == ModeStandby
	m.pools = slices.DeleteFunc(m.pools, func(p *pool) bool {
		if !p.drop(idle) {
			return false
		}
		if idle {
			m.parked = append(m.parked, p)
		}
		m.changed.fire()
		return true
	})
}
