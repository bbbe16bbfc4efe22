package agentpool

import (
	"context"
	"sync"
	"time"
)

// Shared lets concurrent callers share the reads of one list, so that the calls
// made to a service do not grow with the number of agents or pools.
type Shared[T any] struct {
	pace func(ctx context.Context) error
	read func(ctx context.Context) (T, error)
	turn chan struct{}

	mu     sync.Mutex
	begun  int // reads begun
	number int // which of them gave value
	value  T
	at     time.Time
}

// NewShared returns a Shared that makes one read at a time. pace, if not nil,
// waits before each; callers that arrive meanwhile share that read.
func NewShared[T any](pace func(context.Context) error, read func(context.Context) (T, error)) *Shared[T] {
	return &Shared[T]{pace: pace, read: read, turn: make(chan struct{}, 1)}
}

// Get returns the value of a read that began less than maxAge ago, or after
// this call, and the time at which it began. The caller must not change it.
func (s *Shared[T]) Get(ctx context.Context, maxAge time.Duration) (T, time.Time, error) {
	var none T
	s.mu.Lock()
	value, at, before := s.value, s.at, s.begun
	s.mu.Unlock()
	if time.Since(at) < maxAge {
		return value, at, nil
	}

	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return none, time.Time{}, ctx.Err()
	}
	// Only the holder of the turn writes the fields, so it reads them unlocked.
	if s.number > before || time.Since(s.at) < maxAge {
		return s.value, s.at, nil
	}
	if s.pace != nil {
		if err := s.pace(ctx); err != nil {
			return none, time.Time{}, err
		}
	}
	s.mu.Lock()
	s.begun++
	s.mu.Unlock()
	at = time.Now()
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
