package runner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/runnerkit/runnerkit/runner/internal/plan"
)

// diagnoseRunner says why a runner failed, from the witness that the planner blames.
func diagnoseRunner(failure *plan.Event, file *dossier, s *settings) *Diagnosis {
	r, instance, tail := &failure.Runner, file.of(&failure.Runner), file.tail.lines("")
	// Without a named cause, a line of the log may give one.
	d, named := diagnosisOf(failure.Fault), true
	switch failure.Blame {
	case plan.BlameLimit:
		d = limitFault(r, s)
	case plan.BlameSilence:
		d, named = silenceFault(r, file, s), false
	case plan.BlameExit:
		d, named = exitFault(&instance), instance.Exit == nil
	}
	if !named {
		named = d.nameByRules(s.Rules, tail) || d.nameByKnownLines(tail, r.WasBusy)
	}
	if killed := instance.Facts.OOMKilled; !named && d.Cause == CauseExited && killed != nil && *killed {
		d.Cause, d.Message = CauseOutOfMemory, d.Message+", after the kernel killed one of its processes for memory"
	}
	return d.withEvidence(instance, tail)
}

// limitFault explains a runner that the Manager kills.
func limitFault(r *plan.Runner, s *settings) *Diagnosis {
	switch r.Reason {
	case plan.ReasonJobTimeout:
		return &Diagnosis{Cause: CauseTimedOut, Message: fmt.Sprintf("the job took longer than the pool's limit of %v", s.JobTimeout)}
	case plan.ReasonGraceOver:
		grace := cmp.Or(r.Labels.StopGrace, s.StopGrace)
		return &Diagnosis{Cause: CauseTimedOut, Message: fmt.Sprintf("the runner had not exited %v after it was stopped", grace)}
	case plan.ReasonOverdue:
		return &Diagnosis{
			Cause: CauseTimedOut, Message: "the runner was killed, since it had been in doubt for longer than any job lasts",
			Hint: "Find why the runner did not exit, or why its provider lost track of it.",
		}
	default:
		return &Diagnosis{Cause: CauseAborted, Message: "the runner was aborted"}
	}
}

// silenceFault explains a live runner of which its provider hears nothing.
func silenceFault(r *plan.Runner, file *dossier, s *settings) *Diagnosis {
	switch {
	case r.Reason == plan.ReasonLost:
		return &Diagnosis{
			Cause: CauseUnreachable, Message: "the runner lost its connection to the provider, and did not get it back", Detail: file.remark,
			Hint: "Check the runner's host, and its route to the service.",
		}
	case r.Reason == plan.ReasonUnplaced:
		return &Diagnosis{Cause: CauseNeverRegistered, Message: fmt.Sprintf("the runner was held up for %v, and another place was tried", s.FallbackAfter)}
	case r.Phase == plan.PhasePending:
		return &Diagnosis{
			Cause: CauseNeverRegistered, Message: fmt.Sprintf("the runner had not begun to run after %v", s.StartTimeout),
			Detail: file.instance.Progress, Hint: "Find what holds up its start, or raise the start timeout.",
		}
	}
	message := fmt.Sprintf("the runner was not online after %v", s.StartTimeout)
	if file.remark != "" {
		message += ": " + file.remark
	}
	return &Diagnosis{Cause: CauseNeverRegistered, Message: message, Detail: file.remark}
}

func exitFault(instance *Instance) *Diagnosis {
	switch exit := instance.Exit; {
	case exit != nil:
		return &Diagnosis{Cause: CauseExited, Message: "the runner " + exit.describe()}
	case instance.Phase == PhaseGone:
		return &Diagnosis{Cause: CauseVanished, Message: "the runner's instance is gone, and the manager did not remove it"}
	default:
		return &Diagnosis{Cause: CauseExited, Message: "the runner ended, and its backend does not say how"}
	}
}

func (e *Exit) describe() string {
	if e.Signal != "" {
		return "was ended by " + e.Signal
	}
	return fmt.Sprintf("exited with code %d", e.Code)
}

