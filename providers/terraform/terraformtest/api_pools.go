package terraformtest

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool/agentfake"
)

func (s *Server) routes() []agentfake.Route[Rights] {
	const organization = "organizations/{organization}/"
	return []agentfake.Route[Rights]{
		agentfake.NewRoute(OpPing, "GET", "ping", ReadWorkspaces, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }, nil),
		agentfake.NewRoute(OpReadEntitlements, "GET", organization+"entitlement-set", ReadWorkspaces, s.readEntitlements, nil),
		agentfake.NewRoute(OpListPools, "GET", organization+"agent-pools", ManageAgentPools, s.listPools, agentfake.Paged("q", "sort")),
		agentfake.NewRoute(OpCreatePool, "POST", organization+"agent-pools", ManageAgentPools, s.createPool, nil),
		agentfake.NewRoute(OpReadPool, "GET", "agent-pools/{id}", ManageAgentPools, found(s.fake.Pool, agentfake.Reader(s.renderPool)), nil),
		agentfake.NewRoute(OpListTokens, "GET", "agent-pools/{id}/authentication-tokens", ManageAgentPools, found(s.fake.Pool, s.listTokens), agentfake.Paged()),
		agentfake.NewRoute(OpCreateToken, "POST", "agent-pools/{id}/authentication-tokens", ManageAgentPools, found(s.fake.Pool, s.createToken), nil),
		agentfake.NewRoute(OpReadToken, "GET", "authentication-tokens/{id}", ManageAgentPools, found(s.fake.World.Token, agentfake.Reader(s.renderToken)), nil),
		agentfake.NewRoute(OpDeleteToken, "DELETE", "authentication-tokens/{id}", ManageAgentPools, found(s.fake.World.Token, s.fake.DeleteToken), nil),
		agentfake.NewRoute(OpListAgents, "GET", "agent-pools/{id}/agents", ManageAgentPools, found(s.fake.Pool, s.listAgents), agentfake.Paged("sort")),
		agentfake.NewRoute(OpReadAgent, "GET", "agents/{id}", ManageAgentPools, found(s.fake.World.Agent, agentfake.Reader(s.renderAgent)), nil),
		agentfake.NewRoute(OpDeleteAgent, "DELETE", "agents/{id}", ManageAgentPools, found(s.fake.World.Agent, s.fake.DeleteAgent(http.StatusPreconditionFailed)), nil),
		agentfake.NewRoute(OpListRuns, "GET", organization+"runs", ReadWorkspaces, s.listRuns,
			agentfake.Paged("filter[agent_pool_names]", "filter[status]", "filter[status_group]", "include")),
		agentfake.NewRoute(OpReadRun, "GET", "runs/{id}", ReadWorkspaces, found(s.fake.Runs.Run, s.readRun), []string{"include"}),
		agentfake.NewRoute(OpListWorkspaces, "GET", organization+"workspaces", ReadWorkspaces, s.listWorkspaces,
			agentfake.Paged("filter[current-run][status]", "include")),
	}
}

// found serves the object that the path names, or 404.
func found[T any](find func(id string) *T, handle func(http.ResponseWriter, *http.Request, *T)) http.HandlerFunc {
	return agentfake.Found(find, handle, agentfake.NotFound)
}

func writeOne(w http.ResponseWriter, status int, resource agentfake.Resource) {
	agentfake.Write(w, status, agentfake.Document{Data: resource})
}

func (s *Server) readEntitlements(w http.ResponseWriter, _ *http.Request) {
	writeOne(w, http.StatusOK, agentfake.Resource{
		ID: "org-00000001", Type: "entitlement-sets", Attributes: agentfake.Object{"agents": !s.config.NoAgents},
	})
}

func (s *Server) renderPool(p *agentfake.Pool, _ *agentfake.Document) agentfake.Resource {
	var workspaces []string
	for _, ws := range s.fake.Runs.Workspaces {
		if ws.Pool == p.ID {
			workspaces = append(workspaces, ws.ID)
		}
	}
	return agentfake.Resource{
		ID: p.ID, Type: "agent-pools",
		Attributes: agentfake.Object{
			"name": p.Name, "organization-scoped": p.Attributes["organization-scoped"] != false, "agent-count": s.fake.World.Seats(p.ID), "created-at": s.fake.Time(p.CreatedAt),
		},
		Relationships: agentfake.Object{"workspaces": agentfake.ToMany("workspaces", workspaces)},
	}
}

func (s *Server) listPools(w http.ResponseWriter, r *http.Request) {
	order, ok := agentfake.Values(w, r, "sort", []string{"name", "created-at"})
	if !ok {
		return
	}
	pools := agentfake.Filter(s.fake.Pools, func(p *agentfake.Pool) bool { return strings.Contains(p.Name, r.URL.Query().Get("q")) })
	if slices.Contains(order, "name") {
		slices.SortFunc(pools, func(a, b *agentfake.Pool) int { return strings.Compare(a.Name, b.Name) })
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
	case s.fake.PoolNamed(name) != nil:
		agentfake.WriteError(w, http.StatusUnprocessableEntity, "Name has already been taken")
	default:
		writeOne(w, http.StatusCreated, s.renderPool(s.fake.AddPool(name, body.Attributes), nil))
	}
}

func (s *Server) renderToken(t *agentfake.Token, _ *agentfake.Document) agentfake.Resource {
	return agentfake.Resource{ID: t.ID, Type: "authentication-tokens", Attributes: agentfake.Object{
		"description": t.Description, "token": nil,
		"created-at": s.fake.Time(t.CreatedAt), "last-used-at": s.fake.Time(t.LastUsedAt),
	}}
}

func (s *Server) listTokens(w http.ResponseWriter, r *http.Request, p *agentfake.Pool) {
	agentfake.WritePage(w, r, s.fake.World.Tokens(p.ID), true, s.renderToken)
}

func (s *Server) createToken(w http.ResponseWriter, r *http.Request, p *agentfake.Pool) {
	// The documentation has the first type, and go-tfe sends the second.
	body, ok := agentfake.ReadResource(w, r, "authentication-tokens", "agent-tokens")
	switch description, _ := body.Attributes["description"].(string); {
	case !ok:
	case description == "":
		agentfake.WriteError(w, http.StatusUnprocessableEntity, "Description can't be blank")
	default:
		token := s.fake.World.AddToken(p.ID, description)
		resource := s.renderToken(token, nil)
		resource.Attributes["token"] = token.Secret
		writeOne(w, http.StatusCreated, resource)
	}
}

func (s *Server) renderAgent(a *agentfake.Agent, _ *agentfake.Document) agentfake.Resource {
	attributes := agentfake.Object{
		"name": nil, "status": s.fake.ShownStatus(a), "ip-address": "192.0.2.10", "last-ping-at": s.fake.Time(a.LastSeenAt),
	}
	if a.Name != "" {
		attributes["name"] = a.Name
	}
	return agentfake.Resource{ID: a.ID, Type: "agents", Attributes: attributes}
}

func (s *Server) listAgents(w http.ResponseWriter, r *http.Request, p *agentfake.Pool) {
	if _, ok := agentfake.Values(w, r, "sort", []string{"created-at"}); ok {
		agentfake.WritePage(w, r, s.fake.ListedAgents(p.ID), true, s.renderAgent)
	}
}
