package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

// Provider is the service that hands jobs to one pool's runners. It only
// translates; retries, deadlines and limits are the Manager's.
//
// Methods are called concurrently, and must return soon after their context
// ends. They must work for runners that an earlier process registered. Errors
// should be an [*Error], and hold no secret. The suite in package runnertest
// checks this contract.
type Provider interface {
	// Describe returns the provider's fixed facts and optional abilities. It does no I/O.
	Describe() ProviderInfo

	// Demand returns the pool's jobs as they are now. If it cannot be complete,
	// it fails, and the Manager keeps the last figure.
	Demand(ctx context.Context, owner Owner) (Demand, error)

	// List returns every registration whose name owner owns, and any remnant of
	// one, such as a token without an agent. It may be stale or skip an entry,
	// but fails if a page does.
	List(ctx context.Context, owner Owner) ([]Registration, error)

	// Lookup returns r's registration as it is now, never from a cache, or
	// [ErrNotFound] if it is certain that no part of it exists.
	Lookup(ctx context.Context, r Runner) (Registration, error)

	// Register makes the credentials of one new runner. It is called once for a
	// name, and after any error the name is retired. If req.Job no longer needs a
	// runner, it returns [ErrNotFound], which is no failure.
	Register(ctx context.Context, req RegisterRequest) (Enrollment, error)

	// Retire takes r out of service if that kills no job. It is the test on which
	// the Manager relies, so it must not answer from what it saw earlier. It comes
	// before every removal, and is repeated, also after r has ended, until the
	// answer is [RetireRemoved]. That is also the answer for an unknown runner.
	Retire(ctx context.Context, r Runner) (Retirement, error)
}

// Retirement is the answer of [Provider.Retire].
type Retirement int

// The answers of [Provider.Retire].
const (
	// RetireRemoved means that nothing is left at the provider, and that the
	// runner can get no job: it is safe to kill.
	RetireRemoved Retirement = iota + 1
	// RetireBusy means that the runner has a job and must be left alone, or, for
	// an ended one, that its record cannot be deleted yet.
	RetireBusy
	// RetireStopFirst means that the runner must be signalled, and will finish any
	// job, exit, and then be retired again.
	RetireStopFirst
)

// String returns the answer in lower-case words.
func (r Retirement) String() string {
	if r < RetireRemoved || r > RetireStopFirst {
		return "unknown"
	}
	return [...]string{"removed", "busy", "stop first"}[r-RetireRemoved]
}

// ProviderInfo describes a [Provider]. Optional abilities are fields, nil where
// absent, so that a wrapper which embeds a Provider keeps them all.
type ProviderInfo struct {
	// Kind is a short name for people, such as "github".
	Kind string
	// Location says where registrations live, such as an organization's URL. A pool
	// cannot move to another location while it has runners. It holds no secret.
	Location string
	// Revision changes with any setting that should have idle runners replaced.
	// It must be the same in every process that has the same settings.
	Revision string
	// Runner is the default image, command and environment.
	Runner Template
	// LongestJob is the default stop grace. Zero means 24 hours.
	LongestJob time.Duration
	// Reusable says that a runner can serve many jobs, since a signal drains it.
	Reusable bool
	// BoundOnly says that a runner is useless without a [BoundJob], so none is kept warm.
	BoundOnly bool

	Watcher  ProviderWatcher
	Judge    Judge
	Follower Follower
	Sweeper  Sweeper
	Observer PoolObserver
	Checker  ProviderChecker
	Meter    Meter
	Output   OutputParser
}

// Demand is a pool's work at one moment: a level, never a tally of events.
type Demand struct {
	// Waiting counts the jobs that any runner of the pool could take now.
	Waiting int
	// Running counts the jobs that the pool's runners have, or the busy runners
	// if those are more.
	Running int
	// Bound lists, oldest first, the jobs that need a runner of their own. They
	// are not counted in Waiting or Running. A job that is still listed after its
	// runner has ended gets another.
	Bound []BoundJob
	// MoreBound counts the jobs of that kind that are left out of Bound. A long queue
	// costs less if Bound holds only those with a runner, and as many as could get one.
	MoreBound int
	// Credential, if runners share one, is the ID of the current one. Runners with
	// another are replaced as they come free.
	Credential string
	// Queue names, oldest first, the jobs that wait, as far as the service does. It
	// is for people, and need not be complete: pools are sized by the counts.
	Queue []QueuedJob
	// Problem is a fault that leaves the rest of the figure true, such as one
	// repository that no longer exists. It is shown as the pool's problem.
	Problem error
}

// QueuedJob is a job that has no runner yet.
type QueuedJob struct {
	Job
	// Obstacle says why no runner of the pool could take the job, such as a label
	// that the pool lacks. Such a job is not counted in [Demand.Waiting].
	Obstacle string `json:"obstacle,omitempty"`
}

// BoundJob is a job for which one runner is started.
type BoundJob struct {
	// ID is unique in the pool, and is stored in the runner's [Labels].
	ID string
	// Metadata is laid over the pool's.
	Metadata map[string]string
	// CPU and Memory, if not zero, are what its runner takes from a [Budget] in place
	// of the pool's own. [Enrollment.Runner] must ask for the same.
	CPU    float64
	Memory int64
}

