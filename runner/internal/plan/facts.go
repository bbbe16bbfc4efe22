package plan

import (
	"cmp"
	"time"
)

// The types in this file are the parts of package runner's that decisions rest on.
// Phase, Presence, Labels, Job and Ending convert directly to and from their namesakes.

// Phase is how far an instance has come.
type Phase int

// The phases, in order.
const (
	PhaseUnseen Phase = iota
	PhasePending
	PhaseRunning
	PhaseEnded
	PhaseGone
)

// Presence is what a provider says of a runner.
type Presence int

// The presences.
const (
	PresenceUnseen Presence = iota
	PresencePending
	PresenceOffline
	PresenceOnline
	PresenceIdle
	PresenceBusy
	// PresenceAbsent means that a lookup found no registration.
	PresenceAbsent
)

func (p Presence) connected() bool { return p.free() || p == PresenceBusy }
func (p Presence) free() bool      { return p == PresenceOnline || p == PresenceIdle }

// Labels is what is stored with an instance.
type Labels struct {
	Revision, Job, Credential string
	StopGrace                 time.Duration
	CPU                       float64
	Memory                    int64
	Metadata                  map[string]string
	Keep                      time.Duration
	Location, Backend         string
}

// Instance is what a backend says of a runner. Its times are the backend's.
type Instance struct {
	Name                                     string
	Phase                                    Phase
	Labels                                   Labels
	CreatedAt, StartedAt, StoppedAt, EndedAt time.Time
	// Exited says that the command's exit was seen, with ExitCode.
	Exited   bool
	ExitCode int
	Problem  *Fault
}

// Registration is a provider's entry for a runner.
type Registration struct {
	Name      string
	Presence  Presence
	Job       Job
	Dismissed bool
}

// Job identifies a job. Its times are the service's, and decide nothing.
type Job struct {
	ID, Name, Project, Workflow, RunID string
	Attempt                            int
	Labels, URL                        string
	QueuedAt, StartedAt                time.Time
}

// over returns j, with its zero fields taken from known.
func (j Job) over(known Job) Job {
	return Job{
		ID: cmp.Or(j.ID, known.ID), Name: cmp.Or(j.Name, known.Name), Project: cmp.Or(j.Project, known.Project),
		Workflow: cmp.Or(j.Workflow, known.Workflow), RunID: cmp.Or(j.RunID, known.RunID), Attempt: cmp.Or(j.Attempt, known.Attempt),
		Labels: cmp.Or(j.Labels, known.Labels), URL: cmp.Or(j.URL, known.URL),
		QueuedAt: cmp.Or(j.QueuedAt, known.QueuedAt), StartedAt: cmp.Or(j.StartedAt, known.StartedAt),
	}
}

func (j Job) mayBe(other Job) bool { return j.ID == "" || other.ID == "" || j.ID == other.ID }

// Result is how a job ended.
type Result string

// The results.
const (
	Succeeded Result = "succeeded"
	Failed    Result = "failed"
	Cancelled Result = "cancelled"
	Unknown   Result = "unknown"
)

// Outcome is the end of a job.
type Outcome struct {
	Runner string
	Job    Job
	Result Result
	Detail string
}

func (o *Outcome) known() bool { return o != nil && o.Result != Unknown && o.Result != "" }

// Demand is a provider's totals.
type Demand struct {
	Waiting, Running int
	// Bound lists the jobs that need a runner of their own, and MoreBound counts the rest of them.
	Bound      []BoundJob
	MoreBound  int
	Credential string
	Problem    *Fault
}

// BoundJob is a job for which one runner is started.
type BoundJob struct {
	ID       string
	Metadata map[string]string
	CPU      float64
	Memory   int64
}

// cost returns what its runner takes, given what the pool's others do.
func (j BoundJob) cost(usual Amount) Amount {
	own := AmountOf(1, j.CPU, j.Memory)
	return Amount{Runners: 1, MilliCPU: cmp.Or(own[MilliCPU], usual[MilliCPU]), Memory: cmp.Or(own[Memory], usual[Memory])}
}

// Testimony is what a runner's own output shows.
type Testimony struct {
	// Listening says that it has waited for a job, and has had no trouble since.
	Listening bool
	// Worked says that it has begun Job.
	Worked  bool
	Job     Job
	Trouble *Fault
}

// Ending is a provider's word on a runner's end.
type Ending int

// The kinds of end.
const (
	EndingUnknown Ending = iota
	EndingWorked
	EndingRetired
	EndingFailed
)

// Verdict is the answer of a provider's judge.
type Verdict struct {
	Ending  Ending
	Outcome *Outcome
	Fault   *Fault
}

// Fault is a failed call, or a problem that a witness saw.
type Fault struct {
	// Err is handed on to people, and never looked into.
	Err error
	// RetryAt is the earliest time at which the call can work.
	RetryAt time.Time
	// Temporary says that the call may work if it is repeated.
	Temporary bool
	// Certain says that a start which failed so has left nothing that will run.
	Certain bool
	// NoRoom says that a quota, a cluster or a disk is full.
	NoRoom bool
	// Disruption says that something outside took the runner away, so that the next may well start.
	Disruption bool
	// Passing says that a pending instance may have this problem and still start in good time.
	Passing bool
}

func (f *Fault) retryAt() time.Time {
	if f == nil {
		return time.Time{}
	}
	return f.RetryAt
}

// obstacle returns f if it keeps a pending instance from starting, or else nil.
func (f *Fault) obstacle() *Fault {
	if f == nil || f.Passing {
		return nil
	}
	return f
}
