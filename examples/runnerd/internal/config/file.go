// Package config reads runnerd's config file, and builds from it what a
// [runner.Manager] needs.
//
// [Load] finds every mistake that can be found from the file alone, each with its
// key and line. [File.Build] then makes the providers and backends.
//
// The types in the files named file*.go are the format. Their comments become the
// descriptions in runnerd's JSON Schema, so they are written for the file's author.
package config

import "slices"

// Version is the newest version of the format.
const Version = 1

// DefaultListen is the address of a file that names none.
const DefaultListen = "127.0.0.1:8080"

// File is a config file without mistakes.
type File struct {
	// The version of this format. Absent means 1.
	Version *int `json:"version"`
	// Marks everything that this manager creates. Two daemons with one name need an elector.
	Name string `json:"name" required:"true"`
	// The address of the dashboard, the API, the metrics and the probes. Default 127.0.0.1:8080.
	Listen string `json:"listen"`
	// Who may use the dashboard and the API. Required unless the address is on loopback.
	Auth Auth `json:"auth"`
	// An address that serves only webhooks. By default they share the main one.
	WebhookListen string `json:"webhookListen"`
	// Where the daemon keeps what it remembers. Default STATE_DIRECTORY, or else runnerd/NAME in the user's XDG state directory.
	StateDir Path `json:"stateDir"`
	// The record of runners and jobs.
	History History `json:"history"`
	// Picks one leader among the daemons of one name.
	Elector *Elector `json:"elector"`
	// Sends a trace of each runner to an OpenTelemetry collector.
	Tracing *Tracing `json:"tracing"`
	// The time between the full looks that repair lost news. Default 30s.
	LookInterval Duration `json:"lookInterval"`
	// The limit on each call to a provider or a backend. Default 1m.
	CallTimeout Duration `json:"callTimeout"`
	// Limits that pools share.
	Budgets []Budget `json:"budgets"`
	// The sets of like runners.
	Pools []Pool `json:"pools" required:"true"`

	path     string
	places   places
	warnings Mistakes
}

// Warnings returns what is allowed in the file, but unwise.
func (f *File) Warnings() Mistakes { return f.warnings }

// Has reports whether the file has the named pool.
func (f *File) Has(pool string) bool {
	return slices.ContainsFunc(f.Pools, func(p Pool) bool { return p.Name == pool })
}

// Auth guards the dashboard and the API.
type Auth struct {
	Token
	// Lets anyone who can reach the address read status and log tails with no token.
	PublicStatus bool `json:"publicStatus"`
}

// Token says where a token is.
type Token struct {
	// The environment variable that holds the token.
	TokenEnv string `json:"tokenEnv"`
	// The file that holds the token. It is read again as needed, so it can be swapped.
	TokenFile Path `json:"tokenFile"`
	// The Kubernetes Secret that holds the token. It is read again as needed. For GitHub, no key means a Secret as ARC lays it out, with a token or an App.
	TokenSecret *Ref `json:"tokenSecret"`
}

// Ref names a key of a Kubernetes Secret or ConfigMap. In a pool, its cluster and
// namespace default to those of the pool's kubernetes backend.
type Ref struct {
	// The object's name.
	Name string `json:"name" required:"true"`
	// The key that holds the value.
	Key string `json:"key"`
	Cluster
}

// Elector has one of its fields set.
type Elector struct {
	// Elects by a Lease.
	Kubernetes *KubernetesElector `json:"kubernetes"`
	// Elects by a file lock, among daemons on one host.
	Process *ProcessElector `json:"process"`
}

// KubernetesElector elects by a Lease.
type KubernetesElector struct {
	Cluster
	// The longest time from a leader's death until a standby leads. Default 15s.
	LeaseDuration Duration `json:"leaseDuration"`
}

// ProcessElector elects by a file lock.
type ProcessElector struct {
	// The local directory of the lock file. Default runnerkit-UID in the temporary directory.
	Dir Path `json:"dir"`
}

// Tracing says where traces go.
type Tracing struct {
	// The collector's OTLP/HTTP address, such as http://localhost:4318. The standard OTEL_ variables set headers, TLS, compression and sampling.
	Endpoint string `json:"endpoint" required:"true"`
}

// Budget is a limit that pools share.
type Budget struct {
	// The name by which pools draw on the budget.
	Name string `json:"name" required:"true"`
	// The budget within which this one lies. Its room is shared equally among such budgets, and then among their pools.
	Parent string `json:"parent"`
	// The most live runners.
	Runners int `json:"runners"`
	// The limit on the cores that the runners request, with their sidecars.
	CPU Cores `json:"cpu"`
	// The limit on the memory that the runners request, with their sidecars.
	Memory Size `json:"memory"`
}

