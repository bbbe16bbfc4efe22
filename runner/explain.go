package runner

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/runnerkit/runnerkit/runner/internal/plan"
)

// explanation puts one moment of a pool in words.
type explanation struct {
	plan.Summary
	now      time.Time
	settings *settings
	status   *PoolStatus
	// shows says which other pools may be named.
	shows func(pool string) bool
	// oldest is the pool's oldest runner, and held what keeps a pending one from starting.
	oldest plan.Runner
	held   *Diagnosis
}

// describe fills in the part of a status that only a running pool has.
func (rp *reporter) describe(now time.Time, status *PoolStatus, s *settings, shows func(pool string) bool) {
	e := explanation{Summary: rp.planner.Summary(now), now: now, settings: s, status: status, shows: shows}
	status.Waiting, status.Desired, status.DesiredReason = e.Load.Waiting, e.Want, e.WantReason
	status.Queue, status.Runners = slices.Clone(rp.queue), make([]RunnerStatus, 0, e.Runners)
	for r, job := range rp.planner.Runners() {
		file := rp.dossier(r.Name)
		if e.oldest.Name == "" {
			e.oldest = r
		}
		// A sidecar that is not ready yet is no fault until the deadline.
		if p := file.instance.Problem; e.held == nil && p != nil && r.Phase == plan.PhasePending && p.Cause != CauseSidecarFailed && r.Reason == plan.Staying {
			e.held = p.clone()
		}
		if r.State != "" {
			status.Runners = append(status.Runners, RunnerStatus{
				Name: r.Name, State: State(r.State), Backend: s.titleOf(&r), Placement: explainPlacement(&r, s),
				Reason: explainRunner(&r, file), Job: Job(job),
				Metadata: maps.Clone(r.Labels.Metadata), Timeline: slices.Clone(file.timeline),
			})
		}
	}
	status.Backends, status.Proven, status.RolledBack = rp.describeBackends(s), e.Proven, e.Serving != nil && e.Serving.RolledBack
	status.Problem = rp.problem(now, &e.Summary).clone()
	if e.Fault != nil && now.Before(e.Fault.RetryAt) {
		status.RetryAt = e.Fault.RetryAt
	} else if now.Before(e.RetryAt) {
		status.RetryAt = e.RetryAt
	}

	fault, hint := e.fault(cmp.Or(rp.failedStart, &Diagnosis{Message: "the runner was held up", Hint: CauseUnschedulable.hint()}), rp.loss)
	status.Drained = rp.planner.Drained()
	status.Reason, status.Hint = e.course(status.Drained, rp.account)
	if fault != "" {
		if status.Mode != ModeActive || e.OverBudget {
			fault = status.Reason + "; " + fault
		}
		status.Health, status.Reason, status.Hint = e.health(), fault+e.detour(), hint
	}
	if status.Hold = e.hold(); status.Waiting > 0 {
		status.Reason = count(status.Waiting, "job waits", "jobs wait") + ": " + status.Reason
	}
	if i := slices.IndexFunc(status.Queue, func(job QueuedJob) bool { return job.Obstacle != "" }); i >= 0 {
		job := status.Queue[i]
		status.Reason += fmt.Sprintf("; job %s cannot run here: %s", cmp.Or(job.ID, job.Name), job.Obstacle)
	}
}

// health rates a pool that has a fault.
func (e *explanation) health() Health {
	var cause Cause
	if e.status.Problem != nil {
		cause = e.status.Problem.Cause
	}
	// These keep no runner from starting.
	harmless := (cause == CauseInDoubt || cause == CauseLeftBehind || cause == CauseHookFailed || e.Partial) && e.FailedStarts == 0
	harmless = harmless || e.detour() != "" && e.Fault == nil
	if cause == CausePanic || e.Working == 0 && !harmless {
		return HealthFailing
	}
	return HealthDegraded
}

