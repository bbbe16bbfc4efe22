package runner

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/runnerkit/runnerkit/internal/timers"
)

const (
	// hookTimeout bounds each hook, and the gathering of evidence.
	hookTimeout = 30 * time.Second
	// longestRetry caps the wait before a failed call is repeated.
	longestRetry = time.Minute
)

// service guards the calls to one provider or one backend.
type service struct {
	timeout time.Duration
	// limited is the latest refusal for rate. Nothing is sent until its time.
	limited atomic.Pointer[Error]
}

// do makes one call, with the service's deadline.
func (s *service) do(ctx context.Context, what string, f func(context.Context) error) error {
	return s.doWithin(ctx, s.timeout, what, f)
}

func (s *service) doWithin(ctx context.Context, timeout time.Duration, what string, f func(context.Context) error) error {
	if refusal := s.limited.Load(); refusal != nil && time.Now().Before(refusal.RetryAt) {
		return refusal
	}
	err := within(ctx, timeout, what, f)
	if until := retryAt(err); errors.Is(err, ErrRateLimited) && !until.IsZero() {
		d := Diagnose(err)
		refusal := &Error{
			Kind: ErrRateLimited, Cause: d.Cause, Hint: d.Hint, RetryAt: until,
			Err: fmt.Errorf("%w; calls resume at %s", err, until.UTC().Format(time.RFC3339)),
		}
		s.limited.Store(refusal)
		return refusal
	}
	return err
}

// ask is [service.do] for a call with a result.
func ask[T any](ctx context.Context, s *service, what string, f func(context.Context) (T, error)) (result T, err error) {
	err = s.do(ctx, what, func(ctx context.Context) (err error) {
		result, err = f(ctx)
		return err
	})
	return result, err
}

// within calls foreign code with a deadline, and not at all once ctx has ended.
func within(ctx context.Context, timeout time.Duration, what string, f func(context.Context) error) error {
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := guard(what, func() error { return f(ctx) })
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("%s: no answer in time: %w", what, err)
	}
	return err
}

// guard turns a panic in foreign code into an error.
func guard(what string, f func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &Diagnosis{Cause: CausePanic, Message: fmt.Sprintf("%s: panic: %v", what, value), Detail: string(debug.Stack())}
		}
	}()
	return f()
}

func isPanic(err error) bool {
	d, ok := errors.AsType[*Diagnosis](err)
	return ok && d.Cause == CausePanic
}

// isTemporary reports whether a call may work if repeated at once, and may have taken effect.
func isTemporary(err error) bool {
	for _, kind := range []error{ErrRateLimited, ErrUnauthorized, ErrNotFound, ErrNoCapacity, ErrInvalid} {
		if errors.Is(err, kind) {
			return false
		}
	}
	return !isPanic(err)
}

// retryAt returns the time that err gives for a retry, or zero.
func retryAt(err error) time.Time {
	if explained, ok := errors.AsType[*Error](err); ok {
		return explained.RetryAt
	}
	return time.Time{}
}

func newBackOff(longest time.Duration) *backoff.ExponentialBackOff {
	return backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(min(500*time.Millisecond, longest)), backoff.WithMultiplier(2),
		backoff.WithRandomizationFactor(0.25), backoff.WithMaxInterval(longest), backoff.WithMaxElapsedTime(0))
}

// retryDelay returns a jittered wait that doubles with each failure.
func retryDelay(failures int, longest time.Duration) (delay time.Duration) {
	delays := newBackOff(longest)
	for range min(failures, 16) {
		delay = delays.NextBackOff()
	}
	return delay
}

// nextTry returns when to repeat a call that has failed so many times, last with err.
func nextTry(now time.Time, failures int, longest time.Duration, err error) time.Time {
	next := now.Add(retryDelay(failures, longest))
	if until := retryAt(err); until.After(next) {
		return until
	}
	return next
}

// persist calls f up to three times, while its error is temporary, and returns the last error.
func persist(ctx context.Context, f func() error) error {
	err := f()
	for tries := 1; err != nil && tries < 3 && isTemporary(err) && timers.Sleep(ctx, retryDelay(tries, longestRetry)); tries++ {
		err = f()
	}
	return err
}
