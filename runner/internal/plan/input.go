package plan

import "github.com/runnerkit/runnerkit/scaling"

// Input is something that has happened. The types in this file are all there are.
type Input interface{ isInput() }

// What the pool's user wants.
type (
	// Configured gives the pool's settings. It is the first input.
	Configured struct{ Settings Settings }
	// Directed gives the pool's mode.
	Directed struct{ Mode Mode }
	// Ordered has one runner drained, or aborted.
	Ordered struct {
		Runner string
		Abort  bool
	}
	// Scaled is the scaler's answer to the latest [Pool.Survey].
	Scaled struct {
		Decision scaling.Decision
		Fault    *Fault
	}
)

// What witnesses say unasked. It may be late, repeated or wrong.
type (
	// ProviderNews is a report of the provider's watch.
	ProviderNews struct {
		Demand        *Demand
		Registrations []Registration
		Outcomes      []Outcome
		// Poll says that news may have been missed.
		Poll    bool
		Problem *Fault
	}
	// BackendNews is a report of a backend's watch.
	BackendNews struct {
		Backend   string
		Instances []Instance
		Poll      bool
	}
	// ProviderWatched says that the provider's watch has failed or, with no Fault, that it works.
	ProviderWatched struct{ Fault *Fault }
	// BackendWatched says the same of a backend's.
	BackendWatched struct {
		Backend string
		Fault   *Fault
	}
	// Heard is what a runner's output has shown since [Listen].
	Heard struct {
		Runner    string
		Testimony Testimony
	}
)

// Reply is what the results of all actions have in common.
type Reply struct {
	Op Op
	// Runner, Backend and Seq are those of the action.
	Runner, Backend string
	Seq             uint64
	Fault           *Fault
}

// The results of actions. One that has nothing more to say is a bare [Reply].
type (
	// DemandRead answers [ReadDemand].
	DemandRead struct {
		Reply
		Demand Demand
	}
	// RegistrationsListed answers [ListRegistrations].
	RegistrationsListed struct {
		Reply
		Registrations []Registration
	}
	// InstancesListed answers [ListInstances].
	InstancesListed struct {
		Reply
		Instances []Instance
	}
	// Registered comes in the middle of a [Launch], just before the start.
	Registered struct {
		Runner string
		Labels Labels
	}
	// Launched answers [Launch].
	Launched struct {
		Reply
		// Instance has no phase if it is unknown whether the start took effect.
		Instance Instance
		// Withdrawn says that the bound job no longer needs a runner.
		Withdrawn bool
	}
	// Inspected answers [Inspect] and [AskProvider]. With a Fault it may be partial.
	Inspected struct {
		Reply
		// Instance has no name if nothing of it was found. Its backend is then unknown.
		Instance     Instance
		Registration Registration
		// Testimony is nil if the output was not read.
		Testimony *Testimony
		// Outcome is the service's own word on the runner's job.
		Outcome *Outcome
	}
	// Retired answers [Retire].
	Retired struct {
		Reply
		Answer Answer
	}
	// Examined answers [Examine] and [Conclude].
	Examined struct {
		Reply
		Instance Instance
		Verdict  Verdict
	}
)

// Answer is a provider's answer to [Retire]. It converts from its namesake.
type Answer int

// The answers. Zero is none.
const (
	AnswerRemoved Answer = iota + 1
	AnswerBusy
	AnswerStopFirst
)

func (Configured) isInput()      {}
func (Directed) isInput()        {}
func (Ordered) isInput()         {}
func (Scaled) isInput()          {}
func (ProviderNews) isInput()    {}
func (BackendNews) isInput()     {}
func (ProviderWatched) isInput() {}
func (BackendWatched) isInput()  {}
func (Heard) isInput()           {}
func (Registered) isInput()      {}
func (Reply) isInput()           {}
