package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/runnerkit/runnerkit/runner/internal/plan"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/internal/retry"
	"github.com/runnerkit/runnerkit/internal/serial"
)

// Manager runs pools of runners. Its methods are safe for concurrent use.
type Manager struct {
	name                      string
	elector                   Elector
	lookInterval, callTimeout time.Duration
	systemRoots               func() string
	hub                       hub
	ledger                    plan.Ledger
	// notices tells providers of their pools' modes, in order, with no lock held.
	notices serial.Queue
	// changed fires when the mode changes, or a pool has drained.
	changed signal

	// mu is taken before any pool's.
	mu      sync.Mutex
	mode    Mode // Never draining: see ending.
	ending  ending
	drained bool
	problem *Diagnosis
	pools   []*pool
	// parked are the pools that were removed without the lead, and are drained once it is had.
	parked  []*pool
	budgets []Budget
	// term is set while the Manager has the lead.
	term *term
}

// term is one spell in the lead. No pool remembers a runner from an earlier one.
type term struct {
	ctx   context.Context
	pools sync.WaitGroup
}

// NewManager returns a Manager for config, or every mistake in it, each a
// [FieldError]. It does no I/O.
func NewManager(config Config) (*Manager, error) {
	m := &Manager{
		name: config.Name, elector: config.Elector, mode: ModePending,
		lookInterval: cmp.Or(config.LookInterval, 30*time.Second),
		callTimeout:  cmp.Or(config.CallTimeout, time.Minute),
		systemRoots:  sync.OnceValue(readSystemRoots),
	}
	m.hub.logTo(config.Logger)
	var mistakes fields.List
	checkName(&mistakes, "Name", config.Name)
	checkDuration(&mistakes, "LookInterval", config.LookInterval)
	checkDuration(&mistakes, "CallTimeout", config.CallTimeout)
	pools := m.resolve(&mistakes, config.Pools, config.Budgets)
	if err := mistakes.Err(); err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.unlock()
	m.setBudgets(config.Budgets)
	for _, s := range pools {
		m.add(s)
	}
	return m, nil
}

// unlock releases mu after a change, and gives the providers a moment to hear of it.
func (m *Manager) unlock() {
	m.mu.Unlock()
	m.notices.Flush(noticeTimeout)
}

// Run manages the pools until ctx ends, or until [Manager.Drain] or
// [Manager.Abort] has removed everything, and then returns nil. When ctx ends,
// runners are left working, for the next Manager of this name to adopt.
//
// Faults are retried and shown in [Manager.Status]. Run fails only if it was
// called before, or if the Elector finds its own settings invalid.
func (m *Manager) Run(ctx context.Context) error {
	if err := m.begin(); err != nil {
		return err
	}
	defer m.hub.close()
	defer m.enter(ModeStopped)
	if m.elector == nil {
		m.lead(ctx)
		return nil
	}
	return m.campaign(ctx)
}

func (m *Manager) begin() error {
	m.mu.Lock()
	defer m.unlock()
	if m.mode != ModePending {
		return fmt.Errorf("%w: Run was called before; make a new Manager", ErrInvalid)
	}
	if m.elector == nil {
		m.setMode(ModeActive)
	} else {
		m.setMode(ModeStandby)
	}
	return nil
}

// campaign leads whenever the elector allows it.
func (m *Manager) campaign(ctx context.Context) error {
	for waits := retry.New(firstRetry, 10*time.Second); ctx.Err() == nil; {
		var drained bool
		steady := time.AfterFunc(steadyWatch, func() { m.setProblem(nil) }) // It is waiting its turn.
		err := guard("elect a leader", func() error {
			return m.elector.Lead(ctx, m.name, func(term context.Context) {
				if drained = m.lead(term); !drained && ctx.Err() == nil {
					m.hub.logger.Warn("lost the lead")
					m.enter(ModeStandby)
				}
			})
		})
		steady.Stop()
		switch {
		case drained || ctx.Err() != nil:
			return nil
		case errors.Is(err, ErrInvalid):
			return fmt.Errorf("elect a leader: %w", err)
		case err == nil:
			waits.Reset()
		default:
			m.hub.logger.Warn("cannot elect a leader", "error", err)
		}
		m.setProblem(err)
		waits.Sleep(ctx)
	}
	return nil
}

func (m *Manager) setProblem(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.problem = Diagnose(err)
}

// lead runs the pools until ctx ends or all have drained, and reports which.
func (m *Manager) lead(ctx context.Context) (drained bool) {
	ctx, cancel := context.WithCancel(ctx)
	t := &term{ctx: ctx}
	defer m.endTerm(t)
	defer cancel()

	m.mu.Lock()
	m.problem = nil
	m.setMode(ModeActive)
	m.unlock()

	m.mu.Lock()
	m.term = t
	for _, p := range m.pools {
		// All join first, so that none draws on a budget before the others are counted.
		p.account.Join(time.Now(), p.currentSettings().Budget)
	}
	for _, p := range m.pools {
		p.start(t)
	}
	m.mu.Unlock()

	err := m.await(ctx, func() (bool, error) {
		m.dropRemoved()
		m.drained = m.ending != endingNone && !slices.ContainsFunc(m.pools, func(p *pool) bool { return !p.isDrained() })
		if m.drained {
			m.term = nil
		}
		return m.drained, nil
	})
	m.mu.Lock()
	defer m.mu.Unlock()
	m.term = nil
	return err == nil
}

// endTerm waits for a term's pools to stop. They leave their budgets only then, since one
// that is slower to stop could draw on what another still holds.
func (m *Manager) endTerm(t *term) {
	t.pools.Wait()
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range m.pools {
		p.account.Join(time.Now(), "")
	}
}

func (m *Manager) enter(mode Mode) {
	m.mu.Lock()
	defer m.unlock()
	m.setMode(mode)
}

func (m *Manager) setMode(mode Mode) {
	m.mode = mode
	if mode == ModeStandby {
		m.ending = endingNone
	}
	if mode == ModeActive {
		m.pools, m.parked = append(m.pools, m.parked...), nil
	}
	m.direct()
	m.dropRemoved()
}

// direct tells each pool what the Manager is doing.
func (m *Manager) direct() {
	for _, p := range m.pools {
		p.direct(m.mode, m.ending)
	}
	m.changed.fire()
}

// await calls done, with the lock held, now and after each change, until it is satisfied.
func (m *Manager) await(ctx context.Context, done func() (bool, error)) error {
	for {
		changed := m.changed.next()
		m.mu.Lock()
		ok, err := done()
		m.unlock()
		if ok || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
