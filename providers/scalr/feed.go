package scalr

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool"
	"github.com/runnerkit/runnerkit/providers/internal/transport"
)

const (
	// leastGap keeps a burst of webhooks, each of which wakes the poll, from spending the budget.
	leastGap = time.Second
	// filterLife is how long the choice of a filter for a long queue is kept.
	filterLife = 5 * time.Minute
	// applyLead is how long before a scheduled apply its agent is started.
	applyLead = time.Minute
)

// queues holds the count of each pool that has runs, by ID.
type queues map[string]agentpool.Queue

// runFeed reads the account's run queue, which has no filter for a pool, once for
// all of a client's pools. Its reads do not overlap.
type runFeed struct {
	client  *Client
	limiter *rate.Limiter
	// Until filterUntil, the queue is long and is read with filter, which may be empty.
	filter      string
	filterUntil time.Time
}

func newRunFeed(client *Client) *runFeed {
	return &runFeed{client: client, limiter: rate.NewLimiter(rate.Every(min(client.config.PollInterval, leastGap)), 1)}
}

func (f *runFeed) pace(ctx context.Context) error { return agentpool.Wait(ctx, f.limiter) }

func (f *runFeed) read(ctx context.Context) (queues, error) {
	pools, _, err := f.client.pools.Get(ctx, poolsMaxAge)
	if err != nil {
		return nil, err
	}
	accountPool := ""
	if i := slices.IndexFunc(pools, func(pool *poolModel) bool { return pool.Default }); i >= 0 {
		accountPool = pools[i].ID
	}
	runs, err := f.listRuns(ctx)
	if err != nil {
		return nil, err
	}
	// A run that moves to the next page while the list is read is on both.
	counts, seen := queues{}, make(map[string]bool, len(runs))
	for _, run := range runs {
		if need := f.needOf(run); need != needsNone && !seen[run.ID] {
			pool := f.poolOf(run, accountPool)
			counts[pool], seen[run.ID] = counts[pool].With(need), true
		}
	}
	return counts, nil
}

func (f *runFeed) needOf(run *runModel) agentpool.Need {
	if at, err := time.Parse(time.RFC3339, run.ApplyAt); err == nil && run.Status == "confirmed" && time.Until(at) > applyLead {
		return needsNone
	}
	return needs.Of(run.Status, f.client.warner)
}

// poolOf returns the ID of the pool that serves run, or nothing if Scalr's own runners do.
func (f *runFeed) poolOf(run *runModel, accountPool string) string {
	workspace, environment := run.Workspace, run.Environment
	switch {
	case workspace != nil && workspace.AgentPool != nil:
		return workspace.AgentPool.ID
	case workspace == nil || workspace.Name == "":
		f.client.warner.Warn(hiddenWarning, "hidden", "workspace")
	case environment == nil || environment.Name == "":
		f.client.warner.Warn(hiddenWarning, "hidden", "environment")
	}
	if environment != nil && environment.AgentPool != nil {
		return environment.AgentPool.ID
	}
	return accountPool
}

const hiddenWarning = "a run may be counted for the wrong agent pool: let the token read workspaces and environments"

func queueRequest(filter string) request {
	query := url.Values{"include": {"workspace,environment"}}
	if filter != "" {
		query.Set("filter[status]", filter)
	}
	return get("list_runs", "runs-queue", query)
}

// listRuns reads a short queue whole, so that a status which is not known is seen.
// Of a long one it asks only for the runs that count, if the service lets it.
func (f *runFeed) listRuns(ctx context.Context) ([]*runModel, error) {
	api := f.client.api
	if time.Now().Before(f.filterUntil) {
		return list[runModel](ctx, api, queueRequest(f.filter))
	}
	first, next, err := readPage[runModel](ctx, api, queueRequest(""), 1)
	if err != nil || next == 0 {
		return first, err
	}
	statuses, anyCounts := needs.Counted(), false
	for _, run := range first {
		if needs.Of(run.Status, f.client.warner) != needsNone {
			anyCounts = true
			if !slices.Contains(statuses, run.Status) {
				statuses = append(statuses, transport.Clean(run.Status))
			}
		}
	}
	filter := "in:" + strings.Join(statuses, ",")
	runs, err := list[runModel](ctx, api, queueRequest(filter))
	// Scalr does not document this filter's syntax, and might also take it for one status.
	status := agentpool.StatusOf(err)
	if status == http.StatusBadRequest || status == http.StatusUnprocessableEntity || err == nil && anyCounts && len(runs) == 0 {
		filter = ""
		runs, err = list[runModel](ctx, api, queueRequest(filter))
	}
	// An empty answer to a filter that was not put to the test proves nothing for later.
	if err == nil && (filter == "" || len(runs) > 0 || f.filter != "") {
		f.filter, f.filterUntil = filter, time.Now().Add(filterLife)
	}
	return runs, err
}
