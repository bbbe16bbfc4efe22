package config

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/history"
)

// Recorder joins the pools of every reload to the history, which is opened after they are built.
type Recorder struct {
	atomic.Pointer[history.History]
	// PostgresURL is zero for SQLite.
	PostgresURL registration.Secret
}

func (r *Recorder) finish(ctx context.Context, record runner.Record) error {
	if h := r.Load(); h != nil {
		return h.Finish(ctx, record)
	}
	return nil
}

func recorderOf(previous *Setup) *Recorder {
	if previous != nil {
		return previous.Recorder
	}
	return new(Recorder)
}

// history reads the database's URL only at the start, since it cannot change in a reload.
func (b *builder) history() {
	if p, r := b.file.History.Postgres, b.result.Recorder; p != nil && r.PostgresURL.IsZero() {
		r.PostgresURL = b.read("history.postgres", b.source("history.postgres.urlEnv", p.URLEnv, "history.postgres.urlFile", p.URLFile, p.URLSecret), "unread")
	}
}

func (b *builder) checkPrices(key string, p Pool) {
	check := func(key string, price *float64) {
		if price != nil && (*price < 0 || *price > 1e12) {
			b.addf(key+".hourlyPrice", "is %g: give the price of one runner for an hour, such as 0.24", *price)
		}
	}
	check(key, &p.HourlyPrice)
	for i, listed := range p.Backends {
		check(item(key+".backends", i), listed.HourlyPrice)
	}
}

// HourlyPrice returns that of a runner of the named pool and backend, or zero.
func (f *File) HourlyPrice(pool, backend string) float64 {
	i := slices.IndexFunc(f.Pools, func(p Pool) bool { return p.Name == pool })
	if i < 0 {
		return 0
	}
	for _, listed := range f.Pools[i].Backends {
		if listed.Name == backend && listed.HourlyPrice != nil {
			return *listed.HourlyPrice
		}
	}
	return f.Pools[i].HourlyPrice
}
