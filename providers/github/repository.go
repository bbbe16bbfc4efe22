package github

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	gogithub "github.com/google/go-github/v66/github"
	"golang.org/x/sync/errgroup"

	"github.com/runnerkit/runnerkit/internal/shared"
	"github.com/runnerkit/runnerkit/providers/internal/transport"
)

const (
	// apiLag is how far the REST API may be behind a webhook.
	apiLag = time.Minute
	// A held run can wait for a month. Once it has not changed for dormantAfter, its
	// jobs are read only at each dormantInterval, or when it changes.
	dormantAfter    = 10 * time.Minute
	dormantInterval = 5 * time.Minute
)

// GitHub lists runs by one status at a time. One held job gives its whole run a held
// status, although another may be queued. In this order, a run that moves on between
// two calls is not missed.
var (
	heldStatuses   = []string{"requested", "pending", "waiting"}
	activeStatuses = []string{"queued", "in_progress"}
)

// workflowRun is as much of a run as shows that it has changed.
type workflowRun struct {
	ID        int64
	Status    string
	UpdatedAt string `json:"updated_at"`
}

// heldRun is a run with a held status, and the times at which it last changed and was read.
type heldRun struct {
	workflowRun
	changed, read time.Time
}

// repositoryReader reads one repository's jobs onto the board. Only the poll under way uses its fields.
type repositoryReader struct {
	polls shared.Value[struct{}]
	turn  int
	held  map[int64]heldRun
}

// poll changes the board only if it could read everything. If thrifty, it lists
// only one of the held statuses, each in its turn.
func (r *repositoryReader) poll(ctx context.Context, c *Client, repository string, thrifty bool) error {
	api := c.rest.withHint(actionsHint)
	known, begun := c.board.unfinished(repository)
	statuses := slices.Concat(heldStatuses, activeStatuses)
	if thrifty {
		statuses = slices.Concat([]string{heldStatuses[r.turn%len(heldStatuses)]}, activeStatuses)
	}
	listed, err := listRuns(ctx, api, repository, statuses)
	if err != nil {
		return err
	}
	held := r.heldRuns(listed, statuses)

	// A run that has ended is in no list, but has the last word on its jobs.
	wanted := map[int64]bool{}
	for id := range listed {
		run, isHeld := held[id]
		wanted[id] = !isHeld || time.Since(run.changed) < dormantAfter || time.Since(run.read) >= dormantInterval
	}
	for _, j := range known {
		_, isHeld := held[j.run]
		wanted[j.run] = wanted[j.run] || !isHeld || j.stage != stageHeld
	}
	maps.DeleteFunc(wanted, func(_ int64, read bool) bool { return !read })
	found, err := c.readRuns(ctx, api, repository, slices.Sorted(maps.Keys(wanted)))
	if err != nil {
		return err
	}
	known = slices.DeleteFunc(known, func(j job) bool { return !wanted[j.run] })
	gone, err := c.rereadJobs(ctx, known, found)
	if err != nil {
		return err
	}
	stale, err := staleJobs(ctx, api, found, listed)
	if err != nil {
		return err
	}
	c.board.polled(begun, found, append(gone, stale...))

	for id, run := range held {
		if wanted[id] {
			run.read = time.Now()
			held[id] = run
		}
	}
	r.held, r.turn = held, r.turn+1
	return nil
}

// heldRuns returns the held runs, given a listing of these statuses.
func (r *repositoryReader) heldRuns(listed map[int64]workflowRun, statuses []string) map[int64]heldRun {
	held := map[int64]heldRun{}
	for id, run := range r.held {
		if now, ok := listed[id]; now == run.workflowRun || !ok && !slices.Contains(statuses, run.Status) {
			held[id] = run
		}
	}
	for id, run := range listed {
		if _, same := held[id]; !same && slices.Contains(heldStatuses, run.Status) {
			held[id] = heldRun{workflowRun: run, changed: time.Now()}
		}
	}
	return held
}

func listRuns(ctx context.Context, api *restAPI, repository string, statuses []string) (map[int64]workflowRun, error) {
	type page struct {
		Runs []workflowRun `json:"workflow_runs"`
	}
	runs := map[int64]workflowRun{}
	for _, status := range statuses {
		path := "repos/" + repository + "/actions/runs?status=" + status
		listed, err := listAll(ctx, api, "list_runs", path, func(p page) []workflowRun { return p.Runs })
		if err != nil {
			return nil, err
		}
		for _, run := range listed {
			runs[run.ID] = run
		}
	}
	return runs, nil
}

func (c *Client) readRuns(ctx context.Context, api *restAPI, repository string, runs []int64) (map[int64]job, error) {
	listed := make([][]*gogithub.WorkflowJob, len(runs))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(pollWidth)
	for i, run := range runs {
		group.Go(func() (err error) {
			path := fmt.Sprintf("repos/%s/actions/runs/%d/jobs?filter=latest", repository, run)
			listed[i], err = listAll(ctx, api, "list_jobs", path, func(page gogithub.Jobs) []*gogithub.WorkflowJob { return page.Jobs })
			if statusOf(err) == http.StatusNotFound {
				return nil // The run was deleted.
			}
			return err
		})
	}
	err := group.Wait()
	found := map[int64]job{}
	for _, j := range slices.Concat(listed...) {
		found[j.GetID()] = c.jobOf(repository, j.GetStatus(), j)
	}
	return found, err
}

// rereadJobs adds to found the known jobs that it lacks, since pages shift and a new
// attempt hides the last one's jobs. It returns those that GitHub no longer knows.
func (c *Client) rereadJobs(ctx context.Context, known []job, found map[int64]job) (gone []int64, err error) {
	for _, j := range known {
		if _, listed := found[j.id]; listed {
			continue
		}
		switch now, err := c.readJob(ctx, j); {
		case err == nil:
			found[j.id] = now
		case statusOf(err) != http.StatusNotFound:
			return nil, err
		case time.Since(j.changed) > apiLag:
			gone = append(gone, j.id)
		}
	}
	return gone, nil
}

func (c *Client) readJob(ctx context.Context, j job) (job, error) {
	var now gogithub.WorkflowJob
	call := transport.Call{Operation: "get_job", Expect: []int{http.StatusNotFound}}
	_, err := c.rest.withHint(actionsHint).do(ctx, call, http.MethodGet, fmt.Sprintf("repos/%s/actions/jobs/%d", j.repository, j.id), nil, &now)
	return c.jobOf(j.repository, now.GetStatus(), &now), err
}

// staleJobs returns the jobs that show as waiting in a run that has ended. No runner will be given them.
func staleJobs(ctx context.Context, api *restAPI, found map[int64]job, listed map[int64]workflowRun) (stale []int64, err error) {
	runs := maps.Clone(listed)
	for _, j := range found {
		if j.stage >= stageRunning {
			continue
		}
		run, ok := runs[j.run]
		if !ok {
			call := transport.Call{Operation: "get_run", Expect: []int{http.StatusNotFound}}
			_, err := api.do(ctx, call, http.MethodGet, fmt.Sprintf("repos/%s/actions/runs/%d", j.repository, j.run), nil, &run)
			if err != nil && statusOf(err) != http.StatusNotFound {
				return nil, err
			}
			runs[j.run] = run
		}
		if run.Status == "completed" {
			stale = append(stale, j.id)
		}
	}
	return stale, nil
}
