package terraformtest

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool/agentfake"
)

type route struct {
	operation, method, path string
	needs                   Rights
	handle                  http.HandlerFunc
	parameters              []string
}

func (s *Server) routes() []route {
	const organization = "organizations/{organization}/"
	paged := func(more ...string) []string { return append(more, "page[number]", "page[size]") }
	return []route{
		{OpPing, "GET", "ping", ReadWorkspaces, noContent, nil},
		{OpReadEntitlements, "GET", organization + "entitlement-set", ReadWorkspaces, s.readEntitlements, nil},
		{OpListPools, "GET", organization + "agent-pools", ManageAgentPools, s.listPools, paged("q", "sort")},
		{OpCreatePool, "POST", organization + "agent-pools", ManageAgentPools, s.createPool, nil},
		{OpReadPool, "GET", "agent-pools/{id}", ManageAgentPools, found(s.pool, s.readPool), nil},
		{OpListTokens, "GET", "agent-pools/{id}/authentication-tokens", ManageAgentPools, found(s.pool, s.listTokens), paged()},
		{OpCreateToken, "POST", "agent-pools/{id}/authentication-tokens", ManageAgentPools, found(s.pool, s.createToken), nil},
		{OpReadToken, "GET", "authentication-tokens/{id}", ManageAgentPools, found(s.world.Token, readToken), nil},
		{OpDeleteToken, "DELETE", "authentication-tokens/{id}", ManageAgentPools, found(s.world.Token, s.deleteToken), nil},
		{OpListAgents, "GET", "agent-pools/{id}/agents", ManageAgentPools, found(s.pool, s.listAgents), paged("sort")},
		{OpReadAgent, "GET", "agents/{id}", ManageAgentPools, found(s.world.Agent, readAgent), nil},
		{OpDeleteAgent, "DELETE", "agents/{id}", ManageAgentPools, found(s.world.Agent, s.deleteAgent), nil},
		{OpListRuns, "GET", organization + "runs", ReadWorkspaces, s.listRuns,
			paged("filter[agent_pool_names]", "filter[status]", "filter[status_group]", "include")},
		{OpReadRun, "GET", "runs/{id}", ReadWorkspaces, found(s.runs.Run, readRun), []string{"include"}},
		{OpListWorkspaces, "GET", organization + "workspaces", ReadWorkspaces, s.listWorkspaces,
			paged("filter[current-run][status]", "include")},
	}
}

// found serves the object that the path names, or 404.
func found[T any](find func(id string) *T, handle func(http.ResponseWriter, *http.Request, *T)) http.HandlerFunc {
	return agentfake.Found(find, handle, func(w http.ResponseWriter, _ *http.Request) { notFound(w) })
}

func noContent(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }

func writeOne(w http.ResponseWriter, status int, resource agentfake.Resource) {
	agentfake.Write(w, status, agentfake.Document{Data: resource})
}

func (s *Server) readEntitlements(w http.ResponseWriter, _ *http.Request) {
	writeOne(w, http.StatusOK, agentfake.Resource{
		ID: "org-00000001", Type: "entitlement-sets", Attributes: agentfake.Object{"agents": !s.config.NoAgents},
	})
}

func (s *Server) pool(id string) *pool {
	return agentfake.Find(s.pools, func(p *pool) bool { return p.id == id })
}

func (s *Server) renderPool(p *pool, _ *agentfake.Document) agentfake.Resource {
	var workspaces []string
	for _, ws := range s.runs.Workspaces {
		if ws.Pool == p.id {
			workspaces = append(workspaces, ws.ID)
		}
	}
	return agentfake.Resource{
		ID: p.id, Type: "agent-pools",
		Attributes: agentfake.Object{
			"name": p.name, "organization-scoped": p.scoped, "agent-count": s.world.Seats(p.id), "created-at": agentfake.Time(p.createdAt),
		},
		Relationships: agentfake.Object{"workspaces": agentfake.ToMany("workspaces", workspaces)},
	}
}

