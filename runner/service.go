package runner

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// call is a kind of call to a provider or a backend.
type call int

const (
	callDemand call = iota
	callListRegistrations
	callLookUpRegistration
	callRegister
	callRetire
	callSweep
	callListInstances
	callLookUpInstance
	callStart
	callMark
	callStop
	callRemove
	callKinds
)

func (c call) String() string {
	return [...]string{
		"read the demand", "list the registrations", "look up the registration", "register the runner", "retire the runner", "sweep",
		"list the instances", "look up the instance", "start the runner", "mark the runner", "stop the runner", "remove the instance",
	}[c]
}

// service guards the calls to one provider or one backend.
type service struct {
	timeout time.Duration
	// limits holds the latest refusal for rate of each kind of call, which is not made again until its time.
	limits [callKinds]atomic.Pointer[Error]
	// hung counts the calls of each kind that have outlived their deadline by [stallLimit].
	hung [callKinds]atomic.Int32
}

// watch counts a call as hung if the function that it returns is not called in time.
func (s *service) watch(c call, timeout time.Duration) (returned func()) {
	timer := time.AfterFunc(timeout+stallLimit, func() { s.hung[c].Add(1) })
	return func() {
		if !timer.Stop() {
			s.hung[c].Add(-1)
		}
	}
}

// stall explains a call that ignores its context, or is nil. Such a call is not
// abandoned, since it could still take effect after the next.
func (s *service) stall() *Diagnosis {
	for c := range callKinds {
		if s.hung[c].Load() > 0 {
			return &Diagnosis{
				Cause: CauseHookFailed, Message: fmt.Sprintf("a call to %v has ignored its deadline", c),
				Hint: "Mend the provider or the backend, whose calls must return when their context ends, and restart.",
			}
		}
	}
	return nil
}

// refusal returns the rate limit that covers c now, or nil. One that has stopped both
// of a provider's regular reads is the credential's own, and covers every call.
func (s *service) refusal(c call) *Error {
	inForce := func(c call) *Error {
		if limit := s.limits[c].Load(); limit != nil && time.Now().Before(limit.RetryAt) {
			return limit
		}
		return nil
	}
	if limit := inForce(c); limit != nil || inForce(callDemand) == nil {
		return limit
	}
	return inForce(callListRegistrations)
}

// do makes one call, with the service's deadline.
func (s *service) do(ctx context.Context, c call, f func(context.Context) error) error {
	return s.doWithin(ctx, s.timeout, c, f)
}

func (s *service) doWithin(ctx context.Context, timeout time.Duration, c call, f func(context.Context) error) error {
	if refusal := s.refusal(c); refusal != nil {
		return refusal
	}
	defer s.watch(c, timeout)()
	err := within(ctx, timeout, c.String(), f)
	if until := retryAt(err); errors.Is(err, ErrRateLimited) && !until.IsZero() {
		d := Diagnose(err)
		refusal := &Error{
			Kind: ErrRateLimited, Cause: d.Cause, Hint: d.Hint, RetryAt: until,
			Err: fmt.Errorf("%w; calls resume at %s", err, until.UTC().Format(time.RFC3339)),
		}
		s.limits[c].Store(refusal)
		return refusal
	}
	return err
}

// ask is [service.do] for a call with a result.
func ask[T any](ctx context.Context, s *service, c call, f func(context.Context) (T, error)) (result T, err error) {
	err = s.do(ctx, c, func(ctx context.Context) (err error) {
		result, err = f(ctx)
		return err
	})
	return result, err
}
