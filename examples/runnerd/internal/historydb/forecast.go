package historydb

import (
	"context"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
	"github.com/runnerkit/runnerkit/internal/advice"
)

// MostTraffic bounds the jobs that are read of one pool.
const MostTraffic = 200_000

// PrimeForecasts gives each of setup's forecasts its pool's history, unless it is already in primed.
// It gives up soon, since jobs wait meanwhile, and a forecast also learns as it goes.
func (h *DB) PrimeForecasts(ctx context.Context, setup *config.Setup, primed map[string]*config.PrimedForecast) {
	ctx, cancel := context.WithTimeout(ctx, QueryTimeout)
	defer cancel()
	for pool, forecast := range setup.Forecasts {
		if primed[pool] == forecast || h.History == nil {
			continue
		}
		t, err := advice.Read(ctx, h.History, pool, MostTraffic)
		if err != nil {
			h.logger.Warn("the forecast begins without some of its history", "pool", pool, "error", err)
		}
		forecast.Prime(t.QueuedAt, t.StartTime())
	}
}
