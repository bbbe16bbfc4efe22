package runner

import (
	"context"
	"io"
	"time"

	"github.com/runnerkit/runnerkit/internal/redact"
)

// Backend runs instances: containers, pods, processes or machines. It only
// translates; retries, deadlines and limits are the Manager's.
//
// Methods are called concurrently, for any number of pools, and must return
// soon after their context ends. A backend keeps what it knows with the
// instance, so that another process can adopt it. Errors should be an [*Error].
// The suite in package runnertest checks this contract.
type Backend interface {
	// Describe returns the backend's fixed facts and optional abilities. It does no I/O.
	Describe() BackendInfo

	// Start creates and starts the instance, and returns it. It need not wait for
	// it to run. Repeated with the same name, it completes a half-made instance
	// and never runs the command twice. A failure that is certain may come as an
	// error or as an ended instance. The instance outlives ctx. It gets [EnvName],
	// [EnvFiles] and [EnvPort], and does not inherit this process's environment.
	Start(ctx context.Context, spec Spec) (Instance, error)

	// List returns all of owner's instances, with any remnant of one as
	// [PhaseGone]. It may be a little stale. If it cannot be complete, it fails.
	List(ctx context.Context, owner Owner) ([]Instance, error)

	// Lookup returns the instance as it is now, never from a cache, or
	// [ErrNotFound] if no part of it exists.
	Lookup(ctx context.Context, ref Ref) (Instance, error)

	// Stop asks the runner to finish its job and exit, and does not wait. It first
	// records [Instance.StoppedAt], then sends one SIGTERM; if that mark exists
	// it sends none, since a second signal can kill a job. An instance that is
	// not yet running must never run. An ended or unknown one is no error.
	Stop(ctx context.Context, ref Ref, opts StopOptions) error

	// Remove kills the instance if it runs, and frees all that Start made, even
	// after a failed Start. An unknown name is no error. If the runner is dead and
	// a part of it cannot be freed, an [*Error] with [CauseLeftBehind] names that part:
	// the Manager shows it, and takes the instance for removed.
	Remove(ctx context.Context, ref Ref) error
}

// BackendInfo describes a [Backend]. Optional abilities are fields, nil where
// absent, so that a wrapper which embeds a Backend keeps them all.
type BackendInfo struct {
	// Kind is a short name for people, such as "docker".
	Kind string
	// Location says where instances live, such as a host or a namespace. A pool
	// cannot move to another location while it has runners. It holds no secret.
	Location string
	// Revision changes with any setting that should have idle runners replaced.
	// It must be the same in every process that has the same settings.
	Revision string

	Watcher    BackendWatcher
	Logs       LogReader
	Checker    BackendChecker
	Validator  TemplateValidator
	BusyMarker BusyMarker
	Recorder   FailureRecorder
	Surveyor   Surveyor
	Overlay    Overlay
}

// BackendWatcher reports changes as they happen, so that the Manager need not
// wait for its periodic look.
type BackendWatcher interface {
	// Watch reports changes to owner's instances until ctx ends, and never after
	// it has returned. If it returns earlier, it is called again after a backoff.
	// report does not block. Once it is connected, and after any gap, it reports
	// [BackendNews.Look].
	Watch(ctx context.Context, owner Owner, report func(BackendNews)) error
}

// BackendNews is what a [BackendWatcher] saw. It may be late or repeated.
type BackendNews struct {
	// Instances have changed. One that was deleted is [PhaseGone], and needs only
	// its name. News of a name that the Manager does not know is dropped.
	Instances []Instance
	// Look asks for a List, because news may have been missed.
	Look bool
}

// LogReader gives the output of instances.
type LogReader interface {
	// Log returns the runner's standard output and error, with the instance's own
	// secrets redacted, or [ErrNotFound]. The stream ends when ctx does. Each of
	// [Template.SecretValues] becomes "[redacted]", for an adopted instance too:
	// pass the stream through [Redact].
	Log(ctx context.Context, ref Ref, opts LogOptions) (io.ReadCloser, error)
}

// Redact returns log with "[redacted]" in place of each secret, even one that is
// split between reads, and of each long line of one, such as a line of a PEM key.
// It holds back only bytes that may begin a secret, so it suits a followed log.
// Secrets under four bytes are left alone. Closing the result closes log.
func Redact(log io.ReadCloser, secrets ...string) io.ReadCloser {
	return redact.New(secrets...).Reader(log)
}

// LogOptions selects part of a log. The zero value gives all that is kept so far.
type LogOptions struct {
	// Tail, if positive, gives only that many last lines.
	Tail int
	// Follow keeps the stream open until the instance has ended and all is read.
	Follow bool
	// Whole makes the stream end with [ErrOutputDropped], in place of [io.EOF], if
	// the backend knows that it lacks a part.
	Whole bool
}

