package runner

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/runnerkit/runnerkit/runner/internal/plan"
)

// shift works a pool for one term of the lead. Its goroutine makes passes: it
// takes in news, plans, and starts actions, each of which runs on its own and
// reports back through the inbox. So a pass never waits for I/O.
type shift struct {
	*pool
	ctx     context.Context
	cancel  context.CancelFunc
	actions sync.WaitGroup

	settings *settings
	rules    plan.Rules
	// clock orders looks against news and actions, which time cannot do exactly.
	clock uint64
	// due is when the next pass is needed although no news has come.
	due time.Time

	roster
	looks
	watches
	sizing
	problems
}

func newShift(ctx context.Context, cancel context.CancelFunc, p *pool) *shift {
	return &shift{
		pool: p, ctx: ctx, cancel: cancel,
		roster: roster{byName: map[string]*record{}, byJob: map[string]*record{}, departed: map[string]*epitaph{}},
	}
}

func (sh *shift) run() {
	defer sh.finish()
	// No timer is set for a time that has come: see package timers.
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	sh.inbox.wake()
	for {
		select {
		case <-sh.ctx.Done():
		case <-sh.inbox.woken:
		case <-timer.C:
		}
		if sh.ctx.Err() != nil {
			return
		}
		timer.Stop()
		due := sh.pass()
		if wait := time.Until(due); wait > 0 {
			timer.Reset(wait)
		} else if !due.IsZero() {
			sh.inbox.wake()
		}
	}
}

func (sh *shift) finish() {
	sh.cancel()
	sh.actions.Wait()
	sh.inbox.take()
	sh.lock()
	defer sh.unlock()
	sh.manager.ledger.join(&sh.account, "")
	sh.shift = nil
}

// pass returns the time for the next one.
func (sh *shift) pass() time.Time {
	news := sh.inbox.take()
	sh.lock()
	defer sh.unlock()
	sh.due = time.Time{}
	sh.adoptSettings()
	for _, apply := range news {
		apply()
	}
	sh.advance()
	sh.resize()
	sh.advance()
	sh.finishDrain()
	sh.startLooks()
	sh.offerCapacity()
	sh.announceProblem()
	return plan.Earliest(sh.due, sh.recordsDue)
}

func (sh *shift) wakeAt(t time.Time) { sh.due = plan.Earliest(sh.due, t) }

func (sh *shift) tick() uint64 {
	sh.clock++
	return sh.clock
}

// act runs work on a goroutine of its own, and what it returns in a later pass.
func (sh *shift) act(work func(ctx context.Context) (apply func())) {
	sh.actions.Go(func() { sh.inbox.post(work(sh.ctx)) })
}

// adoptSettings brings the shift up to the pool's latest settings.
func (sh *shift) adoptSettings() {
	old, s := sh.settings, sh.configured
	if old == s {
		return
	}
	sh.settings = s
	if old == nil || s.revision != old.revision {
		sh.proven = slices.ContainsFunc(sh.records, func(r *record) bool { return r.WasOnline && r.instance.Labels.Revision == s.revision })
	}
	// Whatever made starts fail may have been mended.
	if old != nil && (s.revision != old.revision || s.movedFrom(old)) {
		sh.gate = plan.Gate{}
	}
	sh.gate.OpenAt = time.Time{}
	if old == nil || s.movedFrom(old) {
		sh.forgetLooks()
	}
	sh.lookAtProvider()
	sh.instances.wanted = true
	sh.syncWatches(old)
	for _, r := range sh.records {
		if r.unfollow != nil && !same(s.providerInfo.Follower, old.providerInfo.Follower) {
			r.unfollow()
			r.unfollow = nil
		}
	}
	sh.touchAll()
}

func (sh *shift) currentRules() plan.Rules {
	s := sh.settings
	// A paused pool would start no replacement.
	replaces, maxAge := sh.mode == ModeActive, s.MaxAge
	if !replaces {
		maxAge = 0
	}
	return plan.Rules{
		StartTimeout: s.StartTimeout, JobTimeout: s.JobTimeout, MaxAge: maxAge, KeepFailed: s.KeepFailed,
		Reusable: s.Reusable, MarksBusy: s.backendInfo.BusyMarker != nil,
		Draining: sh.mode == ModeDraining, Aborting: sh.ending == endingAbort,
		Looked:   sh.instances.tried && sh.registrations.tried,
		Proven:   sh.proven && replaces,
		JobsWait: sh.demand.Credential != "" && sh.demand.Waiting > 0,
	}
}

// advance takes each runner that has changed, or whose time has come, as far as it can go.
func (sh *shift) advance() {
	if rules := sh.currentRules(); rules != sh.rules {
		sh.rules = rules
		sh.touchAll()
	}
	sh.touchDue(sh.now)
	queue := append(sh.stalled, sh.changed...)
	sh.stalled, sh.changed = nil, nil
	for _, r := range queue {
		r.queued = false
		if !r.forgotten {
			sh.advanceRunner(r)
		}
	}
	sh.compact()
}
