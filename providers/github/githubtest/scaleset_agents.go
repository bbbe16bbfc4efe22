package githubtest

import (
	"net/http"
	"strings"
)

func (s *Server) createAgent(c *call, set *scaleSet) reply {
	var request struct {
		Name       string `json:"name"`
		WorkFolder string `json:"workFolder"`
	}
	if !c.decode(&request) || !validRunnerName(request.Name) {
		return s.mistake(c, http.StatusBadRequest, "A runner needs a valid name")
	}
	if c.scope.runners[strings.ToLower(request.Name)] != nil {
		return exception(http.StatusConflict, "AgentExistsException", "A runner with the name %s already exists.", request.Name)
	}
	r := s.register(&runner{name: request.Name, scope: c.scope, group: set.group, set: set})
	return replyOK(object{"runner": s.agentJSON(r), "encodedJITConfig": s.jitConfig(c, r, request.WorkFolder)})
}

func (s *Server) listAgents(c *call) reply {
	return list(renderAll(c.scope.listed(c.query("agentName")), s.agentJSON))
}

func agentNotFound(c *call) reply {
	return exception(http.StatusNotFound, "AgentNotFoundException", "No runner found with identifier %d.", c.id("id"))
}

func (s *Server) getAgent(c *call) reply {
	r := s.runnerInPath(c)
	if r == nil {
		return agentNotFound(c)
	}
	return replyOK(s.agentJSON(r))
}

func (s *Server) deleteAgent(c *call) reply {
	r := s.runnerInPath(c)
	switch {
	case r == nil:
		return agentNotFound(c)
	case s.shownBusy(r):
		return exception(http.StatusBadRequest, "JobStillRunningException", "Runner %q is still running a job.", r.name)
	}
	s.deleteRecord(r)
	return reply{status: http.StatusNoContent}
}

func (s *Server) agentJSON(r *runner) object {
	return object{
		"id": r.id, "name": r.name, "runnerScaleSetId": r.setID(), "runnerGroupId": r.group, "status": s.shownPresence(r),
		"busy": s.shownBusy(r), "enabled": true, "ephemeral": true, "provisioningState": "Provisioned",
	}
}
