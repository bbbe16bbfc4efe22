package scalrtest

import (
	"net/http"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool/agentfake"
)

const accountID = "acc-00000001"

func (s *Server) renderPool(p *agentfake.Pool, _ *agentfake.Document) agentfake.Resource {
	attributes := agentfake.Object{
		"name": p.Name, "default": p.ID == s.defaultPool, "is-shared": p.Attributes == nil || p.Attributes["is-shared"] == true,
		"vcs-enabled": p.Attributes["vcs-enabled"] == true, "is-scalr-managed": false,
		"features": []string{}, "webhook-enabled": s.webhooks[p.ID] != nil, "webhook-url": nil, "webhook-headers": nil,
	}
	if s.webhooks[p.ID] != nil {
		attributes["webhook-url"] = s.webhooks[p.ID].URL
	}
	return agentfake.Resource{
		ID: p.ID, Type: "agent-pools", Attributes: attributes, Relationships: agentfake.Object{"account": agentfake.ToOne("accounts", accountID)},
	}
}

func (s *Server) listPools(w http.ResponseWriter, r *http.Request) {
	writeByName(w, r, s.fake.Pools, func(p *agentfake.Pool) string { return p.Name }, s.renderPool)
}

func (s *Server) createPool(w http.ResponseWriter, r *http.Request) {
	attributes, ok := readAttributes(w, r, "agent-pools", "name", "is-shared", "vcs-enabled")
	switch name, _ := attributes["name"].(string); {
	case !ok:
	case name == "":
		agentfake.WriteError(w, http.StatusUnprocessableEntity, "The attribute 'name' is required.")
	case s.fake.PoolNamed(name) != nil:
		agentfake.WriteError(w, http.StatusUnprocessableEntity, "An agent pool of this name exists already.")
	default:
		p := s.fake.AddPool(name, attributes)
		agentfake.Write(w, http.StatusCreated, agentfake.Document{Data: s.renderPool(p, nil)})
	}
}

func (s *Server) renderToken(t *agentfake.Token, _ *agentfake.Document) agentfake.Resource {
	attributes := agentfake.Object{
		"name": nil, "description": nil, "token": nil, "expires-in": nil, "expires-at": nil, "is-expired": false,
		"created-at": s.fake.Time(t.CreatedAt), "last-used-at": s.fake.Time(t.LastUsedAt),
	}
	if t.Description != "" {
		attributes["description"] = t.Description
	}
	return agentfake.Resource{ID: t.ID, Type: "access-tokens", Attributes: attributes}
}

func (s *Server) listTokens(w http.ResponseWriter, r *http.Request, p *agentfake.Pool) {
	if _, ok := agentfake.Values(w, r, "sort", []string{"created-at"}); ok {
		agentfake.WritePage(w, r, s.fake.World.Tokens(p.ID), true, s.renderToken)
	}
}

func (s *Server) createToken(w http.ResponseWriter, r *http.Request, p *agentfake.Pool) {
	attributes, ok := readAttributes(w, r, "access-tokens", "description")
	if !ok {
		return
	}
	description, _ := attributes["description"].(string)
	token := s.fake.World.AddToken(p.ID, description)
	resource := s.renderToken(token, nil)
	resource.Attributes["token"] = token.Secret
	agentfake.Write(w, http.StatusCreated, agentfake.Document{Data: resource})
}

func (s *Server) renderAgent(a *agentfake.Agent, _ *agentfake.Document) agentfake.Resource {
	return agentfake.Resource{
		ID: a.ID, Type: "agents", Relationships: agentfake.Object{"pool": agentfake.ToOne("agent-pools", a.Pool)},
		Attributes: agentfake.Object{
			"name": a.Name, "status": s.fake.ShownStatus(a), "error-message": nil, "driver": "local", "cpu-platform": "linux_amd64",
			"created-at": s.fake.Time(a.CreatedAt), "last-seen-at": s.fake.Time(a.LastSeenAt),
		},
	}
}

func (s *Server) listAgents(w http.ResponseWriter, r *http.Request) {
	pools := filterValues(r, "filter[agent-pool]")
	agents := agentfake.Filter(s.fake.ListedAgents(""), func(a *agentfake.Agent) bool { return agentfake.Passes(pools, a.Pool) })
	writeByName(w, r, agents, func(a *agentfake.Agent) string { return a.Name }, s.renderAgent)
}