// diagnoseJob says why a job failed although its runner did not.
func diagnoseJob(outcome Outcome, instance Instance, tail []string, rules []Rule) *Diagnosis {
	if instance.Problem != nil && instance.Phase >= PhaseEnded {
		return instance.Problem.clone().withEvidence(instance, tail)
	}
	d := &Diagnosis{Cause: CauseJobFailed, Message: "the job failed", Detail: outcome.Detail}
	if job := outcome.Job; job.Name != "" {
		d.Message = fmt.Sprintf("job %q failed", job.Name)
	} else if job.ID != "" {
		d.Message = "job " + job.ID + " failed"
	}
	if url := outcome.Job.URL; url != "" {
		d.Hint = "The job failed, not its runner: read its log at " + url
	}
	if exit := instance.Exit; exit != nil && exit.Code != 0 {
		d.Message += ": it " + exit.describe()
	}
	if killed := instance.Facts.OOMKilled; killed != nil && *killed {
		d.Message, d.Hint = d.Message+", and the kernel has killed one of the runner's processes for memory", CauseOutOfMemory.hint()
	}
	d.nameByRules(rules, tail)
	return d.withEvidence(instance, tail)
}

func (d *Diagnosis) nameByRules(rules []Rule, tail []string) bool {
	for _, rule := range rules {
		if i := slices.IndexFunc(tail, rule.Pattern.MatchString); i >= 0 {
			d.Cause, d.Message, d.Hint, d.Detail = rule.Cause, cmp.Or(rule.Message, tail[i]), rule.Hint, tail[i]
			return true
		}
	}
	return false
}

// nameByKnownLines looks for what many programs print as they die. A job could
// print these too, so after one only a full disk is believed, which is what kills
// a runner in the middle of its work.
func (d *Diagnosis) nameByKnownLines(tail []string, hadJob bool) bool {
	for _, line := range slices.Backward(tail) {
		lower := strings.ToLower(line)
		has := func(phrases ...string) bool {
			return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(lower, phrase) })
		}
		switch {
		case has("no space left on device", "disk quota exceeded"):
			d.Cause, d.Message = CauseDiskFull, "the runner's disk is full"
		case hadJob:
			continue
		case has("exec format error"):
			d.Cause, d.Message = CauseWrongArchitecture, "the runner's program cannot run on this host"
		case has("unknown flag", "unknown shorthand flag", "flag provided but not defined", "unrecognized option", "unknown option",
			"invalid option", "illegal option", "unknown command"):
			d.Cause, d.Message = CauseBadCommand, "the runner refused its arguments"
		case has("x509: certificate signed by unknown authority", "unable to get local issuer certificate", "certificate verify failed"):
			d.Cause, d.Message = CauseTLSTrust, "the runner does not trust a certificate"
		default:
			continue
		}
		d.Message, d.Hint, d.Detail = d.Message+": "+strings.TrimSpace(line), "", line
		return true
	}
	return false
}

// withEvidence fills in what d lacks.
func (d *Diagnosis) withEvidence(instance Instance, tail []string) *Diagnosis {
	if exit := instance.Exit; exit != nil && d.ExitCode == nil {
		d.ExitCode, d.Signal = new(exit.Code), exit.Signal
	}
	if len(d.LogTail) == 0 {
		d.LogTail = tail
	}
	d.Facts, d.Hint = cmp.Or(d.Facts, instance.Facts), cmp.Or(d.Hint, d.Cause.hint())
	switch {
	case len(d.LogTail) > 0:
	case d.Hint == CauseJobFailed.hint():
		d.Hint = "Check the job itself: it failed, not its runner, and no output is at hand."
	case d.Hint == CauseExited.hint():
		d.Hint = "Check the runner's command: no output is at hand, and nothing names a cause."
	}
	return d
}

// clone returns a copy of d that has a cause and a hint, or nil.
func (d *Diagnosis) clone() *Diagnosis {
	if d == nil {
		return nil
	}
	c := *d
	c.Cause, c.LogTail = cmp.Or(c.Cause, CauseExited), slices.Clone(c.LogTail[max(0, len(c.LogTail)-tailLines):])
	c.Hint = cmp.Or(c.Hint, c.Cause.hint())
	return &c
}
