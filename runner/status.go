package runner

import "time"

// Status is a Manager at one moment. Its JSON form is stable.
type Status struct {
	Name string    `json:"name"`
	Time time.Time `json:"time"`
	// Mode is pending, standby, active, draining or stopped.
	Mode Mode `json:"mode"`
	// Problem is why the [Elector] fails, if it does.
	Problem *Diagnosis   `json:"problem,omitempty"`
	Pools   []PoolStatus `json:"pools"`
	// DroppedLogLines counts those lost because the logger fell far behind.
	DroppedLogLines int64 `json:"droppedLogLines,omitempty"`
}

// Pool returns the status of the named pool, or a zero one if there is none.
func (s Status) Pool(name string) PoolStatus {
	for _, pool := range s.Pools {
		if pool.Name == name {
			return pool
		}
	}
	return PoolStatus{}
}

// Health sums up a pool.
type Health string

// The degrees of health.
const (
	// HealthOK means that the pool does what it was configured to do.
	HealthOK Health = "ok"
	// HealthDegraded means that something fails, but that jobs may still be served.
	HealthDegraded Health = "degraded"
	// HealthFailing means that something fails, and that the pool has no working runner.
	HealthFailing Health = "failing"
)

// Hold is what keeps a pool from starting the runners that its jobs need. Later releases may add values.
type Hold string

// The holds.
const (
	// HoldMode means that the pool is not active: see its Mode.
	HoldMode Hold = "mode"
	// HoldMax means that the pool, or each of its backends, is at its maximum.
	HoldMax Hold = "max"
	// HoldBudget means that a budget has no room for it.
	HoldBudget Hold = "budget"
	// HoldScaler means that its Scaler wants fewer runners than there are jobs, as a schedule may.
	HoldScaler Hold = "scaler"
	// HoldFault means that something fails: see its Health and Problem.
	HoldFault Hold = "fault"
)

// PoolStatus is a pool at one moment.
type PoolStatus struct {
	Name string `json:"name"`
	// Provider and Backend are their kinds. Of several backends, Backend is the first.
	Provider string `json:"provider"`
	Backend  string `json:"backend"`
	// Backends is set for a pool that has a list of them.
	Backends []BackendStatus `json:"backends,omitempty"`
	Mode     Mode            `json:"mode"`
	Health   Health          `json:"health"`
	// Reason says in words what the pool is doing, and what holds it back.
	Reason string `json:"reason"`
	// Hold is what holds the pool back, for programs. It is empty if nothing does.
	Hold Hold `json:"hold,omitempty"`
	// Hint is the next step, if something holds the pool back.
	Hint string `json:"hint,omitempty"`
	// Problem is a fault of the pool itself, such as a refused credential.
	Problem *Diagnosis `json:"problem,omitempty"`
	// Waiting counts the jobs that no runner has taken.
	Waiting int `json:"waiting"`
	// Queue names the first 1,000 of those, where the provider does, and any that no runner could take.
	Queue []QueuedJob `json:"queue,omitempty"`
	// Proven says that a runner with the pool's present settings has come online, and
	// RolledBack that new ones are made from its last good settings.
	Proven     bool `json:"proven,omitempty"`
	RolledBack bool `json:"rolledBack,omitempty"`
	// Drained says that a pool which is draining has nothing left.
	Drained bool `json:"drained,omitempty"`
	// Stalled says that the pool's Scaler, or a call that ignores its deadline, has held it up for a minute.
	Stalled bool `json:"stalled,omitempty"`
	// Desired is the size that the pool wants, and DesiredReason the scaler's reason.
	Desired       int    `json:"desired"`
	DesiredReason string `json:"desiredReason"`
	Min           int    `json:"min"`
	Max           int    `json:"max"`
	// RetryAt is set while failed starts hold back the next one.
	RetryAt time.Time `json:"retryAt,omitzero"`
	// Runners are oldest first.
	Runners []RunnerStatus `json:"runners"`
	// Failures are the latest 20, of runners and of jobs, newest first.
	Failures []Failure `json:"failures"`
	// Usage is set if the provider has a [Meter].
	Usage *Usage `json:"usage,omitempty"`
}

// BackendStatus is one of a pool's several backends at one moment.
type BackendStatus struct {
	Name string `json:"name"`
	Kind string `json:"kind"`
	// Runners counts those that hold a slot there. Max is zero if only the pool's limits them.
	Runners int `json:"runners"`
	Max     int `json:"max,omitempty"`
	// Reason says why it gets no runner now. It is empty if it can.
	Reason string `json:"reason,omitempty"`
	// Problem is set if it cannot be reached, or fails to start runners.
	Problem *Diagnosis `json:"problem,omitempty"`
}

// Count returns the number of runners in the given state.
func (p PoolStatus) Count(state State) int {
	n := 0
	for i := range p.Runners {
		if p.Runners[i].State == state {
			n++
		}
	}
	return n
}

// State is where a runner is in its life.
type State string

// The states. docs/architecture.md draws them.
const (
	// StateRegistering means that the runner's credentials are being made.
	StateRegistering State = "registering"
	// StateStarting means that the runner is not yet online at its provider.
	StateStarting State = "starting"
	// StateIdle means online, and not known to have a job.
	StateIdle State = "idle"
	// StateBusy means that the runner has a job.
	StateBusy State = "busy"
	// StateDraining means that the runner is leaving, once any job has ended.
	StateDraining State = "draining"
	// StateRemoving means that the runner's instance and registration are being deleted.
	StateRemoving State = "removing"
	// StateFailed means that the runner ended badly. It lasts until all is deleted.
	StateFailed State = "failed"
	// StateGone means that nothing is left. Only events have it.
	StateGone State = "gone"
)

// RunnerStatus is a runner at one moment.
type RunnerStatus struct {
	Name  string `json:"name"`
	State State  `json:"state"`
	// Backend is the name of its backend in the pool's list, or else that backend's kind.
	// It is empty while only its registration can be seen.
	Backend string `json:"backend,omitempty"`
	// Placement says why it is on no earlier backend, or has the last good settings.
	Placement string `json:"placement,omitempty"`
	// Reason says why the runner is leaving, or what it waits for.
	Reason string `json:"reason,omitempty"`
	// Job is the runner's current job, as far as it is known.
	Job      Job               `json:"job,omitzero"`
	Metadata map[string]string `json:"metadata,omitempty"`
	// Timeline holds the latest 16 changes of state, oldest first.
	Timeline []Transition `json:"timeline"`
}

// Transition is a runner's entry into a state.
type Transition struct {
	State State     `json:"state"`
	Time  time.Time `json:"time"`
}

// Failure is a runner or a job that ended badly.
type Failure struct {
	Time   time.Time `json:"time"`
	Runner string    `json:"runner"`
	// Job is set if the runner had one.
	Job Job `json:"job,omitzero"`
	// Repeats counts the earlier runners that failed in just this way, without a job.
	Repeats int `json:"repeats,omitempty"`
	Diagnosis
}
