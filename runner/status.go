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

// PoolStatus is a pool at one moment.
type PoolStatus struct {
	Name string `json:"name"`
	// Provider and Backend are their kinds.
	Provider string `json:"provider"`
	Backend  string `json:"backend"`
	Mode     Mode   `json:"mode"`
	Health   Health `json:"health"`
	// Reason says in words what the pool is doing, and what holds it back.
	Reason string `json:"reason"`
	// Hint is the next step, if something holds the pool back.
	Hint string `json:"hint,omitempty"`
	// Problem is a fault of the pool itself, such as a refused credential.
	Problem *Diagnosis `json:"problem,omitempty"`
	// Waiting counts the jobs that no runner has taken.
	Waiting int `json:"waiting"`
	// Queue names the first 1,000 of those, where the provider does, and any that no runner could take.
	Queue []QueuedJob `json:"queue,omitempty"`
	// Stalled says that the pool has decided nothing for a minute, because its Scaler has not returned.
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
