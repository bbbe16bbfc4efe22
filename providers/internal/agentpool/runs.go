package agentpool

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/runnerkit/runnerkit/providers/internal/jsonapi"
	"github.com/runnerkit/runnerkit/providers/internal/transport"
	"github.com/runnerkit/runnerkit/runner"
)

// maxQueued bounds the jobs that a [Queue] names.
const maxQueued = 1000

// Run is a plan and its apply.
type Run = jsonapi.Resource[RunAttributes]

// RunAttributes are those of both vendors.
type RunAttributes struct {
	Status     string
	Error      string `json:"error-message"`
	CreatedAt  string `json:"created-at"`
	ApplyAt    string `json:"apply-at"`
	Timestamps struct {
		PlanQueuedAt  string `json:"plan-queued-at"`
		ApplyQueuedAt string `json:"apply-queued-at"`
	} `json:"status-timestamps"`
}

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

// Counted returns the statuses that count, sorted.
func (n Needs) Counted() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(n)), func(status string) bool { return n[status] == NeedsNone })
}

// Runs says what a vendor's runs mean.
type Runs struct {
	Needs Needs
	// URL returns a run's page, or nothing if the run came without what that takes.
	URL    func(Run) string
	Warner *Warner
}

// Need gives an agent to a status that is not known: a spare agent costs less than a run that starves.
func (rs *Runs) Need(status string) Need {
	need, known := rs.Needs[status]
	if !known {
		rs.Warner.Warn("a run has an unknown status, and is taken to need an agent", "status", transport.Clean(status))
		return NeedsAgent
	}
	return need
}

// Queue counts the runs of one agent pool, which come newest first, and names those that wait.
func (rs *Runs) Queue(runs []Run) Queue {
	type waiting struct {
		run   *Run
		since time.Time
	}
	queue := Queue{Runs: map[string]runner.Job{}}
	var line []waiting
	for i := len(runs) - 1; i >= 0; i-- {
		run := &runs[i]
		id, need := transport.Clean(run.ID), rs.Need(run.Attributes.Status)
		if need != NeedsNone {
			queue.Runs[id] = rs.describe(*run, runner.Job{})
		}
		switch need {
		case NeedsAgent:
			if _, known := rs.Needs[run.Attributes.Status]; !known {
				queue.Unknown = append(queue.Unknown, UnknownRun{id, run.Attributes.Status})
			}
			_, queuedAt := awaited(*run)
			line = append(line, waiting{run, cmp.Or(queuedAt, run.LocalTime(run.Attributes.CreatedAt))})
		case HoldsAgent:
			queue.Running++
		}
	}
	queue.Waiting = len(line)
	slices.SortStableFunc(line, func(a, b waiting) int { return a.since.Compare(b.since) })
	for _, w := range line[:min(len(line), maxQueued)] {
		stage, queuedAt := awaited(*w.run)
		job := StageJob(transport.Clean(w.run.ID), stage)
		job.QueuedAt = queuedAt
		queue.Jobs = append(queue.Jobs, runner.QueuedJob{Job: rs.describe(*w.run, job)})
	}
	return queue
}

// StageJob returns the job that is one stage of a run.
func StageJob(run, stage string) runner.Job {
	return runner.Job{ID: run + "/" + stage, Name: stage, Workflow: run, RunID: run}
}

// awaited returns the stage for which run needs an agent, and since when, if that is known.
func awaited(run Run) (stage string, since time.Time) {
	a := run.Attributes
	if a.Status == "confirmed" || strings.Contains(a.Status, "apply") {
		return "apply", run.LocalTime(a.Timestamps.ApplyQueuedAt)
	}
	return "plan", run.LocalTime(cmp.Or(a.Timestamps.PlanQueuedAt, a.CreatedAt))
}

// describe adds to job what its run says of it.
func (rs *Runs) describe(run Run, job runner.Job) runner.Job {
	job.Project = cmp.Or(transport.Clean(run.Related("workspace").Attributes.Name), job.Project)
	job.URL = rs.URL(run)
	return job
}

// outcome goes by the status of job's stage, or else by the run's, which is less
// exact: a run can error after a plan that worked.
func (rs *Runs) outcome(run Run, job runner.Job) (runner.Outcome, error) {
	outcome := runner.Outcome{Job: rs.describe(run, job), Result: runner.ResultUnknown}
	running := "planning"
	if job.Name == "apply" {
		running = "applying"
	}
	status := cmp.Or(run.Related(job.Name).Attributes.Status, run.Attributes.Status)
	switch _, movedOn := rs.Needs[status]; status {
	case running, "running":
		return runner.Outcome{}, ErrRunning
	case job.Name + "_queued", "pending", "queued":
		outcome.Result = ""
	case "errored":
		outcome.Result, outcome.Detail = runner.ResultFailed, withReason("the "+job.Name+" of "+job.RunID+" errored", run.Attributes.Error)
	case "canceled", "force_canceled":
		outcome.Result = runner.ResultCancelled
	default:
		if status == "finished" || movedOn {
			outcome.Result = runner.ResultSucceeded
		}
	}
	return outcome, nil
}
