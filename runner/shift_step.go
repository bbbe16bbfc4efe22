package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/runnerkit/runnerkit/runner/internal/plan"
)

// maxSteps bounds the steps under way in one pool, launches apart.
const maxSteps = 128

// advanceRunner follows the planner for r, until it must wait.
func (sh *shift) advanceRunner(r *record) {
	sh.refresh(r)
	sh.follow(r)
	decision := r.Next(sh.now, sh.rules)
	for decision.Step == plan.Leave || decision.Step == plan.GiveUp || decision.Step == plan.Kill {
		sh.leave(r, decision)
		decision = r.Next(sh.now, sh.rules)
	}
	switch {
	case decision.Step == plan.Forget:
		sh.forget(r)
		return
	case decision.Step == plan.Wait:
		if !r.Acting && !decision.Retrying {
			sh.clearStuck(r)
		}
	case sh.stepping < maxSteps:
		sh.step(r, decision.Step)
	default:
		r.queued = true
		sh.stalled = append(sh.stalled, r)
	}
	r.due = plan.Earliest(decision.Due, r.TrackLeaving(sh.now))
	sh.recordsDue = plan.Earliest(sh.recordsDue, r.due)
	sh.recount(r, r.Standing(sh.now, sh.rules))
	sh.show(r)
}

// refresh derives the facts that follow from r's labels.
func (sh *shift) refresh(r *record) {
	labels, s := &r.instance.Labels, sh.settings
	r.Bound, r.Grace = labels.Job != "", cmp.Or(labels.StopGrace, s.StopGrace)
	r.Keep = r.diagnosis != nil && r.instance.Exit != nil && (r.failed || !s.Reusable)
	r.Outdated = labels.Revision != s.revision
	r.OldCredential = sh.demand.Credential != "" && labels.Credential != "" && labels.Credential != sh.demand.Credential
	if r.WasOnline && !r.Outdated && !sh.proven {
		sh.proven = true
		sh.inbox.wake()
	}
}

// depart has r leave, for a reason from outside its own plan.
func (sh *shift) depart(r *record, decision plan.Decision) {
	if decision.Step == plan.Kill || !r.Leaving() || decision.Why == plan.WhyOrdered && !r.Failing {
		sh.leave(r, decision)
		sh.touch(r)
	}
}

func (sh *shift) leave(r *record, decision plan.Decision) {
	kill := decision.Step == plan.Kill
	if !r.Concluded() && !r.Ended() {
		losesWork := decision.Why >= plan.WhyJobTimeout && (r.Busy() || decision.Why != plan.WhyAborted)
		r.Why, r.Failing = decision.Why, r.Failing || decision.Step == plan.GiveUp || kill && losesWork
	}
	r.Why, r.Killing = cmp.Or(r.Why, decision.Why), r.Killing || kill
	if r.launching != nil && (kill || r.Dismissed || !r.Bound) {
		r.launching.abandon()
	}
}

func (sh *shift) forget(r *record) {
	sh.remove(r, &epitaph{clock: sh.tick(), at: sh.now, jobs: r.jobs.ended})
	sh.clearStuck(r)
	if r.unfollow != nil {
		r.unfollow()
	}
	if !r.quiet {
		sh.enter(r, StateGone)
		sh.unsettle()
	}
}

// stepFunc does a step's I/O, and returns what to make of it. Both may be set.
type stepFunc func(ctx context.Context, s *settings, view Runner) (apply func(), err error)

func (sh *shift) step(r *record, step plan.Step) {
	do, s, view := sh.stepFunc(r, step), sh.settings, r.view(sh.settings)
	r.Acting = true
	sh.stepping++
	sh.act(func(ctx context.Context) func() {
		apply, err := do(ctx, s, view)
		return func() {
			sh.stepping--
			r.Acting, r.touched = false, sh.tick()
			sh.touch(r)
			sh.noteTry(r, step, err)
			if apply != nil {
				apply()
			}
		}
	})
}

func (sh *shift) noteTry(r *record, step plan.Step, err error) {
	if err == nil {
		r.tries[step] = 0
		sh.clearStuck(r)
		return
	}
	r.tries[step] = min(r.tries[step], math.MaxUint8-1) + 1
	r.RetryAt[step] = nextTry(sh.now, int(r.tries[step]), longestRetry, err)
	if !errors.Is(err, ErrBusy) && (r.tries[step] >= 3 || !isTemporary(err)) {
		sh.setStuck(r, fmt.Errorf("runner %s: %w", r.name(), err))
	}
}

func (sh *shift) stepFunc(r *record, step plan.Step) stepFunc {
	switch step {
	case plan.Confirm:
		return sh.confirm(r)
	case plan.Examine:
		return sh.examine(r)
	case plan.Mark:
		return sh.mark(r)
	case plan.Retire:
		return sh.retire(r)
	case plan.Stop, plan.StopAgain:
		return sh.stop(r, step == plan.StopAgain)
	case plan.Conclude:
		return sh.conclude(r)
	case plan.Report:
		return sh.report(r)
	default:
		return sh.removeInstance(r)
	}
}