// Pool is a set of like runners.
type Pool struct {
	// Marks the pool's runners. By default it is also the name of a GitHub scale set.
	Name string `json:"name" required:"true"`
	// The service that hands out jobs.
	Provider Provider `json:"provider" required:"true"`
	// Where runners run. Give this, or backends.
	Backend Backend `json:"backend"`
	// Several places, in order of preference. A runner goes to the first that has room and works.
	Backends []ListedBackend `json:"backends"`
	// How long a backend may leave a call unanswered, or a runner unplaced, before the next is tried. Default 10s.
	FallbackAfter Duration `json:"fallbackAfter"`
	// Makes runners from the last good settings while none with these can start.
	Rollback bool `json:"rollback"`
	// What each runner is, laid over the provider's default.
	Runner Runner `json:"runner"`

	// The runners kept even with no job.
	Min int `json:"min"`
	// The most runners that live at once, draining ones included.
	Max int `json:"max" required:"true"`
	// The runners wanted beyond the jobs.
	Spare int `json:"spare"`
	// Keeps the spares that a forecast of the jobs calls for. It excludes utilization.
	Forecast *Forecast `json:"forecast"`
	// The fraction of runners that jobs should keep busy, such as 0.8.
	Utilization *float64 `json:"utilization"`
	// Keeps the highest size that was wanted within this time.
	ScaleDownDelay Duration `json:"scaleDownDelay"`
	// Changes the size by the time of day.
	Schedule *Schedule `json:"schedule"`
	// Lets a runner serve many jobs. GitHub's cannot.
	Reusable bool `json:"reusable"`
	// Starts no runner, and keeps those that the pool has.
	Paused bool `json:"paused"`

	// How long a runner has to come online. Default 5m.
	StartTimeout Duration `json:"startTimeout"`
	// How long a runner that is not wanted stays idle. Default 5m; 0 means no wait.
	IdleTimeout *Duration `json:"idleTimeout"`
	// Ends a job that takes longer, by a signal and 30s later a kill. Default no limit.
	JobTimeout Duration `json:"jobTimeout"`
	// Replaces a runner of this age once it is free. Default no limit.
	MaxAge Duration `json:"maxAge"`
	// How long a signalled runner has to finish its job. Default the provider's longest job.
	StopGrace Duration `json:"stopGrace"`
	// Keeps the instance of a runner that failed for this long, to be examined.
	KeepFailed Duration `json:"keepFailed"`

	// The name of the budget on which the pool draws.
	Budget string `json:"budget"`
	// Within a budget, a higher priority is served first.
	Priority int `json:"priority"`
	// The pool's share among those of its priority. Default 1.
	Weight int `json:"weight"`

	// The price of one runner for an hour, in any currency, from which usage gives a cost.
	HourlyPrice float64 `json:"hourlyPrice"`
	// Reaches the pool's instances and events. It must hold no secret.
	Metadata map[string]string `json:"metadata"`
	// Name the causes of failures from their log tails. The first that matches wins.
	Rules []Rule `json:"rules"`

	// image is the runners', whether the file or the provider names it.
	image string
}

// Forecast keeps spares where they serve the most jobs.
type Forecast struct {
	// The share of jobs that should find a runner ready, such as 0.9.
	Warm float64 `json:"warm" required:"true"`
}

// Schedule changes a pool's size by the time of day.
type Schedule struct {
	// An IANA time zone, such as Europe/London.
	Zone string `json:"zone" required:"true"`
	// The first window that is open applies.
	Windows []Window `json:"windows" required:"true"`
}

// Window is a stretch of time in a [Schedule].
type Window struct {
	// Shows in reasons.
	Name string `json:"name"`
	// Weekdays or ranges of them, such as mon-fri. With no days and no dates, every day.
	Days []Days `json:"days"`
	// Dates, such as 2026-12-24.
	Dates []string `json:"dates"`
	// The first minute, such as 09:00. Default 00:00.
	From string `json:"from"`
	// The first minute after the window, which may be on the next day. Default 24:00.
	To string `json:"to"`
	// Added to the wanted size.
	Spare int `json:"spare"`
	// The least size.
	Min int `json:"min"`
	// A ceiling. At 0 every job waits.
	Max *int `json:"max"`
}

// Rule names a cause from a line of output.
type Rule struct {
	// A regular expression, in RE2 syntax, that one line must match.
	Pattern string `json:"pattern" required:"true"`
	// A built-in cause, or one of your own.
	Cause string `json:"cause" required:"true"`
	// What happened. Default the line.
	Message string `json:"message"`
	// The next step.
	Hint string `json:"hint"`
}
