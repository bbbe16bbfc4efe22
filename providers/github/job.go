package github

import (
	"strconv"
	"strings"
	"time"

	gogithub "github.com/google/go-github/v66/github"

	"github.com/runnerkit/runnerkit/providers/internal/transport"
	"github.com/runnerkit/runnerkit/runner"
)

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
	// runner and conclusion are empty until known.
	runner, conclusion string
	display            runner.Job

	// changed and mark are the time and the board's mark at the last change.
	changed time.Time
	mark    uint64
}

func (c *Client) jobOf(repository, status string, from *gogithub.WorkflowJob) job {
	j := job{
		id:         from.GetID(),
		run:        from.GetRunID(),
		repository: strings.ToLower(repository),
		runner:     from.GetRunnerName(),
		conclusion: from.GetConclusion(),
		display: runner.Job{
			ID:       strconv.FormatInt(from.GetID(), 10),
			Name:     transport.Clean(from.GetName()),
			Project:  repository,
			Workflow: transport.Clean(from.GetWorkflowName()),
			URL:      c.scope.runURL(repository, from.GetRunID()),
			QueuedAt: from.GetCreatedAt().Time,
		},
	}
	if from != nil {
		j.labels = from.Labels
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
