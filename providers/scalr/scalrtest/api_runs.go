package scalrtest

import (
	"net/http"
	"slices"
	"strings"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool/agentfake"
)

var (
	finalStatuses = strings.Fields("applied post_apply_finished planned_and_finished errored discarded canceled")
	allStatuses   = slices.Concat(finalStatuses, strings.Fields(`
		pending pre_plan_queued pre_plan_running pre_plan_finished plan_queued planning planned planned_and_saved
		post_plan_running post_plan_finished cost_estimating cost_estimated policy_checking policy_override policy_checked
		confirmed pre_apply_queued pre_apply_running pre_apply_finished apply_queued applying post_apply_running`))
	runIncludes = []string{"workspace", "environment", "plan", "apply"}
)

// listRuns lists the runs that have not ended, newest first.
func (s *Server) listRuns(w http.ResponseWriter, r *http.Request) {
	include, ok := agentfake.Values(w, r, "include", runIncludes)
	if !ok {
		return
	}
	statuses := filterValues(r, "filter[status]")
	for _, status := range statuses {
		if !slices.Contains(allStatuses, status) && !slices.ContainsFunc(s.fake.Runs.All, func(run *agentfake.Run) bool { return run.Status == status }) {
			agentfake.WriteError(w, http.StatusUnprocessableEntity, "'"+status+"' is not a run's status.")
			return
		}
	}
	runs := agentfake.Filter(s.fake.Runs.All, func(run *agentfake.Run) bool { return !run.Final && agentfake.Passes(statuses, run.Status) })
	slices.Reverse(runs)
	agentfake.WritePage(w, r, runs, true, func(run *agentfake.Run, d *agentfake.Document) agentfake.Resource {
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

// environmentOf returns the ID of ws's environment. Each workspace has its own.
func environmentOf(ws *agentfake.Workspace) string { return "env" + strings.TrimPrefix(ws.ID, "ws") }

func (s *Server) renderRun(run *agentfake.Run, d *agentfake.Document, include []string) agentfake.Resource {
	ws, environment := run.Workspace, environmentOf(run.Workspace)
	var workspacePool, environmentPool string
	switch s.links[ws] {
	case ByWorkspace:
		if workspacePool = ws.Pool; len(s.fake.Pools) > 0 {
			environmentPool = s.fake.Pools[0].ID
		}
	case ByEnvironment:
		environmentPool = ws.Pool
	}
	if slices.Contains(include, "workspace") {
		d.Include(agentfake.Resource{
			ID: ws.ID, Type: "workspaces", Attributes: agentfake.Object{"name": ws.Name, "execution-mode": "remote"},
			Relationships: agentfake.Object{
				"agent-pool": agentfake.ToOne("agent-pools", workspacePool), "environment": agentfake.ToOne("environments", environment),
			},
		})
	}
	if slices.Contains(include, "environment") {
		d.Include(agentfake.Resource{
			ID: environment, Type: "environments", Attributes: agentfake.Object{"name": "of-" + ws.Name},
			Relationships: agentfake.Object{"default-workspace-agent-pool": agentfake.ToOne("agent-pools", environmentPool)},
		})
	}
	relationships := run.RelateStages(d, include)
	relationships["workspace"] = agentfake.ToOne("workspaces", ws.ID)
	relationships["environment"] = agentfake.ToOne("environments", environment)
	attributes := agentfake.Object{
		"status": run.Status, "is-dry": run.Spec.PlanOnly, "auto-apply": !run.Spec.NeedsApproval,
		"created-at": s.fake.Time(run.CreatedAt), "plan-at": nil, "apply-at": nil, "error-message": nil,
	}
	if last := len(run.Jobs) - 1; last >= 0 && run.Jobs[last].Result == agentfake.Failed {
		attributes["error-message"] = failureText(run.Jobs[last].Stage)
	}
	return agentfake.Resource{ID: run.ID, Type: "runs", Attributes: attributes, Relationships: relationships}
}

func failureText(stage string) string {
	return "Failed to perform terraform " + stage + ". Unexpected exit code: 1."
}
