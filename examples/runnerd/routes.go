package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/state"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/metrics"
)

// drainPatience is how long one request waits for a pool to drain.
const drainPatience = 2 * time.Second

// daemonStatus is the answer of GET /api/status.
type daemonStatus struct {
	runner.Status
	Version string        `json:"version"`
	Reload  *reloadStatus `json:"reload,omitempty"`
	// Leftovers are of pools that were dropped or moved.
	Leftovers []leftover `json:"leftovers,omitempty"`
	// StateProblem is why the state cannot be kept.
	StateProblem *string `json:"stateProblem,omitempty"`
	// HistoryProblem is why runners and jobs cannot be recorded.
	HistoryProblem string `json:"historyProblem,omitempty"`
}

// refusal is the body of each error of the API.
type refusal struct {
	Error string `json:"error"`
}

func (d *daemon) routes() *http.ServeMux {
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.New(d.manager), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "runnerd_reload_failed", Help: "1 if the latest reload of the config file was refused.",
		}, d.reloadFailed),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "runnerd_leftover_pools", Help: "Dropped or moved pools of which something is left that status names.",
		}, func() float64 { return float64(len(d.leftovers(d.manager.Status()))) }),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "runnerd_history_failing", Help: "1 while runners and jobs cannot be recorded.",
		}, func() float64 { return d.history.failing() }),
		prometheus.NewCounterFunc(prometheus.CounterOpts{
			Name: "runnerd_log_lines_dropped_total", Help: "Log lines that were dropped because the log's reader fell behind.",
		}, func() float64 { return float64(d.manager.Status().DroppedLogLines) }))

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 16}))
	mux.Handle("GET /healthz", &liveness{status: d.manager.Status})
	mux.HandleFunc("GET /readyz", d.serveReady)
	mux.Handle("GET /{$}", d.guard(toRead, func(w http.ResponseWriter, r *http.Request) { d.page.ServeHTTP(w, r) }))
	mux.Handle("GET /api/status", d.guard(toRead, d.serveStatus))
	mux.Handle("GET /api/jobs", d.guard(toRead, serveHistory(d, readJobs)))
	mux.Handle("GET /api/usage", d.guard(toRead, serveHistory(d, readUsage)))
	mux.Handle("GET /api/pools/{pool}/traffic", d.guard(toRead, serveHistory(d, d.readTraffic)))
	mux.Handle("GET /api/runners/{runner}", d.guard(toRead, serveHistory(d, readRunner)))
	mux.Handle("POST /api/uninstall", d.guard(toChange, d.serveUninstall))
	mux.Handle("POST /api/reload", d.guard(toChange, d.serveReload))
	mux.Handle("POST /api/pools/{pool}/drain", d.guard(toChange, d.serveDrain))
	mux.Handle("POST /api/pools/{pool}/pause", d.guard(toChange, d.servePause(true)))
	mux.Handle("POST /api/pools/{pool}/resume", d.guard(toChange, d.servePause(false)))
	mux.Handle("POST /api/pools/{pool}/clear", d.guard(toChange, d.serveClear))
	mux.Handle("GET /api/runners/{runner}/log", d.guard(toChange, d.serveLog))
	mux.Handle("POST /api/pools/{pool}/commands", d.guard(toChange, d.serveCommand))
	mux.Handle("POST /api/pools/{pool}/leases", d.guard(toChange, d.serveLease))
	mux.Handle("POST /api/runners/{runner}/drain", d.guard(toChange, d.serveOrder(d.manager.DrainRunner)))
	mux.Handle("POST /api/runners/{runner}/abort", d.guard(toChange, d.serveOrder(d.manager.AbortRunner)))
	mux.Handle("DELETE /api/leases/{runner}", d.guard(toChange, d.serveRelease))
	return mux
}

func (d *daemon) reloadFailed() float64 {
	if reload := d.lastReload.Load(); reload != nil && len(reload.Errors) > 0 {
		return 1
	}
	return 0
}

