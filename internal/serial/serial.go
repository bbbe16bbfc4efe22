// Package serial runs functions in order, on a goroutine that is not the caller's.
package serial

import (
	"sync"
	"time"
)

// Queue has a goroutine only while it has work. The zero value is empty, and has no limit.
type Queue struct {
	// Limit, if positive, is the most functions that may wait.
	Limit int

	mu      sync.Mutex
	waiting []func()
	running bool
}

// Post adds f, and reports false if the queue is full. It never blocks.
func (q *Queue) Post(f func()) bool { return q.post(f, q.Limit) }

func (q *Queue) post(f func(), limit int) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if limit > 0 && len(q.waiting) >= limit {
		return false
	}
	q.waiting = append(q.waiting, f)
	if !q.running {
		q.running = true
		go q.run()
	}
	return true
}

func (q *Queue) run() {
	for f := q.next(); f != nil; f = q.next() {
		f()
	}
}

func (q *Queue) next() func() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.running = len(q.waiting) > 0; !q.running {
		q.waiting = nil
		return nil
	}
	f := q.waiting[0]
	q.waiting[0], q.waiting = nil, q.waiting[1:]
	return f
}

// Flush waits, for at most patience, until all that was posted before it has run.
func (q *Queue) Flush(patience time.Duration) {
	done := make(chan struct{})
	q.post(func() { close(done) }, 0)
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case <-done:
	case <-timer.C:
	}
}
