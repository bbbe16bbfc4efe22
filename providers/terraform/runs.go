package terraform

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool"
	"github.com/runnerkit/runnerkit/providers/internal/jsonapi"
	"github.com/runnerkit/runnerkit/providers/internal/transport"
)

var datedVersion = regexp.MustCompile(`^v\d{6}-\d+$`)

// lacksRunList reports whether e is known to be from before v202409-1.
func (e edition) lacksRunList() bool {
	return e.enterprise && datedVersion.MatchString(e.version) && e.version < "v202409"
}

// read counts the runs of pools. The caller has waited for one turn of the budget.
func (f *runFeed) read(ctx context.Context, pools []agentPool) (queues, error) {
	edition, err := f.client.edition(ctx, refreshInterval)
	if err != nil {
		return nil, err
	}
	byPool := map[string][]agentpool.Run{}
	for _, pool := range pools {
		byPool[pool.id] = nil
	}
	fallBack := edition.lacksRunList()
	if !fallBack {
		err = f.sortRuns(ctx, pools, byPool)
		// The oldest releases state no version.
		fallBack = jsonapi.StatusOf(err) == http.StatusNotFound && edition.enterprise && edition.version == ""
	}
	if fallBack {
		f.client.warner.Warn("this Terraform Enterprise has no run list, so speculative plans start no agent", "version", transport.Clean(edition.version))
		err = f.sortCurrentRuns(ctx, byPool)
	}
	counts := queues{}
	for pool, runs := range byPool {
		counts[pool] = f.client.runs.Queue(runs)
	}
	return counts, err
}

// sortRuns adds each run that counts to its pool.
func (f *runFeed) sortRuns(ctx context.Context, pools []agentPool, byPool map[string][]agentpool.Run) error {
	runs, err := f.listRuns(ctx, pools)
	for _, run := range runs {
		if f.client.runs.Need(run.Attributes.Status) == needsNone {
			continue
		}
		pool := pools[0].id
		if len(pools) > 1 {
			pool = run.Related("workspace").Related("agent-pool").ID
		}
		if _, known := byPool[pool]; !known {
			f.readApart(run.ID)
			return errUnattributed
		}
		byPool[pool] = append(byPool[pool], run)
	}
	return err
}

func (f *runFeed) readApart(runID string) {
	f.mu.Lock()
	f.apartUntil = time.Now().Add(refreshInterval)
	f.mu.Unlock()
	f.client.config.Logger.Warn("a run does not name its agent pool, so pools take turns to poll for a while", "run", transport.Clean(runID))
}

// listRuns lists the open runs of pools. Each page costs a turn, so runs that wait
// for a person are left out if they would fill pages.
func (f *runFeed) listRuns(ctx context.Context, pools []agentPool) ([]agentpool.Run, error) {
	var names []string
	for _, pool := range pools {
		names = append(names, pool.name)
	}
	slices.Sort(names)
	query := url.Values{"filter[agent_pool_names]": {strings.Join(names, ",")}, "filter[status_group]": {"non_final"}, "include": {"workspace"}}
	f.mu.Lock()
	narrow := !f.noFilter && time.Now().Before(f.narrowUntil)
	f.mu.Unlock()
	if narrow {
		query.Del("filter[status_group]")
		query.Set("filter[status]", filterStatuses())
	}
	r := f.client.inOrganization("list_runs", "runs", query)
	r.Budget, r.Pace = "runs", f.pace
	runs, err := jsonapi.List[agentpool.RunAttributes](ctx, f.client.api, "runs", r)

	f.mu.Lock()
	defer f.mu.Unlock()
	if narrow && jsonapi.Malformed(err) {
		f.noFilter = true
	}
	unknown := slices.ContainsFunc(runs, func(run agentpool.Run) bool { _, known := needs[run.Attributes.Status]; return !known })
	if !narrow && len(runs) > jsonapi.PageSize && !unknown {
		f.narrowUntil = time.Now().Add(refreshInterval)
	}
	return runs, err
}

// sortCurrentRuns adds each workspace's current run, which a speculative plan never is, to its pool.
func (f *runFeed) sortCurrentRuns(ctx context.Context, byPool map[string][]agentpool.Run) error {
	query := url.Values{"filter[current-run][status]": {oldStatuses}, "include": {"current_run"}}
	workspaces, err := jsonapi.List[struct{}](ctx, f.client.api, "workspaces", f.client.inOrganization("list_workspaces", "workspaces", query))
	for _, workspace := range workspaces {
		pool, current := workspace.Related("agent-pool").ID, workspace.Related("current-run")
		if runs, known := byPool[pool]; known {
			// The filter has said that a run counts, even if it was not included.
			status := cmp.Or(current.Attributes.Status, "planning")
			byPool[pool] = append(runs, agentpool.Run{ID: current.ID, Attributes: agentpool.RunAttributes{Status: status}})
		}
	}
	return err
}

func (c *Client) runURL(run agentpool.Run) string {
	workspace := run.Related("workspace").Attributes.Name
	if workspace == "" {
		return ""
	}
	return c.url.JoinPath("app", c.config.Organization, "workspaces", url.PathEscape(workspace), "runs", url.PathEscape(run.ID)).String()
}
