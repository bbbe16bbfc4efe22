package agentpool

import (
	"context"
	"slices"
	"sync"
	"time"
)

// Shared lets concurrent callers share the reads of one list, so that the calls
// made to a service do not grow with the number of agents or pools.
type Shared[T any] struct {
	pace func(ctx context.Context) error
	read func(ctx context.Context) (T, error)

	mu      sync.Mutex
	callers []*caller
	reader  *caller
	changed chan struct{} // closed and replaced when a caller leaves and none reads
	begun   int           // reads begun
	number  int           // which of them gave value
	value   T
	at      time.Time
}

// caller is a Get under way. Its deadline is zero if it has none.
type caller struct{ deadline time.Time }

func (c *caller) outlasts(other *caller) bool {
	return !other.deadline.IsZero() && (c.deadline.IsZero() || c.deadline.After(other.deadline))
}

// NewShared returns a Shared that makes one read at a time. pace, if not nil,
// waits before each; callers that arrive meanwhile share that read.
func NewShared[T any](pace func(context.Context) error, read func(context.Context) (T, error)) *Shared[T] {
	return &Shared[T]{pace: pace, read: read, changed: make(chan struct{})}
}

// Get returns the value of a read that began less than maxAge ago, or after
// this call, and the time at which it began. The caller must not change it.
//
// The caller with the most time left makes the read. In order of arrival, a long
// line would leave each too little to finish one.
func (s *Shared[T]) Get(ctx context.Context, maxAge time.Duration) (T, time.Time, error) {
	var none T
	me := &caller{}
	me.deadline, _ = ctx.Deadline()
	before := s.join(me)
	defer s.leave(me)
	for {
		s.mu.Lock()
		value, at, changed := s.value, s.at, s.changed
		fresh := s.number > before || time.Since(at) < maxAge
		if !fresh && s.reader == nil && !slices.ContainsFunc(s.callers, func(c *caller) bool { return c.outlasts(me) }) {
			s.reader = me
		}
		reads := s.reader == me
		s.mu.Unlock()
		switch {
		case fresh:
			return value, at, nil
		case reads:
			return s.readAnew(ctx)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return none, time.Time{}, ctx.Err()
		}
	}
}

func (s *Shared[T]) join(c *caller) (begun int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.callers = append(s.callers, c)
	return s.begun
}

func (s *Shared[T]) leave(c *caller) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.callers = slices.DeleteFunc(s.callers, func(other *caller) bool { return other == c })
	if s.reader == c || s.reader == nil {
		close(s.changed)
		s.reader, s.changed = nil, make(chan struct{})
	}
}

func (s *Shared[T]) readAnew(ctx context.Context) (T, time.Time, error) {
	var none T
	if s.pace != nil {
		if err := s.pace(ctx); err != nil {
			return none, time.Time{}, err
		}
	}
	s.mu.Lock()
	s.begun++
	s.mu.Unlock()
	at := time.Now()
	value, err := s.read(ctx)
	if err != nil {
		return none, time.Time{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.value, s.at, s.number = value, at, s.begun
	return value, at, nil
}

// Last returns the value of the latest read that worked, without I/O.
func (s *Shared[T]) Last() T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.value
}
