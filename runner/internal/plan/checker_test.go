package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/runnerkit/runnerkit/runner/internal/plan"
)

// removalMemory is how long a service may hide a registration before it is taken for another Manager's.
const removalMemory = 10 * time.Minute

// checker holds the planner to its promises, by the world's own record, and keeps the transcript.
type checker struct {
	// transcript is kept only if recording is set.
	recording  bool
	transcript []string
	violations []string

	// These are what the user has asked for.
	reusable                   bool
	max                        int
	jobTimeout, grace, longest time.Duration
	abortedAll                 bool
	aborted                    []string

	// unreported are the runners whose jobs were killed and that have yet to be reported as failed.
	unreported []string
	// failed, open and ended are what the present Manager has reported: runners, and jobs.
	failed, open []string
	ended        map[string]time.Time
	doubts       map[string]plan.Doubt
	passAt       time.Time
	passes       int
}

func (w *world) note(format string, args ...any) {
	if w.recording {
		w.transcript = append(w.transcript, w.now.Format("15:04:05 ")+fmt.Sprintf(format, args...))
	}
}

func (c *checker) violate(format string, args ...any) {
	c.violations = append(c.violations, fmt.Sprintf(format, args...))
}

func (w *world) anyLie() bool { return slices.ContainsFunc(w.lies[:], w.now.Before) }

// checkKill allows what the user asked for, and limits that have truly passed.
func (c *checker) checkKill(w *world, a *agent, j *job, by string) {
	w.note("%s is killed by %s", j.id, by)
	age, stoppedAt := w.now.Sub(j.startedAt), a.instance.StoppedAt
	switch {
	case c.abortedAll, slices.Contains(c.aborted, a.name):
	case c.jobTimeout > 0 && (age >= c.jobTimeout || j.bound && w.now.Sub(a.instance.StartedAt) >= c.jobTimeout):
	case !stoppedAt.IsZero() && w.now.Sub(stoppedAt) >= c.grace:
	case age >= c.longest, a.silent && w.now.Sub(a.instance.StartedAt) >= c.longest:
	case a.reusable && a.excused && c.jobTimeout > 0 && w.now.Sub(a.instance.CreatedAt) >= c.jobTimeout:
		// Its previous job's end was hidden, so that the two looked like one.
	default:
		c.violate("no job is killed: %s on %s was, by %s", j.id, a.name, by)
	}
	// A kill that no witness could see cannot be reported.
	if !a.excused && !w.hidesBusy && !w.noNews && w.now.Sub(j.startedAt) > time.Second && !slices.Contains(c.failed, a.name) && w.manager != nil {
		c.unreported = append(c.unreported, a.name)
	}
}

func (c *checker) checkMax(w *world) {
	live := 0
	for _, a := range w.agents {
		if phase := a.instance.Phase; !a.excused && !w.spentOutOfSight(a) && a.registered && (phase == plan.PhasePending || phase == plan.PhaseRunning) {
			live++
		}
	}
	if live > c.max {
		c.violate("no start passes Max: %d runners live, of %d", live, c.max)
	}
}

// spentOutOfSight reports whether a has served its one job on a backend that cannot be listed, where only registrations count.
func (w *world) spentOutOfSight(a *agent) bool {
	if a.reusable || a.lastJob == nil || a.job != nil {
		return false
	}
	for r := range w.manager.planner.Runners() {
		if r.Name == a.name {
			return r.CutOff
		}
	}
	return false
}

func (c *checker) checkProgress(now time.Time) {
	if c.passes++; !now.Equal(c.passAt) {
		c.passAt, c.passes = now, 0
	} else if c.passes > 1000 {
		panic("the planner spins")
	}
}

func (c *checker) checkEvent(w *world, e *plan.Event) {
	r, job := &e.Runner, e.Outcome.Job.ID
	switch e.Kind {
	case plan.StateChanged:
		if r.State == plan.StateDraining {
			w.note("%s is draining: %v", r.Name, r.Reason)
		} else if r.State != plan.StateRegistering && r.State != plan.StateFailed {
			w.note("%s is %s", r.Name, r.State)
		}
	case plan.RunnerFailed:
		blames := []string{"", "its launch", "a limit", "its backend", "its judge", "its output", "its silence", "its exit"}
		w.note("%s has FAILED, by %s%s", r.Name, blames[e.Blame], strings.TrimSuffix(": "+r.Reason.String(), ": "))
		c.failed = append(c.failed, r.Name)
		c.unreported = slices.DeleteFunc(c.unreported, func(name string) bool { return name == r.Name })
		a := w.agent(r.Name)
		if !a.excused && !r.Reason.Kills() && (a.lastJob == nil || a.lastJob.result != plan.Failed && r.WasBusy) && !r.Adopted {
			c.violate("a healthy runner is no failure: %s", r.Name)
		}
		a.excused = true // If it cannot be removed, it holds no slot.
	case plan.JobStarted:
		c.open = append(c.open, r.Name)
	case plan.JobEnded:
		w.note("job %q of %s has ended: %s", job, r.Name, e.Outcome.Result)
		if at, repeat := c.ended[job]; job != "" && repeat && (!r.Orphan || w.now.Sub(at) <= removalMemory) {
			c.violate("a job ends once: %s", job)
		}
		c.ended[job] = w.now
		c.unreported = slices.DeleteFunc(c.unreported, func(name string) bool { return name == r.Name && r.Reason == plan.ReasonAborted })
		if i := slices.Index(c.open, r.Name); i >= 0 {
			c.open = slices.Delete(c.open, i, i+1)
		}
	case plan.FinishFailed:
		w.note("the Finish hook has FAILED for %s", r.Name)
	case plan.LeftBehind:
		w.note("%s may have left something at %s", r.Name, r.Labels.Location)
	}
}

// forgetTerm drops what a dead Manager can no longer be held to.
func (c *checker) forgetTerm() {
	c.unreported, c.failed, c.open, c.ended = nil, nil, nil, map[string]time.Time{}
}

// checkDrained looks at what is left once the planner says that nothing is.
func (c *checker) checkDrained(w *world) {
	for _, a := range w.agents {
		if a.instance.Phase != plan.PhaseUnseen || a.registered && a.location == w.location {
			c.violate("nothing leaks: %s is left", a.name)
		}
	}
	if len(c.unreported) > 0 {
		c.violate("every kill is a reported failure: not that on %s", c.unreported[0])
	}
	if len(c.open) > 0 {
		c.violate("every job that began has an end: not that on %s", c.open[0])
	}
}

// noteAction records the actions that change something.
func (w *world) noteAction(action *plan.Action) {
	switch action.Op {
	case plan.Launch, plan.Retire, plan.Stop, plan.StopAgain, plan.Remove, plan.CancelLaunch:
		if w.recording {
			text := fmt.Sprintf("> %v %s", action.Op, action.Runner.Name)
			if action.Op == plan.Launch && action.Backend != "" {
				text += " on " + action.Backend
			}
			if action.Op == plan.Launch && action.Runner.RolledBack {
				text += " with the last good settings"
			}
			w.note("%s", text)
		}
	}
}

func (w *world) noteDoubts(planner *plan.Pool) {
	if !w.recording {
		return
	}
	for r := range planner.Runners() {
		if r.Doubt != w.doubts[r.Name] && r.Doubt != plan.NoDoubt {
			w.note("%s is IN DOUBT: %v", r.Name, r.Doubt)
		}
		w.doubts[r.Name] = r.Doubt
	}
}
