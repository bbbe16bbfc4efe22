package server

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/runnerkit/runnerkit/runner/metrics"
)

// metrics serves the Manager's metrics, and the daemon's own.
func (s *Server) metrics() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.New(s.manager), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "runnerd_reload_failed", Help: "1 if the latest reload of the config file was refused.",
		}, func() float64 { return oneIf(s.fleet.LastReload().Failed()) }),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "runnerd_leftover_pools", Help: "Dropped or moved pools of which something is left that status names.",
		}, func() float64 { return float64(len(s.fleet.Leftovers(s.manager.Status()))) }),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "runnerd_history_failing", Help: "1 while runners and jobs cannot be recorded.",
		}, func() float64 { return oneIf(s.history.Problem() != "") }),
		prometheus.NewCounterFunc(prometheus.CounterOpts{
			Name: "runnerd_log_lines_dropped_total", Help: "Log lines that were dropped because the log's reader fell behind.",
		}, func() float64 { return float64(s.manager.Status().DroppedLogLines) }))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 16})
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