func (sh *shift) confirm(r *record) stepFunc {
	began := sh.now
	return func(ctx context.Context, s *settings, view Runner) (func(), error) {
		instance, err := lookUpInstance(ctx, s, view.Ref)
		if err != nil {
			return nil, err
		}
		var reg Registration
		if instance.Phase == PhaseRunning {
			view.Instance = instance
			reg, err = ask(ctx, s.provider, "look up the registration", func(ctx context.Context) (Registration, error) {
				return s.Provider.Lookup(ctx, view)
			})
		}
		absent := errors.Is(err, ErrNotFound)
		if absent {
			err = nil
		}
		return func() {
			sh.confirmInstance(r, instance)
			if err != nil {
				return
			}
			r.ConfirmedAt, r.UnlistedAt = began, time.Time{}
			if absent {
				sh.setPresence(r, plan.PresenceAbsent)
			} else {
				sh.observeRegistration(r, reg)
			}
		}, err
	}
}

func (sh *shift) mark(r *record) stepFunc {
	busy := r.Busy()
	return func(ctx context.Context, s *settings, view Runner) (func(), error) {
		err := s.backend.do(ctx, "mark the runner", func(ctx context.Context) error {
			return s.backendInfo.BusyMarker.MarkBusy(ctx, view.Ref, busy)
		})
		if err != nil && !errors.Is(err, ErrNotFound) {
			return nil, err
		}
		return func() { r.Marked = busy }, nil
	}
}

func (sh *shift) retire(r *record) stepFunc {
	if !r.Ended() {
		r.askedAt = sh.now
	}
	return func(ctx context.Context, s *settings, view Runner) (func(), error) {
		answer, err := ask(ctx, s.provider, "retire the runner", func(ctx context.Context) (Retirement, error) {
			return s.Provider.Retire(ctx, view)
		})
		switch {
		case errors.Is(err, ErrNotFound):
			answer, err = RetireRemoved, nil
		case errors.Is(err, ErrBusy):
			answer = RetireBusy
		case err != nil:
			answer = 0
		case answer == RetireBusy, answer == RetireStopFirst && view.Ended:
			err = ErrBusy // Ask again after a backoff.
		case answer != RetireRemoved && answer != RetireStopFirst:
			err = fmt.Errorf("%w: the provider's Retire gave no answer", ErrInvalid)
		}
		return func() { sh.retired(r, view.Ended, answer) }, err
	}
}

func (sh *shift) retired(r *record, hadEnded bool, answer Retirement) {
	if hadEnded != r.Ended() {
		r.Retired = answer == RetireRemoved // It may have exited for that very reason.
		return
	}
	r.RetireTried = true
	switch {
	case hadEnded:
		r.Deregistered = answer == RetireRemoved
	case answer == RetireRemoved:
		r.Retired = true
	case answer == RetireStopFirst:
		r.MustStop = true
	case answer == RetireBusy && !r.Killing:
		// The refusal is the proof of a job.
		if r.Why != plan.WhyOrdered && !r.Stopped() {
			r.Why = plan.Staying
		}
		r.RetireTried = false
		if r.Spent {
			r.Since = sh.now // The service may be slow to let go of the job that has ended.
		}
		if r.Failing {
			sh.reprieve(r)
		}
		if !r.Spent {
			sh.setPresence(r, plan.PresenceBusy)
			sh.startJob(r, Job{})
		}
	}
}

func (sh *shift) stop(r *record, again bool) stepFunc {
	opts := StopOptions{Grace: r.Grace, Again: again}
	return func(ctx context.Context, s *settings, view Runner) (func(), error) {
		err := s.backend.do(ctx, "stop the runner", func(ctx context.Context) error { return s.Backend.Stop(ctx, view.Ref, opts) })
		return func() {
			if again {
				r.AgainAt = sh.now // Even after an error: each signal needs fresh proof of idleness.
			} else if err == nil {
				r.StoppedAt, r.instance.StoppedAt = sh.now, cmp.Or(r.instance.StoppedAt, sh.now)
			}
		}, err
	}
}

func (sh *shift) removeInstance(r *record) stepFunc {
	return func(ctx context.Context, s *settings, view Runner) (func(), error) {
		err := s.backend.do(ctx, "remove the instance", func(ctx context.Context) error { return s.Backend.Remove(ctx, view.Ref) })
		if err != nil && !errors.Is(err, ErrNotFound) {
			return nil, err
		}
		return func() {
			r.Removed, r.instance.Phase = true, PhaseGone
			sh.enterPhase(r, plan.PhaseGone)
			if r.wasLive && errors.Is(sh.lastStartErr(), ErrNoCapacity) {
				sh.gate.OpenAt = time.Time{} // It has made room.
			}
		}, nil
	}
}