// fault says what is wrong with the pool and what to do, or nothing.
func (e *explanation) fault(failedStart, loss *Diagnosis) (reason, hint string) {
	switch problem := e.status.Problem; {
	case e.FailedStarts > 0 && e.Outdated > 0 && (problem == nil || problem.Message == failedStart.Message):
		return fmt.Sprintf("%s, since a runner with the new settings failed to start: %s",
			count(e.Outdated, "old runner stays", "old runners stay"), failedStart.Message), failedStart.Hint
	case problem != nil:
		return problem.Message, problem.Hint
	case e.FailedStarts > 0:
		return fmt.Sprintf("the last %s failed to start: %s", lastRunners(e.FailedStarts), failedStart.Message), failedStart.Hint
	case e.held != nil:
		return "a runner cannot start yet: " + e.held.Message, e.held.Hint
	case e.Losses >= 2 && loss != nil:
		return fmt.Sprintf("the last %s failed: %s", lastRunners(e.Losses), loss.Message), loss.Hint
	default:
		return "", ""
	}
}

// course says what the pool is doing, and what holds it back that is no fault.
func (e *explanation) course(drained bool, account *plan.Account) (reason, hint string) {
	load, mode := e.Load, e.status.Mode
	unserved := load.Waiting > load.Idle+load.Starting
	switch {
	case drained:
		return "the pool has drained", "Resume the pool to serve jobs again."
	case mode == ModeDraining && e.Runners == 0:
		return "the pool is draining, and looks for what may be left", ""
	case mode == ModeDraining:
		return fmt.Sprintf("the pool is draining, with %s left; %s %s", count(e.Runners, "runner", "runners"), e.oldest.Name, holdUp(&e.oldest)), ""
	case mode == ModePaused:
		return "the pool is paused", "Resume the pool to start runners again."
	case !e.Sized:
		return "the pool is taking its first look", ""
	case e.OverBudget:
		return e.explainShortage(account.Shortage(e.now)), "Raise the budget, or this pool's priority or weight."
	case unserved && e.Full && e.Runners < e.settings.Max:
		return "each of the pool's backends is at its maximum", "Raise a backend's maximum."
	case unserved && e.Full:
		return "the pool is at its maximum of " + count(e.settings.Max, "runner", "runners"), "Raise the pool's maximum."
	case unserved && e.Want < load.Busy+load.Waiting:
		return fmt.Sprintf("the scaler wants only %d (%s)", e.Want, e.WantReason), "Change the pool's scaler or schedule."
	case e.Outdated > 0:
		return "one runner with the new settings is tried before " + count(e.Outdated, "old one is", "old ones are") + " replaced", ""
	case e.Wished > 0 && e.Full && load.Starting == 0:
		return "the pool is at its maximum of " + count(e.settings.Max, "runner", "runners"), "Raise the pool's maximum."
	case load.Starting+e.Wished > 0:
		return count(max(load.Starting, e.Trials, 1), "runner is", "runners are") + " starting", ""
	case load.Waiting > 0:
		return count(load.Idle, "runner is", "runners are") + " idle, and the provider has yet to hand out the work",
			"If this lasts, check that the jobs may run on this pool."
	case load.Supply() == 0:
		return "no job waits", ""
	default:
		return fmt.Sprintf("%d busy, %d idle, and no job waits", load.Busy, load.Idle), ""
	}
}

// explainRunner says why r is leaving, or what it waits for.
func explainRunner(r *plan.Runner, file *dossier) string {
	starting := r.State == plan.StateStarting
	switch {
	case r.Doubt != plan.NoDoubt:
		return r.Doubt.String()
	case r.CutOff:
		return "its backend cannot be reached"
	case r.Failed && file.failure != nil:
		return file.failure.Message
	case r.Orphan:
		return "it was left over"
	case r.Reason != plan.Staying:
		return r.Reason.String()
	case r.Spent:
		return "its job has ended"
	case r.Presence == plan.PresenceOffline:
		return "its provider lists it as offline"
	case starting && cmp.Or(file.trouble, file.instance.Problem) != nil:
		return cmp.Or(file.trouble, file.instance.Problem).Message
	case starting:
		return cmp.Or(file.instance.Progress, file.remark)
	default:
		return ""
	}
}

