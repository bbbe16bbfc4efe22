// Package agentpool is the [runner.Provider] of services whose agents join a
// pool with a token: HCP Terraform and Scalr. A vendor's package supplies a
// [Service], most of which is an [API], and which only translates. Tokens,
// presence, demand and outcomes are worked out here.
//
// Such a service cannot drain an agent, refuses to delete a live one, and kills
// the job of an agent whose token is deleted. So an agent is always signalled
// first, and a token is deleted only when no instance can still use it.
package agentpool

import (
	"context"
	"errors"
	"log/slog"
	"regexp"
	"time"

	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
)

// ErrNoPool is wrapped by a [Service] whose pool is missing from a list that
// worked. The pool is gone with its tokens and agents, or hidden from the API token.
var ErrNoPool = errors.New("no such agent pool")

// ErrRunning is the answer of [Service.Outcome] for a job that an agent still works on.
var ErrRunning = errors.New("the job still runs")

// Service is one agent pool at a vendor. Its methods are called concurrently.
// A list reads every page, or fails. No error is a [runner.ErrNotFound], since
// these services also answer 404 for a missing right.
type Service interface {
	// Agents lists the pool's agents, whoever started them.
	Agents(ctx context.Context) ([]Agent, error)
	// DeleteAgent deletes a record that was just listed. It returns
	// [runner.ErrBusy] if the service takes the agent for alive, and nil for a 404.
	DeleteAgent(ctx context.Context, id string) error
	// Tokens lists the pool's tokens, whoever made them.
	Tokens(ctx context.Context) ([]Token, error)
	// Token reads a token of any pool. It returns the zero Token for a 404.
	Token(ctx context.Context, id string) (Token, error)
	// CreateToken makes a token with no expiry. It must not repeat the request.
	CreateToken(ctx context.Context, description string) (Token, error)
	// DeleteToken deletes a token of a pool that was just read. It returns nil for a 404.
	DeleteToken(ctx context.Context, id string) error
	// Queue counts the pool's runs, from a read that began less than maxAge ago,
	// or after the call if maxAge is zero.
	Queue(ctx context.Context, maxAge time.Duration) (Queue, error)
	// Outcome asks how a job that [Config.JobOf] returned has ended, and may add
	// to its facts. Result is empty if the service has yet to see the job begin.
	Outcome(ctx context.Context, job runner.Job) (runner.Outcome, error)
}

// Agent is the record of one start of the agent program.
type Agent struct {
	ID, Name string
	// Presence is idle, busy, offline, or online for a status that is not understood.
	Presence runner.Presence
	// Detail is the service's remark on an offline agent.
	Detail string
}

// Token is an agent token.
type Token struct {
	ID, Description string
	// Secret is set only by [Service.CreateToken].
	Secret registration.Secret
	// Used says that an agent has presented the token.
	Used bool
}

// Queue counts the runs of a whole agent pool, whoever serves them.
type Queue struct {
	// Waiting runs need an agent now or soon; Running ones hold one.
	Waiting, Running int
	// Jobs names the oldest of the waiting runs. Callers must not change it.
	Jobs []runner.QueuedJob
	// Unknown are among the waiting, and Runs has the project and the page of each run that counts, by its ID.
	Unknown []UnknownRun
	Runs    map[string]runner.Job
	// Offered says that the service brings each job to [Provider.Offer], so that
	// a waiting run without a task most likely has one on its way.
	Offered bool
	// At is when the read began.
	At time.Time
}

// Config configures a [Provider].
type Config struct {
	Service Service
	// Info gets its Watcher, Judge, Follower, Sweeper and Output from the Provider.
	Info runner.ProviderInfo
	// Template returns what one agent needs to join with token.
	Template func(req runner.RegisterRequest, token registration.Secret) runner.Template
	// IgnoresTask reports whether the agent in image is known to take any task, whichever it is told to. It may be nil.
	IgnoresTask func(image string) bool
	// SharedToken gives all agents one token, in place of one each.
	SharedToken bool
	// RotateAfter is the age at which a shared token is replaced. Zero means never.
	RotateAfter time.Duration
	// BusyInterval is the time between polls while the pool has work or was just
	// woken, and IdleInterval that at other times. Both are required.
	BusyInterval, IdleInterval time.Duration
	// JobOf reports the job that a line of an agent's log names. Many lines may
	// name one job. Job.ID must differ between a run's plan and its apply.
	JobOf func(line string) (runner.Job, bool)
	// Ready is in the line with which an agent begins to wait for a job, and Debug
	// matches the lines below the level info. Both are required.
	Ready string
	Debug *regexp.Regexp
	// Rules explain the end of an agent that had no job. The first that matches wins.
	Rules []Rule
	// Logger is required.
	Logger *slog.Logger
}

// Rule reads a line of the log of an agent that had no job.
type Rule struct {
	Pattern *regexp.Regexp
	// Cause is empty if the line means that the agent left without fault.
	Cause         runner.Cause
	Message, Hint string
}
