package scalrtest

import (
	"net/http"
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
	paged := func(more ...string) []string { return append(more, "page[number]", "page[size]") }
	return []route{
		{OpListPools, "GET", "agent-pools", ReadAgentPools, s.listPools, paged("filter[name]", "sort")},
		{OpCreatePool, "POST", "agent-pools", ManageAgentPools, s.createPool, nil},
		{OpReadPool, "GET", "agent-pools/{id}", ReadAgentPools, found(s.pool, read(s.renderPool)), nil},
		{OpListTokens, "GET", "agent-pools/{id}/access-tokens", ReadAgentPools, found(s.pool, s.listTokens), paged("sort")},
		{OpCreateToken, "POST", "agent-pools/{id}/access-tokens", ManageAgentPools, found(s.pool, s.createToken), nil},
		{OpReadToken, "GET", "access-tokens/{id}", ReadAgentPools, found(s.world.Token, read(renderToken)), nil},
		{OpDeleteToken, "DELETE", "access-tokens/{id}", ManageAgentPools, found(s.world.Token, s.deleteToken), nil},
		{OpListAgents, "GET", "agents", ReadAgentPools, s.listAgents, paged("filter[agent-pool]", "filter[name]", "sort")},
		{OpReadAgent, "GET", "agents/{id}", ReadAgentPools, found(s.world.Agent, read(renderAgent)), nil},
		{OpDeleteAgent, "DELETE", "agents/{id}", ManageAgentPools, found(s.world.Agent, s.deleteAgent), nil},
		{OpListRuns, "GET", "runs-queue", ReadRuns, s.listRuns, paged("filter[status]", "include")},
		{OpReadRun, "GET", "runs/{id}", ReadRuns, found(s.runs.Run, s.readRun), []string{"include"}},
	}
}

// found serves the object that the path names, or 404.
func found[T any](find func(id string) *T, handle func(http.ResponseWriter, *http.Request, *T)) http.HandlerFunc {
	return agentfake.Found(find, handle, notFound)
}

func read[T any](render func(*T, *agentfake.Document) agentfake.Resource) func(http.ResponseWriter, *http.Request, *T) {
	return func(w http.ResponseWriter, _ *http.Request, object *T) {
		agentfake.Write(w, http.StatusOK, agentfake.Document{Data: render(object, nil)})
	}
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
