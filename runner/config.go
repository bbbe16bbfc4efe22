package runner

import (
	"context"
	"log/slog"
	"regexp"
	"time"

	"github.com/runnerkit/runnerkit/scaling"
)

// Config configures a [Manager].
type Config struct {
	// Name is the identity of this installation, and marks all that it creates.
	// Two Managers with one name must share an Elector.
	Name string
	// Pools may be empty, and added later.
	Pools []Pool
	// Budgets are limits that pools share.
	Budgets []Budget
	// Elector makes this Manager act only while it has the lead. Nil means always.
	Elector Elector
	// LookInterval is the time between the full looks that repair lost news. Zero means 30 seconds.
	LookInterval time.Duration
	// CallTimeout bounds each call to a provider or a backend, but for Start, which
	// has the pool's StartTimeout. Zero means one minute.
	CallTimeout time.Duration
	// Logger gets a line for each event. Nil means silence. One that blocks holds
	// nothing up: see [Status.DroppedLogLines].
	Logger *slog.Logger
}

// Pool is a set of like runners, of one provider.
type Pool struct {
	// Name is unique in the Manager, and marks the pool's runners.
	Name     string
	Provider Provider
	// Backend is where runners run. It excludes Backends.
	Backend Backend
	// Backends lists several places, in order of preference. A runner goes to the first
	// that has room and works. One that is taken out of the list is drained.
	Backends []PoolBackend
	// FallbackAfter is how long a backend may leave a call unanswered, or show why it
	// cannot start a runner, before the next is tried. Zero means ten seconds.
	FallbackAfter time.Duration
	// Rollback has runners made from the pool's last good settings while none with
	// these can start. Settings are good once a runner of theirs has come online.
	Rollback bool
	// LastGood, if set, gives those settings, for a Manager that has not seen them
	// work itself. See [PoolStatus.Proven].
	LastGood *Pool
	// Runner is laid over the provider's default template.
	Runner Template

	// Min is the number of runners kept even with no job.
	Min int
	// Max is the most runners that live at once, draining ones included. It is required.
	Max int
	// Scaler picks the size between Min and Max. Nil means [scaling.Demand].
	Scaler scaling.Scaler
	// Reusable lets a runner serve many jobs, where the provider can drain one.
	Reusable bool
	// Paused has the pool begin as after [Manager.PausePool]. An update that changes it pauses or resumes the pool.
	Paused bool

	// StartTimeout is how long a runner has to come online. Zero means five minutes.
	StartTimeout time.Duration
	// IdleTimeout is how long a runner that is not wanted stays idle before it is
	// removed. Zero means five minutes; a negative value means no wait.
	IdleTimeout time.Duration
	// JobTimeout ends a job that takes longer: its runner is signalled, and killed 30
	// seconds later. Zero means no limit.
	JobTimeout time.Duration
	// MaxAge replaces a runner of this age, once it is free and its replacement is online. Zero means no limit.
	MaxAge time.Duration
	// StopGrace is how long a signalled runner has to finish its job before it is
	// killed. Zero means the provider's longest job.
	StopGrace time.Duration
	// KeepFailed keeps the instance of a runner that exited badly for this long, to
	// be examined. It holds no slot. Zero removes it at once.
	KeepFailed time.Duration

	// Budget is the name of the [Budget] on which the pool draws, if any.
	Budget string
	// Priority orders the pools of a budget: a higher one's jobs are served first.
	Priority int
	// Weight is the pool's share among those of its priority. Zero means 1.
	Weight int

	// Metadata reaches the pool's instances and events. It must hold no secret, and
	// at most 8 KiB.
	Metadata map[string]string
	// Rules name causes from a failure's log tail. The first that matches wins, and
	// they come before the built-in ones.
	Rules []Rule

	// Prepare is called for each runner, between its registration and its start,
	// and returns a last layer for its template, such as its own cloud credentials.
	// It must not change spec. An error fails the start. It has 30 seconds.
	Prepare func(ctx context.Context, spec Spec) (Template, error)
	// Finish gets each runner's final record at least once, before the instance is
	// removed. It has 30 seconds. After a temporary error it is tried for five minutes,
	// though a runner that still lives is removed after three tries.
	Finish func(ctx context.Context, record Record) error
}

// PoolBackend is one of a pool's several backends.
type PoolBackend struct {
	// Name is unique in the pool, and is stored with each runner.
	Name    string
	Backend Backend
	// Max, if not zero, is the most runners here. The pool's own Max still holds.
	Max int
	// Runner is laid over the pool's template.
	Runner Template
}

// Budget limits the live runners of all the pools that name it. A zero field
// sets no limit.
type Budget struct {
	Name string
	// Parent, if set, names the budget within which this one lies, as a team's quota does
	// within a company's cap. The parent's room is shared equally among such budgets, and only then among their pools.
	Parent  string
	Runners int
	// CPU and Memory limit the sums of [Template.CPU] and [Template.Memory].
	CPU    float64
	Memory int64
}

// Rule names the cause of a failure from a line of its log tail. It applies only
// where the backend and the provider named none, and changes nothing but the diagnosis.
type Rule struct {
	Pattern *regexp.Regexp
	// Cause may be one of your own.
	Cause Cause
	// Message defaults to the line, and Hint to that of the cause.
	Message, Hint string
}

// Elector picks one leader among the Managers of one name.
type Elector interface {
	// Lead waits until this process has the lead for name, and calls act with a
	// context that ends when ctx does or, before another can have it, when the lead
	// is lost. It gives up the lead only after act has returned, and then returns
	// nil. If ctx ends first it returns without calling act. It may be called again.
	Lead(ctx context.Context, name string, act func(ctx context.Context)) error
}
