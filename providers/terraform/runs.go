package terraform

import (
	"context"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool"
	"github.com/runnerkit/runnerkit/providers/internal/transport"
)

var datedVersion = regexp.MustCompile(`^v\d{6}-\d+$`)

// lacksRunList reports whether e is known to be from before v202409-1.
func (e edition) lacksRunList() bool {
	return e.enterprise && datedVersion.MatchString(e.version) && e.version < "v202409"
}

// read counts the runs of pools. The caller has waited for one turn of the budget.
func (f *runFeed) read(ctx context.Context, pools []poolModel) (queues, error) {
	edition, _, err := f.client.api.edition.Get(ctx, refreshInterval)
	if err != nil {
		return nil, err
	}
	counts := queues{}
	for _, pool := range pools {
		counts[pool.ID] = agentpool.Queue{}
	}
	if !edition.lacksRunList() {
		err := f.countRuns(ctx, pools, counts)
		// The oldest releases state no version.
		if agentpool.StatusOf(err) != http.StatusNotFound || !edition.enterprise || edition.version != "" {
			return counts, err
		}
	}
	f.client.warner.Warn("this Terraform Enterprise has no run list, so speculative plans start no agent", "version", transport.Clean(edition.version))
	return counts, f.countWorkspaces(ctx, counts)
}

func (f *runFeed) countRuns(ctx context.Context, pools []poolModel, counts queues) error {
	runs, err := f.listRuns(ctx, pools)
	if err != nil {
		return err
	}
	// A run that moves to the next page while the list is read is on both.
	seen := make(map[string]bool, len(runs))
	for _, run := range runs {
		need := needs.Of(run.Status, f.client.warner)
		if seen[run.ID] || need == needsNone {
			continue
		}
		seen[run.ID] = true
		pool := pools[0].ID
		if len(pools) > 1 {
			if pool = run.poolID(); !counts.covers(pool) {
				f.readApart(run.ID)
				return errUnattributed
			}
		}
		counts.add(pool, need)
	}
	return nil
}

func (f *runFeed) readApart(runID string) {
	f.mu.Lock()
	f.apartUntil = time.Now().Add(refreshInterval)
	f.mu.Unlock()
	f.client.config.Logger.Warn("a run does not name its agent pool, so pools take turns to poll for a while", "run", transport.Clean(runID))
}

// listRuns lists the open runs of pools. Each page costs a turn, so runs that wait
// for a person are left out if they would fill pages.
func (f *runFeed) listRuns(ctx context.Context, pools []poolModel) ([]*runModel, error) {
	var names []string
	for _, pool := range pools {
		names = append(names, pool.Name)
	}
	slices.Sort(names)
	query := url.Values{"filter[agent_pool_names]": {strings.Join(names, ",")}, "filter[status_group]": {"non_final"}}
	if len(pools) > 1 {
		query.Set("include", "workspace")
	}
	f.mu.Lock()
	narrow := !f.noFilter && time.Now().Before(f.narrowUntil)
	f.mu.Unlock()
	if narrow {
		query.Del("filter[status_group]")
		query.Set("filter[status]", strings.Join(needs.Counted(), ","))
	}
	r := get("list_runs", f.client.organizationPath("runs"), query)
	r.Budget = "runs"
	runs, err := list[runModel](ctx, f.client.api, r, func() error { return f.pace(ctx) })

	f.mu.Lock()
	defer f.mu.Unlock()
	if status := agentpool.StatusOf(err); narrow && (status == http.StatusBadRequest || status == http.StatusUnprocessableEntity) {
		f.noFilter = true
	}
	unknown := slices.ContainsFunc(runs, func(run *runModel) bool { _, known := needs[run.Status]; return !known })
	if !narrow && len(runs) > agentpool.PageSize && !unknown {
		f.narrowUntil = time.Now().Add(refreshInterval)
	}
	return runs, err
}

// countWorkspaces counts current runs, which speculative plans never are.
func (f *runFeed) countWorkspaces(ctx context.Context, counts queues) error {
	query := url.Values{"filter[current-run][status]": {oldStatuses}, "include": {"current_run"}}
	workspaces, err := list[activeWorkspaceModel](ctx, f.client.api, get("list_workspaces", f.client.organizationPath("workspaces"), query), nil)
	seen := make(map[string]bool, len(workspaces))
	for _, workspace := range workspaces {
		if seen[workspace.ID] || workspace.AgentPool == nil || !counts.covers(workspace.AgentPool.ID) {
			continue
		}
		seen[workspace.ID] = true
		need := holdsAgent // The filter has said that it counts.
		if run := workspace.CurrentRun; run != nil && run.Status != "" {
			need = needs.Of(run.Status, f.client.warner)
		}
		counts.add(workspace.AgentPool.ID, need)
	}
	return err
}

func (r *runModel) poolID() string {
	if r.Workspace == nil || r.Workspace.AgentPool == nil {
		return ""
	}
	return r.Workspace.AgentPool.ID
}

func (q queues) covers(pool string) bool {
	_, covered := q[pool]
	return covered
}

func (q queues) add(pool string, need agentpool.Need) { q[pool] = q[pool].With(need) }
