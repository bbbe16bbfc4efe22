package agentpool

import (
	"maps"
	"slices"

	"github.com/runnerkit/runnerkit/providers/internal/transport"
	"github.com/runnerkit/runnerkit/runner"
)

// Need is what a run asks of its agent pool.
type Need int

// The needs.
const (
	NeedsNone Need = iota
	// NeedsAgent runs wait for an agent, or are about to.
	NeedsAgent
	// HoldsAgent runs have an agent, or may give one a policy job.
	HoldsAgent
)

// Needs maps every status that a vendor's runs are known to have.
type Needs map[string]Need

// Of gives an agent to a status that is not known: a spare agent costs less than a run that starves.
func (n Needs) Of(status string, warner *Warner) Need {
	need, known := n[status]
	if !known {
		warner.Warn("a run has an unknown status, and is taken to need an agent", "status", transport.Clean(status))
		return NeedsAgent
	}
	return need
}

// Counted returns the statuses that count, sorted.
func (n Needs) Counted() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(n)), func(status string) bool { return n[status] == NeedsNone })
}

// With returns q with one more run.
func (q Queue) With(need Need) Queue {
	switch need {
	case NeedsAgent:
		q.Waiting++
	case HoldsAgent:
		q.Running++
	}
	return q
}

// Result says how the stage of a run, "plan" or "apply", has ended, and is empty
// while it runs. status is the stage's own, or else the run's, which is less
// exact: a run can error after a plan that worked.
func (n Needs) Result(stage, status string) runner.Result {
	running := "planning"
	if stage == "apply" {
		running = "applying"
	}
	switch status {
	case running, stage + "_queued", "pending", "queued", "running":
		return ""
	case "errored":
		return runner.ResultFailed
	case "canceled", "force_canceled":
		return runner.ResultCancelled
	case "finished":
		return runner.ResultSucceeded
	}
	if _, isOfRun := n[status]; isOfRun {
		return runner.ResultSucceeded // The run has moved on.
	}
	return runner.ResultUnknown
}
