// Package scaling decides how many runners a pool should have. A [Scaler] is a
// pure function of a [Snapshot], and policies compose by wrapping one another.
package scaling

import (
	"fmt"
	"time"
)

// Scaler turns a snapshot of a pool into the size that the pool should have.
//
// A Scaler that also has a method Validate() error is checked with the config
// of its pool.
type Scaler interface {
	// Scale must not block or do I/O. It is called whenever the pool changes.
	Scale(Snapshot) Decision
}

// Func is a function that serves as a [Scaler].
type Func func(Snapshot) Decision

// Scale calls f.
func (f Func) Scale(s Snapshot) Decision { return f(s) }

// Snapshot is a pool at one moment.
type Snapshot struct {
	Time time.Time
	// Waiting counts the jobs that no runner has taken.
	Waiting int
	// Busy, Idle and Starting count the runners that can work.
	Busy, Idle, Starting int
	// Arrived counts the jobs that have come since the last snapshot.
	Arrived int
	// StartTime is how long the pool's runners have lately taken to come online, or zero if none has.
	StartTime time.Duration
	// Limited says that something kept the pool below the last decision, such as its Max or a budget.
	Limited bool
	// Previous is the decision that this pool's Scaler returned last, so that a
	// policy can have memory and stay pure. It is zero at first.
	Previous Decision
}

// Decision is the size that a pool should have, and why. A policy that wraps
// another should change the inner decision rather than build a new one.
type Decision struct {
	// Want counts all runners, busy ones included. The Manager keeps it between
	// the pool's Min and Max.
	Want int
	// Reason explains Want to a person.
	Reason string
	// Capped makes Want a ceiling: runners above it leave as soon as they are
	// free, without waiting for the idle timeout.
	Capped bool
	// Recheck, if not zero, is when the decision may change although the pool has not.
	Recheck time.Time

	// memory reaches [DelayDown] again through [Snapshot.Previous].
	memory *memory
	// model reaches [Forecast] in the same way.
	model *model
	// ceiling, if set, is a [Window.Max] that is in force although Want is below it.
	ceiling *int
}

// Demand wants one runner for each job, waiting or running. It is the default.
func Demand() Scaler {
	return Func(func(s Snapshot) Decision {
		return Decision{Want: s.Busy + s.Waiting, Reason: fmt.Sprintf("%d busy, %d waiting", s.Busy, s.Waiting)}
	})
}
