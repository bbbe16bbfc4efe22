package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/internal/redact"
	"github.com/runnerkit/runnerkit/runner/internal/plan"
)

// launchError is why a launch failed, with the runner's secrets hidden.
type launchError struct {
	err       error
	diagnosis *Diagnosis
}

func (e *launchError) Error() string   { return e.diagnosis.Message }
func (e *launchError) Unwrap() []error { return []error{e.diagnosis, e.err} }

// hideSecrets returns err as a [launchError], or nil for none.
func hideSecrets(err error, t Template) error {
	if err == nil {
		return nil
	}
	d, redactor := Diagnose(err).clone(), redact.New(t.SecretValues()...)
	d.Message, d.Detail = redactor.String(d.Message), redactor.String(d.Detail)
	return &launchError{err: err, diagnosis: d}
}

// launch registers and starts one runner. It goes on under the term's context to learn what a failed start left.
func launch(ctx context.Context, term tasks, o *order, systemRoots func() string) message {
	s, b := o.settings, o.backend
	ctx, cancel := context.WithTimeout(ctx, s.StartTimeout)
	defer cancel()
	spec := Spec{Ref: o.runner.Ref, Template: b.template, Labels: Labels(o.Runner.Labels)}
	answer := func(instance Instance, withdrawn bool, err error) message {
		input := plan.Launched{Reply: o.reply(hideSecrets(err, spec.Template)), Instance: instance.forPlanner(), Withdrawn: withdrawn}
		instance.Name = spec.Name
		return message{input: input, instances: []Instance{instance}}
	}
	if err := register(ctx, s, &spec); err != nil {
		return answer(Instance{Phase: PhaseGone}, spec.Labels.Job != "" && errors.Is(err, ErrNotFound), err)
	}
	if err := prepare(ctx, s, b, &spec); err != nil {
		return answer(Instance{Phase: PhaseGone}, false, err)
	}
	spec.Template = spec.withNetwork(systemRoots)
	term.post(message{input: plan.Registered{Runner: spec.Name, Labels: plan.Labels(spec.Labels)}})

	var instance Instance
	var refusal error
	unclear := false
	err := tryThrice(ctx, func() error {
		err := b.calls.doWithin(ctx, s.StartTimeout, callStart, func(ctx context.Context) (err error) {
			if instance, err = b.Start(ctx, spec); errors.Is(err, ErrRateLimited) {
				return hideSecrets(err, spec.Template) // It is kept, to answer other calls.
			}
			return err
		})
		unclear = unclear || err != nil && isTemporary(err) && !neverSent(err)
		if err != nil && !unclear && len(s.backends) > 1 {
			refusal = err // Another backend is better than another try.
			return nil
		}
		return err
	})
	if err = cmp.Or(refusal, err); err == nil {
		instance.Phase = cmp.Or(instance.Phase, PhasePending)
		return answer(instance, false, nil)
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return answer(Instance{}, false, err) // Its backend may be down, so the planner says when to ask.
	}
	instance, lookupErr := lookUpInstance(term.ctx, b, spec.Ref)
	if lookupErr != nil && !unclear {
		instance.Phase = PhaseGone
	}
	return answer(instance, false, err)
}

// neverSent reports whether a call failed before it had a connection.
func neverSent(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}

// register lays the provider's layer on spec.
func register(ctx context.Context, s *settings, spec *Spec) error {
	if err := checkMetadata(spec.Labels.Metadata); err != nil {
		return fmt.Errorf("the job's metadata%w", err)
	}
	enrollment, err := ask(ctx, s.provider, callRegister, func(ctx context.Context) (Enrollment, error) {
		return s.Provider.Register(ctx, RegisterRequest{Ref: spec.Ref, Job: spec.Labels.Job, Reusable: s.Reusable, StopGrace: s.StopGrace, Image: spec.Image})
	})
	if err != nil {
		return err
	}
	spec.Template = spec.Merge(enrollment.Runner)
	spec.Labels.Credential, spec.Labels.StopGrace = enrollment.Credential, cmp.Or(enrollment.StopGrace, s.StopGrace)
	spec.Labels.Keep = enrollment.Keep
	return nil
}

// prepare lays the hook's layer on spec, and checks the whole.
func prepare(ctx context.Context, s *settings, b *backendSettings, spec *Spec) error {
	if s.Prepare != nil {
		given := *spec
		layer, err := callHook(ctx, hookTimeout, "call the hook", func(ctx context.Context) (Template, error) { return s.Prepare(ctx, given) })
		if spec.Template = spec.Merge(layer); err != nil {
			return fmt.Errorf("prepare the runner: %w", err)
		}
	}
	var mistakes fields.List
	mistakes.Nest("Runner", spec.validate())
	cpu, memory := requestsOn(b.info, spec.Template)
	granted, asked := plan.AmountOf(1, spec.Labels.CPU, spec.Labels.Memory), plan.AmountOf(1, cpu, memory)
	if s.Budget != "" && !asked.Fits(granted) {
		mistakes.Addf("Runner", "asks for more CPU or memory than budget %q has granted: ask for less, or raise the pool's own or the budget", s.Budget)
	}
	return mistakes.Err()
}
