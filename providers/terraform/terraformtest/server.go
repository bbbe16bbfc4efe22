// Package terraformtest is a fake HCP Terraform, or Terraform Enterprise, with a
// stand-in for the tfc-agent program.
//
// A [Server] holds one organization. It is strict on tokens, parameters, paging
// and rate limits, moves runs through their statuses, and keeps its own record
// of what became of them. Serve it on a socket, or use [Server.Transport] inside
// a testing/synctest bubble.
//
// A [StandIn] takes the place of the agent; the command in cmd/standin runs one. As
// with the real agent, a second signal or the deletion of its token kills its job.
// The real tfc-agent cannot join a Server.
//
// The fake follows the service's documentation, and was never compared with the
// live service.
package terraformtest

import (
	"cmp"
	"net/http"
	"strconv"
	"time"

	"github.com/runnerkit/runnerkit/internal/fakeserver"
	"github.com/runnerkit/runnerkit/providers/internal/agentpool/agentfake"
)

// The defaults of [Config].
const (
	DefaultOrganization = "acme"
	DefaultToken        = "fake-terraform-api-token"
)

// Config configures a [Server]. The zero value is HCP Terraform, with no agent pool.
type Config struct {
	// Organization and Token default to [DefaultOrganization] and [DefaultToken].
	Organization, Token string
	// AgentPools are the names of the pools that exist at the start.
	AgentPools []string
	// EnterpriseVersion, such as "v202408-1", makes the server Terraform Enterprise.
	// One before v202409-1 has no list of an organization's runs.
	EnterpriseVersion string
	// NoAgents takes agents out of the organization's plan.
	NoAgents bool
	// Seats is the most agents that are idle, busy or unknown. Zero means no limit.
	Seats int
	// RequestsPerSecond limits all calls, and RunListsPerMinute the run list. Zero means 30.
	RequestsPerSecond, RunListsPerMinute int
	// UnknownAfter is the silence after which an agent is unknown. Zero means a
	// minute. Five minutes later it is errored.
	UnknownAfter time.Duration
	// Latency is added to each API call.
	Latency time.Duration
	// Seed fixes the draws of faults that have a Probability.
	Seed uint64
}

// Server is the fake service. It is safe for concurrent use, and runs no goroutine.
// Methods that name an agent pool or a run panic if there is none such.
type Server struct {
	config            Config
	fake              *agentfake.Server
	general, runLists *fakeserver.Limiter
	// rights are by API token. The world's lock guards them.
	rights map[string]Rights
}

// NewServer returns a Server.
func NewServer(config Config) *Server {
	config.Organization = cmp.Or(config.Organization, DefaultOrganization)
	s := &Server{
		config: config,
		fake: agentfake.NewServer(agentfake.Config{
			Package: "terraformtest", Latency: config.Latency, Seed: config.Seed,
			Rules:         agentfake.Rules{SilentAfter: cmp.Or(config.UnknownAfter, time.Minute), ErroredAfter: 5 * time.Minute, Seats: config.Seats},
			FinalStatuses: finalStatuses, AgentStatuses: [...]string{"idle", "busy", "unknown", "errored", "exited"},
		}),
		general:  fakeserver.NewLimiter(cmp.Or(config.RequestsPerSecond, 30), time.Second),
		runLists: fakeserver.NewLimiter(cmp.Or(config.RunListsPerMinute, 30), time.Minute),
		rights:   map[string]Rights{cmp.Or(config.Token, DefaultToken): ManageAgentPools},
	}
	for _, name := range config.AgentPools {
		s.AddAgentPool(name)
	}
	agentfake.Serve(s.fake, "/api/v2/", s.routes(), s.guard)
	return s
}

// ServeHTTP serves the API and the stand-in agents.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.fake.Mux.ServeHTTP(w, r) }

// Transport returns a RoundTripper that reaches s in memory, whatever the URL's host.
func (s *Server) Transport() http.RoundTripper { return fakeserver.Transport(s) }

// Rights says what an API token may do.
type Rights int

// The rights.
const (
	// Revoked gets 401 for everything.
	Revoked Rights = iota
	// ReadWorkspaces gets 404 for agent pools, their tokens and their agents.
	ReadWorkspaces
	// ManageAgentPools may do everything.
	ManageAgentPools
)

// SetAPIToken adds, changes or revokes an API token. All share one user's rate limits.
func (s *Server) SetAPIToken(token string, rights Rights) {
	defer s.fake.World.Lock()()
	s.rights[token] = rights
}

// guard makes the checks that come before every handler.
func (s *Server) guard(w http.ResponseWriter, r *http.Request, route agentfake.Route[Rights]) {
	w.Header().Set("TFP-API-Version", "2.6")
	w.Header().Set("TFP-AppName", "HCP Terraform")
	if version := s.config.EnterpriseVersion; version != "" {
		w.Header().Set("TFP-AppName", "Terraform Enterprise")
		w.Header().Set("X-TFE-Version", version)
	}
	token, bearer := agentfake.Bearer(r)
	organization := cmp.Or(r.PathValue("organization"), s.config.Organization)
	switch rights := s.rights[token]; {
	case !bearer || rights == Revoked:
		agentfake.WriteError(w, http.StatusUnauthorized, "")
	case !s.spend(w, s.general), route.Operation == OpListRuns && !s.spend(w, s.runLists):
	case rights < route.Needs, route.Needs == ManageAgentPools && s.config.NoAgents, organization != s.config.Organization:
		agentfake.NotFound(w, r)
	case agentfake.CheckQuery(w, r, route.Parameters):
		route.Handle(w, r)
	}
}

// spend takes one call from a rate limit, or answers 429 and returns false.
func (s *Server) spend(w http.ResponseWriter, limiter *fakeserver.Limiter) bool {
	budget, ok := limiter.Take("", 1)
	w.Header().Set("X-RateLimit-Limit", strconv.Itoa(budget.Limit))
	w.Header().Set("X-RateLimit-Remaining", strconv.Itoa(budget.Remaining()))
	w.Header().Set("X-RateLimit-Reset", strconv.FormatFloat(time.Until(budget.Reset).Seconds(), 'f', 3, 64))
	if !ok {
		s.fake.RateLimited++
		// In this error alone, the status is a number.
		agentfake.Write(w, http.StatusTooManyRequests, agentfake.Object{
			"errors": []agentfake.Object{{"status": http.StatusTooManyRequests, "title": "Too many requests"}},
		})
	}
	return ok
}

// Record is what a [Server] has seen, and what it holds now.
type Record struct {
	// Runs counts all runs, and RunsEnded those in a final status.
	Runs, RunsEnded int
	// RunsLost counts the runs whose agent died, or lost its token, in mid-job. A
	// death is noticed when the agent is errored or its record is deleted.
	RunsLost int
	// Tokens and Agents count the agent tokens and the agents' records that exist.
	Tokens, Agents int
	// RateLimited counts the 429s that a rate limit caused.
	RateLimited int
	// Calls counts the API calls, by operation, refused and spoiled ones included.
	Calls map[string]int
}

// Record returns the record so far.
func (s *Server) Record() Record { return Record(s.fake.Record()) }
