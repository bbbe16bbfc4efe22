// Package scalrtest is a fake Scalr, with a stand-in for its agent program.
//
// A [Server] holds one account. It is strict on tokens, parameters, attributes
// and paging, moves runs through their statuses, and keeps its own record of what
// became of them. Serve it on a socket, or use [Server.Transport] inside a
// testing/synctest bubble. [Server.Serverless] delivers a pool's tasks to a webhook.
//
// A [StandIn] takes the place of the agent; the command in cmd/standin runs one. Its
// task is killed by the deletion of its token, by a second signal, and by a first
// unless it is set to drain. The real agent cannot join a Server.
//
// The fake follows Scalr's documentation and its own clients, and was never
// compared with the live service.
package scalrtest

import (
	"cmp"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/runnerkit/runnerkit/internal/fakeserver"
	"github.com/runnerkit/runnerkit/providers/internal/agentpool/agentfake"
)

// DefaultToken is the default of [Config.Token].
const DefaultToken = "fake-scalr-api-token"

// recordLife is how long the record of an offline agent is kept.
const recordLife = 4 * time.Hour

// Config configures a [Server]. The zero value is an account with no agent pool.
type Config struct {
	// Token is an API token with every right. Empty means [DefaultToken].
	Token string
	// AgentPools are the names of the pools that exist at the start.
	AgentPools []string
	// RequestsPerMinute limits the API calls of each token. Zero means no limit,
	// since Scalr's is not known.
	RequestsPerMinute int
	// OfflineAfter is the silence after which an agent is offline. Zero means 30
	// seconds. Five minutes later its task is lost.
	OfflineAfter time.Duration
	// Latency is added to each API call.
	Latency time.Duration
	// Seed fixes the draws of faults that have a Probability.
	Seed uint64
}

// Server is the fake service. It is safe for concurrent use, and runs no goroutine
// but for [Server.Serverless]. Methods that name an agent pool or a run panic if
// there is none such.
type Server struct {
	fake *agentfake.Server
	// limiter is nil for no limit.
	limiter *fakeserver.Limiter

	// The world's lock guards the rest.
	rights map[string]Rights // by API token
	// defaultPool is the ID of the account's.
	defaultPool string
	links       map[*agentfake.Workspace]Link
	// webhooks are those of the serverless pools, by ID.
	webhooks map[string]*webhook
}

// NewServer returns a Server.
func NewServer(config Config) *Server {
	s := &Server{
		fake: agentfake.NewServer(agentfake.Config{
			Package: "scalrtest", Latency: config.Latency, Seed: config.Seed,
			Rules: agentfake.Rules{
				SilentAfter: cmp.Or(config.OfflineAfter, 30*time.Second), ErroredAfter: 5 * time.Minute, UniqueNames: true, ForgetExited: true,
			},
			FinalStatuses: finalStatuses, AgentStatuses: [...]string{"idle", "busy", "offline", "offline", "offline"},
		}),
		rights: map[string]Rights{cmp.Or(config.Token, DefaultToken): ManageAgentPools},
		links:  map[*agentfake.Workspace]Link{}, webhooks: map[string]*webhook{},
	}
	if config.RequestsPerMinute > 0 {
		s.limiter = fakeserver.NewLimiter(config.RequestsPerMinute, time.Minute)
	}
	s.fake.Runs.Queued = s.announce
	for _, name := range config.AgentPools {
		s.AddAgentPool(name)
	}
	agentfake.Serve(s.fake, "/api/iacp/v3/", s.routes(), s.guard)
	return s
}

// ServeHTTP serves the API and the stand-in agents.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.fake.Mux.ServeHTTP(w, r) }

// Transport returns a RoundTripper that reaches s in memory, whatever the URL's host.
func (s *Server) Transport() http.RoundTripper { return fakeserver.Transport(s) }

// Rights says what an API token may do.
type Rights int

// The rights. Each includes those before it.
const (
	// Revoked gets 401 for everything.
	Revoked Rights = iota
	// ReadRuns sees no agent pool, token or agent: lists of them are empty, and the rest is 404.
	ReadRuns
	// ReadAgentPools gets 403 for a new pool, and 404 for any other change.
	ReadAgentPools
	// ManageAgentPools may do everything.
	ManageAgentPools
)

// SetAPIToken adds, changes or revokes an API token.
func (s *Server) SetAPIToken(token string, rights Rights) {
	defer s.fake.World.Lock()()
	s.rights[token] = rights
}

// guard makes the checks that come before every handler.
func (s *Server) guard(w http.ResponseWriter, r *http.Request, route agentfake.Route[Rights]) {
	for _, agent := range s.fake.World.Agents("") {
		if time.Since(agent.LastSeenAt) > recordLife {
			s.fake.World.DeleteAgent(agent)
		}
	}
	token, bearer := agentfake.Bearer(r)
	switch rights := s.rights[token]; {
	case !bearer || rights == Revoked:
		agentfake.WriteError(w, http.StatusUnauthorized, "")
	case !s.spend(w, token), !agentfake.CheckQuery(w, r, route.Parameters):
	case rights >= route.Needs:
		route.Handle(w, r)
	case r.PathValue("id") != "":
		notFound(w, r)
	case r.Method == http.MethodGet:
		agentfake.WritePage(w, r, nil, true, s.renderPool)
	default:
		agentfake.WriteError(w, http.StatusForbidden, "")
	}
}

// spend takes one call from token's limit, or answers 429 and returns false.
func (s *Server) spend(w http.ResponseWriter, token string) bool {
	if s.limiter == nil {
		return true
	}
	budget, ok := s.limiter.Take(token, 1)
	if !ok {
		s.fake.RateLimited++
		w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(time.Until(budget.Reset).Seconds()))))
		agentfake.WriteError(w, http.StatusTooManyRequests, "")
	}
	return ok
}

// notFound puts its words in the title, as Scalr often does.
func notFound(w http.ResponseWriter, r *http.Request) {
	agentfake.Write(w, http.StatusNotFound, agentfake.Object{"errors": []agentfake.Object{{
		"status": "404", "title": "Resource with ID '" + r.PathValue("id") + "' not found or user unauthorized.", "detail": nil,
	}}})
}

// Record is what a [Server] has seen, and what it holds now.
type Record struct {
	// Runs counts all runs, and RunsEnded those in a final status.
	Runs, RunsEnded int
	// RunsLost counts the runs whose agent died, or lost its token, in mid-task. A
	// death is noticed five minutes after the agent went offline, or when its record is deleted.
	RunsLost int
	// Tokens and Agents count the agent tokens and the agents' records that exist.
	Tokens, Agents int
	// RateLimited counts the 429s that the rate limit caused.
	RateLimited int
	// Calls counts the API calls, by operation, refused and spoiled ones included.
	Calls map[string]int
}

// Record returns the record so far.
func (s *Server) Record() Record { return Record(s.fake.Record()) }
