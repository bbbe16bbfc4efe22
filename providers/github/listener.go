package github

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/internal/retry"
	"github.com/runnerkit/runnerkit/internal/timers"
	"github.com/runnerkit/runnerkit/runner"
)

const (
	firstRetryDelay = 500 * time.Millisecond
	maxRetryDelay   = 30 * time.Second
	// reopenAfter is the number of failures in a row after which a session is given up.
	reopenAfter = 5
	// heldLongEnough is how long a poll must be held to show that the queue works again.
	heldLongEnough = 5 * time.Second
	// minEmptyPoll keeps a server that holds no poll, or repeats a message, from causing a tight loop.
	minEmptyPoll = 200 * time.Millisecond
)

// listener holds a scale set's session for one call of Watch.
type listener struct {
	set        *scaleSet
	owner      runner.Owner
	report     func(runner.ProviderNews)
	capacities <-chan int
	capacity   int

	// stale is a session that was given up, and may still block the next.
	session, stale *session
	retry          *retry.Backoff
	failures       int
	// problem is the failure that is being shown.
	problem error

	// offers are the requests of jobs on offer, oldest first, for which there was no room yet.
	offers []int64
	// listsOffers says that GitHub has shown this session its list of offers.
	listsOffers bool
	// taken counts the set's jobs, with those won since the last totals.
	taken int
}

// Watch implements [runner.ProviderWatcher]. It rides out failures itself,
// because to give up the session for each would risk a conflict with the next.
func (s *scaleSet) Watch(ctx context.Context, req runner.WatchRequest, report func(runner.ProviderNews)) error {
	l := &listener{set: s, owner: req.Owner, report: report, capacities: req.Capacity, retry: retry.New(firstRetryDelay, maxRetryDelay)}
	select {
	case l.capacity = <-l.capacities:
		s.queue.serve(ctx, l)
	case <-ctx.Done():
	}
	return nil
}

// listen holds a session until ctx ends.
func (l *listener) listen(ctx context.Context) {
	l.set.setCapacity(l.capacity)
	defer func() {
		l.set.setCapacity(-1)
		l.giveUpSession()
		l.closeStale(ctx)
		l.failures, l.problem = 0, nil
		l.retry.Reset()
	}()
	for ctx.Err() == nil {
		if err := l.step(ctx); err != nil && ctx.Err() == nil {
			l.rideOut(ctx, err)
		}
	}
}

func (l *listener) resize(capacity int, open bool) {
	if !open {
		l.capacities = nil
		return
	}
	l.capacity = capacity
	l.set.setCapacity(capacity)
}

func (l *listener) step(ctx context.Context) error {
	select {
	case capacity, open := <-l.capacities:
		l.resize(capacity, open)
	default:
	}
	if set, known := l.set.remote.Last(); known && l.session != nil && l.session.setID != set.ID {
		l.giveUpSession()
	}
	if l.session == nil {
		if err := l.open(ctx); err != nil {
			return err
		}
	}
	limit := l.set.limit(l.owner)
	if err := l.acquire(ctx, limit); err != nil {
		return err
	}
	m, err := l.poll(ctx, limit)
	if err != nil {
		return err
	}
	if m == nil {
		if l.set.limit(l.owner) == limit {
			l.recoverOffers(ctx, limit)
		}
		return nil
	}
	// Acknowledged last, a message may come twice but is never lost.
	l.handle(*m)
	if err := l.secureOffers(ctx, l.set.limit(l.owner)); err != nil {
		return err
	}
	if err := l.session.acknowledge(ctx, m.id); err != nil {
		return err
	}
	if m.contradicted() {
		return broken(errors.New("GitHub's message queue assigned a job, but counts none"))
	}
	l.recovered()
	return nil
}

func (l *listener) rideOut(ctx context.Context, err error) {
	l.failures++
	status := statusOf(err)
	if errors.Is(err, errBrokenSession) || status/100 == 4 || l.failures%reopenAfter == 0 && !errors.Is(err, runner.ErrRateLimited) {
		l.giveUpSession()
	}
	// One dropped poll is routine.
	if l.failures > 1 || !errors.Is(err, runner.ErrTemporary) {
		l.problem = err
		l.report(runner.ProviderNews{Problem: err})
	}
	delay := l.retry.Next()
	if failure, ok := errors.AsType[*runner.Error](err); ok {
		delay = max(delay, time.Until(failure.RetryAt))
	}
	l.set.client.logger.DebugContext(ctx, "the scale set's listener will retry", "name", l.set.name, "in", delay, "error", err)
	timers.Sleep(ctx, delay)
}