func (s *Server) listPools(w http.ResponseWriter, r *http.Request) {
	order, ok := agentfake.Values(w, r, "sort", []string{"name", "created-at"})
	if !ok {
		return
	}
	pools := agentfake.Filter(s.pools, func(p *pool) bool { return strings.Contains(p.name, r.URL.Query().Get("q")) })
	if slices.Contains(order, "name") {
		slices.SortFunc(pools, func(a, b *pool) int { return strings.Compare(a.name, b.name) })
	}
	agentfake.WritePage(w, r, pools, true, s.renderPool)
}

var poolName = regexp.MustCompile(`^[\w-]+$`)

func (s *Server) createPool(w http.ResponseWriter, r *http.Request) {
	body, ok := agentfake.ReadResource(w, r, "agent-pools")
	switch name, _ := body.Attributes["name"].(string); {
	case !ok:
	case !poolName.MatchString(name):
		agentfake.WriteError(w, http.StatusUnprocessableEntity, "Name is invalid")
	case s.poolNamed(name) != nil:
		agentfake.WriteError(w, http.StatusUnprocessableEntity, "Name has already been taken")
	default:
		p := s.addPool(name)
		p.scoped = body.Attributes["organization-scoped"] != false
		writeOne(w, http.StatusCreated, s.renderPool(p, nil))
	}
}

func (s *Server) readPool(w http.ResponseWriter, _ *http.Request, p *pool) {
	writeOne(w, http.StatusOK, s.renderPool(p, nil))
}

func renderToken(t *agentfake.Token, _ *agentfake.Document) agentfake.Resource {
	return agentfake.Resource{ID: t.ID, Type: "authentication-tokens", Attributes: agentfake.Object{
		"description": t.Description, "token": nil,
		"created-at": agentfake.Time(t.CreatedAt), "last-used-at": agentfake.Time(t.LastUsedAt),
	}}
}

func (s *Server) listTokens(w http.ResponseWriter, r *http.Request, p *pool) {
	agentfake.WritePage(w, r, s.world.Tokens(p.id), true, renderToken)
}

func (s *Server) createToken(w http.ResponseWriter, r *http.Request, p *pool) {
	// The documentation has the first type, and go-tfe sends the second.
	body, ok := agentfake.ReadResource(w, r, "authentication-tokens", "agent-tokens")
	switch description, _ := body.Attributes["description"].(string); {
	case !ok:
	case description == "":
		agentfake.WriteError(w, http.StatusUnprocessableEntity, "Description can't be blank")
	default:
		token := s.world.AddToken(p.id, description)
		resource := renderToken(token, nil)
		resource.Attributes["token"] = token.Secret
		writeOne(w, http.StatusCreated, resource)
	}
}

func readToken(w http.ResponseWriter, _ *http.Request, t *agentfake.Token) {
	writeOne(w, http.StatusOK, renderToken(t, nil))
}

func (s *Server) deleteToken(w http.ResponseWriter, r *http.Request, t *agentfake.Token) {
	s.world.DeleteToken(t)
	noContent(w, r)
}

func renderAgent(a *agentfake.Agent, _ *agentfake.Document) agentfake.Resource {
	attributes := agentfake.Object{
		"name": nil, "status": agentStatus(a), "ip-address": "192.0.2.10", "last-ping-at": agentfake.Time(a.LastSeenAt),
	}
	if a.Name != "" {
		attributes["name"] = a.Name
	}
	return agentfake.Resource{ID: a.ID, Type: "agents", Attributes: attributes}
}

func (s *Server) listAgents(w http.ResponseWriter, r *http.Request, p *pool) {
	if _, ok := agentfake.Values(w, r, "sort", []string{"created-at"}); ok {
		agentfake.WritePage(w, r, s.world.Agents(p.id), true, renderAgent)
	}
}

func readAgent(w http.ResponseWriter, _ *http.Request, a *agentfake.Agent) {
	writeOne(w, http.StatusOK, renderAgent(a, nil))
}

func (s *Server) deleteAgent(w http.ResponseWriter, r *http.Request, a *agentfake.Agent) {
	if a.State < agentfake.Silent {
		agentfake.WriteError(w, http.StatusPreconditionFailed, "Agent with status '"+agentStatus(a)+"' may not be deleted")
		return
	}
	s.world.DeleteAgent(a)
	noContent(w, r)
}
