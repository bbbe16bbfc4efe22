// Package fault spoils the calls of the fake Backend, in package runnertest, and
// of the fake Provider, in package fake. Each has an [Injector], which takes
// scripted faults and a hook, and counts calls.
package fault

import (
	"time"

	"github.com/runnerkit/runnerkit/runner"
)

// Op names a kind of call.
type Op string

// The methods of both a Backend and a Provider.
const (
	List   Op = "List"
	Lookup Op = "Lookup"
	Watch  Op = "Watch"
	Check  Op = "Check"
)

// The methods of a Backend.
const (
	Start    Op = "Start"
	Stop     Op = "Stop"
	Remove   Op = "Remove"
	Log      Op = "Log"
	MarkBusy Op = "MarkBusy"
)

// The methods of a Provider.
const (
	Demand   Op = "Demand"
	Register Op = "Register"
	Retire   Op = "Retire"
	Judge    Op = "Judge"
	Sweep    Op = "Sweep"
)

// What a fake does by itself.
const (
	// News is one report of a watcher. Drop loses it, Repeat repeats it, Delay lets
	// later news overtake it, and Err loses it and ends the watch.
	News Op = "News"
	// Connect is a runner's connection to its provider. Delay slows it, Hang keeps
	// the runner from ever connecting, and Err makes it print the error and exit 1.
	Connect Op = "Connect"
)

// Call is one call of a fake. Its Name is empty if it concerns a whole pool.
type Call struct {
	Op Op
	runner.Ref
}

// Fault is what goes wrong with one call. The zero value is nothing.
type Fault struct {
	// Delay holds the call up, unless its context ends first.
	Delay time.Duration
	// Hang holds the call up until its context ends.
	Hang bool
	// Err fails the call.
	Err error
	// After lets the call take effect before Delay, Hang and Err apply. Without it,
	// a call that fails has no effect.
	After bool

	// Stale makes a [List] answer as it would have this long ago, but at most 64
	// of the pool's changes ago.
	Stale time.Duration
	// Omit picks the names that a [List] leaves out. It must not call the fake.
	Omit func(name string) bool

	// Drop loses [News], or the signal of a [Stop], whose mark is still made.
	Drop bool
	// Repeat is how many more times [News] is reported.
	Repeat int
}

// Killer is what cut a job short.
type Killer string

// The killers that are a Manager's doing.
const (
	// ByRemove means that the runner's instance was removed.
	ByRemove Killer = "remove"
	// BySignal means that the runner got a signal that it could not ride out.
	BySignal Killer = "signal"
	// ByCredential means that Retire or Sweep deleted the runner's credential.
	ByCredential Killer = "credential"
)

// ByTest means that the test itself killed, evicted or cut off the runner.
const ByTest Killer = "test"
