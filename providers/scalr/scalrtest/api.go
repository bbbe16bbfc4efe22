package scalrtest

import (
	"net/http"
	"slices"
	"strings"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool/agentfake"
)

func (s *Server) routes() []agentfake.Route[Rights] {
	return []agentfake.Route[Rights]{
		agentfake.NewRoute(OpListPools, "GET", "agent-pools", ReadAgentPools, s.listPools, agentfake.Paged("filter[name]", "sort")),
		agentfake.NewRoute(OpCreatePool, "POST", "agent-pools", ManageAgentPools, s.createPool, nil),
		agentfake.NewRoute(OpReadPool, "GET", "agent-pools/{id}", ReadAgentPools, found(s.fake.Pool, agentfake.Reader(s.renderPool)), nil),
		agentfake.NewRoute(OpListTokens, "GET", "agent-pools/{id}/access-tokens", ReadAgentPools, found(s.fake.Pool, s.listTokens), agentfake.Paged("sort")),
		agentfake.NewRoute(OpCreateToken, "POST", "agent-pools/{id}/access-tokens", ManageAgentPools, found(s.fake.Pool, s.createToken), nil),
		agentfake.NewRoute(OpReadToken, "GET", "access-tokens/{id}", ReadAgentPools, found(s.fake.World.Token, agentfake.Reader(s.renderToken)), nil),
		agentfake.NewRoute(OpDeleteToken, "DELETE", "access-tokens/{id}", ManageAgentPools, found(s.fake.World.Token, s.fake.DeleteToken), nil),
		agentfake.NewRoute(OpListAgents, "GET", "agents", ReadAgentPools, s.listAgents, agentfake.Paged("filter[agent-pool]", "filter[name]", "sort")),
		agentfake.NewRoute(OpReadAgent, "GET", "agents/{id}", ReadAgentPools, found(s.fake.World.Agent, agentfake.Reader(s.renderAgent)), nil),
		agentfake.NewRoute(OpDeleteAgent, "DELETE", "agents/{id}", ManageAgentPools, found(s.fake.World.Agent, s.fake.DeleteAgent(http.StatusConflict)), nil),
		agentfake.NewRoute(OpListRuns, "GET", "runs-queue", ReadRuns, s.listRuns, agentfake.Paged("filter[status]", "include")),
		agentfake.NewRoute(OpReadRun, "GET", "runs/{id}", ReadRuns, found(s.fake.Runs.Run, s.readRun), []string{"include"}),
	}
}

// found serves the object that the path names, or 404.
func found[T any](find func(id string) *T, handle func(http.ResponseWriter, *http.Request, *T)) http.HandlerFunc {
	return agentfake.Found(find, handle, notFound)
}

// filterValues returns the values of a filter, or nil if it is absent. Without the
// prefix "in:", a comma is part of the one value.
func filterValues(r *http.Request, name string) []string {
	if !r.URL.Query().Has(name) {
		return nil
	}
	value := r.URL.Query().Get(name)
	if list, ok := strings.CutPrefix(value, "in:"); ok {
		return strings.Split(list, ",")
	}
	return []string{value}
}

// writeByName sends a page of the items that pass filter[name], sorted by name if r asks.
func writeByName[T any](w http.ResponseWriter, r *http.Request, items []T, name func(T) string, render func(T, *agentfake.Document) agentfake.Resource) {
	order, ok := agentfake.Values(w, r, "sort", []string{"name"})
	if !ok {
		return
	}
	names := filterValues(r, "filter[name]")
	items = agentfake.Filter(items, func(item T) bool { return agentfake.Passes(names, name(item)) })
	if len(order) > 0 {
		slices.SortStableFunc(items, func(a, b T) int { return strings.Compare(name(a), name(b)) })
	}
	agentfake.WritePage(w, r, items, true, render)
}

// readAttributes returns the attributes of the new resource in r's body, or
// refuses the request and returns false.
func readAttributes(w http.ResponseWriter, r *http.Request, kind string, writable ...string) (agentfake.Object, bool) {
	body, ok := agentfake.ReadResource(w, r, kind)
	for name := range body.Attributes {
		if !slices.Contains(writable, name) {
			agentfake.WriteError(w, http.StatusUnprocessableEntity, "The attribute '"+name+"' cannot be set.")
			return nil, false
		}
	}
	return body.Attributes, ok
}