func (l *listener) recovered() {
	if l.failures > 0 {
		l.failures, l.problem = 0, nil
		l.retry.Reset()
		l.report(runner.ProviderNews{})
	}
}

func (l *listener) giveUpSession() {
	if l.session != nil {
		l.session, l.stale = nil, l.session
	}
}

func (l *listener) closeStale(ctx context.Context) {
	if l.stale == nil {
		return
	}
	if err := l.stale.close(ctx); err != nil {
		l.set.client.logger.WarnContext(ctx, "the scale set's session could not be closed", "name", l.set.name, "error", err)
		return
	}
	l.stale = nil
}

func (l *listener) open(ctx context.Context) error {
	l.closeStale(ctx)
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := l.set.withID(ctx, func(id int64) (err error) {
		l.session, err = openSession(ctx, l.set.client.service, id, l.owner)
		return err
	})
	if err != nil {
		return err
	}
	l.stale, l.offers, l.listsOffers = nil, nil, false
	totals := l.session.remote.Statistics
	if totals != nil {
		l.believe(*totals)
	}
	// Neither of these is needed to serve jobs.
	if err := errors.Join(l.set.learnBusy(ctx), l.set.updateLabels(ctx)); err != nil {
		l.set.client.logger.WarnContext(ctx, "the scale set could not be brought up to date", "name", l.set.name, "error", err)
	}
	if totals == nil {
		l.report(runner.ProviderNews{Look: true})
		return nil
	}
	if totals.Available > 0 {
		// An earlier listener may have left offers that it had no room for. After a
		// failure, recoverOffers tries again.
		_ = l.findOffers(ctx)
	}
	l.report(runner.ProviderNews{Demand: new(l.set.demand(l.owner))})
	return nil
}

func (l *listener) believe(totals statistics) {
	l.set.push(totals)
	l.taken = totals.Assigned
}

// poll returns nil if no message came. GitHub learns the limit only as a poll
// begins, so a change ends the one in flight.
func (l *listener) poll(ctx context.Context, limit int) (*message, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var (
		m   *message
		err error
	)
	done := make(chan struct{})
	go func() {
		defer close(done)
		began := time.Now()
		if m, err = l.session.poll(ctx, limit); err == nil && (m == nil || m.id == l.session.cursor) {
			timers.Sleep(ctx, minEmptyPoll-time.Since(began))
		}
	}()

	held := time.After(heldLongEnough)
	for l.set.limit(l.owner) == limit {
		select {
		case <-held:
			l.recovered()
		case capacity, open := <-l.capacities:
			l.resize(capacity, open)
		case <-l.set.recounts:
			l.report(runner.ProviderNews{Demand: new(l.set.demand(l.owner)), Problem: l.problem})
		case <-done:
			if m == nil && err == nil {
				l.recovered()
			}
			return m, err
		}
	}
	cancel()
	<-done
	return m, nil
}

func (l *listener) handle(m message) {
	for _, it := range m.items {
		l.set.noteItem(it)
		l.offers = slices.DeleteFunc(l.offers, func(id int64) bool { return id == it.RunnerRequestID })
		if it.MessageType == jobAvailable {
			l.offers = append(l.offers, it.RunnerRequestID)
		}
	}
	l.set.queue.forward(m)
	news := l.newsIn(m)
	if m.totals != nil && !m.contradicted() {
		l.believe(*m.totals)
		news.Demand = new(l.set.demand(l.owner))
	}
	news.Look = m.damaged || news.Demand == nil
	l.report(news)
}

// newsIn returns the starts and ends of jobs on the pool's runners.
func (l *listener) newsIn(m message) (news runner.ProviderNews) {
	c := l.set.client
	for _, it := range m.items {
		switch {
		case !l.owner.Owns(it.RunnerName):
		case it.MessageType == jobStarted:
			c.cache.started(it.RunnerName, it.job(c.scope), &news)
		case it.MessageType == jobCompleted:
			c.cache.finished(it.RunnerName, it.job(c.scope), it.Result, &news)
		}
	}
	return news
}
