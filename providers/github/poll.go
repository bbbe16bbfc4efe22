package github

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	gogithub "github.com/google/go-github/v66/github"
	"golang.org/x/sync/errgroup"

	"github.com/runnerkit/runnerkit/providers/internal/transport"
	"github.com/runnerkit/runnerkit/runner"
)

const (
	// pollWidth is the number of repositories read at once, and of runs in each.
	pollWidth = 6
	// longestPoll leaves a large organization time to be read within GitHub's limits.
	longestPoll = 10 * time.Minute
	// repositoryPace keeps the two run lists of each repository to two thirds of the
	// secondary limit. At the limit, a look would end before it reached the last ones.
	repositoryPace = 3 * time.Minute / pointsPerMinute
	// repositoriesLife is how soon a new repository is polled, if no webhook names it first.
	repositoriesLife = 5 * time.Minute

	actionsHint = `Check the repository's name, and that the credential has the repository permission "Actions: read", or the classic scope repo.`
)

// keyed holds a [shared] for each key. The zero value is ready for use.
type keyed[T any] struct {
	all  sync.Map
	size atomic.Int64
}

func (k *keyed[T]) of(key string) *shared[T] {
	s, known := k.all.LoadOrStore(key, new(shared[T]))
	if !known {
		k.size.Add(1)
	}
	return s.(*shared[T])
}

// poll reads the repositories that were not read within keep. One's failure fails
// the poll, but does not keep the others' jobs from being found.
func (p *poller) poll(ctx context.Context, owner runner.Owner, keep time.Duration) error {
	c := p.client
	c.board.prune()
	repositories, err := p.expand(ctx)
	if err != nil {
		return err
	}
	if least := time.Duration(c.polls.size.Load()) * repositoryPace; least > shareFor {
		keep = max(keep, least)
	}
	var group errgroup.Group
	group.SetLimit(pollWidth)
	for _, repository := range repositories {
		group.Go(func() error {
			_, err := c.polls.of(repository).get(ctx, owner, keep, func(ctx context.Context) (struct{}, error) {
				return struct{}{}, c.pollRepository(ctx, repository)
			})
			if statusOf(err) == http.StatusNotFound && !slices.Contains(p.repositories, repository) {
				// It may have been deleted since it was listed.
				organization, _, _ := strings.Cut(repository, "/")
				c.repositories.of(organization).forget(func([]string) bool { return true })
				if now, listErr := c.listRepositories(ctx, organization); listErr == nil && !slices.Contains(now, repository) {
					c.board.drop(repository)
					return nil
				}
			}
			return err
		})
	}
	return group.Wait()
}

// expand returns the repositories that the poller's patterns name.
func (p *poller) expand(ctx context.Context) ([]string, error) {
	all := p.client.board.repositories(p)
	for _, pattern := range p.repositories {
		organization, wild := strings.CutSuffix(pattern, "/*")
		if !wild {
			all = append(all, pattern)
			continue
		}
		listed, err := p.client.listRepositories(ctx, organization)
		if err != nil {
			return nil, err
		}
		all = append(all, listed...)
	}
	slices.Sort(all)
	return slices.Compact(all), nil
}

func (c *Client) listRepositories(ctx context.Context, organization string) ([]string, error) {
	type repository struct {
		FullName           string `json:"full_name"`
		Archived, Disabled bool
	}
	return c.repositories.of(organization).get(ctx, runner.Owner{}, repositoriesLife, func(ctx context.Context) (names []string, err error) {
		api := c.rest.withHint(`Check that the credential has the repository permission "Metadata: read", or name the repositories.`)
		var all []repository
		if c.isApp {
			all, err = listAll(ctx, api, "list_repositories", "installation/repositories",
				func(page struct{ Repositories []repository }) []repository { return page.Repositories })
		} else {
			all, err = listAll(ctx, api, "list_repositories", "orgs/"+organization+"/repos",
				func(page []repository) []repository { return page })
		}
		for _, r := range all {
			owner, name, _ := strings.Cut(strings.ToLower(r.FullName), "/")
			if owner == organization && !notName(name) && !r.Archived && !r.Disabled {
				names = append(names, owner+"/"+name)
			}
		}
		return names, err
	})
}

// pollRepository changes the board only if it could read everything.
func (c *Client) pollRepository(ctx context.Context, repository string) error {
	api := c.rest.withHint(actionsHint)
	base := "repos/" + repository + "/actions/"
	known, begun := c.board.unfinished(repository)

	// A run that has ended, or waits, is in neither list, but has the last word on its jobs.
	runs := map[int64]bool{}
	for _, j := range known {
		runs[j.run] = true
	}
	// In this order, a run that starts between the two calls is not missed.
	for _, status := range []string{"queued", "in_progress"} {
		type run struct{ ID int64 }
		type page struct {
			Runs []run `json:"workflow_runs"`
		}
		listed, err := listAll(ctx, api, "list_runs", base+"runs?status="+status, func(p page) []run { return p.Runs })
		if err != nil {
			return err
		}
		for _, r := range listed {
			runs[r.ID] = true
		}
	}
	found, err := c.readRuns(ctx, api, repository, slices.Sorted(maps.Keys(runs)))
	if err != nil {
		return err
	}
	for _, j := range known {
		if _, listed := found[j.id]; listed {
			continue
		}
		// Pages shift, and a new attempt hides the last one's jobs.
		switch now, err := c.readJob(ctx, j); {
		case err == nil:
			found[j.id] = now
		case statusOf(err) != http.StatusNotFound:
			return err
		case time.Since(j.changed) > eventLead:
			j.stage, j.runner = stageFinished, ""
			found[j.id] = j
		}
	}
	c.board.polled(begun, slices.Collect(maps.Values(found)))
	return nil
}

func (c *Client) readJob(ctx context.Context, j job) (job, error) {
	var now gogithub.WorkflowJob
	call := transport.Call{Operation: "get_job", Expect: []int{http.StatusNotFound}}
	_, err := c.rest.withHint(actionsHint).do(ctx, call, http.MethodGet, fmt.Sprintf("repos/%s/actions/jobs/%d", j.repository, j.id), nil, &now)
	return c.jobOf(j.repository, now.GetStatus(), &now), err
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