// serveReady counts a standby as ready, or a rolling update would never end. A
// pool's health does not count: its status is needed most when it fails.
func (d *daemon) serveReady(w http.ResponseWriter, _ *http.Request) {
	switch status := d.manager.Status(); {
	case status.Problem != nil:
		http.Error(w, "cannot elect a leader", http.StatusServiceUnavailable)
	case status.Mode == runner.ModeActive || status.Mode == runner.ModeStandby:
		fmt.Fprintln(w, status.Mode)
	default:
		http.Error(w, string(status.Mode), http.StatusServiceUnavailable)
	}
}

func (d *daemon) serveStatus(w http.ResponseWriter, _ *http.Request) {
	status := withKeys(d.manager.Status())
	respond(w, http.StatusOK, daemonStatus{
		Status: status, Version: version(), Reload: d.lastReload.Load(), Leftovers: d.leftovers(status), StateProblem: d.memory.problem.Load(),
		HistoryProblem: d.history.problem(),
	})
}

func (d *daemon) serveReload(w http.ResponseWriter, r *http.Request) {
	if err := d.reload(); err != nil {
		respond(w, http.StatusUnprocessableEntity, refusal{err.Error()})
		return
	}
	d.serveStatus(w, r)
}

// serveDrain answers 200 once nothing of the pool is left, and 202 until then.
// With ?wait it only waits, so that a caller's repeats do not undo a resume.
func (d *daemon) serveDrain(w http.ResponseWriter, r *http.Request) {
	pool := r.PathValue("pool")
	if mode := d.manager.Status().Pool(pool).Mode; r.URL.Query().Has("wait") && (mode == runner.ModeActive || mode == runner.ModePaused) {
		d.refuse(w, r, fmt.Errorf("pool %q was put back to work: %w", pool, runner.ErrBusy))
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), drainPatience)
	defer cancel()
	switch err := d.manager.DrainPool(ctx, pool); {
	case err == nil:
		respond(w, http.StatusOK, d.manager.Status().Pool(pool))
	case ctx.Err() != nil:
		respond(w, http.StatusAccepted, d.manager.Status().Pool(pool))
	default:
		d.refuse(w, r, err)
	}
}

// serveOrder answers 202 with the status of the runner's pool, since the runner leaves later.
func (d *daemon) serveOrder(order func(name string) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		name := r.PathValue("runner")
		pool, _ := findRunner(d.manager.Status(), name)
		switch err := order(name); {
		case errors.Is(err, runner.ErrNotFound):
			respond(w, http.StatusNotFound, refusal{fmt.Sprintf("there is no runner %q: runnerd status --json lists them", name)})
		case err != nil:
			d.refuse(w, r, err)
		default:
			respond(w, http.StatusAccepted, d.manager.Status().Pool(pool))
		}
	}
}

func (d *daemon) serveWebhook(w http.ResponseWriter, r *http.Request) {
	if d.forward(w, r, func(s state.State) string { return s.Webhooks }, true) { // The leader's next poll makes up for a lost one.
		return
	}
	if route, ok := d.setup.Load().Webhooks[r.URL.Path]; ok {
		route.ServeHTTP(w, r)
		return
	}
	http.NotFound(w, r)
}

// refuse answers with the Manager's error about the request's pool.
func (d *daemon) refuse(w http.ResponseWriter, r *http.Request, err error) {
	code := http.StatusServiceUnavailable
	switch {
	case errors.Is(err, runner.ErrNotFound):
		code, err = http.StatusNotFound, noSuchPool(d.manager.Status(), r.PathValue("pool"))
	case errors.Is(err, runner.ErrBusy):
		code = http.StatusConflict
	case errors.Is(err, runner.ErrInvalid):
		code = http.StatusBadRequest
	case errors.Is(err, runner.ErrStandby):
		err = fmt.Errorf("%w: ask the daemon that has the lead", err)
	}
	respond(w, code, refusal{err.Error()})
}

func respond(w http.ResponseWriter, code int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // Only a caller that has left makes it fail.
}
