package plan

import (
	"math"
	"time"
)

// stepLog is the state of a runner's actions.
type stepLog struct {
	// acting says that step is under way, since began. A runner takes one at a time.
	acting bool
	step   Op
	began  time.Time
	// hadEnded, wasBusy and wasConnected say how the runner was then.
	hadEnded, wasBusy, wasConnected bool
	// examining counts the jobs that had failed when an [Examine] began. What it reads may lack a later one.
	examining int
	// touched is the seq of the latest action or news. Only a list that began later counts.
	touched uint64

	// tries counts each step's failures in a row, and waits is nil until there was one.
	tries [stepCount]uint8
	waits *[stepCount]time.Time
	// startFault is why the launch failed, until the instance is found alive after all.
	startFault *Fault
	// demandSeq is that of the figure on which it was launched.
	demandSeq uint64

	// doubted says that its slow launch has had its backend listed.
	doubted, cancelled, marked, followed, listening bool
}

func (l *stepLog) retryAt(step Op) time.Time {
	if l.tries[step] == 0 {
		return time.Time{}
	}
	return l.waits[step]
}

func (l *stepLog) reset(step Op) { l.tries[step] = 0 }

func (l *stepLog) holdBack(s *scope, step Op, fault *Fault) {
	if l.waits == nil {
		l.waits = new([stepCount]time.Time)
	}
	l.tries[step] = min(l.tries[step], math.MaxUint8-1) + 1
	l.waits[step] = s.retryAt(int(l.tries[step]), longestRetry, fault)
}

// begin starts a step.
func (r *runner) begin(s *scope, step Op) {
	l := &r.steps
	l.acting, l.step, l.began = true, step, s.now
	l.hadEnded, l.wasBusy, l.wasConnected = r.ended(), r.busy(), r.registration.presence.connected()
	action := Action{Op: step, Runner: r.view(s)}
	action.Backend = action.Runner.Backend
	switch step {
	case Inspect:
		action.Ask = Witnesses{
			Registration: !r.departure.retired, Output: r.audible(s) && !r.busy() && !r.jobs.finished(),
			Job: s.Provider.Judges && !r.moved(s) && r.inquiry.opened != 0 && (r.disputed() || r.jobs.open && !r.busy()),
		}
	case Examine:
		l.examining = len(r.jobs.unexplained)
	case Retire:
		r.inquiry.opened = 0
	case Stop, StopAgain:
		if action.Grace, r.inquiry.opened = r.grace(s), 0; r.departure.reason == ReasonJobTimeout {
			action.Grace = interruptGrace
		}
	case Release, Finish:
		action.Outcome = r.jobs.last
	}
	s.act(action)
}

func (r *runner) launching() bool { return r.steps.acting && r.steps.step == Launch }

func (r *runner) audible(s *scope) bool {
	return s.Provider.Reads && (r.backend == nil || r.backend.HasLogs)
}

// accompany begins and ends what runs beside a runner's steps, and returns when to ask again.
func (r *runner) accompany(s *scope) (due time.Time) {
	l := &r.steps
	toggle := func(is *bool, wanted bool, on, off Op) {
		if *is == wanted {
			return
		}
		if *is = wanted; !wanted {
			on = off
		}
		view := r.view(s)
		s.act(Action{Op: on, Backend: view.Backend, Runner: view})
	}
	toggle(&l.followed, s.Provider.Follows && r.instance.ran() && (l.followed && !r.end.released || !r.concluded()), Follow, Unfollow)
	listen := r.instance.Phase == PhaseRunning && r.audible(s) && !r.doomed() && !r.jobs.any && !r.launching() && !r.cutOff(s)
	if listen && r.registration.wasOnline {
		// A runner that was started for a job takes it at once, and says so sooner than its provider.
		due = r.registration.since.Add(listenAfterOnline)
		listen = l.listening && s.now.Before(due)
	}
	if toggle(&l.listening, listen, Listen, StopListening); listen {
		return due
	}

	unwanted := r.leaving() && (r.departure.condemned || r.registration.dismissed || r.departure.stranded || !r.bound())
	if !r.launching() || !unwanted {
		return time.Time{}
	}
	if due = r.departure.since.Add(launchGrace); s.now.Before(due) && !r.departure.stranded {
		return due
	}
	toggle(&l.cancelled, true, CancelLaunch, CancelLaunch)
	return time.Time{}
}

// complete takes in the result of the step under way.
func (r *runner) complete(s *scope, input Input, reply Reply) {
	l := &r.steps
	l.acting, l.touched = false, s.tick()
	if retired, ok := input.(Retired); reply.Fault != nil || ok && retired.refuses(l.hadEnded) {
		l.holdBack(s, reply.Op, reply.Fault)
	} else {
		l.reset(reply.Op)
	}
	switch result := input.(type) {
	case Launched:
		r.launched(s, result)
	case Inspected:
		r.inspected(s, result)
	case Retired:
		// A call that was refused for good, or for rate, has had no effect.
		if !l.hadEnded && (reply.Fault == nil || reply.Fault.Temporary) {
			r.departure.askedAt = l.began
		}
		r.retired(s, result.Answer)
	case Examined:
		r.examined(s, result)
	case Reply:
		r.stepDone(s, result)
	}
}

