package server

import (
	"fmt"
	"net/http"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/api"
	"github.com/runnerkit/runnerkit/examples/runnerd/internal/state"
	"github.com/runnerkit/runnerkit/runner"
)

// The routes whose answers last as long as a job.
const (
	commandsRoute = "POST /api/pools/{pool}/commands"
	leasesRoute   = "POST /api/pools/{pool}/leases"
)

func (s *Server) routes() *http.ServeMux {
	guard, control, dispatch := guard{s.fleet.Setup, s.standby}, control{s.fleet, s.manager}, &dispatch{fleet: s.fleet, manager: s.manager}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", s.metrics())
	mux.Handle("GET /healthz", &liveness{status: s.manager.Status})
	mux.HandleFunc("GET /readyz", s.serveReady)
	mux.Handle("GET /{$}", guard.require(toRead, func(w http.ResponseWriter, r *http.Request) { s.page.ServeHTTP(w, r) }))
	mux.Handle("GET /api/status", guard.require(toRead, s.serveStatus))
	mux.Handle("GET /api/jobs", guard.require(toRead, serveHistory(s, readJobs)))
	mux.Handle("GET /api/usage", guard.require(toRead, serveHistory(s, readUsage)))
	mux.Handle("GET /api/pools/{pool}/traffic", guard.require(toRead, serveHistory(s, s.readTraffic)))
	mux.Handle("GET /api/runners/{runner}", guard.require(toRead, serveHistory(s, readRunner)))
	mux.Handle("POST /api/uninstall", guard.require(toChange, control.serveUninstall))
	mux.Handle("POST /api/reload", guard.require(toChange, s.serveReload))
	mux.Handle("POST /api/pools/{pool}/drain", guard.require(toChange, control.serveDrain))
	mux.Handle("POST /api/pools/{pool}/pause", guard.require(toChange, control.servePause(true)))
	mux.Handle("POST /api/pools/{pool}/resume", guard.require(toChange, control.servePause(false)))
	mux.Handle("POST /api/pools/{pool}/clear", guard.require(toChange, control.serveClear))
	mux.Handle("GET /api/runners/{runner}/log", guard.require(toChange, s.serveLog))
	mux.Handle(commandsRoute, guard.require(toChange, dispatch.serveCommand))
	mux.Handle(leasesRoute, guard.require(toChange, dispatch.serveLease))
	mux.Handle("POST /api/runners/{runner}/drain", guard.require(toChange, control.serveOrder(s.manager.DrainRunner)))
	mux.Handle("POST /api/runners/{runner}/abort", guard.require(toChange, control.serveOrder(s.manager.AbortRunner)))
	mux.Handle("DELETE /api/leases/{runner}", guard.require(toChange, dispatch.serveRelease))
	return mux
}

// serveReady counts a standby as ready, or a rolling update would never end. A
// pool's health does not count: its status is needed most when it fails.
func (s *Server) serveReady(w http.ResponseWriter, _ *http.Request) {
	switch status := s.manager.Status(); {
	case status.Problem != nil:
		http.Error(w, "cannot elect a leader", http.StatusServiceUnavailable)
	case status.Mode == runner.ModeActive || status.Mode == runner.ModeStandby:
		fmt.Fprintln(w, status.Mode)
	default:
		http.Error(w, string(status.Mode), http.StatusServiceUnavailable)
	}
}

func (s *Server) serveStatus(w http.ResponseWriter, _ *http.Request) {
	status := withKeys(s.manager.Status())
	respond(w, http.StatusOK, api.Status{
		Status: status, Version: api.Version(), Reload: s.fleet.LastReload(), Leftovers: s.fleet.Leftovers(status), StateProblem: s.fleet.StateProblem(),
		HistoryProblem: s.history.Problem(),
	})
}

func (s *Server) serveReload(w http.ResponseWriter, r *http.Request) {
	if err := s.fleet.Reload(); err != nil {
		respond(w, http.StatusUnprocessableEntity, api.Refusal{Error: err.Error()})
		return
	}
	s.serveStatus(w, r)
}

func (s *Server) serveWebhook(w http.ResponseWriter, r *http.Request) {
	if s.standby.forward(w, r, func(s state.State) string { return s.Webhooks }, true) { // The leader's next poll makes up for a lost one.
		return
	}
	if route, ok := s.fleet.Setup().Webhooks[r.URL.Path]; ok {
		route.ServeHTTP(w, r)
		return
	}
	http.NotFound(w, r)
}
