package terraformtest

import (
	"net/http"
	"slices"
	"strings"

	"github.com/runnerkit/runnerkit/internal/agentpool/agentfake"
)

var (
	finalStatuses = strings.Fields("applied planned_and_finished policy_soft_failed discarded errored canceled force_canceled")
	allStatuses   = slices.Concat(finalStatuses, strings.Fields(`
		pending fetching fetching_completed pre_plan_running pre_plan_completed queuing plan_queued planning planned
		cost_estimating cost_estimated policy_checking policy_override policy_checked confirmed planned_and_saved
		post_plan_running post_plan_completed post_plan_awaiting_decision queuing_apply pre_apply_running pre_apply_completed
		apply_queued applying post_apply_running post_apply_completed`))
	runIncludes = []string{"workspace", "plan", "apply"}
)

// passes reports whether value is among those of a filter, or there are none.
func passes(filter []string, value string) bool {
	return len(filter) == 0 || slices.Contains(filter, value)
}

func (s *Server) listRuns(w http.ResponseWriter, r *http.Request) {
	if version := s.config.EnterpriseVersion; strings.HasPrefix(version, "v20") && version < "v202409" {
		notFound(w)
		return
	}
	statuses, ok := agentfake.Values(w, r, "filter[status]", allStatuses)
	if !ok {
		return
	}
	groups, ok := agentfake.Values(w, r, "filter[status_group]", []string{"final", "non_final"})
	if !ok {
		return
	}
	include, ok := agentfake.Values(w, r, "include", runIncludes)
	if !ok {
		return
	}
	names, _ := agentfake.Values(w, r, "filter[agent_pool_names]", nil)
	inPool := map[string]bool{}
	for _, p := range s.pools {
		inPool[p.id] = passes(names, p.name)
	}
	runs := agentfake.Filter(s.runs, func(run *run) bool {
		group := "non_final"
		if run.final() {
			group = "final"
		}
		return passes(groups, group) && passes(statuses, run.status) && inPool[run.workspace.pool]
	})
	slices.Reverse(runs)
	agentfake.WritePage(w, r, runs, false, func(run *run, d *agentfake.Document) agentfake.Resource { return run.render(d, include) })
}

func readRun(w http.ResponseWriter, r *http.Request, run *run) {
	if include, ok := agentfake.Values(w, r, "include", runIncludes); ok {
		var document agentfake.Document
		document.Data = run.render(&document, include)
		agentfake.Write(w, http.StatusOK, document)
	}
}

func (r *run) render(d *agentfake.Document, include []string) agentfake.Resource {
	relationships := agentfake.Object{"workspace": agentfake.ToOne("workspaces", r.workspace.id)}
	if slices.Contains(include, "workspace") {
		d.Include(r.workspace.render())
	}
	timestamps := agentfake.Object{}
	for i, kind := range []string{"plans", "applies"} {
		name, status := stages[i].name, "pending"
		id := name + strings.TrimPrefix(r.id, "run")
		if i < len(r.jobs) {
			status = jobStatus(r.jobs[i])
			timestamps[name+"-queued-at"] = r.jobs[i].QueuedAt.UTC().Format("2006-01-02T15:04:05+00:00")
		}
		relationships[name] = agentfake.ToOne(kind, id)
		if slices.Contains(include, name) {
			d.Include(agentfake.Resource{ID: id, Type: kind, Attributes: agentfake.Object{"status": status}})
		}
	}
	return agentfake.Resource{ID: r.id, Type: "runs", Relationships: relationships, Attributes: agentfake.Object{
		"status": r.status, "plan-only": r.PlanOnly, "auto-apply": !r.NeedsApproval,
		"created-at": agentfake.Time(r.createdAt), "status-timestamps": timestamps,
	}}
}

func jobStatus(job *agentfake.Job) string {
	switch {
	case job.Result == agentfake.Succeeded:
		return "finished"
	case job.Result == agentfake.Cancelled:
		return "canceled"
	case job.Result != 0:
		return "errored"
	case job.StartedAt.IsZero():
		return "queued"
	default:
		return "running"
	}
}

func (ws *workspace) render() agentfake.Resource {
	current := ""
	if ws.current != nil {
		current = ws.current.id
	}
	return agentfake.Resource{
		ID: ws.id, Type: "workspaces", Attributes: agentfake.Object{"name": ws.name, "execution-mode": "agent"},
		Relationships: agentfake.Object{"agent-pool": agentfake.ToOne("agent-pools", ws.pool), "current-run": agentfake.ToOne("runs", current)},
	}
}

func (s *Server) listWorkspaces(w http.ResponseWriter, r *http.Request) {
	statuses, ok := agentfake.Values(w, r, "filter[current-run][status]", allStatuses)
	if !ok {
		return
	}
	include, ok := agentfake.Values(w, r, "include", []string{"current_run"})
	if !ok {
		return
	}
	workspaces := agentfake.Filter(s.workspaces, func(ws *workspace) bool {
		return len(statuses) == 0 || ws.current != nil && slices.Contains(statuses, ws.current.status)
	})
	agentfake.WritePage(w, r, workspaces, true, func(ws *workspace, d *agentfake.Document) agentfake.Resource {
		if len(include) > 0 && ws.current != nil {
			d.Include(ws.current.render(d, nil))
		}
		return ws.render()
	})
}
