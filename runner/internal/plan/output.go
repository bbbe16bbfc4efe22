package plan

import "time"

// Output is what a planner has decided since it was last asked. Its events are
// to be reported before its actions are begun.
type Output struct {
	Events  []Event
	Actions []Action
}

// Op is a kind of action.
type Op int

// A runner's steps. It takes one at a time, and each is answered.
const (
	// Inspect looks the runner up at its backend and, if it runs, asks the witnesses that the action names.
	Inspect Op = iota
	// AskProvider looks up the registration of a runner whose exit nobody saw.
	AskProvider
	// Examine gathers the evidence of a failed job.
	Examine
	// Mark tells the backend whether the runner is busy.
	Mark
	Retire
	Stop
	StopAgain
	// Conclude gathers evidence, and has the runner's end judged.
	Conclude
	// Release gives the final record to a provider that follows its runners, and Finish to the pool's hook.
	Release
	Finish
	Remove
	// Launch registers and starts a new runner.
	Launch

	stepCount = iota
)

// The actions for a whole pool. Each is answered.
const (
	ReadDemand Op = iota + stepCount
	ListRegistrations
	ListInstances
	Sweep
)

// The actions that get no answer.
const (
	// CancelLaunch cuts the runner's launch off.
	CancelLaunch Op = iota + Sweep + 1
	// Follow shows the runner to a provider that follows its runners, until Unfollow.
	Follow
	Unfollow
	// Listen reads the runner's output as it comes, until StopListening.
	Listen
	StopListening
)

// String returns the op in lower-case words.
func (op Op) String() string {
	return [...]string{
		"inspect", "ask provider", "examine", "mark", "retire", "stop", "stop again", "conclude", "release", "finish", "remove", "launch",
		"read demand", "list registrations", "list instances", "sweep", "cancel launch", "follow", "unfollow", "listen", "stop listening",
	}[op]
}

// Action is something to do. Its Op says which fields are set.
type Action struct {
	Op  Op
	Seq uint64
	// Backend is the runner's, or the one to list.
	Backend string
	Runner  Runner

	// Ask names the witnesses for [Inspect].
	Ask Witnesses
	// Grace is how long after [Stop] the runner may live.
	Grace time.Duration
	// Outcome goes into the final record.
	Outcome *Outcome
	// Runners are those that [Sweep] must allow for. Final says that there will be none again.
	Runners []Runner
	Final   bool
}

// Reply returns the answer to a.
func (a *Action) Reply(fault *Fault) Reply {
	return Reply{Op: a.Op, Runner: a.Runner.Name, Backend: a.Backend, Seq: a.Seq, Fault: fault}
}

// Witnesses says whom to ask about a running runner.
type Witnesses struct {
	Registration, Output bool
	// Job asks the service alone, with no log to go by, whether the runner's job has ended.
	Job bool
}

// EventKind says what an [Event] is about.
type EventKind int

// The kinds of event.
const (
	// StateChanged means that Runner has entered its state, from Previous.
	StateChanged EventKind = iota
	// RunnerFailed means that Runner has ended badly, as Blame says.
	RunnerFailed
	JobStarted
	JobEnded
	// FinishFailed means that the pool's hook never took Runner's record, because of Fault.
	FinishFailed
	// LeftBehind means that Runner may have left its registration at the location in its labels.
	LeftBehind
	// Abandoned means that a pool that is discarded has left the registration named in Text at its provider.
	Abandoned
	// Forgotten means that the planner no longer has Runner.
	Forgotten
	// Proven means that a runner with the pool's present settings has come online.
	Proven
	// Emptied means that nothing is left on the removed backend in Text, which the settings may now leave out.
	Emptied
	// Resized means that the pool now wants Want runners, for the reason in Text.
	Resized
)

// Event is something for people to know. Its Kind says which fields are set.
type Event struct {
	Kind   EventKind
	Time   time.Time
	Runner Runner

	Previous State
	// Outcome holds the job of [JobStarted] and [RunnerFailed] too.
	Outcome Outcome
	Blame   Blame
	Fault   *Fault
	// AtStart says that the runner failed before it could work, and slows the next start.
	AtStart bool
	Want    int
	Text    string
}

// State is where a runner is in its life. It converts to its namesake.
type State string

// The states.
const (
	StateRegistering State = "registering"
	StateStarting    State = "starting"
	StateIdle        State = "idle"
	StateBusy        State = "busy"
	StateDraining    State = "draining"
	StateRemoving    State = "removing"
	StateFailed      State = "failed"
	StateGone        State = "gone"
)

// Runner is a copy of what the planner knows of a runner.
type Runner struct {
	Name string
	// Backend means nothing unless Placed is set.
	Backend string
	Placed  bool
	// Skipped says why it is on no earlier backend.
	Skipped []Skipped
	// RolledBack says that it is made with the last good settings, and CutOff that its backend is down.
	RolledBack, CutOff bool
	Labels             Labels
	Phase              Phase
	Presence           Presence
	// State is empty for a runner that is not shown.
	State  State
	Reason Reason
	Doubt  Doubt
	// StoppedAt is when it was signalled, and KillAt when the planner's patience ends.
	StoppedAt, KillAt time.Time
	// StartFault is why its launch failed.
	StartFault *Fault

	Adopted, Registered, WasOnline, WasBusy, Busy bool
	// Spent says that it has served its one job, and Orphan that no instance of it was ever seen.
	Spent, Orphan bool
	// Ended says that it is certain never to run again, and Doomed that it is being removed.
	Ended, Doomed, Removed bool
	// Killed says that no job of it is to be spared.
	Killed bool
	// Failed says that it has failed, and JobFailed that its latest job has.
	Failed, JobFailed bool
}
