package runner

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/runnerkit/runnerkit/runner/internal/plan"
)

// noticeTimeout is how long a [PoolObserver], which must not block, is waited for.
const noticeTimeout = time.Second

// pool is one [Pool] for as long as it is configured: its settings, its mode and its
// record. While the Manager leads, a [reconciler] runs it.
type pool struct {
	manager *Manager
	name    string
	// inbox is that of the latest reconciler.
	inbox   atomic.Pointer[inbox]
	account *plan.Account

	// mu guards the rest, and the reconciler. It is never held across I/O or foreign code.
	mu sync.Mutex
	// proven are the latest settings of which a runner was seen to come online.
	settings, proven *settings
	// managerMode and ending are the Manager's, and hold is the pool's own wish.
	managerMode, hold Mode
	ending            ending
	// removing says that it is dropped once it has drained, and discarding that its jobs are killed for that.
	removing, discarding bool
	// left is what a pool that is discarded has given up.
	left []string
	// mode is what follows from those, as last announced.
	mode       Mode
	journal    journal
	reconciler *reconciler
}

func newPool(m *Manager, s *settings) *pool {
	p := &pool{manager: m, name: s.Name, settings: s, hold: ModeActive, journal: journal{pool: s.Name, hub: &m.hub}}
	if s.Paused {
		p.hold = ModePaused
	}
	p.account = m.ledger.Open(s.Name, p.wake)
	return p
}

// wake asks for a pass. It takes no lock.
func (p *pool) wake() {
	if inbox := p.inbox.Load(); inbox != nil {
		inbox.wake()
	}
}

func (p *pool) currentSettings() *settings {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.settings
}

func (p *pool) start(t *term) {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := newReconciler(t.ctx, p)
	p.reconciler = r
	p.inbox.Store(r.inbox)
	r.configure(p.settings)
	r.tell(plan.Directed{Mode: p.plannerMode()})
	t.pools.Go(func() {
		r.run(p.manager.callTimeout)
		p.mu.Lock()
		defer p.mu.Unlock()
		p.reconciler = nil
	})
}

// canTake says why the pool cannot change to s now, or is nil.
func (p *pool) canTake(s *settings) error {
	if p.reconciler == nil {
		return nil
	}
	refuse := func(field, what string) error {
		return &FieldError{
			Field: field, Problem: "has another location, where the pool's " + what + " cannot be reached: drain the pool first, or give it a new name",
		}
	}
	planner, moved := p.reconciler.planner, s.location() != p.settings.location()
	for r := range planner.Runners() {
		for i, b := range s.backends {
			old := p.settings.backend(b.name)
			switch {
			case old == nil || old.location() == b.location() || r.Placed && r.Backend != b.name:
			case b.name == "":
				return refuse("Backend", "runners")
			default:
				return refuse(fmt.Sprintf("Backends[%d].Backend", i), "runners")
			}
		}
	}
	switch summary := planner.Summary(time.Now()); {
	case summary.Runners > 0 && moved:
		return refuse("Provider", "runners")
	case summary.Credential != "" && !planner.Drained() && moved:
		return refuse("Provider", "shared token")
	default:
		return nil
	}
}

func (p *pool) configure(s *settings) {
	old := p.settings
	if same(s.Provider, old.Provider) {
		s.provider = old.provider // A rate limit still holds.
	}
	for _, b := range s.backends {
		if before := old.backend(b.name); before != nil && same(b.Backend, before.Backend) {
			b.calls = before.calls
		}
	}
	if s.LastGood == nil {
		s.rollBackTo(p.proven)
	}
	s.inherit(old)
	p.settings, p.journal.notice = s, notice{}
	if p.reconciler != nil {
		// Not in its next pass, before which another pool could draw on the budget.
		p.account.Join(time.Now(), s.Budget)
		p.reconciler.configure(s)
	}
	if !same(s.providerInfo.Observer, old.providerInfo.Observer) {
		// The new one hears first, so that no job is refused in between.
		p.tellObserver(s, p.mode)
		p.tellObserver(old, ModeStopped)
	}
	if s.Paused != old.Paused && p.hold != ModeDraining {
		if p.hold = ModeActive; s.Paused {
			p.hold = ModePaused
		}
		p.announceMode()
	}
}

