package runner

import (
	"context"
	"time"
)

// ProviderWatcher reports changes as they happen, and owns any long-lived
// connection. Only the leading Manager watches.
type ProviderWatcher interface {
	// Watch reports the pool's changes until ctx ends, and never after it has
	// returned. If it returns earlier, its error is shown as the pool's problem,
	// and it is called again after a backoff. report does not block.
	Watch(ctx context.Context, req WatchRequest, report func(ProviderNews)) error
}

// WatchRequest says what to watch.
type WatchRequest struct {
	Owner Owner
	// Capacity yields the most runners that the pool can have in all: once at the
	// start, and again at each change. Only the latest value is kept. It is zero
	// while the pool is paused or draining.
	Capacity <-chan int
}

// ProviderNews is what a [ProviderWatcher] saw. It may be late or repeated.
type ProviderNews struct {
	// Demand, if not nil, replaces the last figure.
	Demand *Demand
	// Registrations have changed. News of a name that the Manager does not know is dropped.
	Registrations []Registration
	// Outcomes are of jobs that ended on the pool's runners, even on removed ones.
	// Repeats are dropped by runner and job ID.
	Outcomes []Outcome
	// PastJobs ended on adopted runners before those were found. They decide nothing,
	// and are only passed on as [EventPastJobs].
	PastJobs []Outcome
	// Look asks for a Demand and a List, because news may have been missed.
	Look bool
	// Problem is a failure that the watcher is riding out. It is shown until news without one.
	Problem error
}

// OutputParser understands what a provider's runners print, which makes each runner
// a witness of its own. The Manager follows a runner's log until it is online, and
// reads it again before anything that could end a job. Since a job can forge any
// line, output may spare a runner and never condemns one.
type OutputParser interface {
	// ParseOutput says what one line shows. It does no I/O, and keeps no state.
	ParseOutput(line string) Sign
}

// Sign is what a line of a runner's output shows. The zero value is nothing.
type Sign struct {
	// Presence is [PresenceIdle] if the runner has begun to wait for a job, and
	// [PresenceBusy] if it has taken one.
	Presence Presence
	// Job is as much of that job as the line names.
	Job Job
	// Trouble says why the runner cannot connect. It is shown until the runner does.
	Trouble *Diagnosis
	// Noise marks a line of routine diagnostics, which a log tail keeps only after the others.
	Noise bool
}

// Judge says what a runner's end meant, since its exit code proves nothing.
type Judge interface {
	// Judge is called when r has ended, or is given up while it still runs, before
	// it is removed. tail is the end of its log. It may read the whole log, and
	// ask the service. Once a job has started, output can be forged by that job.
	Judge(ctx context.Context, r Runner, tail []string) (Verdict, error)
}

// Verdict is the answer of a [Judge].
type Verdict struct {
	Ending Ending
	// Outcome is that of the runner's last job, if it is known.
	Outcome *Outcome
	// Diagnosis explains [EndingFailed], if a cause is known. The Manager adds the
	// evidence. What the backend saw, such as a kill for memory, comes first.
	Diagnosis *Diagnosis
}

// Ending is the kind of a runner's end.
type Ending int

// The kinds of end.
const (
	// EndingUnknown leaves it to the Manager, for which only an unasked exit with
	// a code other than 0 is then a failure.
	EndingUnknown Ending = iota
	// EndingWorked means that the runner served its job, whatever the job's result.
	EndingWorked
	// EndingRetired means that the runner left without a job, and without fault.
	EndingRetired
	// EndingFailed means that the runner could not do its work.
	EndingFailed
)

// String returns the ending as a lower-case word.
func (e Ending) String() string {
	if e < EndingWorked || e > EndingFailed {
		return "unknown"
	}
	return [...]string{"worked", "retired", "failed"}[e-EndingWorked]
}

