package runner

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/runnerkit/runnerkit/internal/retry"
)

const (
	// hookTimeout bounds each hook, and the gathering of evidence.
	hookTimeout = 30 * time.Second
	// abandonAfter is how long a hook may take to return once its context has ended.
	abandonAfter = time.Second
	// firstRetry is the wait before a failed call is first repeated.
	firstRetry = 500 * time.Millisecond
)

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

// errAbandoned means that a hook may still be running.
var errAbandoned = errors.New("it ignores its context, and was abandoned")

// callHook is [within] for code that may not heed its context. It stops waiting soon after that ends.
func callHook[T any](ctx context.Context, timeout time.Duration, what string, f func(context.Context) (T, error)) (result T, err error) {
	type answer struct {
		result T
		err    error
	}
	err = within(ctx, timeout, what, func(ctx context.Context) error {
		answered := make(chan answer, 1)
		go func() {
			var a answer
			a.err = guard(what, func() (err error) {
				a.result, err = f(ctx)
				return err
			})
			answered <- a
		}()
		var a answer
		select {
		case a = <-answered:
		case <-ctx.Done():
			select {
			case a = <-answered:
			case <-time.After(abandonAfter):
				a.err = fmt.Errorf("%w: %w", errAbandoned, ctx.Err())
			}
		}
		result = a.result
		return a.err
	})
	return result, err
}

// runHook is [callHook] for a hook with no result.
func runHook(ctx context.Context, timeout time.Duration, what string, f func(context.Context) error) error {
	_, err := callHook(ctx, timeout, what, func(ctx context.Context) (struct{}, error) { return struct{}{}, f(ctx) })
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
	for _, kind := range []error{ErrRateLimited, ErrUnauthorized, ErrNotFound, ErrNoCapacity, ErrInvalid, errAbandoned} {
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

// tryThrice calls f up to three times, while its error is temporary, and returns the last error.
func tryThrice(ctx context.Context, f func() error) error {
	err := f()
	if err == nil {
		return nil
	}
	waits := retry.New(firstRetry, time.Minute)
	for tries := 1; err != nil && tries < 3 && isTemporary(err) && waits.Sleep(ctx); tries++ {
		err = f()
	}
	return err
}
