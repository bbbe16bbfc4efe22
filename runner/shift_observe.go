package runner

import (
	"cmp"
	"context"
	"time"

	"github.com/runnerkit/runnerkit/runner/internal/plan"
)

// hearOfInstance takes in news or a list entry. Either may be stale, so that an
// instance is gone is only a suspicion.
func (sh *shift) hearOfInstance(r *record, instance Instance) {
	if r.quiet || instance.Phase < PhasePending {
		return
	}
	if instance.Phase >= PhaseGone {
		r.Missing = !r.Ended()
		instance.Phase = r.instance.Phase
	}
	sh.observeInstance(r, instance)
}

// observeInstance merges what is known of an instance. Its phase never goes back,
// and a report that lacks a fact does not unsay it.
func (sh *shift) observeInstance(r *record, instance Instance) {
	known := r.instance
	if instance.Phase < known.Phase {
		return
	}
	sh.touch(r)
	instance.Name = known.Name
	if instance.Labels.Revision == "" || known.Labels.Revision != "" && r.registered {
		instance.Labels = known.Labels
	}
	instance.CreatedAt, instance.StartedAt = cmp.Or(instance.CreatedAt, known.CreatedAt), cmp.Or(instance.StartedAt, known.StartedAt)
	instance.StoppedAt, instance.EndedAt = cmp.Or(instance.StoppedAt, known.StoppedAt), cmp.Or(instance.EndedAt, known.EndedAt)
	instance.Address, instance.Exit = cmp.Or(instance.Address, known.Address), cmp.Or(instance.Exit, known.Exit)
	instance.Facts = cmp.Or(instance.Facts, known.Facts)
	if known.Phase >= PhaseEnded || r.Missing {
		instance.Problem = cmp.Or(instance.Problem, known.Problem)
	}
	r.instance, r.Broken = instance, instance.Phase == PhaseRunning && instance.Problem != nil

	if instance.Phase == PhaseRunning || instance.Exit != nil {
		r.startErr = nil // The start took effect after all.
	}
	if r.Adopted && !instance.CreatedAt.IsZero() {
		r.CreatedAt = instance.CreatedAt
	}
	if !r.Stopped() && !instance.StoppedAt.IsZero() {
		r.StoppedAt, r.Why = instance.StoppedAt, cmp.Or(r.Why, plan.WhyStopped)
	}
	if instance.Phase == PhasePending && instance.Progress != "" && instance.Progress != known.Progress {
		sh.publishFor(r, Event{Kind: EventRunnerProgress, Message: instance.Progress})
	}
	sh.enterPhase(r, plan.Phase(instance.Phase))
}

func (sh *shift) enterPhase(r *record, phase plan.Phase) {
	if !r.Ended() && phase >= plan.PhaseEnded {
		r.EndedAt, r.Missing = cmp.Or(r.instance.EndedAt, sh.now), false
		// The provider's answers on a live runner no longer hold.
		r.RetireTried, r.tries[plan.Retire], r.RetryAt[plan.Retire] = false, 0, sh.now
	}
	r.Phase = phase
	r.wasLive = r.wasLive || phase == plan.PhasePending || phase == plan.PhaseRunning
}

// follow starts the provider's Follow, once the runner's command has run.
func (sh *shift) follow(r *record) {
	follower := sh.settings.providerInfo.Follower
	ran := r.Phase == plan.PhaseRunning || r.Ended() && (r.instance.Exit != nil || !r.instance.StartedAt.IsZero())
	if follower == nil || r.unfollow != nil || !ran || r.Concluded() {
		return
	}
	ctx, cancel := context.WithCancel(sh.ctx)
	r.unfollow = cancel
	view := r.view(sh.settings)
	sh.actions.Go(func() {
		if err := guard("follow a runner", func() error { follower.Follow(ctx, view); return nil }); err != nil {
			sh.inbox.post(func() { sh.notePanic(err) })
		}
	})
}

// hearOfRegistration takes in news, which may be late: it never undoes what cannot be undone.
func (sh *shift) hearOfRegistration(r *record, reg Registration) {
	late := reg.Presence == PresencePending && r.WasOnline ||
		r.Busy() && !sh.settings.Reusable && (reg.Presence == PresenceIdle || reg.Presence == PresenceOnline)
	if late {
		r.Dismissed = r.Dismissed || reg.Dismissed
		sh.touch(r)
		return
	}
	r.touched = sh.tick()
	sh.observeRegistration(r, reg)
}

func (sh *shift) observeRegistration(r *record, reg Registration) {
	if reg.Presence < PresencePending || reg.Presence > PresenceBusy {
		return
	}
	sh.touch(r)
	r.Dismissed, r.detail, r.UnlistedAt = r.Dismissed || reg.Dismissed, reg.Detail, time.Time{}
	presence := plan.Presence(reg.Presence)
	switch {
	case r.Orphan:
		r.Presence = presence
		return
	case presence == plan.PresencePending && r.WasOnline:
		presence = plan.PresenceOffline
	case presence == plan.PresenceBusy && r.jobs.ended.has(reg.Job.ID, !sh.settings.Reusable):
		presence = plan.PresenceOnline // The job is known to have ended.
	case presence == plan.PresenceOnline && r.Busy() && (!sh.settings.Reusable || !r.Anonymous):
		presence = plan.PresenceBusy
	}
	sh.setPresence(r, presence)
	switch presence {
	case plan.PresenceBusy:
		sh.startJob(r, reg.Job)
	case plan.PresenceIdle, plan.PresenceOnline:
		sh.comeFree(r)
	}
}

func (sh *shift) setPresence(r *record, presence plan.Presence) {
	free := func(p plan.Presence) bool { return p == plan.PresenceIdle || p == plan.PresenceOnline }
	if presence != r.Presence && (!free(presence) || !free(r.Presence)) && !r.Spent {
		r.Since = sh.now
	}
	r.Presence = presence
	if presence >= plan.PresenceOffline && presence != plan.PresenceAbsent {
		sh.comeOnline(r)
	}
}

func (sh *shift) comeOnline(r *record) {
	if !r.WasOnline && !r.Adopted && r.instance.Labels.Revision == sh.settings.revision {
		sh.gate.Failures = 0
	}
	r.WasOnline = true
}

// observeUnlisted notes that a complete, fresh list of the provider lacks r.
func (sh *shift) observeUnlisted(r *record) {
	switch {
	case r.Orphan:
		r.Presence = plan.PresenceAbsent
	case r.Phase == plan.PhaseRunning && r.Presence != plan.PresenceAbsent && !r.Spent && r.UnlistedAt.IsZero():
		r.UnlistedAt = sh.now
	default:
		return
	}
	sh.touch(r)
}