// RegisterRequest asks for the registration of one runner.
type RegisterRequest struct {
	Ref
	// Job is the ID of the runner's [BoundJob], if it has one.
	Job string
	// Reusable asks for a runner that serves many jobs.
	Reusable bool
	// StopGrace is how long the pool lets a stopped runner finish its job.
	StopGrace time.Duration
	// Image is the pool's, before registration and the Prepare hook.
	Image string
}

// Enrollment is what a newly registered runner needs.
type Enrollment struct {
	// Runner is laid over the pool's template. Credentials go in its Secrets or Files.
	Runner Template
	// Credential is the ID, never the secret, of the runner's token, if it has one.
	Credential string
	// StopGrace, if not zero, replaces the pool's for this runner.
	StopGrace time.Duration
	// Keep has the instance stay for so long after its exit, so that its log can be
	// read and a later Manager learns of its end too. It holds no slot, and a drain removes it.
	Keep time.Duration
}

// Presence is what a provider knows of a registered runner.
type Presence int

// A runner is ready in the last three.
const (
	// PresencePending means registered, and not known ever to have connected.
	PresencePending Presence = iota + 1
	// PresenceOffline means that the runner was connected, and now is not.
	PresenceOffline
	// PresenceOnline means connected; whether it has a job is unknown.
	PresenceOnline
	// PresenceIdle means connected, with no job.
	PresenceIdle
	// PresenceBusy means that the runner has a job.
	PresenceBusy
)

// String returns the presence as a lower-case word.
func (p Presence) String() string {
	if p < PresencePending || p > PresenceBusy {
		return "unknown"
	}
	return [...]string{"pending", "offline", "online", "idle", "busy"}[p-PresencePending]
}

// Registration is a runner as its provider sees it.
type Registration struct {
	Name     string
	Presence Presence
	// Job is the job of a busy runner, as far as it is known.
	Job Job
	// Dismissed asks that the runner be retired now, even if busy: its caller has
	// cancelled or is done. [Provider.Retire] still decides how.
	Dismissed bool
	// Detail is the service's own remark, such as "the token was never used". It
	// becomes evidence if the runner fails.
	Detail string
}

// Job identifies a job for people. Any field may be empty. Its text may come
// from a job's author, so treat it as untrusted.
type Job struct {
	ID   string `json:"id,omitempty"`
	Name string `json:"name,omitempty"`
	// Project is the repository or workspace.
	Project string `json:"project,omitempty"`
	// Workflow is the workflow or run of which the job is a part.
	Workflow string `json:"workflow,omitempty"`
	// RunID is that run's ID at the service, and Attempt counts its tries from 1.
	RunID   string `json:"runId,omitempty"`
	Attempt int    `json:"attempt,omitempty"`
	// Labels are those that the job asks of its runner, separated by commas.
	Labels    string    `json:"labels,omitempty"`
	URL       string    `json:"url,omitempty"`
	QueuedAt  time.Time `json:"queuedAt,omitzero"`
	StartedAt time.Time `json:"startedAt,omitzero"`
}

// Result is how a job ended.
type Result string

// The results of a job.
const (
	ResultSucceeded Result = "succeeded"
	ResultFailed    Result = "failed"
	ResultCancelled Result = "cancelled"
	// ResultUnknown means that the job ended, and nothing says how.
	ResultUnknown Result = "unknown"
)

// Outcome is the end of a job, which is kept apart from that of its runner.
type Outcome struct {
	// Runner is the name of the runner that had the job.
	Runner string `json:"runner"`
	Job    Job    `json:"job"`
	Result Result `json:"result"`
	// Detail is the service's own word on a failure.
	Detail string `json:"detail,omitempty"`
}

// Runner is what the Manager knows of a runner, as it tells a provider or a hook.
type Runner struct {
	Ref
	// Instance is zero but for its name if the backend has not reported one.
	Instance Instance
	// Ended says that it is certain that the runner does not run, and never will.
	Ended bool
	// Killed says that the Manager ends it whatever it is doing, as on an abort. No job of it is to be spared.
	Killed bool
	// Adopted says that the runner was found, not started, by this Manager.
	Adopted bool
	// WasOnline and WasBusy say what this Manager has seen; it can miss both.
	WasOnline, WasBusy bool
	// Logs is the backend's, or nil.
	Logs LogReader
}

// Log returns the runner's output, or [errors.ErrUnsupported] if its backend keeps none.
func (r Runner) Log(ctx context.Context, opts LogOptions) (io.ReadCloser, error) {
	if r.Logs == nil {
		return nil, fmt.Errorf("read the log of %s: %w", r.Name, errors.ErrUnsupported)
	}
	return r.Logs.Log(ctx, r.Ref, opts)
}

// Record is the final word on a runner. Its log can still be read.
type Record struct {
	Runner
	// Outcome is that of the runner's last job, or nil if none is known.
	Outcome *Outcome
	// Diagnosis is set if the runner or its last job failed.
	Diagnosis *Diagnosis
	// Err is the error with which the registration or the start failed, if it did.
	Err error
}
