package runner

import (
	"cmp"
	"context"
	"time"

	"github.com/runnerkit/runnerkit/runner/internal/plan"
)

const (
	// longestStartPause caps the wait between failed starts, and longestPace that
	// between runners that end early for no known fault.
	longestStartPause = 2 * time.Minute
	longestPace       = 5 * time.Second
	// shortLife is the age below which a runner that ends without a job slows its successor.
	shortLife = time.Minute
	// outcomePatience is how long the log of an ended runner is kept for news of its job.
	outcomePatience = 5 * time.Second
)

func (sh *shift) examine(r *record) stepFunc {
	return func(ctx context.Context, s *settings, view Runner) (func(), error) {
		found := gather(ctx, s, view, false)
		return func() {
			sh.takeEvidence(r, found)
			if !r.Ended() { // Else its conclusion explains the job too.
				sh.explainJobs(r, found.tail)
			}
		}, nil
	}
}

func (sh *shift) conclude(r *record) stepFunc {
	started := r.registered
	if r.startErr != nil {
		r.instance.Problem = r.startErr.diagnosis // So that the judge can blame the job.
	}
	return func(ctx context.Context, s *settings, view Runner) (func(), error) {
		var found evidence
		if started {
			found = gather(ctx, s, view, true)
		}
		return func() {
			sh.takeEvidence(r, found)
			if r.Doomed() || r.Failing { // Else it has taken a job meanwhile.
				sh.judge(r, found)
			}
		}, nil
	}
}

func (sh *shift) takeEvidence(r *record, found evidence) {
	sh.notePanic(found.err)
	if found.instance.Phase != 0 && (found.instance.Phase == PhaseGone) == (r.Phase == plan.PhaseGone) {
		sh.observeInstance(r, found.instance)
	}
}

// judge settles how r ended, and reports that and its jobs.
func (sh *shift) judge(r *record, found evidence) {
	if r.Ended() && r.standing.Class == plan.ClassBusy && !r.Bound && sh.demand.Running >= sh.tally.Of(plan.ClassBusy) {
		// The exit outran the demand. Left there, the job would seem to be on another runner.
		sh.demand.Running--
	}
	switch outcome, log := found.verdict.Outcome, &r.jobs; {
	case outcome == nil:
	case outcome.Result != ResultUnknown && outcome.Result != "":
		sh.endJob(r, *outcome)
	case !log.ended.has(outcome.Job.ID, !sh.settings.Reusable):
		log.current, log.open = outcome.Job.over(log.current), true
		sh.noteWork(r)
	}
	if found.verdict.Ending == EndingWorked {
		sh.noteWork(r)
	}
	if fault := diagnoseRunner(r, found, sh.settings); fault != nil {
		r.failed, r.diagnosis = true, fault
		sh.addFailure(r, r.jobs.latest(), fault)
	}
	if r.jobs.open && r.Doomed() && r.failed && r.Busy() {
		sh.endJob(r, Outcome{Job: r.jobs.current, Result: ResultFailed})
	}
	if unsettled := r.jobs.open || r.WasBusy && r.jobs.last == nil; unsettled && r.Ended() && sh.settings.providerInfo.Watcher != nil {
		r.OutcomeBy = sh.now.Add(outcomePatience)
	}
	r.jobs.tail = found.tail
	r.ConcludedAt = sh.now
	sh.explainJobs(r, found.tail)
	if r.failed {
		sh.show(r)
		event := Event{Kind: EventRunnerFailed, Message: r.diagnosis.Message, Diagnosis: r.diagnosis}
		if r.WasBusy {
			event.Job = new(r.jobs.latest())
		}
		sh.publishFor(r, event)
	}
	sh.learnFrom(r)
}

func (l *jobLog) latest() Job {
	if l.last != nil && !l.open {
		return l.last.Job
	}
	return l.current
}

// learnFrom has r's end slow the pool's starts, if another would be likely to share it.
func (sh *shift) learnFrom(r *record) {
	if r.Adopted && !r.wasLive || r.Outdated {
		return
	}
	cause := CauseAborted
	if r.failed {
		cause = r.diagnosis.Cause
	}
	hadJob := r.WasBusy || r.Spent
	failedStart := !hadJob && cause != CauseAborted && cause != CauseEvicted && cause != CauseVanished
	if cause != CauseAborted && !failedStart {
		sh.lost = streak{count: sh.lost.count + 1, last: r.diagnosis, at: sh.now}
	}
	switch {
	case hadJob || r.Leaving() && r.Why != plan.WhyStopped && !r.failed:
	case failedStart:
		sh.gate.Failures++
		sh.startFault, sh.startErr, sh.failedJob = r.diagnosis, r.startErr, r.instance.Labels.Job
		if cause == CauseQuota || cause == CauseUnschedulable || cause == CauseRateLimited {
			sh.failedJob = "" // Any job would have met it, so this one keeps its place.
		}
		sh.gate.Setback(sh.now, r.CreatedAt, retryAt(sh.lastStartErr()), func(waves int) time.Duration {
			return retryDelay(waves, longestStartPause)
		})
	case sh.now.Sub(r.CreatedAt) < shortLife:
		sh.earlyEnds++
		sh.gate.Setback(sh.now, r.CreatedAt, time.Time{}, func(waves int) time.Duration { return retryDelay(waves-1, longestPace) })
	}
}

func (sh *shift) report(r *record) stepFunc {
	sh.closeJob(r)
	record := Record{Diagnosis: r.diagnosis.clone()}
	if r.jobs.last != nil {
		record.Outcome = new(*r.jobs.last)
	}
	if r.startErr != nil {
		record.Err = r.startErr
	}
	return func(ctx context.Context, s *settings, view Runner) (func(), error) {
		record.Runner = view
		var followerErr, hookErr error
		if follower := s.providerInfo.Follower; follower != nil {
			followerErr = within(ctx, hookTimeout, "finish a runner", func(ctx context.Context) error {
				follower.Finish(ctx, record)
				return nil
			})
		}
		if s.Finish != nil {
			hookErr = persist(ctx, func() error {
				return within(ctx, hookTimeout, "call the Finish hook", func(ctx context.Context) error { return s.Finish(ctx, record) })
			})
			if hookErr != nil && ctx.Err() == nil {
				sh.manager.hub.logger.Warn("the Finish hook failed", "pool", s.Name, "runner", view.Name, "error", hookErr)
			}
		}
		return func() {
			sh.notePanic(cmp.Or(followerErr, hookErr))
			r.Reported = true
			if r.unfollow != nil {
				r.unfollow()
			}
			if r.Bound && r.WasBusy {
				sh.markServed(r.instance.Labels.Job)
			}
		}, nil
	}
}
