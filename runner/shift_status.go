package runner

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/runnerkit/runnerkit/runner/internal/plan"
)

const timelineKept = 16

// show gives r the state that follows from its facts.
func (sh *shift) show(r *record) {
	var state State
	switch {
	case r.quiet, r.Adopted && r.Phase == plan.PhaseUnseen:
		return
	case r.failed:
		state = StateFailed
	case r.Concluded():
		state = StateRemoving
	case (r.Ended() || r.Failing) && r.state != "" && !r.Busy():
		return // It is not yet known whether it failed.
	case r.Leaving() && (!r.Failing || r.state == StateDraining):
		state = StateDraining
	case r.Busy():
		state = StateBusy
	case r.Spent && r.state != "":
		state = r.state
	case r.WasOnline:
		state = StateIdle
	case r.registered:
		state = StateStarting
	default:
		state = StateRegistering
	}
	// News can overtake a launch's own report, but subscribers see each runner start.
	if r.state == StateRegistering && r.registered {
		sh.enter(r, StateStarting)
	}
	sh.enter(r, state)
}

func (sh *shift) enter(r *record, state State) {
	if state == r.state {
		return
	}
	event := Event{Kind: EventRunnerChanged, State: state, Previous: r.state}
	if state == StateDraining || state == StateRemoving {
		event.Message = r.Why.String()
	}
	r.state = state
	r.timeline = append(r.timeline[max(0, len(r.timeline)+1-timelineKept):], Transition{State: state, Time: sh.now})
	sh.publishFor(r, event)
}

func (sh *shift) publishFor(r *record, event Event) {
	event.Runner, event.Adopted, event.Metadata = r.name(), r.Adopted, r.instance.Labels.Metadata
	sh.publish(event)
}

func (r *record) status() RunnerStatus {
	status := RunnerStatus{
		Name: r.name(), State: r.state, Reason: r.Why.String(),
		Metadata: maps.Clone(r.instance.Labels.Metadata), Timeline: slices.Clone(r.timeline),
	}
	if r.Busy() {
		status.Job = r.jobs.current
	}
	switch {
	case r.failed:
		status.Reason = r.diagnosis.Message
	case r.Orphan:
		status.Reason = "it was left over"
	case r.Leaving():
	case r.Spent:
		status.Reason = "its job has ended"
	case r.Presence == plan.PresenceOffline:
		status.Reason = "it is offline"
	case r.state == StateStarting && r.instance.Problem != nil:
		status.Reason = r.instance.Problem.Message
	case r.state == StateStarting:
		status.Reason = cmp.Or(r.instance.Progress, r.detail)
	}
	return status
}

// holdUp says why a runner that is to leave has not yet.
func (r *record) holdUp() string {
	switch {
	case r.Ended() && r.Removed:
		return "has ended, and waits for its provider to let go of it"
	case r.Doomed():
		return "is being removed"
	case r.Busy():
		return "is finishing its job"
	case r.Stopped():
		return "was signalled, and is killed at " + r.StoppedAt.Add(r.Grace).UTC().Format(time.RFC3339) + " unless it exits"
	default:
		return "is being retired"
	}
}

func (p *pool) status() PoolStatus {
	status, s := p.lockedStatus()
	if meter := s.providerInfo.Meter; meter != nil {
		_ = guard("read the meter", func() error { status.Usage = new(meter.Usage()); return nil })
	}
	return status
}

func (p *pool) lockedStatus() (PoolStatus, *settings) {
	p.lock()
	defer p.unlock()
	s := p.configured
	status := PoolStatus{
		Name: p.name, Provider: s.providerInfo.Kind, Backend: s.backendInfo.Kind, Mode: p.mode, Health: HealthOK,
		Min: s.Min, Max: s.Max, Runners: []RunnerStatus{}, Failures: make([]Failure, 0, len(p.failures)),
	}
	for _, failure := range slices.Backward(p.failures) {
		failure.Diagnosis = *failure.clone()
		status.Failures = append(status.Failures, failure)
	}
	switch {
	case p.mode == ModeStandby:
		status.Reason = "another manager has the lead"
	case p.mode == ModeStopped:
		status.Reason = "the manager has stopped"
	case p.shift == nil || p.shift.settings == nil:
		status.Reason = "the manager has not begun to run"
	default:
		p.shift.describe(&status)
	}
	return status, s
}