// heed takes in what the planner has learnt of the settings. The caller holds the lock.
func (p *pool) heed(event *plan.Event) {
	switch event.Kind {
	case plan.Proven:
		if p.reconciler.planner.Summary(event.Time).Proven { // The settings may have changed since.
			p.proven = p.settings
		}
	case plan.Abandoned:
		p.left = append(p.left, event.Text)
	case plan.Emptied:
		p.settings = p.settings.without(event.Text)
	}
}

func (p *pool) direct(mode Mode, how ending) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.managerMode, p.ending = mode, how
	p.announceMode()
}

func (p *pool) setHold(hold Mode) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hold, p.removing = hold, p.removing && hold != ModeActive
	p.announceMode()
}

func (p *pool) beginRemoval() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.removing = true
	p.announceMode()
}

func (p *pool) beginDiscard() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.removing, p.discarding = true, true
	p.announceMode()
}

func (p *pool) abandoned() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(p.left)))
}

// isHeldTo reports whether the pool is still to be removed. Unless remove is set, a drain counts too.
func (p *pool) isHeldTo(remove bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.removing || !remove && p.hold == ModeDraining
}

func (p *pool) announceMode() {
	p.discarding = p.discarding && p.removing
	mode := p.hold
	if p.managerMode != ModeActive {
		mode = p.managerMode
	} else if p.ending != endingNone || p.removing {
		mode = ModeDraining
	}
	changed := mode != p.mode
	if p.mode = mode; p.reconciler != nil {
		p.reconciler.tell(plan.Directed{Mode: p.plannerMode()})
	}
	if changed {
		p.tellObserver(p.settings, mode)
	}
	if changed && mode != ModePending {
		p.journal.publish(Event{Kind: EventPoolChanged, Time: time.Now(), Mode: mode})
	}
}

func (p *pool) plannerMode() plan.Mode {
	switch {
	case p.mode == ModeActive:
		return plan.Active
	case p.mode != ModeDraining:
		return plan.Paused
	case p.discarding:
		return plan.Discarding
	case p.ending == endingAbort:
		return plan.Aborting
	default:
		return plan.Draining
	}
}

func (p *pool) tellObserver(s *settings, mode Mode) {
	observer := s.providerInfo.Observer
	if observer == nil {
		return
	}
	p.manager.notices.Post(func() {
		err := runHook(context.Background(), noticeTimeout, "tell the provider the pool's mode", func(context.Context) error {
			observer.PoolChanged(s.owner, mode)
			return nil
		})
		p.mu.Lock()
		defer p.mu.Unlock()
		p.journal.noteHookError(time.Now(), err)
		p.wake()
	})
}

func (p *pool) isDrained() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.reconciler != nil && p.reconciler.planner.Drained()
}

// drop stops a pool that is to be removed, and reports whether it did. Unless undrained is set, the pool must have drained.
func (p *pool) drop(undrained bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.removing || !undrained && (p.reconciler == nil || !p.reconciler.planner.Drained()) {
		return false
	}
	if p.reconciler != nil {
		if p.reconciler.planner.GaveUpLooking() {
			p.left = append(p.left, p.settings.owner.Prefix()+"*")
		}
		p.reconciler.cancel()
		p.account.Join(time.Now(), "")
	}
	p.managerMode = ModeStopped
	p.announceMode()
	return true
}

// order passes on a user's decision, and reports whether the pool has its runner.
func (p *pool) order(order plan.Ordered) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.reconciler == nil || !p.reconciler.planner.Has(order.Runner) {
		return false
	}
	p.reconciler.tell(order)
	return true
}

// status names no other pool but those that shows allows.
func (p *pool) status(shows func(pool string) bool) PoolStatus {
	p.mu.Lock()
	s := p.settings
	status := PoolStatus{
		Name: p.name, Provider: s.providerInfo.Kind, Backend: s.backends[0].info.Kind, Mode: p.mode, Health: HealthOK, Hold: HoldMode,
		Min: s.Min, Max: s.Max, Runners: []RunnerStatus{}, Failures: p.journal.latestFailures(),
	}
	switch {
	case p.mode == ModeStandby:
		status.Reason = "another manager has the lead"
	case p.mode == ModeStopped:
		status.Reason = "the manager has stopped"
	case p.reconciler == nil:
		status.Reason = "the manager has not begun to run"
	default:
		p.reconciler.describe(&status, shows)
	}
	p.mu.Unlock()
	if meter := s.providerInfo.Meter; meter != nil {
		_ = guard("read the meter", func() error { status.Usage = new(meter.Usage()); return nil })
	}
	return status
}
