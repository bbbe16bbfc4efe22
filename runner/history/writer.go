package history

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/runnerkit/runnerkit/internal/retry"
)

const (
	// backlogLimit bounds the runners and sightings that wait in memory. A job on its own runner makes four.
	backlogLimit = 200_000
	// batchSize is the most runners in one transaction.
	batchSize = 200
	// breather lets reports gather between two transactions.
	breather = 10 * time.Millisecond

	writeTimeout   = 30 * time.Second
	closePatience  = 5 * time.Second
	longestRetry   = 10 * time.Second
	censusInterval = 30 * time.Second
	expiryInterval = time.Hour
)

// writer is the goroutine that takes reports to the database, and keeps them until they are there.
type writer struct {
	store  *store
	config Config
	woken  chan struct{}
	done   chan struct{}
	cancel context.CancelFunc

	// mu guards the rest. It is never held across I/O.
	mu sync.Mutex
	// queue is oldest first. Its reports can take in later news, by runner, until a write begins on them.
	queue  []*report
	open   map[string]*report
	size   int
	gap    Gap
	census *census
	// added and written count reports. progress is closed at each change of written or err.
	added, written int
	progress       chan struct{}
	err            error
}

func startWriter(s *store, config Config) *writer {
	ctx, cancel := context.WithCancel(context.Background())
	w := &writer{
		store: s, config: config, woken: make(chan struct{}, 1), done: make(chan struct{}), cancel: cancel,
		open: map[string]*report{}, progress: make(chan struct{}),
	}
	go w.run(ctx)
	return w
}

func (w *writer) wake() {
	select {
	case w.woken <- struct{}{}:
	default:
	}
}

func (w *writer) add(news report) {
	w.mu.Lock()
	defer w.mu.Unlock()
	defer w.wake()
	switch waiting := w.open[news.runner.Name]; {
	case w.size >= backlogLimit && (waiting == nil || len(news.jobs) > 0):
		w.widenGap(news.time, news.time)
	case waiting != nil:
		waiting.runner.merge(&news.runner)
		waiting.jobs, w.size = append(waiting.jobs, news.jobs...), w.size+len(news.jobs)
	default:
		w.queue, w.open[news.runner.Name] = append(w.queue, &news), &news
		w.size, w.added = w.size+1+len(news.jobs), w.added+1
	}
}

func (w *writer) noteGap(from, to time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	defer w.wake()
	w.widenGap(stamp(from), stamp(to))
}

func (w *writer) widenGap(from, to time.Time) {
	if w.gap.From = earliestKnown(w.gap.From, from); to.After(w.gap.To) {
		w.gap.To = to
	}
}

func (w *writer) offer(c *census) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.census = c
}

func (w *writer) failure() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err
}

// await returns once all that was added is written, or at once while the database fails.
func (w *writer) await(ctx context.Context) { w.awaitWritten(ctx, false) }

func (w *writer) awaitWritten(ctx context.Context, despiteFailure bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for wanted := w.added; w.written < wanted && (w.err == nil || despiteFailure); {
		progress := w.progress
		w.mu.Unlock()
		select {
		case <-progress:
		case <-ctx.Done():
			wanted = 0
		case <-w.done:
			wanted = 0
		}
		w.mu.Lock()
	}
}

func (w *writer) close() {
	ctx, cancel := context.WithTimeout(context.Background(), closePatience)
	defer cancel()
	w.awaitWritten(ctx, true)
	w.cancel()
	<-w.done
}

func (w *writer) run(ctx context.Context) {
	defer close(w.done)
	defer w.logUnwritten()
	ticker := time.NewTicker(censusInterval)
	defer ticker.Stop()
	var expireAt time.Time
	for waits := retry.New(100*time.Millisecond, longestRetry); ; {
		more, err := w.pass(ctx, &expireAt)
		if ctx.Err() != nil {
			return
		}
		if w.noteResult(err); err != nil {
			waits.Sleep(ctx)
			continue
		}
		if waits.Reset(); more {
			continue
		}
		time.Sleep(breather)
		select {
		case <-ctx.Done():
		case <-w.woken:
		case <-ticker.C:
		}
	}
}

// pass does a bounded piece of each kind of work, and reports whether more is left.
func (w *writer) pass(ctx context.Context, expireAt *time.Time) (more bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if err := w.store.prepare(ctx); err != nil {
		return false, err
	}
	batch, gap, census := w.take()
	if len(batch) > 0 || !gap.From.IsZero() {
		if err := w.store.write(ctx, batch, gap); err != nil {
			return false, err
		}
		more = w.acknowledge(batch, gap)
	}
	if census != nil {
		if err := w.store.closeMissing(ctx, census); err != nil {
			return false, err
		}
	}
	if now := time.Now(); !now.Before(*expireAt) {
		left, err := w.store.expire(ctx, now.Add(-w.config.Keep))
		if err != nil || left {
			return true, err
		}
		*expireAt = now.Add(expiryInterval)
	}
	return more, nil
}

// take returns what is to be written next, which stays queued until it is acknowledged.
// A census is taken only with the last of the reports, which may tell how its missing runners ended.
func (w *writer) take() (batch []*report, gap Gap, c *census) {
	w.mu.Lock()
	defer w.mu.Unlock()
	batch = slices.Clone(w.queue[:min(len(w.queue), batchSize)])
	for _, news := range batch {
		if w.open[news.runner.Name] == news {
			delete(w.open, news.runner.Name)
		}
	}
	if len(batch) == len(w.queue) {
		c, w.census = w.census, nil
	}
	return batch, w.gap, c
}

func (w *writer) acknowledge(batch []*report, gap Gap) (more bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, news := range batch {
		w.size -= 1 + len(news.jobs)
	}
	clear(w.queue[:len(batch)])
	if w.queue, w.written = w.queue[len(batch):], w.written+len(batch); w.gap == gap {
		w.gap = Gap{}
	}
	return len(w.queue) >= batchSize
}

func (w *writer) noteResult(err error) {
	w.mu.Lock()
	was := w.err
	w.err = err
	close(w.progress)
	if w.progress = make(chan struct{}); len(w.queue) > 0 {
		w.wake()
	}
	w.mu.Unlock()
	if err != nil && was == nil {
		w.config.Logger.Warn("history cannot be written: jobs still run, and their records wait in memory", "error", err)
	} else if err == nil && was != nil {
		w.config.Logger.Info("history is written again")
	}
}

func (w *writer) logUnwritten() {
	w.mu.Lock()
	lost, err := len(w.queue), w.err
	w.mu.Unlock()
	if lost > 0 {
		w.config.Logger.Error("history stopped with records unwritten", "runners", lost, "error", err)
	}
}
