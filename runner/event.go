package runner

import "time"

// EventKind says what an [Event] is about. Later releases may add kinds.
type EventKind string

// The kinds of event.
const (
	// EventRunnerChanged means that a runner entered State, from Previous, which is
	// empty if the runner is new or adopted. For a new one, Message is its [RunnerStatus.Placement].
	EventRunnerChanged EventKind = "runner_changed"
	// EventRunnerProgress means that a starting runner is at the step in Message.
	EventRunnerProgress EventKind = "runner_progress"
	// EventRunnerFailed means that a runner ended badly, as Diagnosis explains.
	EventRunnerFailed EventKind = "runner_failed"
	// EventJobStarted means that a runner took Job.
	EventJobStarted EventKind = "job_started"
	// EventJobEnded means that Job ended with Result. A failed one has a Diagnosis.
	// It comes once. If the result is late, it waits up to two minutes for that, and
	// its Time is still that of the end.
	EventJobEnded EventKind = "job_ended"
	// EventPastJobs means that an adopted runner had ended PastJobs before it was found. Any of
	// them may have been reported before, by this Manager or another: merge them by ID, and count none.
	EventPastJobs EventKind = "past_jobs"
	// EventPoolScaled means that the pool now wants Desired runners, for the reason in Message.
	EventPoolScaled EventKind = "pool_scaled"
	// EventPoolProblem means that the pool has the problem in Diagnosis, or, if that is nil, no longer any.
	EventPoolProblem EventKind = "pool_problem"
	// EventPoolChanged means that the pool entered Mode.
	EventPoolChanged EventKind = "pool_changed"
)

// Event is one thing that happened. Its kind says which fields are set. Those of
// one pool come in order. Subscribers share Metadata, Instance, Diagnosis and PastJobs, and must not change them.
type Event struct {
	Kind    EventKind `json:"kind"`
	Time    time.Time `json:"time"`
	Pool    string    `json:"pool"`
	Runner  string    `json:"runner,omitempty"`
	Message string    `json:"message,omitempty"`
	// Backend is as in [RunnerStatus].
	Backend string `json:"backend,omitempty"`

	State    State `json:"state,omitempty"`
	Previous State `json:"previous,omitempty"`
	// Adopted says that the runner was found, not started, by this Manager.
	Adopted bool `json:"adopted,omitempty"`
	// Reusable says that the runner may serve many jobs.
	Reusable bool `json:"reusable,omitempty"`
	// Instance is the runner's as far as it is known, with its size, times and peak
	// memory. It is nil if the Manager knows the runner only from a job's outcome.
	Instance *Instance `json:"-"`
	// Job has its StartedAt set in both kinds of job event, if that is known.
	Job       *Job              `json:"job,omitempty"`
	Result    Result            `json:"result,omitempty"`
	Diagnosis *Diagnosis        `json:"diagnosis,omitempty"`
	Desired   int               `json:"desired,omitempty"`
	Mode      Mode              `json:"mode,omitempty"`
	Metadata  map[string]string `json:"metadata,omitempty"`
	PastJobs  []Outcome         `json:"pastJobs,omitempty"`

	// Dropped counts the events that this subscriber missed just before this one.
	Dropped int `json:"dropped,omitempty"`
}
