package runner

import (
	"context"
	"errors"
	"fmt"

	"github.com/runnerkit/runnerkit/runner/internal/plan"
)

// executor carries out a planner's actions, each on a goroutine of its own, and
// posts their results. It decides nothing.
type executor struct {
	tasks
	systemRoots func() string
	// running holds what a later action may cut short.
	running map[companion]context.CancelFunc
}

// companion is a launch, or what runs beside a runner's steps.
type companion struct {
	runner string
	op     plan.Op
}

// order is an action with all that carrying it out takes.
type order struct {
	plan.Action
	settings *settings
	// backend is nil if the runner has none that is known.
	backend *backendSettings
	// runner is the action's, as providers and hooks see it, and runners are those of a sweep.
	runner  Runner
	runners []Runner
	// diagnosis goes into the final record.
	diagnosis *Diagnosis
}

func (e *executor) begin(o *order) {
	switch name := o.runner.Name; o.Op {
	case plan.Launch:
		e.accompany(o, func(ctx context.Context) { e.post(launch(ctx, e.tasks, o, e.systemRoots)) })
	case plan.Follow:
		e.accompany(o, func(ctx context.Context) {
			if follower := o.settings.providerInfo.Follower; follower != nil {
				if err := guard("follow a runner", func() error { follower.Follow(ctx, o.runner); return nil }); err != nil {
					e.post(message{hookErr: err})
				}
			}
		})
	case plan.Listen:
		e.accompany(o, func(ctx context.Context) {
			listen(ctx, o, func(t plan.Testimony) { e.post(message{input: plan.Heard{Runner: name, Testimony: t}}) })
		})
	case plan.CancelLaunch:
		e.end(name, plan.Launch)
	case plan.Unfollow:
		e.end(name, plan.Follow)
	case plan.StopListening:
		e.end(name, plan.Listen)
	default:
		e.work.Go(func() { e.post(o.perform(e.ctx)) })
	}
}

func (e *executor) accompany(o *order, run func(context.Context)) {
	ctx, cancel := context.WithCancel(e.ctx)
	e.running[companion{o.runner.Name, o.Op}] = cancel
	e.work.Go(func() { run(ctx) })
}

// end cuts a companion short, and reports whether there was one.
func (e *executor) end(runner string, op plan.Op) bool {
	cancel := e.running[companion{runner, op}]
	if cancel != nil {
		cancel()
		delete(e.running, companion{runner, op})
	}
	return cancel != nil
}

// note forgets a launch that has answered.
func (e *executor) note(input plan.Input) {
	if launched, ok := input.(plan.Launched); ok {
		e.end(launched.Runner, plan.Launch)
	}
}

// perform carries out an action that is answered once.
func (o *order) perform(ctx context.Context) message {
	s, b, ref := o.settings, o.backend, o.runner.Ref
	switch o.Op {
	case plan.ReadDemand:
		demand, err := ask(ctx, s.provider, callDemand, func(ctx context.Context) (Demand, error) { return s.Provider.Demand(ctx, s.owner) })
		return message{input: plan.DemandRead{Reply: o.reply(err), Demand: demand.forPlanner()}, demand: err == nil, queue: demand.firstQueued()}
	case plan.ListRegistrations:
		list, err := ask(ctx, s.provider, callListRegistrations, func(ctx context.Context) ([]Registration, error) { return s.Provider.List(ctx, s.owner) })
		list, facts := owned(s.owner, list, (*Registration).name, (*Registration).forPlanner)
		return message{input: plan.RegistrationsListed{Reply: o.reply(err), Registrations: facts}, registrations: list}
	case plan.ListInstances:
		list, err := ask(ctx, b.calls, callListInstances, func(ctx context.Context) ([]Instance, error) { return b.List(ctx, s.owner) })
		list, facts := owned(s.owner, list, (*Instance).name, (*Instance).forPlanner)
		return message{input: plan.InstancesListed{Reply: o.reply(err), Instances: facts}, instances: list}
	case plan.Sweep:
		req := SweepRequest{Owner: s.owner, Runners: o.runners, Final: o.Final}
		return o.done(s.provider.do(ctx, callSweep, func(ctx context.Context) error { return s.providerInfo.Sweeper.Sweep(ctx, req) }))
	case plan.Inspect, plan.AskProvider:
		return inspect(ctx, o)
	case plan.Examine, plan.Conclude:
		return examine(ctx, o)
	case plan.Retire:
		return o.retire(ctx)
	case plan.Mark:
		return o.done(ignoreNotFound(b.calls.do(ctx, callMark, func(ctx context.Context) error {
			return b.info.BusyMarker.MarkBusy(ctx, ref, o.Runner.Busy)
		})))
	case plan.Stop, plan.StopAgain:
		options := StopOptions{Grace: o.Grace, Again: o.Op == plan.StopAgain}
		return o.done(b.calls.do(ctx, callStop, func(ctx context.Context) error { return b.Stop(ctx, ref, options) }))
	case plan.Release:
		err := runHook(ctx, hookTimeout, "finish a runner", func(ctx context.Context) error {
			if follower := s.providerInfo.Follower; follower != nil {
				follower.Finish(ctx, o.record())
			}
			return nil
		})
		return message{input: o.reply(nil), hookErr: err}
	case plan.Finish:
		return o.done(runHook(ctx, hookTimeout, "call the Finish hook", func(ctx context.Context) error {
			if s.Finish == nil {
				return nil
			}
			return s.Finish(ctx, o.record())
		}))
	default:
		err := ignoreNotFound(b.calls.do(ctx, callRemove, func(ctx context.Context) error { return b.Remove(ctx, ref) }))
		if d := Diagnose(err); d != nil && d.Cause == CauseLeftBehind {
			return message{input: o.reply(nil), leftBehind: d}
		}
		return o.done(err)
	}
}

// recordFailure tells the runner's backend, if that takes such news.
func (e *executor) recordFailure(b *backendSettings, ref Ref, why *Diagnosis) {
	if b == nil || b.info.Recorder == nil || why == nil {
		return
	}
	why = why.clone()
	e.work.Go(func() {
		_ = runHook(e.ctx, hookTimeout, "record a failure", func(ctx context.Context) error { return b.info.Recorder.RecordFailure(ctx, ref, *why) })
	})
}

func (o *order) reply(err error) plan.Reply { return o.Reply(faultOf(err)) }

func (o *order) done(err error) message { return message{input: o.reply(err)} }

func (o *order) record() Record {
	record := Record{Runner: o.runner, Outcome: outcomeOf(o.Outcome), Diagnosis: o.diagnosis.clone()}
	if fault := o.Runner.StartFault; fault != nil {
		record.Err = fault.Err
	}
	return record
}

func (o *order) retire(ctx context.Context) message {
	s := o.settings
	answer, err := ask(ctx, s.provider, callRetire, func(ctx context.Context) (Retirement, error) { return s.Provider.Retire(ctx, o.runner) })
	switch {
	case errors.Is(err, ErrNotFound):
		answer, err = RetireRemoved, nil
	case errors.Is(err, ErrBusy):
		answer, err = RetireBusy, nil
	case err != nil:
		answer = 0
	case answer < RetireRemoved || answer > RetireStopFirst:
		answer, err = 0, fmt.Errorf("%w: the provider's Retire gave no answer", ErrInvalid)
	}
	return message{input: plan.Retired{Reply: o.reply(err), Answer: plan.Answer(answer)}}
}

func ignoreNotFound(err error) error {
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}
