package runner

import (
	"fmt"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/runner/internal/plan"
)

// queueKept bounds [PoolStatus.Queue].
const queueKept = 1000

// reporter keeps the details that the planner has no use for, and with them turns
// its events into the public ones. It decides nothing.
type reporter struct {
	journal *journal
	planner *plan.Pool
	account *plan.Account

	files map[string]*dossier
	queue []QueuedJob
	// troubled names the latest runner that cannot connect, for as long as that is so.
	troubled string
	// failedStart and loss explain the latest runners that failed before and after they could work.
	failedStart, loss *Diagnosis
	// failedStarts holds the latest on each backend.
	failedStarts map[string]*Diagnosis
	announced    Cause
}

func (d *Demand) firstQueued() []QueuedJob {
	return slices.Clone(d.Queue[:min(len(d.Queue), queueKept)])
}

// dossier returns the named runner's, which is kept only while the planner has the runner.
func (rp *reporter) dossier(name string) *dossier {
	file := rp.files[name]
	if file == nil {
		if file = new(dossier); rp.planner.Has(name) {
			rp.files[name] = file
		}
	}
	return file
}

// file keeps the details of a message that the planner has taken.
func (rp *reporter) file(now time.Time, m *message) {
	rp.journal.noteHookError(now, m.hookErr)
	if d := m.leftBehind; d != nil {
		if shown := rp.journal.notice.diagnosis; shown == nil || shown.Message != d.Message {
			rp.announced = "" // Each is announced.
		}
		rp.journal.post(now, d)
		rp.announceProblem(now)
	}
	if m.demand {
		rp.queue = m.queue
	}
	for i := range m.instances {
		report, file := &m.instances[i], rp.dossier(m.instances[i].Name)
		progress := file.instance.Progress
		if file.merge(*report); file.instance.Phase == PhasePending && file.instance.Progress != progress && report.Progress != "" && rp.planner.Has(report.Name) {
			rp.journal.publish(Event{Kind: EventRunnerProgress, Time: now, Runner: report.Name, Message: report.Progress, Metadata: report.Labels.Metadata})
		}
	}
	for i := range m.registrations {
		rp.dossier(m.registrations[i].Name).remark = m.registrations[i].Detail
	}
	for name, jobs := range m.pastJobs {
		rp.journal.publish(Event{Kind: EventPastJobs, Time: now, Runner: name, Adopted: true, PastJobs: jobs})
	}
	switch input := m.input.(type) {
	case plan.Examined:
		rp.dossier(input.Runner).tail = m.tail
	case plan.Heard:
		if file := rp.dossier(input.Runner); input.Testimony.Trouble == nil || file.failure != nil {
			file.trouble = nil
		} else {
			file.trouble, rp.troubled = diagnosisOf(input.Testimony.Trouble), input.Runner
		}
	}
}

// brief adds to an action what the executor needs for it.
func (rp *reporter) brief(action *plan.Action, s *settings) *order {
	o := &order{Action: *action, settings: s}
	if action.Runner.Placed || action.Op == plan.ListInstances {
		o.backend = s.backend(action.Backend)
	}
	if action.Op == plan.Launch && action.Runner.RolledBack {
		o.settings, o.backend = s.lastGood, s.lastGoodOn(o.backend)
	}
	if r := &action.Runner; r.Name != "" {
		o.runner, o.diagnosis = rp.view(r, s), rp.dossier(r.Name).diagnosis(r)
	}
	for i := range action.Runners {
		o.runners = append(o.runners, rp.view(&action.Runners[i], s))
	}
	return o
}

// view returns r as providers and hooks see it.
func (rp *reporter) view(r *plan.Runner, s *settings) Runner {
	view := Runner{
		Ref: Ref{Owner: s.owner, Name: r.Name}, Instance: rp.dossier(r.Name).of(r), Ended: r.Ended, Killed: r.Killed,
		Adopted: r.Adopted, WasOnline: r.WasOnline, WasBusy: r.WasBusy,
	}
	if b := s.backend(r.Backend); b != nil && r.Placed {
		view.Logs = b.info.Logs
	}
	return view
}

