package github

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/runnerkit/runnerkit/runner"
)

// handOverTime is how long one pool may take to close its session for the next.
const handOverTime = closeTimeout + 5*time.Second

// messageQueue is what a client's pools share of one scale set, as a renamed pool
// and its successor do. One at a time holds the session, and passes on the others' news.
type messageQueue struct {
	mu sync.Mutex
	// changed is closed and replaced at each change of holder or of a mode.
	changed  chan struct{}
	holder   *listener
	draining map[runner.Owner]bool
	watchers map[*listener]bool
}

func (q *messageQueue) update(change func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.watchers == nil {
		q.draining, q.watchers = map[runner.Owner]bool{}, map[*listener]bool{}
	}
	change()
	if q.changed != nil {
		close(q.changed)
		q.changed = nil
	}
}

// await reports whether done, which is called with the lock held, was true before ctx ended.
func (q *messageQueue) await(ctx context.Context, done func() bool) bool {
	for ctx.Err() == nil {
		q.mu.Lock()
		if q.changed == nil {
			q.changed = make(chan struct{})
		}
		ok, changed := done(), q.changed
		q.mu.Unlock()
		if ok {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return false
}

func (q *messageQueue) setMode(owner runner.Owner, mode runner.Mode) {
	q.update(func() {
		if delete(q.draining, owner); mode == runner.ModeDraining {
			q.draining[owner] = true
		}
	})
}

func (q *messageQueue) drains(owner runner.Owner) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.draining[owner]
}

// serve lets l listen whenever its pool does not drain and no other listens, until ctx ends.
// A pool that drains gives the session up, since its successor may be in another process.
func (q *messageQueue) serve(ctx context.Context, l *listener) {
	q.update(func() { q.watchers[l] = true })
	defer q.update(func() { delete(q.watchers, l) })
	for q.await(ctx, func() bool { return !q.draining[l.owner] }) {
		term, end := context.WithCancel(ctx)
		var watching sync.WaitGroup
		watching.Go(func() {
			defer end()
			q.await(term, func() bool { return q.draining[l.owner] })
		})
		if q.hold(term, l) {
			l.listen(term)
			q.update(func() { q.holder = nil })
		}
		watching.Wait()
		if ctx.Err() == nil {
			l.report(runner.ProviderNews{})
		}
	}
}

// hold makes l the holder, and names the pool that is in the way if that takes long.
func (q *messageQueue) hold(ctx context.Context, l *listener) bool {
	var other runner.Owner
	take := func() bool {
		if q.holder == nil {
			q.holder = l
		}
		other = q.holder.owner
		return q.holder == l
	}
	brief, cancel := context.WithTimeout(ctx, handOverTime)
	defer cancel()
	if held := q.await(brief, take); held || ctx.Err() != nil {
		return held
	}
	l.report(runner.ProviderNews{Problem: &runner.Error{
		Kind: runner.ErrBusy, Cause: causeSessionConflict,
		Hint: "One scale set serves one pool. Drain the other pool, or give this one a scale set of its own.",
		Err:  fmt.Errorf("the pool %q listens to the scale set %q", other.Pool, l.set.name),
	}})
	return q.await(ctx, take)
}

// forward gives the other pools the news of their runners in m.
func (q *messageQueue) forward(m message) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for l := range q.watchers {
		if l == q.holder {
			continue
		}
		if news := l.newsIn(m); len(news.Registrations)+len(news.Outcomes) > 0 {
			news.Look = true // Only the holder has the new totals.
			l.report(news)
		}
	}
}
