package githubtest

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
)

func (s *Server) generateJITConfig(c *call) reply {
	var request struct {
		Name       string   `json:"name"`
		Group      *int64   `json:"runner_group_id"`
		Labels     []string `json:"labels"`
		WorkFolder string   `json:"work_folder"`
	}
	switch {
	case !c.decode(&request):
		return s.mistake(c, http.StatusBadRequest, "Problems parsing JSON")
	case !validRunnerName(request.Name) || request.Group == nil:
		return s.mistake(c, http.StatusUnprocessableEntity, "Invalid request: a valid name and runner_group_id are required")
	case len(request.Labels) < 1 || len(request.Labels) > 100 || slices.Contains(request.Labels, ""):
		return s.mistake(c, http.StatusUnprocessableEntity, "Invalid request: 1 to 100 labels are required")
	case !s.hasGroup(c.scope, *request.Group):
		return notFound()
	case c.scope.runners[strings.ToLower(request.Name)] != nil:
		return restError(http.StatusConflict, fmt.Sprintf("Already exists - A runner with the name %s already exists.", request.Name))
	}
	r := s.register(&runner{name: request.Name, scope: c.scope, group: *request.Group, labels: request.Labels})
	return reply{status: http.StatusCreated, body: object{"runner": s.runnerJSON(r), "encoded_jit_config": s.jitConfig(c, r, request.WorkFolder)}}
}

func validRunnerName(name string) bool {
	return name != "" && len(name) <= 64 && !strings.ContainsAny(name, `"/:<>\|*?`)
}

func (s *Server) listRunners(c *call) reply {
	runners := c.scope.listed(c.query("name"))
	if c.PathValue("group") != "" {
		if !s.hasGroup(c.scope, c.id("group")) {
			return notFound()
		}
		runners = filter(runners, func(r *runner) bool { return r.group == c.id("group") })
	}
	return replyOK(object{"total_count": len(runners), "runners": page(c, runners, s.runnerJSON)})
}

// runnerInPath returns the runner that the call names, if it is in the call's scope.
func (s *Server) runnerInPath(c *call) *runner {
	if r := s.runners[c.id("id")]; r != nil && r.scope == c.scope && r.hasRecord() {
		return r
	}
	return nil
}

func (s *Server) getRunner(c *call) reply {
	r := s.runnerInPath(c)
	if r == nil {
		return notFound()
	}
	return replyOK(s.runnerJSON(r))
}

func (s *Server) deleteRunner(c *call) reply {
	r := s.runnerInPath(c)
	switch {
	case r == nil:
		return notFound()
	case s.shownBusy(r) && r.id%2 == 0: // GitHub has two wordings.
		return restError(http.StatusUnprocessableEntity, fmt.Sprintf(`Bad request - Runner "%s" is still running a job"`, r.name))
	case s.shownBusy(r):
		return restError(http.StatusUnprocessableEntity,
			fmt.Sprintf("Bad request - Runner %s is currently running a job and cannot be deleted.", r.name))
	}
	s.deleteRecord(r)
	return reply{status: http.StatusNoContent}
}

func (s *Server) listGroups(c *call) reply {
	groups := s.groups(c.scope)
	return replyOK(object{"total_count": len(groups), "runner_groups": page(c, groups, func(name string) object {
		id := slices.Index(groups, name) + 1
		return object{"id": id, "name": name, "default": id == 1, "visibility": "all", "inherited": false, "allows_public_repositories": false}
	})})
}

func (s *Server) runnerJSON(r *runner) object {
	labels := make([]object, len(r.labels))
	for i, name := range r.labels {
		labels[i] = object{"id": i + 1, "name": name, "type": "read-only"}
	}
	return object{
		"id": r.id, "name": r.name, "os": "unknown", "status": s.shownPresence(r), "busy": s.shownBusy(r),
		"ephemeral": true, "runner_group_id": r.group, "labels": labels,
	}
}
