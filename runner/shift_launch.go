package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/internal/redact"
	"github.com/runnerkit/runnerkit/runner/internal/plan"
)

const (
	// maxLaunches bounds the launches under way in one pool.
	maxLaunches = 256
	// launchGrace is how long the launch of a runner that is no longer wanted may go
	// on. A start that is cut off can take effect unseen, so a quick one is let finish.
	launchGrace = 5 * time.Second
)

// launching is the handle of a launch under way.
type launching struct {
	cancel context.CancelFunc
	cutOff *time.Timer
}

// abandon cancels the launch soon.
func (l *launching) abandon() {
	if l.cutOff == nil {
		l.cutOff = time.AfterFunc(launchGrace, l.cancel)
	}
}

func (l *launching) release() {
	if l.cutOff != nil {
		l.cutOff.Stop()
	}
	l.cancel()
}

// launchError is why a launch failed, with the runner's secrets hidden.
type launchError struct {
	err       error
	diagnosis *Diagnosis
}

func (e *launchError) Error() string   { return e.diagnosis.Message }
func (e *launchError) Unwrap() []error { return []error{e.diagnosis, e.err} }

func newLaunchError(err error, t Template) *launchError {
	d, redactor := Diagnose(err).clone(), redact.New(t.SecretValues()...)
	d.Message, d.Detail = redactor.String(d.Message), redactor.String(d.Detail)
	return &launchError{err: err, diagnosis: d}
}

// launch registers and starts one runner, for job if that has an ID.
type launch struct {
	settings    *settings
	systemRoots func() string
	spec        Spec
	// registered is told the runner's labels, just before its start.
	registered func(Labels)

	// instance has no phase if it is unknown whether the start took effect.
	instance Instance
	err      error
	// withdrawn says that the bound job no longer needs a runner.
	withdrawn bool
}

func (sh *shift) launch(job BoundJob) {
	s, began := sh.settings, sh.demandClock
	l := &launch{
		settings: s, systemRoots: sh.manager.systemRoots,
		spec: Spec{Ref: Ref{Owner: s.owner, Name: s.owner.NewName()}, Template: s.template, Labels: s.labels(job)},
	}
	ctx, cancel := context.WithTimeout(sh.ctx, s.StartTimeout)
	r := &record{instance: Instance{Name: l.spec.Name, Labels: l.spec.Labels}, launching: &launching{cancel: cancel}}
	r.Acting, r.Presence, r.CreatedAt, r.Since = true, plan.PresencePending, sh.now, sh.now
	l.registered = func(labels Labels) {
		sh.inbox.post(func() {
			r.registered, r.instance.Labels = true, labels
			sh.touch(r)
		})
	}
	sh.add(r)
	sh.launches++
	sh.act(func(shiftCtx context.Context) func() {
		l.run(ctx, shiftCtx)
		return func() { sh.launched(r, l, began) }
	})
}

// run uses ctx for the launch, and afterCtx to learn what a failed one left.
func (l *launch) run(ctx, afterCtx context.Context) {
	s := l.settings
	if l.err = l.prepare(ctx); l.err != nil {
		l.instance.Phase = PhaseGone
		return
	}
	l.registered(l.spec.Labels)
	unclear := false
	l.err = persist(ctx, func() error {
		err := s.backend.doWithin(ctx, s.StartTimeout, "start the runner", func(ctx context.Context) (err error) {
			l.instance, err = s.Backend.Start(ctx, l.spec)
			if errors.Is(err, ErrRateLimited) {
				return newLaunchError(err, l.spec.Template) // It is kept, to answer other calls.
			}
			return err
		})
		unclear = unclear || err != nil && isTemporary(err)
		return err
	})
	if l.err == nil {
		l.instance.Phase = cmp.Or(l.instance.Phase, PhasePending)
		return
	}
	var err error
	if l.instance, err = lookUpInstance(afterCtx, s, l.spec.Ref); err != nil && !unclear {
		l.instance.Phase = PhaseGone
	}
}

