package githubtest

import (
	"time"

	"github.com/runnerkit/runnerkit/internal/fakeserver"
)

// Fault spoils calls. The zero value answers every call with status 500.
//
// Operation is one of the Op constants, or empty for all. Status, Header and Body
// shape the answer; Status 200 alone gives an empty success. Skip lets that many
// calls pass first, Times ends the fault after that many, and Probability, if not
// zero, is the chance for each call.
type Fault = fakeserver.Fault

// Effect is what a [Fault] does to a call.
type Effect = fakeserver.Effect

// The effects.
const (
	// ErrorBefore answers with an error, and the call takes no effect.
	ErrorBefore = fakeserver.ErrorBefore
	// ErrorAfter lets the call take effect, and then answers with an error.
	ErrorAfter = fakeserver.ErrorAfter
	// Hang gives no answer until the fault is removed, and then drops the connection.
	Hang = fakeserver.Hang
	// DropBefore closes the connection, and the call takes no effect.
	DropBefore = fakeserver.DropBefore
	// DropAfter lets the call take effect, and closes the connection unanswered.
	DropAfter = fakeserver.DropAfter
)

// Operations of the REST API, for [Fault] and [Record.Calls].
const (
	OpFindInstallation  = "find_installation"
	OpInstallationToken = "installation_token"
	OpListRepositories  = "list_repositories"
	OpRegistrationToken = "registration_token"
	OpAdminToken        = "admin_token"
	OpGenerateJITConfig = "generate_jitconfig"
	OpListRunners       = "list_runners"
	OpGetRunner         = "get_runner"
	OpDeleteRunner      = "delete_runner"
	OpListGroups        = "list_groups"
	OpListRuns          = "list_runs"
	OpGetRun            = "get_run"
	OpListJobs          = "list_jobs"
	OpGetJob            = "get_job"
)

// Operations of the scale set protocol, which calls a runner an agent.
const (
	OpFindGroup         = "find_group"
	OpListScaleSets     = "list_scale_sets"
	OpGetScaleSet       = "get_scale_set"
	OpCreateScaleSet    = "create_scale_set"
	OpUpdateScaleSet    = "update_scale_set"
	OpDeleteScaleSet    = "delete_scale_set"
	OpScaleSetJITConfig = "scale_set_jitconfig"
	OpListAgents        = "list_agents"
	OpGetAgent          = "get_agent"
	OpDeleteAgent       = "delete_agent"
	OpCreateSession     = "create_session"
	OpRefreshSession    = "refresh_session"
	OpDeleteSession     = "delete_session"
	OpAcquirableJobs    = "acquirable_jobs"
	OpAcquireJobs       = "acquire_jobs"
	OpGetMessage        = "get_message"
	OpDeleteMessage     = "delete_message"
)

// Inject adds a fault, and returns a function that removes it. The calls of
// runners are never spoiled.
func (s *Server) Inject(f Fault) (remove func()) { return s.injector.Inject(f) }

// SetLatency replaces [Config.Latency].
func (s *Server) SetLatency(d time.Duration) { s.injector.SetLatency(d) }

// SetClockSkew puts the server's clock ahead of everyone else's by d, or behind
// if d is negative.
func (s *Server) SetClockSkew(d time.Duration) { s.skew.Store(int64(d)) }
