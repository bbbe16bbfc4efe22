package plan

import "time"

// Blame names the witness whose word explains a failed runner.
type Blame int

// The witnesses.
const (
	// NoBlame means that the runner did not fail.
	NoBlame Blame = iota
	// BlameLaunch is the error of its registration or its start.
	BlameLaunch
	// BlameLimit is the reason for which it was killed.
	BlameLimit
	BlameBackend
	BlameJudge
	// BlameOutput is the trouble that it printed.
	BlameOutput
	// BlameSilence is that it lives, and that its provider hears nothing of it.
	BlameSilence
	// BlameExit is its exit code, or that it has vanished.
	BlameExit
)

// conclude settles whether a runner failed, and reports that and its failed jobs.
func (r *runner) conclude(s *scope, verdict Verdict) {
	e, outlives := &r.end, r.mayOutlive(s)
	if r.ended() && !outlives {
		r.outrunDemand(s)
	}
	if e.orphan && (!r.jobs.any || r.jobs.unconfirmed()) && verdict.Outcome == nil && verdict.Ending != EndingFailed {
		e.skipReport(s.now)
		r.explainJobs(s)
		return
	}
	e.verdict = verdict
	// The judge may go by the runner's output, which must not end a job that may live.
	if r.doomed() && !outlives {
		r.takeVerdict(s)
	}
	blame, fault := NoBlame, (*Fault)(nil)
	if !e.failed {
		blame, fault = r.blame()
	}
	e.failed, e.concludedAt = e.failed || blame != NoBlame, s.now
	if r.ended() && s.Provider.Watches && (r.jobs.open && !e.failed || r.jobs.any && !r.jobs.open && r.jobs.last == nil) {
		e.outcomeBy = s.now.Add(outcomePatience)
	}
	if blame != NoBlame {
		r.show(s)
		atStart := r.slowStarts(s, blame, fault)
		s.emit(Event{Kind: RunnerFailed, Runner: r.view(s), Outcome: Outcome{Job: r.jobs.latest()}, Blame: blame, Fault: fault, AtStart: atStart})
	} else if !e.failed {
		r.slowStarts(s, NoBlame, nil)
	}
	r.explainJobs(s)
}

// outrunDemand takes a job that has just ended out of totals that still count it.
// Left there, it would seem to be on another runner, for which one more would be started.
func (r *runner) outrunDemand(s *scope) {
	if r.place.standing.class == classBusy && !r.bound() && s.demand.Running >= s.tally.of(classBusy) {
		s.demand.Running--
	}
}

func (r *runner) takeVerdict(s *scope) {
	switch outcome := r.end.verdict.Outcome; {
	case outcome.known():
		r.endJob(s, *outcome)
	case outcome != nil && !r.jobs.hasEnded(s, outcome.Job):
		r.jobs.current, r.jobs.open = outcome.Job.over(r.jobs.current), true
		r.noteWork(s)
	}
	if r.end.verdict.Ending == EndingWorked {
		r.noteWork(s)
	}
}

// blame says whether a runner failed, and on whose word.
func (r *runner) blame() (Blame, *Fault) {
	v, d, verdict := &r.instance, &r.departure, r.end.verdict
	var result Result
	if !r.jobs.open && r.jobs.last != nil {
		result = r.jobs.last.Result
	}
	// What the backend found then belongs to the job.
	jobSettled := verdict.Ending == EndingWorked && (result == Succeeded || result == Failed)
	// A runner can have died, unseen, before it was asked to leave.
	asked := v.EndedAt.IsZero() || !v.EndedAt.Before(d.askedAt)
	// A call that failed may have taken effect.
	deregistered := r.leaving() && !d.askedAt.IsZero() && !d.mustStop && !r.jobs.any
	signalled := r.stopped() || d.stopTried
	// An exit that was asked for explains nothing.
	obeyed := signalled && asked && v.ExitCode == 0 && verdict.Ending != EndingFailed
	sentAway := d.condemned || deregistered || signalled && r.leaving() && d.reason != ReasonStopped && !v.ran()
	switch failing := r.failing(); {
	case r.steps.startFault != nil && !jobSettled:
		return BlameLaunch, r.steps.startFault
	case failing && d.reason.Kills() && (d.condemned || result != Succeeded):
		return BlameLimit, nil
	case !failing && asked && sentAway:
		return NoBlame, nil
	case r.leaving() && !r.adopted && !v.wasLive && v.Phase == PhaseGone: // Its launch was cut off.
		return NoBlame, nil
	case r.end.orphan && (result == Succeeded || result == Cancelled):
		return NoBlame, nil
	case v.Problem != nil && !jobSettled:
		return BlameBackend, v.Problem
	case verdict.Ending == EndingFailed && verdict.Fault != nil:
		return BlameJudge, verdict.Fault
	case failing && !v.Exited && r.testimony.Trouble != nil && !r.jobs.any:
		return BlameOutput, r.testimony.Trouble
	case failing && !v.Exited && result == Succeeded && !r.stopped():
		return NoBlame, nil // It only seemed not to work.
	case failing && !d.reason.Kills() && (!v.Exited || obeyed && !r.jobs.any):
		return BlameSilence, nil
	case verdict.Ending == EndingFailed, failing && !r.jobs.any:
		return BlameExit, nil
	case verdict.Ending != EndingUnknown, signalled && asked:
		return NoBlame, nil
	case !v.Exited && (!r.jobs.spent || result == Failed), v.Exited && v.ExitCode != 0:
		return BlameExit, nil
	default:
		return NoBlame, nil
	}
}

