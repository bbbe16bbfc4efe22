package agentfake

import (
	"net/http"
	"time"

	"github.com/runnerkit/runnerkit/internal/fakeserver"
	"github.com/runnerkit/runnerkit/providers/internal/agentpool/standin"
)

// Server is a whole service but for its vendor's routes. Methods that name an agent
// pool or a run panic if there is none such. Its own methods take the lock, except
// for handlers and those that say otherwise.
type Server struct {
	World  *World
	Runs   *Runs
	Faults *fakeserver.Injector
	Mux    *http.ServeMux

	// The World's lock guards the rest. Pools are oldest first.
	Pools       []*Pool
	RateLimited int
	config      Config
	lies        Lies
}

// Config says how a vendor's fake differs.
type Config struct {
	// Package is the fake's name, for panics.
	Package string
	Rules   Rules
	// FinalStatuses are those of a run, and AgentStatuses the words for each [State].
	FinalStatuses []string
	AgentStatuses [Exited + 1]string
	Latency       time.Duration
	Seed          uint64
}

// Pool is an agent pool.
type Pool struct {
	ID, Name  string
	CreatedAt time.Time
	// Attributes are those with which it was made through the API, or nil.
	Attributes Object
}

// NewServer returns a Server that answers stand-in agents, and 404 to all else.
func NewServer(config Config) *Server {
	s := &Server{World: NewWorld(config.Rules), Mux: http.NewServeMux(), config: config}
	s.Runs = NewRuns(s.World, config.FinalStatuses)
	s.Faults = fakeserver.NewInjector(fakeserver.Config{
		Latency: config.Latency, Seed: config.Seed,
		WriteError: func(w http.ResponseWriter, _ *http.Request, status int) { WriteError(w, status, "") },
	})
	s.Mux.Handle("POST "+standin.Path, s.World)
	s.Mux.HandleFunc("/", NotFound)
	return s
}

// NotFound answers 404.
func NotFound(w http.ResponseWriter, _ *http.Request) { WriteError(w, http.StatusNotFound, "") }

// Route is one call of an API, whose tokens have rights of type R.
type Route[R any] struct {
	Operation, Method, Path string
	Needs                   R
	Handle                  http.HandlerFunc
	Parameters              []string
}

// NewRoute returns a Route, whose parameters may be nil.
func NewRoute[R any](operation, method, path string, needs R, handle http.HandlerFunc, parameters []string) Route[R] {
	return Route[R]{operation, method, path, needs, handle, parameters}
}

// Paged returns the parameters of a list.
func Paged(more ...string) []string { return append(more, "page[number]", "page[size]") }

// Serve adds routes under base. guard makes the vendor's checks and calls the route, with the lock held.
func Serve[R any](s *Server, base string, routes []Route[R], guard func(http.ResponseWriter, *http.Request, Route[R])) {
	for _, route := range routes {
		s.Mux.Handle(route.Method+" "+base+route.Path, s.Faults.Wrap(route.Operation, func(w http.ResponseWriter, r *http.Request) {
			defer s.World.Lock()()
			w.Header().Set("Date", time.Now().Add(s.lies.Skew).UTC().Format(http.TimeFormat))
			guard(w, r, route)
		}))
	}
}

// AddPool makes an agent pool. The caller holds the lock.
func (s *Server) AddPool(name string, attributes Object) *Pool {
	p := &Pool{ID: s.World.NewID("apool"), Name: name, CreatedAt: time.Now(), Attributes: attributes}
	s.Pools = append(s.Pools, p)
	return p
}

// Pool returns the pool with this ID, or nil. The caller holds the lock.
func (s *Server) Pool(id string) *Pool {
	return Find(s.Pools, func(p *Pool) bool { return p.ID == id })
}

// PoolNamed returns the oldest pool of this name, or nil. The caller holds the lock.
func (s *Server) PoolNamed(name string) *Pool {
	return Find(s.Pools, func(p *Pool) bool { return p.Name == name })
}

// WithPool calls do with the lock held.
func (s *Server) WithPool(name string, do func(*Pool)) {
	defer s.World.Lock()()
	p := s.PoolNamed(name)
	if p == nil {
		panic(s.config.Package + ": no agent pool is named " + name)
	}
	do(p)
}

// WithRun calls do with the lock held.
func (s *Server) WithRun(id string, do func(*Run)) {
	defer s.World.Lock()()
	r := s.Runs.Run(id)
	if r == nil {
		panic(s.config.Package + ": no run has the ID " + id)
	}
	do(r)
}

// DeleteToken is the handler that deletes an agent token.
func (s *Server) DeleteToken(w http.ResponseWriter, _ *http.Request, t *Token) {
	s.World.DeleteToken(t)
	w.WriteHeader(http.StatusNoContent)
}

// DeleteAgent returns the handler that deletes an agent's record, and refuses a live one with status.
func (s *Server) DeleteAgent(status int) func(http.ResponseWriter, *http.Request, *Agent) {
	return func(w http.ResponseWriter, _ *http.Request, a *Agent) {
		if a.State < Silent {
			WriteError(w, status, "Agent with status '"+s.config.AgentStatuses[a.State]+"' may not be deleted")
			return
		}
		s.World.DeleteAgent(a)
		w.WriteHeader(http.StatusNoContent)
	}
}
