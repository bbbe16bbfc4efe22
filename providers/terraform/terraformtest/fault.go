package terraformtest

import (
	"time"

	"github.com/runnerkit/runnerkit/internal/fakeserver"
	"github.com/runnerkit/runnerkit/providers/internal/agentpool/agentfake"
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

// The effects: an error or a dropped connection, before or after the call has
// taken effect, or no answer at all.
const (
	ErrorBefore = fakeserver.ErrorBefore
	ErrorAfter  = fakeserver.ErrorAfter
	DropBefore  = fakeserver.DropBefore
	DropAfter   = fakeserver.DropAfter
	Hang        = fakeserver.Hang
)

// Operations of the API, for [Fault] and [Record.Calls].
const (
	OpPing             = "ping"
	OpReadEntitlements = "read_entitlements"
	OpListPools        = "list_pools"
	OpCreatePool       = "create_pool"
	OpReadPool         = "read_pool"
	OpListTokens       = "list_tokens"
	OpCreateToken      = "create_token"
	OpReadToken        = "read_token"
	OpDeleteToken      = "delete_token"
	OpListAgents       = "list_agents"
	OpReadAgent        = "read_agent"
	OpDeleteAgent      = "delete_agent"
	OpListRuns         = "list_runs"
	OpReadRun          = "read_run"
	OpListWorkspaces   = "list_workspaces"
)

// Inject adds a fault, and returns a function that removes it. The calls of
// agents are never spoiled.
func (s *Server) Inject(fault Fault) (remove func()) { return s.fake.Faults.Inject(fault) }

// Lies are ways in which the API misreports while its calls succeed. They change
// nothing that happens, nor what the Server's own methods return.
type Lies struct {
	// EmptyAgentList leaves every agent out of the list, and OmitAgent the one of this name.
	EmptyAgentList bool
	OmitAgent      string
	// BusyAsIdle gives busy agents the status idle.
	BusyAsIdle bool
	// Skew is added to every timestamp, and to the header Date.
	Skew time.Duration
}

// SetLies replaces the lies that the API tells. The zero value ends them.
func (s *Server) SetLies(lies Lies) { s.fake.SetLies(agentfake.Lies(lies)) }
