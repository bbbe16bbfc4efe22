package runner

import (
	"context"
	"sync"
	"time"

	"github.com/runnerkit/runnerkit/runner/internal/plan"
)

// pool is one [Pool] for as long as it is configured. While the Manager leads, a
// [shift] works it.
type pool struct {
	manager *Manager
	name    string
	inbox   inbox
	// account is guarded by the ledger.
	account account

	// mu guards the rest, and all of the shift. It is never held across I/O.
	mu sync.Mutex
	// now is the time at which mu was taken.
	now        time.Time
	configured *settings
	// managerMode and ending are the Manager's, and hold is the pool's own wish.
	managerMode, hold Mode
	ending            ending
	removing          bool
	// mode is what follows from those, as last announced.
	mode     Mode
	failures []Failure
	panicked problem
	shift    *shift
}

func newPool(m *Manager, s *settings) *pool {
	p := &pool{manager: m, name: s.Name, configured: s, hold: ModeActive, inbox: inbox{woken: make(chan struct{}, 1)}}
	p.account = account{pool: s.Name, wake: p.inbox.wake}
	return p
}

func (p *pool) lock() {
	p.mu.Lock()
	p.now = time.Now()
}

func (p *pool) unlock() { p.mu.Unlock() }

func (p *pool) currentSettings() *settings {
	p.lock()
	defer p.unlock()
	return p.configured
}

func (p *pool) start(t *term) {
	ctx, cancel := context.WithCancel(t.ctx)
	sh := newShift(ctx, cancel, p)
	p.lock()
	defer p.unlock()
	p.shift = sh
	t.pools.Go(sh.run)
}

// canTake says why the pool cannot change to s now, or is nil.
func (p *pool) canTake(s *settings) error {
	refuse := func(field, what string) error {
		return &FieldError{
			Field: field, Problem: "has another location, where the pool's " + what + " cannot be reached: drain the pool first, or give it a new name",
		}
	}
	switch sh, old := p.shift, p.configured; {
	case sh == nil:
		return nil
	case len(sh.records) > 0 && s.backendMovedFrom(old):
		return refuse("Backend", "runners")
	case len(sh.records) > 0 && s.providerMovedFrom(old):
		return refuse("Provider", "runners")
	case sh.demand.Credential != "" && !sh.drained() && s.providerMovedFrom(old):
		return refuse("Provider", "shared token")
	default:
		return nil
	}
}

func (p *pool) configure(s *settings) {
	old := p.configured
	if same(s.Provider, old.Provider) {
		s.provider = old.provider // A rate limit still holds.
	}
	p.configured, p.panicked = s, problem{}
	if p.shift != nil {
		// Not in its next pass, before which another pool could draw on the budget.
		p.manager.ledger.join(&p.account, s.Budget)
	}
	if !same(s.providerInfo.Observer, old.providerInfo.Observer) {
		// The new one hears first, so that no job is refused in between.
		p.tellObserver(s, p.mode)
		p.tellObserver(old, ModeStopped)
	}
	p.inbox.wake()
}

func (p *pool) direct(mode Mode, how ending) {
	p.lock()
	defer p.unlock()
	p.managerMode, p.ending = mode, how
	p.announceMode()
}

func (p *pool) setHold(hold Mode) {
	p.lock()
	defer p.unlock()
	p.hold, p.removing = hold, p.removing && hold != ModeActive
	p.announceMode()
}

func (p *pool) beginRemoval() {
	p.lock()
	defer p.unlock()
	p.removing = true
	p.announceMode()
}

// isHeldTo reports whether the pool is still to be removed or, if that is not asked, to drain.
func (p *pool) isHeldTo(remove bool) bool {
	p.lock()
	defer p.unlock()
	return p.removing || !remove && p.hold == ModeDraining
}

func (p *pool) announceMode() {
	defer p.inbox.wake()
	mode := p.hold
	if p.managerMode != ModeActive {
		mode = p.managerMode
	} else if p.ending != endingNone || p.removing {
		mode = ModeDraining
	}
	if mode == p.mode {
		return
	}
	p.mode = mode
	if p.shift != nil {
		p.shift.unsettle()
	}
	p.tellObserver(p.configured, mode)
	if mode != ModePending {
		p.publish(Event{Kind: EventPoolChanged, Mode: mode})
	}
}

func (p *pool) tellObserver(s *settings, mode Mode) {
	if observer := s.providerInfo.Observer; observer != nil {
		p.notePanic(guard("tell the provider the pool's mode", func() error {
			observer.PoolChanged(s.owner, mode)
			return nil
		}))
	}
}

func (p *pool) isDrained() bool {
	p.lock()
	defer p.unlock()
	return p.shift != nil && p.shift.drained()
}

// drop stops a pool that is to be removed, if it has drained or need not, and reports whether it did.
func (p *pool) drop(undrained bool) bool {
	p.lock()
	defer p.unlock()
	if !p.removing || !undrained && (p.shift == nil || !p.shift.drained()) {
		return false
	}
	if p.shift != nil {
		p.shift.cancel()
	}
	p.managerMode = ModeStopped
	p.announceMode()
	return true
}

// order passes a user's decision to the named runner, and reports whether the pool has it.
func (p *pool) order(name string, decision plan.Decision) bool {
	p.lock()
	defer p.unlock()
	if p.shift == nil || p.shift.byName[name] == nil {
		return false
	}
	p.shift.depart(p.shift.byName[name], decision)
	p.inbox.wake()
	return true
}

func (p *pool) publish(event Event) {
	event.Time, event.Pool = p.now, p.name
	p.manager.hub.publish(event)
}