func (rp *reporter) report(e *plan.Event, s *settings) {
	r, file, job := &e.Runner, rp.dossier(e.Runner.Name), Job(e.Outcome.Job)
	event := Event{Time: e.Time, Runner: r.Name, Backend: s.titleOf(r), Adopted: r.Adopted, Metadata: r.Labels.Metadata}
	if r.Placed || r.State != "" {
		event.Instance, event.Reusable = new(file.of(r)), s.Reusable && r.Labels.Job == ""
	}
	fail := func(d *Diagnosis) {
		rp.journal.addFailure(Failure{Time: e.Time, Runner: r.Name, Job: job, Diagnosis: *d})
	}
	switch e.Kind {
	case plan.StateChanged:
		event.Kind, event.State, event.Previous = EventRunnerChanged, State(r.State), State(e.Previous)
		if event.State == StateDraining || event.State == StateRemoving {
			event.Message = r.Reason.String()
		}
		if event.State == StateRegistering {
			event.Message = explainPlacement(r, s)
		}
		if event.State != StateStarting {
			file.trouble = nil
		}
		file.timeline = appendLatest(file.timeline, Transition{State: event.State, Time: e.Time}, timelineKept)
	case plan.RunnerFailed:
		file.failure = diagnoseRunner(e, file, s)
		if event.Kind, event.Diagnosis = EventRunnerFailed, file.failure; r.WasBusy {
			event.Job = &job
		}
		if fail(file.failure); e.AtStart {
			rp.failedStart, rp.failedStarts[r.Backend] = file.failure, file.failure
		} else if file.failure.Cause != CauseAborted {
			rp.loss = file.failure
		}
	case plan.JobStarted:
		event.Kind, event.Job = EventJobStarted, &job
	case plan.JobEnded:
		event.Kind, event.Job, event.Result = EventJobEnded, &job, Result(e.Outcome.Result)
		if event.Metadata == nil {
			event.Metadata = s.Metadata
		}
		// A job that failed with its runner shares that diagnosis.
		if event.Result == ResultFailed && r.Failed && file.failure != nil {
			event.Diagnosis = file.failure
		} else if event.Result == ResultFailed {
			file.jobFailure = diagnoseJob(*outcomeOf(&e.Outcome), file.of(r), file.tail.lines(job.ID), s.Rules)
			event.Diagnosis = file.jobFailure
			fail(file.jobFailure)
		}
	case plan.Resized:
		event = Event{Kind: EventPoolScaled, Time: e.Time, Desired: e.Want, Message: e.Text}
	case plan.FinishFailed:
		d := diagnoseHook(fmt.Errorf("the Finish hook never took the record of runner %s: %w", r.Name, e.Fault.Err))
		rp.journal.post(e.Time, d)
		fail(d)
		return
	case plan.LeftBehind:
		event.Kind, event.Diagnosis = EventPoolProblem, &Diagnosis{
			Cause: CauseLeftBehind, Hint: CauseLeftBehind.hint(),
			Message: fmt.Sprintf("runner %s may have left its registration or a token at %s, where the pool was before", r.Name, r.Labels.Location),
		}
		rp.journal.post(e.Time, event.Diagnosis)
	case plan.Forgotten:
		delete(rp.files, r.Name)
		return
	default:
		return
	}
	if event.Diagnosis != nil {
		event.Message = event.Diagnosis.Message
	}
	rp.journal.publish(event)
}

func (rp *reporter) announceProblem(now time.Time) {
	summary := rp.planner.Summary(now)
	event := Event{Kind: EventPoolProblem, Time: now, Diagnosis: rp.problem(now, &summary), Message: "the pool works again"}
	var cause Cause
	if d := event.Diagnosis; d != nil {
		cause, event.Message = d.Cause, d.Message
	}
	if cause != rp.announced {
		rp.announced = cause
		rp.journal.publish(event)
	}
}

// problem returns the pool's gravest fault, or nil.
func (rp *reporter) problem(now time.Time, summary *plan.Summary) *Diagnosis {
	notice := rp.journal.notice
	if !now.Before(notice.until) {
		notice.diagnosis = nil
	}
	switch troubled := rp.files[rp.troubled]; {
	case notice.diagnosis != nil && notice.diagnosis.Cause == CausePanic:
		return notice.diagnosis
	case summary.Stuck != "":
		return Diagnose(fmt.Errorf("runner %s: %w", summary.Stuck, summary.Fault.Err))
	case summary.Fault != nil:
		return diagnosisOf(summary.Fault)
	case summary.AnyDown:
		for b := range rp.planner.Backends() {
			if b.Obstacle == plan.ObstacleDown && (b.Fault != nil || summary.Sized) {
				return diagnoseDown(&b)
			}
		}
	case summary.LaunchFails:
		return rp.failedStart
	case troubled != nil && troubled.trouble != nil:
		return troubled.trouble
	case summary.EarlyEnds >= 3:
		return &Diagnosis{
			Cause: CauseNeverRegistered, Hint: CauseNeverRegistered.hint(),
			Message: fmt.Sprintf("the last %d runners ended early, and none was seen to take a job", summary.EarlyEnds),
		}
	case summary.Doubted > 0:
		for r := range rp.planner.Runners() {
			if r.Doubt != plan.NoDoubt {
				return diagnoseDoubt(&r, summary.Doubted)
			}
		}
	}
	return notice.diagnosis
}
