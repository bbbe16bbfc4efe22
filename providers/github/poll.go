package github

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/runnerkit/runnerkit/runner"
)

const (
	// pollWidth is the number of repositories read at once, and of runs in each.
	pollWidth = 6
	// longestPoll leaves a large organization time to be read within GitHub's limits.
	longestPoll = 10 * time.Minute
	// repositoryPace keeps three run lists for each repository to two thirds of the
	// secondary limit. At the limit, a look would end before it reached the last ones.
	repositoryPace = 9 * time.Minute / 2 / pointsPerMinute
	// repositoriesLife is how soon a new repository is polled, if no webhook names it first.
	repositoriesLife = 5 * time.Minute
	// namedFailures bounds the repositories that a problem names.
	namedFailures = 5

	actionsHint = `Check the repository's name, and that the credential has the repository permission "Actions: read", or the classic scope repo.`
)

// failures holds why each repository, or each pattern such as "acme/*", could not be read.
type failures map[string]error

// err returns nil if there are none.
func (f failures) err() error {
	names := slices.Sorted(maps.Keys(f))
	if len(names) == 0 {
		return nil
	}
	named := strings.Join(names[:min(len(names), namedFailures)], ", ")
	if len(names) > namedFailures {
		named += fmt.Sprintf(" and %d more", len(names)-namedFailures)
	}
	return fmt.Errorf("the jobs of %s cannot be read: %w", named, f[names[0]])
}

// poll reads the repositories that were not read within keep. Those that fail become
// the poller's problem. The poll itself fails only if the fault is not theirs alone.
func (p *poller) poll(ctx context.Context, owner runner.Owner, keep time.Duration) error {
	p.client.board.prune()
	repositories, failed := p.expand(ctx)
	least := time.Duration(max(int(p.client.readers.size.Load()), len(repositories))) * repositoryPace
	large := least > shareFor
	if large {
		keep = max(keep, least)
	}
	var (
		group  errgroup.Group
		mu     sync.Mutex
		worked bool
	)
	group.SetLimit(pollWidth)
	for _, repository := range repositories {
		group.Go(func() error {
			err := p.pollRepository(ctx, owner, repository, keep, large)
			mu.Lock()
			defer mu.Unlock()
			if worked = worked || err == nil; err != nil {
				failed[repository] = err
			}
			return nil
		})
	}
	_ = group.Wait()
	for _, name := range slices.Sorted(maps.Keys(failed)) {
		if err := failed[name]; ctx.Err() != nil || errors.Is(err, runner.ErrRateLimited) || !worked && statusOf(err) != http.StatusNotFound {
			return err
		}
	}
	problem := failed.err()
	if last := p.problem.Swap(&problem); problem != nil || last != nil && *last != nil {
		p.client.board.wake()
	}
	return nil
}

func (p *poller) lastProblem() error {
	if problem := p.problem.Load(); problem != nil {
		return *problem
	}
	return nil
}

// pollRepository drops the jobs of a repository that is gone or barred. After any other failure they stand.
func (p *poller) pollRepository(ctx context.Context, owner runner.Owner, repository string, keep time.Duration, thrifty bool) (err error) {
	c, reader := p.client, p.client.readers.of(repository)
	read := func(ctx context.Context) (struct{}, error) {
		return struct{}{}, reader.poll(ctx, c, repository, thrifty)
	}
	if keep > 0 {
		_, _, err = reader.polls.Get(ctx, keep, read)
	} else {
		_, _, err = reader.polls.GetUnseen(ctx, owner.ID(), shareFor, read)
	}
	status := statusOf(err)
	barred := []int{http.StatusForbidden, http.StatusNotFound, http.StatusGone, http.StatusUnavailableForLegalReasons}
	if !slices.Contains(barred, status) || errors.Is(err, runner.ErrRateLimited) {
		return err
	}
	c.board.drop(repository)
	if status == http.StatusNotFound && !slices.Contains(p.repositories, repository) {
		// It may have been deleted since it was listed.
		organization, _, _ := strings.Cut(repository, "/")
		c.repositories.of(organization).Forget(func([]string) bool { return true })
		if now, listErr := c.listRepositories(ctx, organization); listErr == nil && !slices.Contains(now, repository) {
			return nil
		}
	}
	return err
}

// expand returns the repositories that the poller's patterns name, and the patterns that could not be listed.
func (p *poller) expand(ctx context.Context) ([]string, failures) {
	all, failed := p.client.board.repositories(p), failures{}
	for _, pattern := range p.repositories {
		organization, wild := strings.CutSuffix(pattern, "/*")
		if !wild {
			all = append(all, pattern)
			continue
		}
		listed, err := p.client.listRepositories(ctx, organization)
		if err != nil {
			failed[pattern] = err
		}
		all = append(all, listed...)
	}
	slices.Sort(all)
	return slices.Compact(all), failed
}

func (c *Client) listRepositories(ctx context.Context, organization string) ([]string, error) {
	type repository struct {
		FullName           string `json:"full_name"`
		Archived, Disabled bool
	}
	names, _, err := c.repositories.of(organization).Get(ctx, repositoriesLife, func(ctx context.Context) (names []string, err error) {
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
	return names, err
}
