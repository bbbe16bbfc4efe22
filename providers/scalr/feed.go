package scalr

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/runnerkit/runnerkit/internal/shared"
	"github.com/runnerkit/runnerkit/providers/internal/agentpool"
	"github.com/runnerkit/runnerkit/providers/internal/jsonapi"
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
	client *Client
	queues shared.Value[queues]
	// Until filterUntil, the queue is long and is read with filter, which may be empty.
	filter      string
	filterUntil time.Time
}

func newRunFeed(client *Client) *runFeed {
	limiter := rate.NewLimiter(rate.Every(min(client.config.PollInterval, leastGap)), 1)
	f := &runFeed{client: client}
	f.queues.Pace = func(ctx context.Context) error { return jsonapi.Wait(ctx, limiter) }
	return f
}

func (f *runFeed) read(ctx context.Context) (queues, error) {
	pools, err := f.client.agentPools(ctx, poolsMaxAge)
	if err != nil {
		return nil, err
	}
	accountPool := ""
	if i := slices.IndexFunc(pools, func(pool agentPool) bool { return pool.Default }); i >= 0 {
		accountPool = pools[i].id
	}
	runs, err := f.listRuns(ctx)
	if err != nil {
		return nil, err
	}
	byPool, counts := map[string][]agentpool.Run{}, queues{}
	for _, run := range runs {
		scheduled := run.Attributes.Status == "confirmed" && time.Until(run.LocalTime(run.Attributes.ApplyAt)) > applyLead
		if !scheduled && f.client.runs.Need(run.Attributes.Status) != needsNone {
			pool := f.poolOf(run, accountPool)
			byPool[pool] = append(byPool[pool], run)
		}
	}
	for pool, runs := range byPool {
		counts[pool] = f.client.runs.Queue(runs)
	}
	return counts, nil
}

// poolOf returns the ID of the pool that serves run, or nothing if Scalr's own runners do.
func (f *runFeed) poolOf(run agentpool.Run, accountPool string) string {
	workspace, environment := run.Related("workspace"), run.Related("environment")
	switch own := workspace.Related("agent-pool").ID; {
	case own != "":
		return own
	case workspace.Attributes.Name == "":
		f.client.warner.Warn(hiddenWarning, "hidden", "workspace")
	case environment.Attributes.Name == "":
		f.client.warner.Warn(hiddenWarning, "hidden", "environment")
	}
	return cmp.Or(environment.Related("default-workspace-agent-pool").ID, accountPool)
}

const hiddenWarning = "a run may be counted for the wrong agent pool: let the token read workspaces and environments"

func queueRequest(filter string) jsonapi.Request {
	query := url.Values{"include": {"workspace,environment"}}
	if filter != "" {
		query.Set("filter[status]", filter)
	}
	return jsonapi.NewRequest("list_runs", "runs-queue", query)
}

// listRuns reads a short queue whole, so that a status which is not known is seen.
// Of a long one it asks only for the runs that count, if the service lets it.
func (f *runFeed) listRuns(ctx context.Context) ([]agentpool.Run, error) {
	list := func(filter string) ([]agentpool.Run, error) {
		return jsonapi.List[agentpool.RunAttributes](ctx, f.client.api, "runs", queueRequest(filter))
	}
	if time.Now().Before(f.filterUntil) {
		return list(f.filter)
	}
	first, next, err := jsonapi.Page[agentpool.RunAttributes](ctx, f.client.api, "runs", queueRequest(""), 1)
	if err != nil || next == 0 {
		return first, err
	}
	statuses, anyCounts := needs.Counted(), false
	for _, run := range first {
		if status := run.Attributes.Status; f.client.runs.Need(status) != needsNone {
			anyCounts = true
			if !slices.Contains(statuses, status) {
				statuses = append(statuses, transport.Clean(status))
			}
		}
	}
	filter := "in:" + strings.Join(statuses, ",")
	runs, err := list(filter)
	// Scalr does not document this filter's syntax, and might also take it for one status.
	if jsonapi.Malformed(err) || err == nil && anyCounts && len(runs) == 0 {
		filter = ""
		runs, err = list(filter)
	}
	// An empty answer to a filter that was not put to the test proves nothing for later.
	if err == nil && (filter == "" || len(runs) > 0 || f.filter != "") {
		f.filter, f.filterUntil = filter, time.Now().Add(filterLife)
	}
	return runs, err
}
