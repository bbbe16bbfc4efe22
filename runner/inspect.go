package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/runnerkit/runnerkit/internal/retry"
	"github.com/runnerkit/runnerkit/runner/internal/plan"
)

// testimonyBytes bounds how much of a log is read for what it shows. A runner that has had no job prints far less.
const testimonyBytes = 16 << 20

// inspect asks the witnesses of a runner what they say now.
func inspect(ctx context.Context, o *order) message {
	s, view := o.settings, o.runner
	var m message
	var result plan.Inspected
	answer := func(err error) message {
		result.Reply = o.reply(err)
		m.input = result
		return m
	}
	if o.Op == plan.Inspect {
		instance, err := o.locate(ctx)
		if err != nil {
			return answer(err)
		}
		result.Instance, instance.Name = instance.forPlanner(), view.Name
		if m.instances = []Instance{instance}; max(instance.Phase, view.Instance.Phase) != PhaseRunning {
			return answer(nil)
		}
		view.Instance, view.Logs = instance, o.backend.info.Logs
	}
	var err error
	if o.Ask.Registration || o.Op == plan.AskProvider {
		var registration Registration
		registration, err = ask(ctx, s.provider, callLookUpRegistration, func(ctx context.Context) (Registration, error) { return s.Provider.Lookup(ctx, view) })
		if registration.Name = view.Name; err == nil {
			result.Registration, m.registrations = registration.forPlanner(), []Registration{registration}
		} else if errors.Is(err, ErrNotFound) {
			result.Registration.Presence, err = plan.PresenceAbsent, nil
		}
	}
	if o.Ask.Job {
		blind := view
		blind.Logs = nil
		verdict, judgeErr := judge(ctx, s, blind, nil)
		result.Outcome, m.hookErr = verdict.Outcome.forPlanner(), judgeErr
	}
	// The output comes last, since it is the witness that does not lag.
	if parser := s.providerInfo.Output; o.Ask.Output && parser != nil && view.Logs != nil {
		var testimony plan.Testimony
		read := func(ctx context.Context) (err error) {
			testimony, err = readTestimony(ctx, view, parser, false, func(plan.Testimony) {})
			return err
		}
		if tryThrice(ctx, func() error { return within(ctx, evidenceTimeout, "read the log", read) }) == nil || testimony.Worked {
			result.Testimony = &testimony
		}
	}
	return answer(err)
}

// locate looks the runner up at its backend or, if that is not known, at each in turn.
func (o *order) locate(ctx context.Context) (Instance, error) {
	if o.backend != nil {
		return lookUpInstance(ctx, o.backend, o.runner.Ref)
	}
	var failed error
	for _, b := range o.settings.backends {
		instance, err := lookUpInstance(ctx, b, o.runner.Ref)
		if instance.Name != "" {
			o.backend, o.Backend = b, b.name
			return instance, nil
		}
		failed = errors.Join(failed, err)
	}
	return Instance{Phase: PhaseGone}, failed
}

// lookUpInstance gives an instance that does not exist as [PhaseGone], with no name.
func lookUpInstance(ctx context.Context, b *backendSettings, ref Ref) (Instance, error) {
	instance, err := ask(ctx, b.calls, callLookUpInstance, func(ctx context.Context) (Instance, error) { return b.Lookup(ctx, ref) })
	switch {
	case errors.Is(err, ErrNotFound):
		return Instance{Phase: PhaseGone}, nil
	case err != nil:
		return Instance{}, err
	case instance.Phase < PhasePending || instance.Phase > PhaseGone:
		return Instance{}, fmt.Errorf("%w: the backend gave instance %s no phase", ErrInvalid, ref.Name)
	default:
		instance.Name = ref.Name
		return instance, nil
	}
}

// listen reports what a runner's output shows, at each change, until it has a job or ctx ends.
func listen(ctx context.Context, o *order, report func(plan.Testimony)) {
	parser := o.settings.providerInfo.Output
	for waits := retry.New(firstRetry, time.Minute); ; {
		err := guard("read the log", func() error {
			_, err := readTestimony(ctx, o.runner, parser, true, report)
			return err
		})
		if err == nil || !isTemporary(err) || !waits.Sleep(ctx) {
			return
		}
	}
}

// readTestimony reads a runner's log from its start, up to the first sign of a job.
// What comes after that may be the job's forgery.
func readTestimony(ctx context.Context, r Runner, parser OutputParser, follow bool, changed func(plan.Testimony)) (t plan.Testimony, err error) {
	log, err := r.Log(ctx, LogOptions{Follow: follow})
	if err != nil {
		return t, err
	}
	defer log.Close()
	err = eachLine(io.LimitReader(log, testimonyBytes), func(line string) bool {
		switch sign := parser.ParseOutput(line); {
		case sign.Presence == PresenceBusy:
			t = plan.Testimony{Worked: true, Job: plan.Job(sign.Job)}
		case sign.Presence == PresenceIdle:
			t = plan.Testimony{Listening: true}
		case sign.Trouble != nil:
			t = plan.Testimony{Trouble: sign.Trouble.fault()}
		default:
			return true
		}
		changed(t)
		return !t.Worked
	})
	return t, err
}
