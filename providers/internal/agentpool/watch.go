package agentpool

import (
	"context"
	"errors"
	"time"

	"github.com/runnerkit/runnerkit/internal/retry"
	"github.com/runnerkit/runnerkit/runner"
)

const (
	// wakeSpell is how long polls stay fast after a wake: a notice of a new run
	// comes some seconds before the run is queued.
	wakeSpell = 30 * time.Second
	// PollTimeout bounds one round of the watcher, waits for the rate budget included.
	// A [Service] gives each request a shorter deadline.
	PollTimeout = 10 * time.Minute
	maxBackoff  = 30 * time.Second
	// slowRead is the length from which a read of the runs might outlast a Manager's
	// deadline for Demand. Thousands of runs take minutes at 30 pages a minute.
	slowRead = 15 * time.Second
)

// Wake makes the watcher poll now, and often for a while. It does not block.
func (p *Provider) Wake() {
	p.mu.Lock()
	defer p.mu.Unlock()
	close(p.woken)
	p.woken = make(chan struct{})
}

// watcher is a call of Watch that has not returned. Provider.mu guards it.
type watcher struct {
	report func(runner.ProviderNews)
	// problem is that of the latest poll. News without it would clear it.
	problem error
}

// Watch implements [runner.ProviderWatcher] by polling.
func (p *Provider) Watch(ctx context.Context, req runner.WatchRequest, report func(runner.ProviderNews)) error {
	w := &watcher{report: report}
	p.mu.Lock()
	p.watchers[req.Owner] = w
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.watchers[req.Owner] == w {
			delete(p.watchers, req.Owner)
		}
	}()

	var briskUntil time.Time
	pauses := retry.New(p.config.BusyInterval, maxBackoff)
	maxAge := p.config.BusyInterval
	for {
		p.mu.Lock()
		woken := p.woken
		p.mu.Unlock()

		news, readAt := p.poll(ctx, req.Owner, maxAge)
		if ctx.Err() != nil {
			return nil
		}
		p.mu.Lock()
		w.problem = news.Problem
		p.mu.Unlock()
		report(news)
		p.reportOutcomes(ctx, req.Owner, news, report)
		p.settlePast(ctx, req.Owner)

		maxAge = p.config.IdleInterval
		if time.Now().Before(briskUntil) || p.hasAgents(req.Owner) || p.awaitsOffer() || news.Demand != nil && news.Demand.Waiting > 0 {
			maxAge = p.config.BusyInterval
		}
		// Counted from the read, so that the pools which share it also share the next.
		wait := time.Until(readAt.Add(maxAge))
		if news.Demand == nil {
			wait = pauses.Next()
			if limited, ok := errors.AsType[*runner.Error](news.Problem); ok && !limited.RetryAt.IsZero() {
				wait = max(time.Until(limited.RetryAt), p.config.BusyInterval)
			}
		} else {
			pauses.Reset()
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(wait):
		case <-woken:
			maxAge, briskUntil = 0, time.Now().Add(wakeSpell)
		}
	}
}

// poll makes one round, and returns its news and the time at which the runs were read.
func (p *Provider) poll(ctx context.Context, owner runner.Owner, maxAge time.Duration) (runner.ProviderNews, time.Time) {
	ctx, cancel := context.WithTimeout(ctx, PollTimeout)
	defer cancel()
	var news runner.ProviderNews
	queue, queueErr := p.config.Service.Queue(ctx, maxAge)
	if news.Problem = queueErr; queueErr == nil {
		p.learn(queue)
	}
	p.mu.Lock()
	p.demandMaxAge = 0
	if took := time.Since(queue.At); queueErr == nil && took > slowRead && took > maxAge {
		p.demandMaxAge = 3 * took
	}
	p.mu.Unlock()

	var agents []Agent
	if queue.Waiting+queue.Running > 0 || p.hasAgents(owner) {
		var err error
		if agents, _, err = p.agents.Get(ctx, 0, p.readAgents); err != nil {
			news.Problem = err
			return news, queue.At
		}
		news.Registrations = p.registrations(owner, agents, nil)
	}
	if queueErr == nil {
		demand := p.demand(owner, queue, agents)
		demand.Credential, news.Problem = p.credential(ctx, owner, p.hasAgents(owner))
		news.Demand = &demand
	}
	return news, queue.At
}
