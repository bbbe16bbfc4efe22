package githubtest

import (
	"fmt"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Paths of what GitHub serves from other hosts than the REST API's.
const (
	servicesPath = "/_services/"
	tenantsPath  = servicesPath + "pipelines/"
	queuePath    = servicesPath + "queue/messages"

	apiVersion = "6.0-preview"
)

type scaleSet struct {
	id       int64
	name     string
	scope    *scope
	group    int64
	labels   []string
	settings object
	created  time.Time
	url      string

	session           *session
	capacity          int
	backlog           []*job // offered to the set, and not yet assigned
	assigned, running int
	items             []object // news that is in no message yet
	message           *message // sent, and not yet acknowledged
	lastMessageID     int64
	changed           signal
}

func (s *Server) routeScaleSets() {
	const (
		tenant = tenantsPath + "{tenant}/_apis"
		sets   = tenant + "/runtime/runnerscalesets"
		agents = tenant + "/distributedtask/pools/0/agents"
	)
	route := func(pattern, operation string, h handler) {
		s.services.Handle(pattern, s.injector.Wrap(operation, s.serve(h)))
	}
	admin := func(pattern, operation string, h handler) { route(pattern, operation, s.inTenant(adminToken, h)) }
	s.services.HandleFunc("/", s.unknownEndpoint)

	admin("GET "+tenant+"/runtime/runnergroups/{$}", OpFindGroup, s.findGroup)
	admin("GET "+sets, OpListScaleSets, s.listScaleSets)
	admin("POST "+sets, OpCreateScaleSet, s.createScaleSet)
	admin("GET "+sets+"/{set}", OpGetScaleSet, s.inSet(s.getScaleSet))
	admin("PATCH "+sets+"/{set}", OpUpdateScaleSet, s.inSet(s.saveScaleSet))
	admin("DELETE "+sets+"/{set}", OpDeleteScaleSet, s.inSet(s.deleteScaleSet))
	admin("POST "+sets+"/{set}/generatejitconfig", OpScaleSetJITConfig, s.inSet(s.createAgent))
	admin("GET "+agents, OpListAgents, s.listAgents)
	admin("GET "+agents+"/{id}", OpGetAgent, s.getAgent)
	admin("DELETE "+agents+"/{id}", OpDeleteAgent, s.deleteAgent)
	admin("POST "+sets+"/{set}/sessions", OpCreateSession, s.inSet(s.createSession))
	admin("PATCH "+sets+"/{set}/sessions/{session}", OpRefreshSession, s.inSet(s.refreshSession))
	admin("DELETE "+sets+"/{set}/sessions/{session}", OpDeleteSession, s.inSet(s.deleteSession))
	admin("GET "+sets+"/{set}/acquirablejobs", OpAcquirableJobs, s.inSet(s.acquirableJobs))
	route("POST "+sets+"/{set}/acquirejobs", OpAcquireJobs, s.inTenant(queueToken, s.inSet(s.acquireJobs)))
	route("GET "+queuePath, OpGetMessage, s.inQueue(s.getMessage))
	route("DELETE "+queuePath+"/{id}", OpDeleteMessage, s.inQueue(s.deleteMessage))
}

func unauthorized() reply {
	return exception(http.StatusUnauthorized, "UnauthorizedRequestException", "The token is not valid.")
}

// inTenant admits calls to the Actions service of the token's own scope.
func (s *Server) inTenant(kind credentialKind, next handler) handler {
	return func(c *call) reply {
		if !s.authenticate(c, c.bearer("Bearer"), kind) || c.credential.scope.id != c.id("tenant") {
			return unauthorized()
		}
		if c.query("api-version") != apiVersion {
			return s.mistake(c, http.StatusBadRequest, "api-version must be "+apiVersion)
		}
		if media, _, _ := mime.ParseMediaType(c.Header.Get("Content-Type")); len(c.body) > 0 && media != "application/json" {
			return s.mistake(c, http.StatusUnsupportedMediaType, "Content-Type must be application/json")
		}
		c.scope = c.credential.scope
		answer := next(c)
		answer.prefix = byteOrderMark
		return answer
	}
}

func (s *Server) inSet(next func(*call, *scaleSet) reply) handler {
	return func(c *call) reply {
		set := s.findSet(c.scope, c.id("set"))
		if set == nil {
			return setNotFound(c.id("set"))
		}
		return next(c, set)
	}
}

func setNotFound(id int64) reply {
	return exception(http.StatusNotFound, "RunnerScaleSetNotFoundException", "No runner scale set found with identifier %d.", id)
}

func (s *Server) findSet(sc *scope, id int64) *scaleSet {
	for _, set := range s.sets {
		if set.id == id && set.scope == sc {
			return set
		}
	}
	return nil
}

func list[T any](items []T) reply {
	return replyOK(object{"count": len(items), "value": append([]T{}, items...)})
}

func (s *Server) findGroup(c *call) reply {
	var found []object
	for i, name := range s.groups(c.scope) {
		if wanted := c.query("groupName"); wanted == "" || strings.EqualFold(name, wanted) {
			found = append(found, object{"id": i + 1, "name": name, "size": 0, "isDefaultGroup": i == 0})
		}
	}
	return list(found)
}

func (s *Server) listScaleSets(c *call) reply {
	name, group := c.query("name"), c.query("runnerGroupId")
	sets := filter(s.sets, func(set *scaleSet) bool {
		return set.scope == c.scope && (name == "" || strings.EqualFold(set.name, name)) &&
			(group == "" || group == strconv.FormatInt(set.group, 10))
	})
	return list(renderAll(sets, s.setJSON))
}

func (s *Server) getScaleSet(_ *call, set *scaleSet) reply { return replyOK(s.setJSON(set)) }

func (s *Server) createScaleSet(c *call) reply {
	// Message IDs can be large, and begin again for each set.
	return s.saveScaleSet(c, &scaleSet{scope: c.scope, created: s.now(), capacity: -1, lastMessageID: 100_000_000})
}

// saveScaleSet lays the fields that the call gives over set, and adds it if it is new.
func (s *Server) saveScaleSet(c *call, set *scaleSet) reply {
	request := struct {
		Name     string                        `json:"name"`
		Group    int64                         `json:"runnerGroupId"`
		Labels   []struct{ Type, Name string } `json:"labels"`
		Settings object                        `json:"RunnerSetting"`
	}{Name: set.name, Group: set.group}
	if !c.decode(&request) || request.Name == "" || len(request.Labels)+len(set.labels) == 0 {
		return s.mistake(c, http.StatusBadRequest, "A scale set needs a name and a label")
	}
	var labels []string
	for _, label := range request.Labels {
		if label.Name == "" || label.Type == "" {
			return s.mistake(c, http.StatusBadRequest, "A label needs a name and a type")
		}
		labels = append(labels, label.Name)
	}
	if !s.hasGroup(c.scope, request.Group) {
		return exception(http.StatusNotFound, "RunnerGroupNotFoundException", "No runner group found with identifier %d.", request.Group)
	}
	if slices.ContainsFunc(s.sets, func(other *scaleSet) bool {
		return other != set && other.scope == c.scope && other.group == request.Group && strings.EqualFold(other.name, request.Name)
	}) {
		return exception(http.StatusBadRequest, "RunnerScaleSetExistsException", "A runner scale set named %s already exists.", request.Name)
	}
	set.name, set.group = request.Name, request.Group
	if labels != nil {
		set.labels = labels
	}
	if request.Settings != nil {
		set.settings = request.Settings
	}
	if set.id == 0 {
		set.id = s.newID()
		set.url = fmt.Sprintf("%s/_apis/runtime/runnerscalesets/%d", tenantURL(c, set.scope), set.id)
		s.sets = append(s.sets, set)
	}
	s.offerAll()
	return replyOK(s.setJSON(set))
}

func (s *Server) deleteScaleSet(_ *call, set *scaleSet) reply {
	s.dropSet(set)
	return reply{status: http.StatusNoContent}
}

// DeleteScaleSet deletes the scale sets of that name, as GitHub itself may, with
// their runners that have no job. Their waiting jobs stay queued.
func (s *Server) DeleteScaleSet(name string) {
	s.update(func() {
		for _, set := range filter(s.sets, func(set *scaleSet) bool { return strings.EqualFold(set.name, name) }) {
			s.dropSet(set)
		}
	})
}

func (s *Server) dropSet(set *scaleSet) {
	s.sets = without(s.sets, set)
	set.closeSession()
	set.backlog = nil
	for _, j := range s.queued {
		if j.set == set {
			j.set, j.assignedAt = nil, time.Time{}
		}
	}
	for _, r := range set.scope.runners {
		if r.set == set && r.job == nil {
			s.deregister(r)
		}
	}
	s.offerAll()
}

func (s *Server) setJSON(set *scaleSet) object {
	return object{
		"id": set.id, "name": set.name, "runnerGroupId": set.group, "runnerGroupName": s.groupName(set.group),
		"labels":        renderAll(set.labels, func(name string) object { return object{"type": "System", "name": name} }),
		"runnerSetting": set.settings, "createdOn": set.created, "statistics": set.statistics(),
		"runnerJitConfigUrl": set.url + "/generatejitconfig",
	}
}

func (set *scaleSet) statistics() object {
	var registered, busy, idle int
	for _, r := range set.scope.runners {
		if r.set != set {
			continue
		}
		registered++
		if r.job != nil {
			busy++
		} else if r.online {
			idle++
		}
	}
	return object{
		"totalAvailableJobs": len(set.backlog), "totalAcquiredJobs": 0,
		"totalAssignedJobs": set.assigned, "totalRunningJobs": set.running,
		"totalRegisteredRunners": registered, "totalBusyRunners": busy, "totalIdleRunners": idle,
	}
}
