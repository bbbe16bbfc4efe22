package scalrtest

import (
	"net/http"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool/agentfake"
)

const accountID = "acc-00000001"

func (s *Server) renderPool(p *pool, _ *agentfake.Document) agentfake.Resource {
	attributes := agentfake.Object{
		"name": p.name, "default": p.id == s.defaultPool, "is-shared": p.shared, "vcs-enabled": p.forVCS, "is-scalr-managed": false,
		"features": []string{}, "webhook-enabled": p.webhook != nil, "webhook-url": nil, "webhook-headers": nil,
	}
	if p.webhook != nil {
		attributes["webhook-url"] = p.webhook.URL
	}
	return agentfake.Resource{
		ID: p.id, Type: "agent-pools", Attributes: attributes, Relationships: agentfake.Object{"account": agentfake.ToOne("accounts", accountID)},
	}
}

func (s *Server) listPools(w http.ResponseWriter, r *http.Request) {
	writeByName(w, r, s.pools, func(p *pool) string { return p.name }, s.renderPool)
}

func (s *Server) createPool(w http.ResponseWriter, r *http.Request) {
	attributes, ok := readAttributes(w, r, "agent-pools", "name", "is-shared", "vcs-enabled")
	switch name, _ := attributes["name"].(string); {
	case !ok:
	case name == "":
		agentfake.WriteError(w, http.StatusUnprocessableEntity, "The attribute 'name' is required.")
	case s.poolNamed(name) != nil:
		agentfake.WriteError(w, http.StatusUnprocessableEntity, "An agent pool of this name exists already.")
	default:
		p := s.addPool(name)
		p.shared, p.forVCS = attributes["is-shared"] == true, attributes["vcs-enabled"] == true
		agentfake.Write(w, http.StatusCreated, agentfake.Document{Data: s.renderPool(p, nil)})
	}
}

func renderToken(t *agentfake.Token, _ *agentfake.Document) agentfake.Resource {
	attributes := agentfake.Object{
		"name": nil, "description": nil, "token": nil, "expires-in": nil, "expires-at": nil, "is-expired": false,
		"created-at": agentfake.Time(t.CreatedAt), "last-used-at": agentfake.Time(t.LastUsedAt),
	}
	if t.Description != "" {
		attributes["description"] = t.Description
	}
	return agentfake.Resource{ID: t.ID, Type: "access-tokens", Attributes: attributes}
}

func (s *Server) listTokens(w http.ResponseWriter, r *http.Request, p *pool) {
	if _, ok := agentfake.Values(w, r, "sort", []string{"created-at"}); ok {
		agentfake.WritePage(w, r, s.world.Tokens(p.id), true, renderToken)
	}
}

func (s *Server) createToken(w http.ResponseWriter, r *http.Request, p *pool) {
	attributes, ok := readAttributes(w, r, "access-tokens", "description")
	if !ok {
		return
	}
	description, _ := attributes["description"].(string)
	token := s.world.AddToken(p.id, description)
	resource := renderToken(token, nil)
	resource.Attributes["token"] = token.Secret
	agentfake.Write(w, http.StatusCreated, agentfake.Document{Data: resource})
}

func (s *Server) deleteToken(w http.ResponseWriter, _ *http.Request, t *agentfake.Token) {
	s.world.DeleteToken(t)
	w.WriteHeader(http.StatusNoContent)
}

func renderAgent(a *agentfake.Agent, _ *agentfake.Document) agentfake.Resource {
	return agentfake.Resource{
		ID: a.ID, Type: "agents", Relationships: agentfake.Object{"pool": agentfake.ToOne("agent-pools", a.Pool)},
		Attributes: agentfake.Object{
			"name": a.Name, "status": agentStatus(a), "error-message": nil, "driver": "local", "cpu-platform": "linux_amd64",
			"created-at": agentfake.Time(a.CreatedAt), "last-seen-at": agentfake.Time(a.LastSeenAt),
		},
	}
}

func (s *Server) listAgents(w http.ResponseWriter, r *http.Request) {
	pools := filterValues(r, "filter[agent-pool]")
	agents := agentfake.Filter(s.world.Agents(""), func(a *agentfake.Agent) bool { return agentfake.Passes(pools, a.Pool) })
	writeByName(w, r, agents, func(a *agentfake.Agent) string { return a.Name }, renderAgent)
}

func (s *Server) deleteAgent(w http.ResponseWriter, _ *http.Request, a *agentfake.Agent) {
	if a.State < agentfake.Silent {
		agentfake.WriteError(w, http.StatusConflict, "An agent that is "+agentStatus(a)+" cannot be deleted.")
		return
	}
	s.world.DeleteAgent(a)
	w.WriteHeader(http.StatusNoContent)
}
