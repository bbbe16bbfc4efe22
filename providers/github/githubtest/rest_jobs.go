package githubtest

import (
	"fmt"
	"net/http"
	"slices"
	"time"
)

// maxSearchResults is where GitHub cuts off a filtered list of runs.
const maxSearchResults = 1000

func (s *Server) listRuns(c *call) reply {
	status := c.query("status")
	runs := filter(c.scope.runs, func(r *run) bool { return status == "" || s.shownStatus(r) == status })
	slices.Reverse(runs)
	total := len(runs)
	if status != "" {
		runs = runs[:min(total, maxSearchResults)]
	}
	return replyOK(object{"total_count": total, "workflow_runs": page(c, runs, s.runJSON)})
}

func (s *Server) getRun(c *call) reply {
	i := slices.IndexFunc(c.scope.runs, func(r *run) bool { return r.id == c.id("id") })
	if i < 0 {
		return notFound()
	}
	return replyOK(s.runJSON(c.scope.runs[i]))
}

func (s *Server) runJSON(r *run) object {
	return object{
		"id": r.id, "name": r.jobs[0].Workflow, "status": s.shownStatus(r), "run_attempt": r.attempt, "event": "push",
		"created_at": s.jobTime(r.jobs[0].QueuedAt), "updated_at": s.jobTime(r.updated), "repository": r.repo.repositoryJSON(),
	}
}

func (s *Server) listJobs(c *call) reply {
	i := slices.IndexFunc(c.scope.runs, func(r *run) bool { return r.id == c.id("id") })
	if i < 0 {
		return notFound()
	}
	jobs := c.scope.runs[i].jobs
	switch c.query("filter") {
	case "", "latest":
		jobs = filter(jobs, (*job).isLatest)
	case "all":
	default:
		return s.mistake(c, http.StatusUnprocessableEntity, "filter must be latest or all")
	}
	return replyOK(object{"total_count": len(jobs), "jobs": page(c, jobs, s.jobJSON)})
}

func (s *Server) getJob(c *call) reply {
	j := s.jobs[c.id("id")]
	if j == nil || j.run.repo != c.scope {
		return notFound()
	}
	return replyOK(s.jobJSON(j))
}

func (s *Server) jobJSON(j *job) object {
	rendered := object{
		"id": j.ID, "run_id": j.RunID, "run_attempt": j.attempt, "name": j.Name, "workflow_name": j.Workflow,
		"html_url":    fmt.Sprintf("https://githubtest.invalid/%s/actions/runs/%d/job/%d", j.Repository, j.RunID, j.ID),
		"head_branch": "main", "status": j.Status, "conclusion": nil, "labels": append([]string{}, j.Labels...), "steps": []object{},
		// started_at is set even while a job is queued.
		"created_at": s.jobTime(j.QueuedAt), "started_at": s.jobTime(j.QueuedAt), "completed_at": nil,
		"runner_id": nil, "runner_name": nil, "runner_group_id": nil, "runner_group_name": nil,
	}
	if !j.StartedAt.IsZero() {
		rendered["started_at"] = s.jobTime(j.StartedAt)
		rendered["runner_id"], rendered["runner_name"] = j.runner.id, j.runner.name
		rendered["runner_group_id"], rendered["runner_group_name"] = j.runner.group, s.groupName(j.runner.group)
	}
	if j.Status == statusCompleted {
		rendered["conclusion"], rendered["completed_at"] = j.Conclusion, s.jobTime(j.CompletedAt)
	}
	return rendered
}

func (s *Server) jobTime(t time.Time) string { return s.shownTime(t).Format(time.RFC3339) }
