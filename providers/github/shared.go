package github

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/runnerkit/runnerkit/runner"
)

const (
	// shareFor is how long a read that one pool made also serves the others.
	shareFor = 10 * time.Second
	// untilForgotten keeps a value until [shared.forget].
	untilForgotten = time.Duration(math.MaxInt64)
)

// shared lets pools share the reads of one thing, so that calls do not grow with
// their number. The zero value is ready for use.
type shared[T any] struct {
	mu   sync.Mutex
	last *reading[T]
}

type reading[T any] struct {
	done   chan struct{}
	served map[runner.Owner]bool
	ended  time.Time
	value  T
	err    error
	// abandoned says that the caller gave up, so that err means nothing to others.
	abandoned bool
}

// get joins a read that is under way, or returns one that is younger than keep.
// With a keep of zero, it returns a recent one that owner has not had yet.
// Otherwise it calls read.
func (s *shared[T]) get(ctx context.Context, owner runner.Owner, keep time.Duration, read func(context.Context) (T, error)) (T, error) {
	for {
		r, mine := s.join(owner, keep)
		if mine {
			return s.run(ctx, r, read)
		}
		select {
		case <-r.done:
			if !r.abandoned {
				return r.value, r.err
			}
		case <-ctx.Done():
			var none T
			return none, ctx.Err()
		}
	}
}

func (s *shared[T]) join(owner runner.Owner, keep time.Duration) (r *reading[T], mine bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if mine = s.last == nil || !s.last.serves(owner, keep); mine {
		s.last = &reading[T]{done: make(chan struct{}), served: map[runner.Owner]bool{}, abandoned: true}
	}
	if keep == 0 {
		s.last.served[owner] = true
	}
	return s.last, mine
}

func (r *reading[T]) serves(owner runner.Owner, keep time.Duration) bool {
	age := time.Since(r.ended)
	return r.ended.IsZero() || age < keep || keep == 0 && age < shareFor && !r.served[owner]
}

func (s *shared[T]) run(ctx context.Context, r *reading[T], read func(context.Context) (T, error)) (T, error) {
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		r.ended = time.Now()
		if r.abandoned || r.err != nil {
			s.last = nil
		}
		close(r.done)
	}()
	r.value, r.err = read(ctx)
	r.abandoned = r.err != nil && ctx.Err() != nil
	return r.value, r.err
}

// forget drops the last value if it is the one that proved wrong.
func (s *shared[T]) forget(wrong func(T) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.last != nil && !s.last.ended.IsZero() && wrong(s.last.value) {
		s.last = nil
	}
}

// peek returns the last value, if there is one, without I/O.
func (s *shared[T]) peek() (value T, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.last == nil || s.last.ended.IsZero() {
		return value, false
	}
	return s.last.value, true
}
