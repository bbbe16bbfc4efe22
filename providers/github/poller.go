package github

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/internal/timers"
	"github.com/runnerkit/runnerkit/providers/internal/transport"
	"github.com/runnerkit/runnerkit/runner"
)

// PollerConfig describes runners that are in no scale set.
type PollerConfig struct {
	// Labels are all of the runners' labels: none is added, not even "self-hosted".
	// A job fits if each label in its runs-on is among them. At least one is required.
	Labels []string
	// Group is the name of the runner group. Empty means the default one. If it is
	// set, jobs that ask only for a group count too, since GitHub does not say for which.
	Group string
	// Repositories are those whose jobs count, written "acme/app", or "acme/*" for
	// all of an organization's. Empty means all in the client's scope, except in an
	// enterprise, where it is required.
	Repositories []string
}

// NewPoller returns a provider that finds jobs by reading repositories, or every
// mistake in config. It does no I/O. [Client.WebhookHandler] makes it react at once.
//
// A job that fits several of the client's pollers counts toward one: an active
// pool before a paused one, then that with the fewest labels, then the first by name.
func (c *Client) NewPoller(config PollerConfig) (runner.Provider, error) {
	var mistakes fields.List
	if len(config.Labels) == 0 {
		mistakes.Addf("Labels", "is required: give each label that workflows put in runs-on")
	}
	c.checkPlacement(&mistakes, config.Group, config.Labels)
	repositories := c.scope.repositories(&mistakes, config.Repositories)
	if err := mistakes.Err(); err != nil {
		return nil, err
	}
	p := &poller{
		runners:      &restRunners{client: c, group: config.Group, labels: distinct(config.Labels)},
		repositories: repositories,
	}
	p.provider = provider{client: c, registry: p.runners, recount: c.board.wake}
	return p, nil
}

// repositories returns the patterns of a poller, in lower case.
func (s scope) repositories(mistakes *fields.List, given []string) []string {
	scopeName := strings.ToLower(s.name)
	switch {
	case len(given) > 0:
	case s.kind == repositoryScope:
		return []string{scopeName}
	case s.kind == organizationScope:
		return []string{scopeName + "/*"}
	default:
		mistakes.Addf("Repositories", `is required, since GitHub does not list an enterprise's jobs: give "ORG/REPO" or "ORG/*", or use a scale set`)
	}
	patterns := make([]string, len(given))
	for i, pattern := range given {
		patterns[i] = strings.ToLower(pattern)
		field := fmt.Sprintf("Repositories[%d]", i)
		switch owner, name, _ := strings.Cut(patterns[i], "/"); {
		case notName(owner), name != "*" && notName(name):
			mistakes.Addf(field, `is not a repository: write it like "acme/app" or "acme/*"`)
		case s.kind == repositoryScope && patterns[i] != scopeName, s.kind == organizationScope && owner != scopeName:
			mistakes.Addf(field, "is outside %s, whose runners cannot take its jobs: remove it", s.name)
		}
	}
	return patterns
}

type poller struct {
	provider
	runners      *restRunners
	repositories []string
	// managed holds the owners for which a Manager reports modes.
	managed sync.Map
	// problem names the repositories that the last poll could not read.
	problem atomic.Pointer[error]
}

// Describe implements [runner.Provider].
func (p *poller) Describe() runner.ProviderInfo {
	info := p.describe("poller", canonical(p.runners.labels), strings.ToLower(p.runners.group))
	info.Watcher, info.Observer, info.Checker, info.Judge = p, p, p, p
	return info
}

// covers reports whether j is in one of the poller's repositories.
func (p *poller) covers(j job) bool {
	owner, _, _ := strings.Cut(j.repository, "/")
	return slices.Contains(p.repositories, j.repository) || slices.Contains(p.repositories, owner+"/*")
}

