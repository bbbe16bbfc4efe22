// Package shared lets concurrent callers share the reads of one thing, so that the
// calls made to a service do not grow with the number of runners or pools.
package shared

import (
	"context"
	"slices"
	"sync"
	"time"
)

// Forever is the maxAge of a value that serves until [Value.Forget].
const Forever = time.Duration(1<<63 - 1)

// Value holds the latest read of one thing, and makes one read at a time. The zero
// value is ready for use. Callers must not change what it returns.
type Value[T any] struct {
	// Pace, if not nil, waits before each read. Callers that arrive meanwhile share that read.
	Pace func(context.Context) error

	mu      sync.Mutex
	callers []*caller[T]
	reader  *caller[T]
	changed chan struct{} // closed when a caller leaves and none reads
	begun   int           // reads begun
	last    *result[T]    // of the latest read that worked
}

type result[T any] struct {
	value T
	err   error
	// number counts the reads begun, this one included, and at is when it began.
	number int
	at     time.Time
	seenBy map[string]bool
}

// caller is a call under way.
type caller[T any] struct {
	who     string
	maxAge  time.Duration
	arrived time.Time
	// before is the number of reads that had begun on arrival.
	before int
	// deadline is zero if there is none.
	deadline time.Time
	answer   *result[T]
}

// offer answers c with r, if r is fresh enough for it.
func (c *caller[T]) offer(r *result[T]) {
	if c.answer == nil && r != nil && (r.number > c.before || c.arrived.Sub(r.at) < c.maxAge && !r.seenBy[c.who]) {
		if c.answer = r; c.who != "" {
			r.seenBy[c.who] = true
		}
	}
}

func (c *caller[T]) outlasts(other *caller[T]) bool {
	return c.answer == nil && !other.deadline.IsZero() && (c.deadline.IsZero() || c.deadline.After(other.deadline))
}

// Get returns the value of a read that began less than maxAge before this call, or
// after it, and the time at which that read began. It calls read if there is none.
// A failure goes to all who waited for that read, unless its own caller had given up,
// and is not kept.
//
// The caller with the most time left makes the read. In order of arrival, a long
// line would leave each too little to finish one.
func (v *Value[T]) Get(ctx context.Context, maxAge time.Duration, read func(context.Context) (T, error)) (T, time.Time, error) {
	return v.GetUnseen(ctx, "", maxAge, read)
}

// GetUnseen is [Value.Get], but does not return a read that an earlier call gave to who.
// So each of several pollers sees news every time, and one read serves them all.
func (v *Value[T]) GetUnseen(ctx context.Context, who string, maxAge time.Duration, read func(context.Context) (T, error)) (T, time.Time, error) {
	var none T
	me := &caller[T]{who: who, maxAge: maxAge, arrived: time.Now()}
	me.deadline, _ = ctx.Deadline()
	v.join(me)
	defer v.leave(me)
	for {
		answer, reads, changed := v.next(me)
		switch {
		case answer != nil && answer.err != nil:
			return none, time.Time{}, answer.err
		case answer != nil:
			return answer.value, answer.at, nil
		case ctx.Err() != nil:
			return none, time.Time{}, ctx.Err()
		case reads:
			if err := v.read(ctx, read); err != nil {
				return none, time.Time{}, err
			}
		default:
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
	}
}

func (v *Value[T]) join(c *caller[T]) {
	v.mu.Lock()
	defer v.mu.Unlock()
	c.before = v.begun
	c.offer(v.last)
	v.callers = append(v.callers, c)
}

// next returns c's answer, or whether c is to read, or else what it waits for.
func (v *Value[T]) next(c *caller[T]) (answer *result[T], reads bool, changed <-chan struct{}) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if c.answer == nil && v.reader == nil && !slices.ContainsFunc(v.callers, func(other *caller[T]) bool { return other.outlasts(c) }) {
		v.reader = c
	}
	if v.changed == nil {
		v.changed = make(chan struct{})
	}
	return c.answer, v.reader == c, v.changed
}

func (v *Value[T]) leave(c *caller[T]) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.callers = slices.DeleteFunc(v.callers, func(other *caller[T]) bool { return other == c })
	if v.reader == c || v.reader == nil {
		if v.changed != nil {
			close(v.changed)
		}
		v.reader, v.changed = nil, nil
	}
}

// read makes a read and offers its result to every caller.
func (v *Value[T]) read(ctx context.Context, read func(context.Context) (T, error)) error {
	if v.Pace != nil {
		if err := v.Pace(ctx); err != nil {
			return err
		}
	}
	v.mu.Lock()
	v.begun++
	r := &result[T]{number: v.begun, at: time.Now(), seenBy: map[string]bool{}}
	v.mu.Unlock()
	if r.value, r.err = read(ctx); r.err != nil && ctx.Err() != nil {
		return r.err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if r.err == nil {
		v.last = r
	}
	for _, c := range v.callers {
		c.offer(r)
	}
	return r.err
}

// Last returns the value of the latest read that worked, if there is one, without I/O.
func (v *Value[T]) Last() (value T, ok bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.last == nil {
		return value, false
	}
	return v.last.value, true
}

// Forget drops the latest value if it is the one that proved wrong.
func (v *Value[T]) Forget(wrong func(T) bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.last != nil && wrong(v.last.value) {
		v.last = nil
	}
}
