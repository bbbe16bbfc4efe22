package main

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/history"
)

const (
	// trafficSpan is as far back as a forecast looks.
	trafficSpan = 28 * 24 * time.Hour
	// mostTraffic bounds the jobs that are read of one pool. The newest are kept.
	mostTraffic = 200_000
)

// traffic is a pool's recent jobs, and the answer of GET /api/pools/POOL/traffic.
type traffic struct {
	// QueuedAt and Seconds have an entry for each job, newest first. Seconds is zero if its length is unknown.
	QueuedAt []time.Time `json:"queuedAt"`
	Seconds  []float64   `json:"seconds"`
	// StartSeconds is the median time that their runners took to come online, or zero.
	StartSeconds float64 `json:"startSeconds"`
	// MemoryPeak is the most that one of them used, in bytes, or zero.
	MemoryPeak int64 `json:"memoryPeak"`
	Max        int   `json:"max"`
	Reusable   bool  `json:"reusable"`
}

// trafficOf returns what it has read, even with an error.
func trafficOf(ctx context.Context, h *history.History, pool string) (t traffic, err error) {
	var starts []float64
	for job, readErr := range h.Jobs(ctx, history.JobQuery{Pools: []string{pool}, Since: time.Now().Add(-trafficSpan), Limit: mostTraffic}) {
		queued := job.QueuedAt
		if queued.IsZero() {
			queued = job.StartedAt
		}
		if err = readErr; err != nil || queued.IsZero() {
			continue
		}
		if len(t.QueuedAt) == 0 {
			t.Reusable = job.Reusable
		}
		var length time.Duration
		if !job.StartedAt.IsZero() && !job.EndedAt.IsZero() {
			length = max(job.EndedAt.Sub(job.StartedAt), 0)
		}
		t.QueuedAt, t.Seconds, t.MemoryPeak = append(t.QueuedAt, queued), append(t.Seconds, length.Seconds()), max(t.MemoryPeak, job.MemoryPeak)
		if !job.RunnerCreatedAt.IsZero() && job.RunnerOnlineAt.After(job.RunnerCreatedAt) {
			starts = append(starts, job.RunnerOnlineAt.Sub(job.RunnerCreatedAt).Seconds())
		}
	}
	if slices.Sort(starts); len(starts) > 0 {
		t.StartSeconds = starts[len(starts)/2]
	}
	return t, err
}

func (d *daemon) readTraffic(ctx context.Context, h *history.History, r *http.Request) (traffic, error) {
	status, name := d.manager.Status(), r.PathValue("pool")
	if status.Pool(name).Name == "" {
		return traffic{}, &runner.Error{Kind: runner.ErrNotFound, Err: noSuchPool(status, name)}
	}
	t, err := trafficOf(ctx, h, name)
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
		t, err := trafficOf(ctx, d.history.History, pool)
		if err != nil {
			d.logger.Warn("the forecast begins without some of its history", "pool", pool, "error", err)
		}
		forecast.Prime(t.QueuedAt, seconds(t.StartSeconds))
	}
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