// BackendChecker finds faults before any runner is started.
type BackendChecker interface {
	// Check tests the connection, the rights and spec, leaving nothing behind.
	Check(ctx context.Context, spec Spec) []Check
}

// TemplateValidator finds what a backend can never run, when a pool is configured.
type TemplateValidator interface {
	// ValidateTemplate returns a [FieldError] for each mistake, with paths
	// relative to t. It does no I/O. Registration may add to t later, so an
	// absent command is no mistake here.
	ValidateTemplate(t Template) error
}

// BusyMarker shields busy runners, from eviction say.
type BusyMarker interface {
	// MarkBusy is called when a runner takes a job, and when a reusable one comes free.
	MarkBusy(ctx context.Context, ref Ref, busy bool) error
}

// FailureRecorder shows failures where the backend's own users look for them.
type FailureRecorder interface {
	// RecordFailure is called once for each runner that fails, whose instance may be
	// gone or may never have been made. It is not retried, and its error is dropped.
	RecordFailure(ctx context.Context, ref Ref, why Diagnosis) error
}

// Surveyor finds runners whose pool is no longer known.
type Surveyor interface {
	// Survey returns the instances of every Manager and pool. The Owner is zero
	// where the backend stores only the hash that is in the name.
	Survey(ctx context.Context) ([]Ref, error)
}

// Ref names one runner.
type Ref struct {
	Owner Owner
	Name  string
}

// Spec is all that a backend needs to start one runner.
type Spec struct {
	Ref
	Template
	Labels Labels
}

// Labels is what the Manager stores with an instance, for the next Manager. A
// backend returns it unchanged. Its JSON form is a stored format, and holds no secret.
type Labels struct {
	// Revision identifies the pool's settings at the start.
	Revision string `json:"revision,omitempty"`
	// Job is the ID of the runner's [BoundJob], if it has one.
	Job string `json:"job,omitempty"`
	// Credential is [Enrollment.Credential].
	Credential string `json:"credential,omitempty"`
	// StopGrace is how long the runner has, once stopped, before it is killed.
	StopGrace time.Duration `json:"stopGrace,omitempty"`
	// CPU and Memory are what the runner takes from a [Budget].
	CPU    float64 `json:"cpu,omitempty"`
	Memory int64   `json:"memory,omitempty"`
	// Metadata is that of the pool and of the bound job.
	Metadata map[string]string `json:"metadata,omitempty"`
	// Keep is [Enrollment.Keep].
	Keep time.Duration `json:"keep,omitempty"`
	// Location is the provider's kind and location when the runner was registered.
	Location string `json:"location,omitempty"`
	// Backend is the name of the runner's backend, in a pool that has a list of them.
	Backend string `json:"backend,omitempty"`
}

// StopOptions qualifies [Backend.Stop].
type StopOptions struct {
	// Grace is how long the runner may take. The backend must not kill it sooner,
	// and need not kill it then: the Manager does.
	Grace time.Duration
	// Again sends the signal although the mark exists, where the backend can. The
	// Manager asks this only for a runner that is still idle minutes later.
	Again bool
}

// Phase is how far an instance has come. It never goes back.
type Phase int

// The phases, in order.
const (
	// PhasePending means that the runner is on its way: being placed, pulled or set up.
	PhasePending Phase = iota + 1
	// PhaseRunning means that the runner's command runs.
	PhaseRunning
	// PhaseEnded means that the runner has exited, or is certain not to run.
	PhaseEnded
	// PhaseGone means that at most a remnant is left, such as a Secret without its
	// pod, or a container that a dead Manager created and never started.
	PhaseGone
)

// String returns the phase as a lower-case word.
func (p Phase) String() string {
	if p < PhasePending || p > PhaseGone {
		return "unknown"
	}
	return [...]string{"pending", "running", "ended", "gone"}[p-PhasePending]
}

// Instance is a runner as its backend sees it.
type Instance struct {
	Name   string
	Phase  Phase
	Labels Labels
	// CreatedAt, StartedAt and EndedAt are the backend's own times, zero until reached.
	CreatedAt, StartedAt, EndedAt time.Time
	// StoppedAt is when [Backend.Stop] first marked the instance, or zero.
	StoppedAt time.Time
	// Address is the host and port of a running server runner.
	Address string
	// Progress says what a pending instance is doing, such as pulling its image.
	Progress string
	// Exit is set if the runner's command ran and its end is known.
	Exit *Exit
	// Problem is what the backend itself saw go wrong: why an ended instance
	// failed, what holds up a pending one, or why a running one should get no
	// further job. A mere exit code is no Problem.
	Problem *Diagnosis
	// Facts rule suspects in or out. List may leave them out; Lookup gives them.
	Facts Facts
}

// Exit is how a command ended.
type Exit struct {
	// Code is the exit status, or 128 plus the signal's number.
	Code int
	// Signal is a name such as "SIGKILL", if one is known to have ended the command.
	Signal string
}
