package dashboard

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/runnerkit/runnerkit/internal/advice"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/history"
)

const (
	// jobsReplayed bounds a pool's jobs in one comparison. The newest are taken.
	jobsReplayed = 10_000
	// replayTimeout is checked between two of a comparison's replays.
	replayTimeout = time.Minute
	// adviceLife is how long a comparison is shown before it is made again, and refusalLife the same for an error.
	adviceLife  = 10 * time.Minute
	refusalLife = 15 * time.Second
)

// comparison is what other settings would have cost a pool. It has no options until it is made.
type comparison struct {
	Options     []advice.Option `json:"options,omitempty"`
	Since       time.Time       `json:"since,omitzero"`
	Max         int             `json:"max"`
	StartTime   time.Duration   `json:"startTime"`
	HourlyPrice float64         `json:"hourlyPrice"`
	// NoJobs says that there was nothing to replay.
	NoJobs bool `json:"noJobs,omitempty"`

	err     error
	staleAt time.Time
}

// advisor makes comparisons in the background, one at a time, and then rests as long
// as it has worked. So however many ask, they take at most half a core.
type advisor struct {
	history *history.History
	ctx     context.Context
	cancel  context.CancelFunc
	worker  sync.WaitGroup

	mu      sync.Mutex
	pools   map[string]comparison
	working bool
	freeAt  time.Time
}

func newAdvisor(h *history.History) *advisor {
	ctx, cancel := context.WithCancel(context.Background())
	return &advisor{history: h, ctx: ctx, cancel: cancel, pools: map[string]comparison{}}
}

func (d *Dashboard) advice(_ context.Context, chosen selection) (comparison, error) {
	if d.config.History == nil {
		return comparison{}, errNoHistory
	}
	pool := chosen.status().Pool(chosen.pool)
	if pool.Name == "" {
		return comparison{}, &runner.Error{Kind: runner.ErrNotFound, Err: errors.New("there is no such pool")}
	}
	c := d.advisor.ask(pool.Name, pool.Max)
	return c, c.err
}

// ask returns the latest comparison at once, and has a new one made if that is due and the advisor is free.
func (a *advisor) ask(pool string, limit int) comparison {
	a.mu.Lock()
	defer a.mu.Unlock()
	latest, now := a.pools[pool], time.Now()
	if due := !now.Before(latest.staleAt) || latest.Max != limit; due && !a.working && !now.Before(a.freeAt) && a.ctx.Err() == nil {
		a.working = true
		a.worker.Go(func() { a.store(pool, a.compare(pool, limit), now) })
	}
	return latest
}

func (a *advisor) compare(pool string, limit int) comparison {
	ctx, cancel := context.WithTimeout(a.ctx, replayTimeout)
	defer cancel()
	traffic, err := advice.Read(ctx, a.history, pool, jobsReplayed)
	c := comparison{Max: limit, StartTime: traffic.AssumedStartTime(), HourlyPrice: traffic.HourlyPrice}
	if traffic.Max = limit; err == nil {
		c.Options, err = advice.Compare(ctx, traffic, advice.DefaultWarm, 0)
	}
	life := refusalLife
	switch {
	case err == nil:
		c.Since, life = traffic.Since(), adviceLife
	case errors.Is(err, advice.ErrNoJobs):
		c.NoJobs = true
	case ctx.Err() != nil:
		c.err, life = fmt.Errorf("the replay was given up after %v", replayTimeout), adviceLife
	default:
		c.err = err
	}
	c.staleAt = time.Now().Add(life)
	return c
}

func (a *advisor) store(pool string, c comparison, began time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(a.pools, func(_ string, old comparison) bool { return now.Sub(old.staleAt) > adviceLife })
	a.pools[pool], a.working, a.freeAt = c, false, now.Add(now.Sub(began))
}

// close returns once the replay in progress, if any, has ended.
func (a *advisor) close() {
	a.mu.Lock()
	a.cancel()
	a.mu.Unlock()
	a.worker.Wait()
}