// prepare completes the spec, with the provider's layer and the hook's.
func (l *launch) prepare(ctx context.Context) error {
	s, spec := l.settings, &l.spec
	if err := checkMetadata(spec.Labels.Metadata); err != nil {
		return fmt.Errorf("the job's metadata%w", err)
	}
	enrollment, err := ask(ctx, s.provider, "register the runner", func(ctx context.Context) (Enrollment, error) {
		return s.Provider.Register(ctx, RegisterRequest{Ref: spec.Ref, Job: spec.Labels.Job, Reusable: s.Reusable, StopGrace: s.StopGrace})
	})
	if err != nil {
		l.withdrawn = spec.Labels.Job != "" && errors.Is(err, ErrNotFound)
		return err
	}
	spec.Template = spec.Merge(enrollment.Runner)
	spec.Labels.Credential, spec.Labels.StopGrace = enrollment.Credential, cmp.Or(enrollment.StopGrace, s.StopGrace)
	if s.Prepare != nil {
		err := within(ctx, hookTimeout, "call the hook", func(ctx context.Context) error {
			layer, err := s.Prepare(ctx, *spec)
			spec.Template = spec.Merge(layer)
			return err
		})
		if err != nil {
			return fmt.Errorf("prepare the runner: %w", err)
		}
	}
	var mistakes fields.List
	mistakes.Nest("Runner", spec.validate())
	if s.Budget != "" && (spec.CPU > spec.Labels.CPU && spec.Labels.CPU > 0 || spec.Memory > spec.Labels.Memory && spec.Labels.Memory > 0) {
		mistakes.Addf("Runner", "asks for more CPU or memory than budget %q has granted: raise the pool's own", s.Budget)
	}
	spec.Template = spec.withNetwork(l.systemRoots)
	return mistakes.Err()
}

// lookUpInstance gives an instance that does not exist as [PhaseGone].
func lookUpInstance(ctx context.Context, s *settings, ref Ref) (Instance, error) {
	instance, err := ask(ctx, s.backend, "look up the instance", func(ctx context.Context) (Instance, error) {
		return s.Backend.Lookup(ctx, ref)
	})
	switch {
	case errors.Is(err, ErrNotFound):
		return Instance{Phase: PhaseGone}, nil
	case err != nil:
		return Instance{}, err
	case instance.Phase < PhasePending || instance.Phase > PhaseGone:
		return Instance{}, fmt.Errorf("%w: the backend gave instance %s no phase", ErrInvalid, ref.Name)
	default:
		return instance, nil
	}
}

func (sh *shift) launched(r *record, l *launch, demandClock uint64) {
	abandoned := r.launching.cutOff != nil && errors.Is(l.err, context.Canceled)
	r.launching.release()
	r.launching, r.Acting, r.touched = nil, false, sh.tick()
	sh.launches--
	sh.touch(r)
	if l.err != nil && !abandoned && !l.withdrawn && r.Phase != plan.PhaseRunning {
		r.startErr = newLaunchError(l.err, l.spec.Template)
	}
	if l.instance.Phase != 0 {
		sh.confirmInstance(r, l.instance)
	}
	if l.withdrawn {
		r.ConcludedAt, r.Reported, r.Removed = sh.now, true, true
		if demandClock == sh.demandClock {
			sh.markServed(l.spec.Labels.Job)
		}
	}
}

// confirmInstance takes in what a lookup or a start has just returned.
func (sh *shift) confirmInstance(r *record, instance Instance) {
	found := instance.Name != ""
	sh.observeInstance(r, instance)
	if instance.Phase < PhaseEnded {
		r.Missing, r.quiet = false, false
	}
	if r.startErr != nil && r.Phase == plan.PhasePending && !errors.As(r.startErr.err, new(*Diagnosis)) {
		r.startErr = nil // The start took effect after all.
	}
	if r.Adopted && !found && r.Presence == plan.PresenceUnseen && sh.registrations.good != 0 {
		r.wasLive = false // Neither side has it, so the list that showed it was stale.
	}
	if r.Adopted && !r.wasLive && !r.Concluded() && (r.quiet || r.Phase == plan.PhaseGone && r.instance.Exit == nil) {
		r.Orphan, r.ConcludedAt, r.Reported, r.Removed = true, sh.now, true, !found
	}
}
