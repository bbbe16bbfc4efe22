package runner

import (
	"errors"

	"github.com/runnerkit/runnerkit/runner/internal/plan"
)

// message is one input for a pool's planner, with the details that only people need.
type message struct {
	input plan.Input

	instances     []Instance
	registrations []Registration
	// pastJobs are by runner.
	pastJobs map[string][]Outcome
	// queue replaces the waiting jobs, if demand is set.
	queue  []QueuedJob
	demand bool
	// tail is the end of the log of the runner that input is about.
	tail logTail
	// hookErr is a failure of foreign code that the planner need not know of.
	hookErr error
	// leftBehind names what a removal could not free.
	leftBehind *Diagnosis
}

// faultOf classifies an error or a diagnosis for the planner. It returns nil for a nil err.
func faultOf(err error) *plan.Fault {
	if err == nil {
		return nil
	}
	cause, original := Diagnose(err).Cause, err
	if launch, ok := errors.AsType[*launchError](err); ok {
		original = launch.err
	}
	return &plan.Fault{
		Err: err, RetryAt: retryAt(err), Temporary: isTemporary(err), Certain: errors.As(original, new(*Diagnosis)),
		NoRoom:     errors.Is(err, ErrNoCapacity) || cause == CauseQuota || cause == CauseUnschedulable,
		Passing:    cause == CauseSidecarFailed,
		Disruption: cause == CauseEvicted || cause == CauseVanished,
	}
}

func (d *Diagnosis) fault() *plan.Fault {
	if d == nil {
		return nil
	}
	return faultOf(d.clone())
}

// diagnosisOf explains a fault, or returns nil for none.
func diagnosisOf(fault *plan.Fault) *Diagnosis {
	if fault == nil {
		return nil
	}
	if launch, ok := fault.Err.(*launchError); ok { //nolint:errorlint // Only its own diagnosis hides the secrets.
		return launch.diagnosis.clone()
	}
	return Diagnose(fault.Err).clone()
}

func (i *Instance) forPlanner() plan.Instance {
	instance := plan.Instance{
		Name: i.Name, Phase: plan.Phase(i.Phase), Labels: plan.Labels(i.Labels), Problem: i.Problem.fault(),
		CreatedAt: i.CreatedAt, StartedAt: i.StartedAt, StoppedAt: i.StoppedAt, EndedAt: i.EndedAt,
	}
	if i.Exit != nil {
		instance.Exited, instance.ExitCode = true, i.Exit.Code
	}
	return instance
}

func (r *Registration) forPlanner() plan.Registration {
	registration := plan.Registration{Name: r.Name, Job: plan.Job(r.Job), Dismissed: r.Dismissed}
	if r.Presence >= PresencePending && r.Presence <= PresenceBusy {
		registration.Presence = plan.Presence(r.Presence)
	}
	return registration
}

func (o *Outcome) forPlanner() *plan.Outcome {
	if o == nil {
		return nil
	}
	return &plan.Outcome{Runner: o.Runner, Job: plan.Job(o.Job), Result: plan.Result(o.Result), Detail: o.Detail}
}

func outcomeOf(o *plan.Outcome) *Outcome {
	if o == nil {
		return nil
	}
	return &Outcome{Runner: o.Runner, Job: Job(o.Job), Result: Result(o.Result), Detail: o.Detail}
}

func (d *Demand) forPlanner() plan.Demand {
	demand := plan.Demand{
		Waiting: d.Waiting, Running: d.Running, Bound: make([]plan.BoundJob, len(d.Bound)), MoreBound: max(0, d.MoreBound),
		Credential: d.Credential, Problem: faultOf(d.Problem),
	}
	for i, job := range d.Bound {
		demand.Bound[i] = plan.BoundJob(job)
	}
	return demand
}

// owned returns the entries of a list whose names are owner's, each as the planner takes it too.
func owned[T, P any](owner Owner, list []T, name func(*T) string, convert func(*T) P) (kept []T, converted []P) {
	prefix := owner.Prefix()
	kept, converted = make([]T, 0, len(list)), make([]P, 0, len(list))
	for i := range list {
		if hasPrefixAndRandom(name(&list[i]), prefix) {
			kept, converted = append(kept, list[i]), append(converted, convert(&list[i]))
		}
	}
	return kept, converted
}

func (i *Instance) name() string     { return i.Name }
func (r *Registration) name() string { return r.Name }
