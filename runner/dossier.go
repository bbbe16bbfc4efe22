package runner

import (
	"cmp"

	"github.com/runnerkit/runnerkit/runner/internal/plan"
)

const timelineKept = 16

// dossier is what people, providers and hooks are told of a runner beyond what the planner keeps.
type dossier struct {
	instance Instance
	// remark is the provider's latest, and trouble the runner's own while it cannot connect.
	remark  string
	trouble *Diagnosis
	tail    logTail
	// failure explains the runner's end, and jobFailure that of its latest job.
	failure, jobFailure *Diagnosis
	timeline            []Transition
}

// merge takes in a report of the instance, unless its phase is an earlier one. Zero
// fields keep their previous value. Only the planner can say that it is gone.
func (d *dossier) merge(report Instance) {
	known := &d.instance
	if report.Phase == PhaseGone {
		report.Phase, report.Problem = known.Phase, cmp.Or(report.Problem, known.Problem)
	}
	if report.Phase < known.Phase {
		return
	}
	report.CreatedAt, report.StartedAt = cmp.Or(report.CreatedAt, known.CreatedAt), cmp.Or(report.StartedAt, known.StartedAt)
	report.StoppedAt, report.EndedAt = cmp.Or(report.StoppedAt, known.StoppedAt), cmp.Or(report.EndedAt, known.EndedAt)
	report.Address, report.Exit = cmp.Or(report.Address, known.Address), cmp.Or(report.Exit, known.Exit)
	report.Facts, report.Labels = cmp.Or(report.Facts, known.Facts), Labels{}
	if known.Phase >= PhaseEnded {
		report.Problem = cmp.Or(report.Problem, known.Problem)
	}
	*known = report
}

// of returns r's instance, as far as it is known.
func (d *dossier) of(r *plan.Runner) Instance {
	instance := d.instance
	instance.Name, instance.Phase, instance.Labels = r.Name, Phase(r.Phase), Labels(r.Labels)
	instance.StoppedAt = cmp.Or(instance.StoppedAt, r.StoppedAt)
	instance.Problem = cmp.Or(diagnosisOf(r.StartFault), instance.Problem)
	return instance
}

// diagnosis explains r's failure, or else its latest job's, or is nil.
func (d *dossier) diagnosis(r *plan.Runner) *Diagnosis {
	switch {
	case r.Failed:
		return d.failure
	case r.JobFailed:
		return d.jobFailure
	default:
		return nil
	}
}