// fits reports whether the poller's runners could take j. A job with no labels asks for a group.
func (p *poller) fits(j job) bool {
	if len(j.labels) == 0 {
		return p.runners.group != "" && (j.group == "" || strings.EqualFold(j.group, p.runners.group)) && p.covers(j)
	}
	return hasAll(p.runners.labels, j.labels) && p.covers(j)
}

// obstacle says why j, which the poller covers, does not fit.
func (p *poller) obstacle(j job) string {
	var missing []string
	for _, label := range j.labels {
		if !hasLabel(p.runners.labels, label) {
			missing = append(missing, strconv.Quote(label))
		}
	}
	switch {
	case len(missing) == 1:
		return transport.Clean("the pool's runners lack the label " + missing[0])
	case len(missing) > 1:
		return transport.Clean("the pool's runners lack the labels " + strings.Join(missing, ", "))
	case j.group != "":
		return transport.Clean(fmt.Sprintf("the job asks for the runner group %q, which the pool does not name", j.group))
	}
	return "the job asks only for a runner group, and the pool names none"
}

// PoolChanged implements [runner.PoolObserver]: only a pool that is in use may claim jobs.
func (p *poller) PoolChanged(owner runner.Owner, mode runner.Mode) {
	p.managed.Store(owner, true)
	p.client.board.setMode(claimant{p, owner}, mode)
}

// join makes a poller that is used without a Manager claim jobs too.
func (p *poller) join(owner runner.Owner) {
	if _, known := p.managed.LoadOrStore(owner, true); !known {
		p.client.board.setMode(claimant{p, owner}, runner.ModeActive)
	}
}

// Demand implements [runner.Provider].
func (p *poller) Demand(ctx context.Context, owner runner.Owner) (runner.Demand, error) {
	p.join(owner)
	if err := p.poll(ctx, owner, p.client.pollInterval); err != nil {
		return runner.Demand{}, err
	}
	return p.client.board.demand(claimant{p, owner}), nil
}

// Judge implements [runner.Judge]. Without webhooks it first asks how the job
// ended: by the next poll the runner, and a failed job's log, would be gone.
func (p *poller) Judge(ctx context.Context, r runner.Runner, tail []string) (runner.Verdict, error) {
	c := p.client
	if j, ok := c.board.runningOn(r.Name); ok && r.Ended && !c.getsWebhooks.Load() {
		// A failure here is left to the next poll.
		if now, err := c.readJob(ctx, j); err == nil && now.stage == stageFinished {
			c.board.delivered(now)
		}
	}
	return p.provider.Judge(ctx, r, tail)
}

// Watch implements [runner.ProviderWatcher]. It passes on what webhooks and the
// polls of any pool find, and polls when the Manager's looks do not.
func (p *poller) Watch(ctx context.Context, req runner.WatchRequest, report func(runner.ProviderNews)) error {
	p.join(req.Owner)
	board := p.client.board
	sub := board.subscribe(claimant{p, req.Owner})
	defer board.unsubscribe(sub)

	// A slow poll must not hold up a webhook's news.
	results := make(chan error)
	var polling sync.WaitGroup
	defer polling.Wait()
	polling.Go(func() { p.pollUntilDone(ctx, req.Owner, results) })

	var problem error
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-sub.wake:
			news := board.collect(sub)
			news.Problem = problem
			report(news)
		case err := <-results:
			if ctx.Err() == nil && (err != nil || problem != nil) {
				problem = err
				report(runner.ProviderNews{Problem: err})
			}
		}
	}
}

func (p *poller) pollUntilDone(ctx context.Context, owner runner.Owner, results chan<- error) {
	interval := cmp.Or(p.client.pollInterval, time.Minute)
	for timers.Sleep(ctx, interval) {
		bounded, cancel := context.WithTimeout(ctx, longestPoll)
		err := p.poll(bounded, owner, interval)
		cancel()
		select {
		case results <- err:
		case <-ctx.Done():
		}
	}
}