func (sh *shift) describe(status *PoolStatus) {
	status.Waiting, status.Desired, status.DesiredReason = sh.size.Load.Waiting, sh.size.Want, sh.wantReason
	status.Runners = make([]RunnerStatus, 0, len(sh.records))
	for _, r := range sh.records {
		if r.state != "" {
			status.Runners = append(status.Runners, r.status())
		}
	}
	problem := sh.currentProblem()
	status.Problem = problem.diagnosis.clone()
	if sh.now.Before(problem.until) {
		status.RetryAt = problem.until
	} else if sh.now.Before(sh.gate.OpenAt) && sh.gate.Failures > 0 {
		status.RetryAt = sh.gate.OpenAt
	}

	fault, hint := sh.fault(status.Problem)
	if fault != "" {
		status.Health = HealthDegraded
		if sh.tally.Of(plan.ClassIdle)+sh.tally.Of(plan.ClassBusy) == 0 || status.Problem != nil && status.Problem.Cause == CausePanic {
			status.Health = HealthFailing
		}
	}
	course, courseHint := sh.course()
	switch {
	case fault == "":
		status.Reason, status.Hint = course, courseHint
	case sh.mode != ModeActive || sh.overBudget:
		status.Reason, status.Hint = course+"; "+fault, hint
	default:
		status.Reason, status.Hint = fault, hint
	}
	if status.Waiting > 0 {
		status.Reason = count(status.Waiting, "job waits", "jobs wait") + ": " + status.Reason
	}
}

// fault says what is wrong with the pool and what to do, or nothing.
func (sh *shift) fault(problem *Diagnosis) (reason, hint string) {
	switch n := sh.gate.Failures; {
	case problem != nil && (problem.Message != sh.startFaultMessage() || !sh.size.OnTrial()):
		return problem.Message, problem.Hint
	case sh.startsFail() && sh.size.OnTrial():
		return fmt.Sprintf("%s, since a runner with the new settings failed to start: %s",
			count(sh.tally.Outdated, "old runner stays", "old runners stay"), sh.startFault.Message), sh.startFault.Hint
	case sh.startsFail():
		return fmt.Sprintf("the last %s failed to start: %s", lastRunners(n), sh.startFault.Message), sh.startFault.Hint
	}
	for _, r := range sh.records {
		// A sidecar that is not ready yet is no fault until the deadline.
		if held := r.instance.Problem.clone(); held != nil && r.Phase == plan.PhasePending && held.Cause != CauseSidecarFailed && !r.Leaving() {
			return "a runner cannot start yet: " + held.Message, held.Hint
		}
	}
	if lost := sh.lost; lost.count >= 2 && sh.now.Sub(lost.at) < problemLife {
		return fmt.Sprintf("the last %s failed: %s", lastRunners(lost.count), lost.last.Message), lost.last.Hint
	}
	return "", ""
}

func (sh *shift) startFaultMessage() string {
	if sh.startFault == nil {
		return ""
	}
	return sh.startFault.Message
}

// course says what the pool is doing, and what holds it back that is no fault.
func (sh *shift) course() (reason, hint string) {
	load, s := sh.size.Load, sh.settings
	unserved := load.Waiting > load.Idle+load.Starting
	switch {
	case sh.drained():
		return "the pool has drained", "Resume the pool to serve jobs again."
	case sh.mode == ModeDraining && len(sh.records) == 0:
		return "the pool is draining, and looks for what may be left", ""
	case sh.mode == ModeDraining:
		return fmt.Sprintf("the pool is draining, with %s left; %s %s",
			count(len(sh.records), "runner", "runners"), sh.records[0].name(), sh.records[0].holdUp()), ""
	case sh.mode == ModePaused:
		return "the pool is paused", "Resume the pool to start runners again."
	case sh.instances.good == 0 || sh.demandClock == 0:
		return "the pool is taking its first look", ""
	case sh.overBudget:
		return sh.manager.ledger.explain(sh.now, &sh.account), "Raise the budget, or this pool's priority or weight."
	case load.Waiting > 0 && sh.earlyEnds >= 3:
		return fmt.Sprintf("the last %d runners ended early, and none was seen to take a job", sh.earlyEnds), CauseNeverRegistered.hint()
	case (unserved || sh.wish.Total() > 0) && sh.size.Room() == 0:
		return "the pool is at its maximum of " + count(s.Max, "runner", "runners"), "Raise the pool's maximum."
	case unserved && sh.size.Want < load.Busy+load.Waiting:
		return fmt.Sprintf("the scaler wants only %d (%s)", sh.size.Want, sh.wantReason), "Change the pool's scaler or schedule."
	case sh.size.OnTrial():
		return "one runner with the new settings is tried before " + count(sh.tally.Outdated, "old one is", "old ones are") + " replaced", ""
	case load.Starting+sh.wish.Total() > 0:
		return count(max(load.Starting, sh.tally.Trials, 1), "runner is", "runners are") + " starting", ""
	case load.Waiting > 0:
		return count(load.Idle, "runner is", "runners are") + " idle, and the provider has yet to hand out the work",
			"If this lasts, check that the jobs may run on this pool."
	case load.Supply() == 0:
		return "no job waits", ""
	default:
		return fmt.Sprintf("%d busy, %d idle, and no job waits", load.Busy, load.Idle), ""
	}
}

func lastRunners(n int) string {
	if n == 1 {
		return "runner"
	}
	return count(n, "", "runners")
}

func count(n int, one, many string) string { return strconv.Itoa(n) + " " + plural(n, one, many) }

func plural(n int, one, many string) string {
	if n == 1 {
		return one
	}
	return many
}