// shortLife is the age below which a runner that ends without a job slows its successor.
const shortLife = time.Minute

// slowStarts has a runner's end slow the pool's starts, if another would be likely to
// share it. It reports whether the end was a failed start.
func (r *runner) slowStarts(s *scope, blame Blame, fault *Fault) (failedStart bool) {
	site := r.site()
	if r.adopted && !r.instance.wasLive || site == nil || r.departure.stranded && !r.jobs.any {
		return false
	}
	failed := blame != NoBlame && r.departure.reason != ReasonAborted
	disrupted := fault != nil && fault.Disruption || blame == BlameExit && r.instance.Phase == PhaseGone && !r.instance.Exited
	hadJob := r.jobs.any || r.jobs.spent
	failedStart = failed && !hadJob && !disrupted
	if failed && !failedStart {
		s.record.losses, s.record.lossAt = s.record.losses+1, s.now
	}
	switch {
	case hadJob || blame == NoBlame && r.leaving() && r.departure.reason != ReasonStopped:
	case failedStart && r.departure.reason == ReasonUnplaced: // That was counted when it was given up.
	case failedStart && !r.registration.made:
		// It never reached its backend, so no other would have done better.
		for _, other := range s.sites {
			if other.rollsBack == site.rollsBack {
				other.failed(s, r, fault)
			}
		}
	case failedStart:
		site.failed(s, r, fault)
	case s.now.Sub(r.createdAt) < shortLife:
		s.record.earlyEnds, s.record.earlyEndAt = s.record.earlyEnds+1, s.now
		site.endedEarly(s, r)
	}
	return failedStart
}

// letGo ends the wait for a runner that might have outlived its instance.
func (r *runner) letGo(s *scope, overruled bool) {
	waited := r.inquiry.rounds > 0
	r.inquiry = inquiry{letGo: true, overruled: overruled}
	switch {
	case !r.concluded(), r.end.settled:
	case waited && r.jobs.open:
		r.end.concludedAt = time.Time{} // The judge may know more by now.
	default:
		r.takeVerdict(s)
	}
}

// settle accounts for the last job of a runner that can work no more.
func (r *runner) settle(s *scope) {
	e := &r.end
	if r.jobs.open {
		r.takeVerdict(s)
	}
	if r.jobs.open && r.busy() && e.failed {
		r.endJob(s, Outcome{Job: r.jobs.current, Result: Failed})
	}
	r.closeJob(s)
	e.settled, e.finished, e.finishBy = true, !s.FinishHook, s.now.Add(finishPatience)
	if r.moved(s) {
		s.emit(Event{Kind: LeftBehind, Runner: r.view(s)})
	}
	if !s.Provider.Follows {
		r.release(s)
	}
}

// release notes that the provider has heard of the runner's end.
func (r *runner) release(s *scope) {
	if r.end.released = true; r.bound() && r.jobs.any {
		s.demand.markServed(r.instance.Labels.Job)
	}
}

// skipReport passes over the steps that tell of a runner, for one that never was.
func (e *teardown) skipReport(now time.Time) {
	e.concludedAt, e.settled, e.released, e.finished = now, true, true, true
}

// trackRecord counts the latest runners that ended badly, though they had started.
type trackRecord struct {
	// losses counts those in a row that failed.
	losses int
	lossAt time.Time
	// earlyEnds counts those in a row that ended young, with no job and no known fault.
	earlyEnds  int
	earlyEndAt time.Time
}
