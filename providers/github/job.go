package github

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	gogithub "github.com/google/go-github/v66/github"

	"github.com/runnerkit/runnerkit/providers/internal/transport"
	"github.com/runnerkit/runnerkit/runner"
)

// maxQueue bounds the waiting jobs that a pool names.
const maxQueue = 1000

// stage is how far a job has come. It can go back and forth between the first two.
type stage int

const (
	// stageHeld means that the job waits for an approval or a concurrency group, not for a runner.
	stageHeld stage = iota
	stageQueued
	stageRunning
	stageFinished
)

// job is a workflow job, as a webhook or a poll shows it.
type job struct {
	id, run int64
	// repository is in lower case.
	repository string
	labels     []string
	stage      stage
	// group, runner and conclusion are empty until known.
	group, runner, conclusion string
	display                   runner.Job

	// takenBy is the last runner that was seen to run the job.
	takenBy string
	// changed and seq are the time and the board's seq at the last change.
	changed time.Time
	seq     uint64
}

func (c *Client) jobOf(repository, status string, from *gogithub.WorkflowJob) job {
	j := job{
		id:         from.GetID(),
		run:        from.GetRunID(),
		repository: strings.ToLower(repository),
		group:      from.GetRunnerGroupName(),
		runner:     from.GetRunnerName(),
		conclusion: from.GetConclusion(),
		display: runner.Job{
			ID:       strconv.FormatInt(from.GetID(), 10),
			Name:     transport.Clean(from.GetName()),
			Project:  repository,
			Workflow: transport.Clean(from.GetWorkflowName()),
			RunID:    runID(from.GetRunID()),
			Attempt:  int(from.GetRunAttempt()),
			URL:      c.scope.runURL(repository, from.GetRunID()),
			QueuedAt: from.GetCreatedAt().Time,
		},
	}
	if from != nil {
		j.labels, j.display.Labels = from.Labels, joinLabels(from.Labels)
	}
	if j.display.URL != "" {
		j.display.URL += "/job/" + j.display.ID
	}
	switch status {
	case "queued":
		j.stage = stageQueued
	case "in_progress":
		j.stage = stageRunning
	case "completed":
		j.stage = stageFinished
	}
	// GitHub gives even a queued job a start time.
	if j.stage >= stageRunning && j.runner != "" {
		j.display.StartedAt = from.GetStartedAt().Time
	}
	return j
}

// supersedes reports whether j, which may be late or repeated, adds to old.
func (j job) supersedes(old job) bool {
	if j.stage == old.stage {
		return old.runner == "" && j.runner != ""
	}
	return j.stage > old.stage || old.stage == stageQueued
}

// hosted reports whether j asks for one of GitHub's own standard runners.
func (j job) hosted() bool {
	if len(j.labels) != 1 {
		return false
	}
	system, _, versioned := strings.Cut(strings.ToLower(j.labels[0]), "-")
	return versioned && (system == "ubuntu" || system == "windows" || system == "macos")
}

func runID(id int64) string {
	if id <= 0 {
		return ""
	}
	return strconv.FormatInt(id, 10)
}

func joinLabels(labels []string) string { return transport.Clean(strings.Join(labels, ",")) }

// byAge puts the oldest job first. Within a second, GitHub's numeric IDs tell.
func byAge(a, b runner.QueuedJob) int {
	if order := a.QueuedAt.Compare(b.QueuedAt); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(len(a.ID), len(b.ID)), cmp.Compare(a.ID, b.ID))
}

// outcomeOf translates the result of a job, which each of GitHub's APIs spells in its own way.
func outcomeOf(name string, job runner.Job, result string) runner.Outcome {
	outcome := runner.Outcome{Runner: name, Job: job, Result: runner.ResultUnknown}
	switch result = strings.ToLower(result); result {
	case "success", "succeeded", "succeededwithissues", "neutral":
		outcome.Result = runner.ResultSucceeded
	case "cancelled", "canceled", "skipped":
		outcome.Result = runner.ResultCancelled
	case "failure", "failed", "timed_out", "abandoned":
		outcome.Result, outcome.Detail = runner.ResultFailed, "GitHub gives the job's result as "+result
	}
	return outcome
}
