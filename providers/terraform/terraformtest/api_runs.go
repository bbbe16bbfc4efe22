package terraformtest

import (
	"net/http"
	"slices"
	"strings"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool/agentfake"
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

func (s *Server) listRuns(w http.ResponseWriter, r *http.Request) {
	if version := s.config.EnterpriseVersion; strings.HasPrefix(version, "v20") && version < "v202409" {
		agentfake.NotFound(w, r)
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
	for _, p := range s.fake.Pools {
		inPool[p.ID] = agentfake.Passes(names, p.Name)
	}
	runs := agentfake.Filter(s.fake.Runs.All, func(run *agentfake.Run) bool {
		group := "non_final"
		if run.Final {
			group = "final"
		}
		return agentfake.Passes(groups, group) && agentfake.Passes(statuses, run.Status) && inPool[run.Workspace.Pool]
	})
	slices.Reverse(runs)
	agentfake.WritePage(w, r, runs, false, func(run *agentfake.Run, d *agentfake.Document) agentfake.Resource {
		return s.renderRun(run, d, include)
	})
}

func (s *Server) readRun(w http.ResponseWriter, r *http.Request, run *agentfake.Run) {
	if include, ok := agentfake.Values(w, r, "include", runIncludes); ok {
		var document agentfake.Document
		document.Data = s.renderRun(run, &document, include)
		agentfake.Write(w, http.StatusOK, document)
	}
}

func (s *Server) renderRun(r *agentfake.Run, d *agentfake.Document, include []string) agentfake.Resource {
	if slices.Contains(include, "workspace") {
		d.Include(renderWorkspace(r.Workspace))
	}
	relationships, timestamps := r.RelateStages(d, include), agentfake.Object{}
	relationships["workspace"] = agentfake.ToOne("workspaces", r.Workspace.ID)
	for _, job := range r.Jobs {
		timestamps[job.Stage+"-queued-at"] = s.fake.ShownTime(job.QueuedAt).Format("2006-01-02T15:04:05+00:00")
	}
	return agentfake.Resource{ID: r.ID, Type: "runs", Relationships: relationships, Attributes: agentfake.Object{
		"status": r.Status, "plan-only": r.Spec.PlanOnly, "auto-apply": !r.Spec.NeedsApproval,
		"created-at": s.fake.Time(r.CreatedAt), "status-timestamps": timestamps,
	}}
}

func renderWorkspace(ws *agentfake.Workspace) agentfake.Resource {
	current := ""
	if ws.Current != nil {
		current = ws.Current.ID
	}
	return agentfake.Resource{
		ID: ws.ID, Type: "workspaces", Attributes: agentfake.Object{"name": ws.Name, "execution-mode": "agent"},
		Relationships: agentfake.Object{"agent-pool": agentfake.ToOne("agent-pools", ws.Pool), "current-run": agentfake.ToOne("runs", current)},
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
	workspaces := agentfake.Filter(s.fake.Runs.Workspaces, func(ws *agentfake.Workspace) bool {
		return len(statuses) == 0 || ws.Current != nil && slices.Contains(statuses, ws.Current.Status)
	})
	agentfake.WritePage(w, r, workspaces, true, func(ws *agentfake.Workspace, d *agentfake.Document) agentfake.Resource {
		if len(include) > 0 && ws.Current != nil {
			d.Include(s.renderRun(ws.Current, d, nil))
		}
		return renderWorkspace(ws)
	})
}
