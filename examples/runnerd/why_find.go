package main

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/api"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/history"
)

// jobsShown bounds the jobs of one run or runner that why tells of.
const jobsShown = 10

// finding is what is known of a job, of a run's jobs, or of a runner. It is what why prints as JSON.
type finding struct {
	// Runner is the record of the runner that was named, and Status its present state, if it has one.
	Runner  *history.Runner      `json:"runner,omitempty"`
	Status  *runner.RunnerStatus `json:"status,omitempty"`
	Waiting []waitingJob         `json:"waiting,omitempty"`
	Jobs    []history.Job        `json:"jobs,omitempty"`
	More    bool                 `json:"more,omitempty"`
}

// waitingJob is a job in the queue of one pool.
type waitingJob struct {
	runner.QueuedJob
	Pool string `json:"pool"`
	// Ahead counts the older jobs there.
	Ahead int `json:"ahead"`
}

// clue is one reading of what a user gave: a parameter of GET /api/jobs, and its value.
type clue struct{ key, value string }

func (c clue) fits(job runner.Job, runnerName string) bool {
	return c == clue{"id", job.ID} || c == clue{"run", job.RunID} || c == clue{"runner", runnerName}
}

// cluesIn returns the readings of text, the narrowest first. The pages of GitHub,
// HCP Terraform and Scalr all have runs/ID in their paths.
func cluesIn(text string) (clues []clue) {
	page, err := url.Parse(text)
	if err != nil || !strings.Contains(page.Path, "/runs/") {
		return []clue{{"id", text}, {"run", text}, {"runner", text}}
	}
	parts := strings.Split(page.Path, "/")
	for i := len(parts) - 1; i > 0; i-- {
		switch {
		case parts[i] == "":
		case parts[i-1] == "job":
			clues = append(clues, clue{"id", parts[i]})
		case parts[i-1] == "runs":
			return append(clues, clue{"run", parts[i]})
		}
	}
	return clues
}

// find looks in the status and in the history. If that fails, it gives what the status has, or else the error.
func (c *client) find(ctx context.Context, status runner.Status, text string) (found finding, err error) {
	for _, clue := range cluesIn(strings.TrimSpace(text)) {
		var list api.JobList
		if err == nil {
			list, err = c.jobs(ctx, url.Values{clue.key: {clue.value}, "limit": {strconv.Itoa(jobsShown)}})
		}
		found = finding{Jobs: list.Jobs, More: list.More}
		if found.addCurrent(status, clue); clue.key == "runner" {
			c.findRunnerRecord(ctx, status, clue.value, &found)
		}
		if found.Runner != nil || len(found.Waiting)+len(found.Jobs) > 0 {
			return found, nil
		}
	}
	if err != nil {
		return found, fmt.Errorf("%w\nNor does such a job wait or run, and the history cannot be read: %w", api.NoSuchPool(status, text), err)
	}
	return found, fmt.Errorf("%w\nNor does it know such a job or runner. A job that waits may ask for a label that no pool has, "+
		"or not be named by its service: ask about its pool", api.NoSuchPool(status, text))
}

func (c *client) findRunnerRecord(ctx context.Context, status runner.Status, name string, found *finding) {
	pool, live := api.FindRunner(status, name)
	if record, _, err := call[history.Runner](ctx, c, http.MethodGet, "/api/runners/"+url.PathEscape(name)); err == nil {
		found.Runner = &record
	} else if live != nil {
		found.Runner = &history.Runner{Name: name, Allocation: history.Allocation{Pool: pool, Backend: live.Backend}}
	}
	found.Status = live
}

// addCurrent adds the jobs that wait, and those that run and are not in the history.
func (f *finding) addCurrent(status runner.Status, c clue) {
	for _, pool := range status.Pools {
		for _, r := range pool.Runners {
			recorded := slices.ContainsFunc(f.Jobs, func(j history.Job) bool { return j.Runner == r.Name && (j.ID == r.Job.ID || j.Result == "") })
			if r.Job != (runner.Job{}) && c.fits(r.Job, r.Name) && !recorded && !f.More {
				f.Jobs = append(f.Jobs, history.Job{Job: r.Job, Runner: r.Name, Allocation: history.Allocation{Pool: pool.Name, Backend: r.Backend}})
			}
		}
	}
	for _, pool := range status.Pools {
		ahead := 0
		for _, job := range pool.Queue {
			// The queue may lag.
			if c.fits(job.Job, "") && !slices.ContainsFunc(f.Jobs, func(j history.Job) bool { return j.ID == job.ID }) {
				f.Waiting = append(f.Waiting, waitingJob{QueuedJob: job, Pool: pool.Name, Ahead: ahead})
			}
			if job.Obstacle == "" {
				ahead++
			}
		}
	}
	// That one pool cannot take a job does not matter if another can.
	all := slices.Clone(f.Waiting)
	f.Waiting = slices.DeleteFunc(f.Waiting, func(job waitingJob) bool {
		return job.Obstacle != "" && slices.ContainsFunc(all, func(other waitingJob) bool { return other.ID == job.ID && other.Obstacle == "" })
	})
}
