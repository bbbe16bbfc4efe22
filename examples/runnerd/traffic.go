package main

import (
	"context"
	"net/http"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
	"github.com/runnerkit/runnerkit/internal/advice"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/history"
)

// mostTraffic bounds the jobs that are read of one pool.
const mostTraffic = 200_000

func (d *daemon) readTraffic(ctx context.Context, h *history.History, r *http.Request) (advice.Traffic, error) {
	status, name := d.manager.Status(), r.PathValue("pool")
	if status.Pool(name).Name == "" {
		return advice.Traffic{}, &runner.Error{Kind: runner.ErrNotFound, Err: noSuchPool(status, name)}
	}
	t, err := advice.Read(ctx, h, name, mostTraffic)
	t.Max = status.Pool(name).Max
	return t, err
}

// primeForecasts gives setup's forecasts their pools' history, but for those in primed.
// It gives up soon, since jobs wait meanwhile, and a forecast also learns as it goes.
func (d *daemon) primeForecasts(ctx context.Context, setup *config.Setup, primed map[string]*config.PrimedForecast) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	for pool, forecast := range setup.Forecasts {
		if primed[pool] == forecast || d.history.History == nil {
			continue
		}
		t, err := advice.Read(ctx, d.history.History, pool, mostTraffic)
		if err != nil {
			d.logger.Warn("the forecast begins without some of its history", "pool", pool, "error", err)
		}
		forecast.Prime(t.QueuedAt, t.StartTime())
	}
}
