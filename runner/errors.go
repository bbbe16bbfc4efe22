package runner

import (
	"errors"
	"time"

	"github.com/runnerkit/runnerkit/internal/fields"
)

// The kinds of error, one for each thing that a caller would do differently.
// Test for them with [errors.Is]. An error of no kind is treated as temporary.
var (
	// ErrTemporary means that the call may work if repeated, and may have taken effect.
	ErrTemporary = errors.New("temporary failure")
	// ErrRateLimited means that such a call will not work until [Error.RetryAt].
	ErrRateLimited = errors.New("rate limited")
	// ErrUnauthorized means that a credential was refused or lacks a right.
	ErrUnauthorized = errors.New("unauthorized")
	// ErrNotFound means that the thing is certain not to exist.
	ErrNotFound = errors.New("not found")
	// ErrBusy means that the thing is in use.
	ErrBusy = errors.New("busy")
	// ErrNoCapacity means that a quota, a disk or a queue is full for now.
	ErrNoCapacity = errors.New("no capacity")
	// ErrInvalid means that the call cannot work until a setting is changed.
	ErrInvalid = fields.ErrInvalid
)

// Why a Manager does not act.
var (
	// ErrStandby means that another Manager of this name has the lead.
	ErrStandby = errors.New("this manager is on standby")
	// ErrStopped means that the Manager, or the pool, has stopped.
	ErrStopped = errors.New("stopped")
)

// ErrOutputDropped means that a part of a runner's output was lost before it was read.
var ErrOutputDropped = errors.New("a part of the output was dropped")

// FieldError is one mistake in a config: Field is its path, such as
// "Pools[1].Max", and Problem says how to mend it. Constructors join all that
// they find with [errors.Join]. Its kind is [ErrInvalid].
type FieldError = fields.Error

// Error is how a provider or a backend explains a failed call. The Manager
// retries by Kind and shows the rest in a [Diagnosis].
type Error struct {
	// Kind is one of the kinds of error, such as [ErrRateLimited].
	Kind error
	// Cause is optional: each kind implies one.
	Cause Cause
	// Hint is the next step for a person. It is optional: each cause implies one.
	Hint string
	// RetryAt, if not zero, is the earliest time at which a retry can work.
	RetryAt time.Time
	// Err says what failed, in the service's own words where there are any.
	Err error
}

// Error returns the text of Err, or else of Kind.
func (e *Error) Error() string {
	if e.Err == nil && e.Kind != nil {
		return e.Kind.Error()
	}
	if e.Err == nil {
		return string(e.Cause)
	}
	return e.Err.Error()
}

// Is reports whether target is e's kind.
func (e *Error) Is(target error) bool { return target == e.Kind }

// Unwrap returns Err.
func (e *Error) Unwrap() error { return e.Err }