// holdUp says why a runner that is to leave has not yet.
func holdUp(r *plan.Runner) string {
	switch {
	case r.Doubt != plan.NoDoubt:
		return "may have a job"
	case r.CutOff:
		return "waits for its backend, which cannot be reached"
	case r.Phase >= plan.PhaseEnded && (r.Removed || !r.Ended):
		return "has ended, and waits for its provider to let go of it"
	case r.Doomed:
		return "is being removed"
	case r.Busy:
		return "is finishing its job"
	case !r.StoppedAt.IsZero():
		return "was signalled, and is killed at " + r.KillAt.UTC().Format(time.RFC3339) + " unless it exits"
	default:
		return "is being retired"
	}
}

// diagnoseDoubt explains r, which is one of so many runners in doubt.
func diagnoseDoubt(r *plan.Runner, doubted int) *Diagnosis {
	d := &Diagnosis{
		Cause: CauseInDoubt, Message: fmt.Sprintf("runner %s may have a job, and is left alone: %v", r.Name, r.Doubt),
		Hint: fmt.Sprintf(`It has until %s to exit. If you know that it has no job, run "runnerd abort %s", or call Manager.AbortRunner.`,
			r.KillAt.UTC().Format(time.RFC3339), r.Name),
	}
	if r.Doubt == plan.DoubtMoved {
		d.Message += " (" + r.Labels.Location + ")"
	}
	if doubted > 1 {
		d.Message += "; " + count(doubted-1, "other is", "others are") + " in doubt too"
	}
	return d
}

func (e *explanation) explainShortage(shortage plan.Shortage) string {
	switch {
	case shortage.Unseen != "" && e.shows(shortage.Unseen):
		return "the shared budget waits to learn what pool " + shortage.Unseen + " holds"
	case shortage.Unseen != "":
		return "the shared budget waits to learn what another pool holds"
	case len(shortage.Users) == 0:
		return "what is left of the shared budget is kept for another pool's waiting jobs"
	}
	budget := "the shared budget of "
	if shortage.Outer {
		budget = "the outer budget of "
	}
	named := slices.DeleteFunc(slices.Clone(shortage.Users), func(pool string) bool { return !e.shows(pool) })
	var users []string
	if len(named) > 0 {
		users = append(users, plural(len(named), "pool ", "pools ")+strings.Join(named[:min(len(named), 5)], ", "))
	}
	if len(named) < len(shortage.Users) {
		users = append(users, "other pools")
	}
	return budget + describeAmount(shortage.Limit, shortage.Part) + " is used by " + strings.Join(users, " and ")
}

// hold gives what holds the pool back as a code.
func (e *explanation) hold() Hold {
	load := e.Load
	switch unserved := load.Waiting > load.Idle+load.Starting; {
	case e.status.Mode != ModeActive:
		return HoldMode
	case e.OverBudget:
		return HoldBudget
	case e.status.Health == HealthFailing:
		return HoldFault
	case (unserved || e.Wished > 0) && e.Full:
		return HoldMax
	case unserved && e.Want < load.Busy+load.Waiting:
		return HoldScaler
	case unserved && e.status.Health != HealthOK:
		return HoldFault
	default:
		return ""
	}
}

func describeAmount(amount plan.Amount, part int) string {
	switch n := amount[part]; {
	case part == plan.Runners:
		return count(int(n), "runner", "runners")
	case part == plan.MilliCPU && n == 1000:
		return "1 CPU"
	case part == plan.MilliCPU:
		return strconv.FormatFloat(float64(n)/1000, 'f', -1, 64) + " CPUs"
	case n < 1<<30:
		return fmt.Sprintf("%.4g MiB of memory", float64(n)/(1<<20))
	default:
		return fmt.Sprintf("%.6g GiB of memory", float64(n)/(1<<30))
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