// Follower is a provider that needs to see its runners' instances: to stream a
// log, to probe an address, or to answer a caller.
type Follower interface {
	// Follow is called once, on a goroutine of its own, when r's command is first
	// seen to run or to have run; for adopted runners too. ctx ends after Finish
	// has returned, or when the Manager stops.
	Follow(ctx context.Context, r Runner)
	// Finish gets the final record at least once, before the instance is removed,
	// and also after a failed registration or start. It may come without Follow.
	// It has 30 seconds.
	Finish(ctx context.Context, record Record)
}

// Sweeper is a provider that keeps things which belong to no one runner, such as a shared token.
type Sweeper interface {
	// Sweep removes what nothing uses. It is called after each complete List of
	// the backend, never twice at once for a pool. Registrations may be under way.
	Sweep(ctx context.Context, req SweepRequest) error
}

// SweepRequest says what is in use.
type SweepRequest struct {
	Owner Owner
	// Runners are all that the Manager knew just before the call, ended ones included.
	Runners []Runner
	// Final says that the pool has drained, so that nothing at all is needed. It is
	// repeated until it succeeds, and no runner starts while it runs.
	Final bool
}

// PoolObserver is a provider that takes jobs from callers, and must know when to refuse them.
type PoolObserver interface {
	// PoolChanged is called, in order, when the pool is configured and at each
	// change of its mode. It must not block or call the Manager.
	PoolChanged(owner Owner, mode Mode)
}

// Mode is what a pool is doing as a whole.
type Mode string

// The modes of a pool.
const (
	// ModePending means that [Manager.Run] has not been called yet.
	ModePending Mode = "pending"
	// ModeStandby means that the Manager waits for the lead.
	ModeStandby Mode = "standby"
	// ModeActive means that the pool follows demand.
	ModeActive Mode = "active"
	// ModePaused means that the pool starts no runner, and keeps those it has.
	ModePaused Mode = "paused"
	// ModeDraining means that the pool starts no runner, and removes each as it comes free.
	ModeDraining Mode = "draining"
	// ModeStopped means that the Manager has stopped, or that the provider no longer serves the pool.
	ModeStopped Mode = "stopped"
)

// ProviderChecker finds faults before any runner is registered.
type ProviderChecker interface {
	// Check tests the credential, its rights and the settings. It changes nothing,
	// and is safe beside a running Manager.
	Check(ctx context.Context, owner Owner) []Check
}

// Check is the result of one test of a preflight.
type Check struct {
	// Pool is filled in by the Manager.
	Pool string `json:"pool"`
	// Name says what was tested, such as "the token can manage runners".
	Name string `json:"name"`
	// Problem is nil if the test passed. [Diagnose] makes one from an error.
	Problem *Diagnosis `json:"problem,omitempty"`
	// Warning says that Problem does not keep the pool from working today.
	Warning bool `json:"warning,omitempty"`
}

// Meter reports what a provider's client has spent.
type Meter interface {
	// Usage does no I/O and does not block.
	Usage() Usage
}

// Usage is what one client, and so one credential, has spent.
type Usage struct {
	// Client is the same for pools that share the client, and differs otherwise.
	// It holds no secret.
	Client string `json:"client"`
	// Calls are totals since the client was made.
	Calls []CallCount `json:"calls,omitempty"`
	// Limits are the service's rate limits, as last seen.
	Limits []RateLimit `json:"limits,omitempty"`
}

// CallCount counts the API calls of one kind.
type CallCount struct {
	// Operation comes from a small fixed set, such as "list_runners".
	Operation string `json:"operation"`
	// Total counts all calls, and Failed those that got no answer or an error.
	Total  int64 `json:"total"`
	Failed int64 `json:"failed"`
}

// RateLimit is one of a service's budgets of calls.
type RateLimit struct {
	// Name comes from a small fixed set, such as "core".
	Name string `json:"name"`
	// Limit is zero if unknown, and Remaining then means nothing.
	Limit     int       `json:"limit"`
	Remaining int       `json:"remaining"`
	ResetAt   time.Time `json:"resetAt,omitzero"`
	// PausedUntil is set while the client sends nothing.
	PausedUntil time.Time `json:"pausedUntil,omitzero"`
}