func (in Retired) refuses(hadEnded bool) bool {
	return in.Answer == AnswerBusy || in.Answer == AnswerStopFirst && hadEnded
}

func (r *runner) launched(s *scope, result Launched) {
	if !r.steps.cancelled && !result.Withdrawn && r.instance.Phase != PhaseRunning {
		r.steps.startFault = result.Fault
	}
	if result.Instance.Phase != PhaseUnseen {
		r.confirmInstance(s, result.Instance)
	}
	if result.Fault != nil && result.Fault.Temporary && len(s.Backends) > 1 {
		r.backend.list.wanted = true // It may be down.
	}
	if result.Withdrawn {
		r.end.skipReport(s.now)
		r.end.removed = true
		if r.steps.demandSeq == s.demand.seq {
			s.demand.markServed(r.instance.Labels.Job)
		}
	}
}

func (r *runner) inspected(s *scope, result Inspected) {
	if result.Instance.Phase != PhaseUnseen {
		r.confirmInstance(s, result.Instance)
	}
	if result.Testimony != nil {
		r.hearTestimony(s, *result.Testimony)
	}
	if result.Outcome.known() {
		r.endJob(s, *result.Outcome)
	}
	q := &r.inquiry
	if result.Fault != nil {
		if result.Op == AskProvider {
			q.adjourn(s, DoubtOutlives)
		}
		return
	}
	if !r.overtook(result.Registration.Presence) {
		r.seeRegistration(s, result.Registration)
	}
	r.registration.unlistedAt = time.Time{}
	q.inspected, q.inspectedAt, q.answeredAt, q.heard = result.Seq, r.steps.began, s.now, result.Testimony != nil
	switch {
	case result.Op != AskProvider:
	case r.holdsOn(s):
		q.heldOn = true
		q.adjourn(s, DoubtOutlives)
	default:
		r.letGo(s, false)
	}
}

// overtook reports whether the runner was heard to connect, or to take a job, during a lookup whose answer denies that and may be older.
func (r *runner) overtook(answer Presence) bool {
	return !r.steps.wasBusy && r.busy() && answer.free() ||
		!r.steps.wasConnected && r.registration.presence.connected() && (answer == PresencePending || answer == PresenceOffline)
}

func (r *runner) retired(s *scope, answer Answer) {
	d := &r.departure
	if r.steps.hadEnded != r.ended() {
		d.retired = answer == AnswerRemoved // It may have exited for that very reason.
		return
	}
	d.retireTried = true
	switch {
	case r.ended():
		r.end.deregistered = answer == AnswerRemoved
	case answer == AnswerStopFirst, answer == AnswerRemoved && r.drainsBySignal(s) && !r.registration.dismissed:
		d.mustStop = true // An unknown runner is also "removed", and a signal does no harm.
	case answer == AnswerRemoved:
		d.retired = true
		if r.audible(s) && r.instance.Phase == PhaseRunning {
			r.inquiry.notBefore = s.now.Add(printLag)
		}
	case answer != AnswerBusy:
	case r.jobs.finished():
		// The service may be slow to let go of the job that has ended.
		r.registration.since = s.now
		if !d.condemned {
			r.stay()
		}
	default: // The refusal is the proof of a job.
		r.setPresence(s, PresenceBusy)
		r.startJob(s, Job{})
	}
}

func (r *runner) examined(s *scope, result Examined) {
	if phase := result.Instance.Phase; phase != PhaseUnseen && (phase == PhaseGone) == (r.instance.Phase == PhaseGone) {
		r.seeInstance(s, result.Instance)
	}
	switch {
	case result.Op == Examine && !r.ended(): // Otherwise its conclusion explains the job too.
		r.explainFirst(s, r.steps.examining)
	case result.Op == Conclude && (r.doomed() || r.failing()): // Otherwise it has taken a job meanwhile.
		r.conclude(s, result.Verdict)
	}
}

func (r *runner) stepDone(s *scope, reply Reply) {
	e := &r.end
	switch {
	case reply.Op == StopAgain:
		r.departure.againAt = s.now // Even after an error: each signal needs fresh proof of idleness.
	case reply.Op == Release && e.settled:
		r.release(s)
	case reply.Op == Finish && e.settled:
		retry := reply.Fault != nil && reply.Fault.Temporary && s.now.Before(e.finishBy) && (s.mode < Aborting || r.steps.tries[Finish] < 3)
		if e.finished = !retry; e.finished && reply.Fault != nil {
			s.emit(Event{Kind: FinishFailed, Runner: r.view(s), Fault: reply.Fault, Outcome: Outcome{Job: r.jobs.latest()}})
		}
	case reply.Fault != nil:
		r.departure.stopTried = r.departure.stopTried || reply.Op == Stop && reply.Fault.Temporary
	case reply.Op == Mark:
		r.steps.marked = r.steps.wasBusy
	case reply.Op == Stop:
		r.departure.stoppedAt = s.now
	case reply.Op == Remove:
		e.removed, r.departure.condemned = true, true
		r.seeInstance(s, Instance{Phase: PhaseGone})
		if r.backend != nil && r.instance.wasLive {
			r.backend.current.madeRoom()
		}
	}
}
