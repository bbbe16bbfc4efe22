package githubtest

import (
	"context"
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/runnerkit/runnerkit/internal/fakeserver"
	"github.com/runnerkit/runnerkit/internal/timers"
)

// Server is a fake GitHub. It is safe for concurrent use. Its methods panic when
// given a repository or a job that it never had, which is a mistake in the test.
type Server struct {
	cfg      Config
	injector *fakeserver.Injector
	rest     *http.ServeMux
	services *http.ServeMux
	limits   limits
	skew     atomic.Int64

	closed     context.Context
	close      context.CancelFunc
	delivering sync.WaitGroup

	mu          sync.Mutex
	changed     signal
	random      *mathrand.Rand
	lastID      int64
	scopes      map[string]*scope // by lower-case path
	repos       []*scope
	credentials map[string]*credential
	jobs        map[int64]*job
	queued      []*job // oldest first
	runners     map[int64]*runner
	idle        []*runner // longest idle first
	sets        []*scaleSet
	retired     map[string]bool // runner versions
	webhooks    []*Webhook
	deliveries  []*delivery
	tally       Record
	misreports  misreports

	brokerSessions map[int64]*brokerSession // by runner
}

// NewServer returns a Server. To use it in a synctest bubble, make it there.
func NewServer(cfg Config) *Server {
	s := &Server{
		cfg:         cfg.withDefaults(),
		rest:        http.NewServeMux(),
		services:    http.NewServeMux(),
		limits:      newLimits(cfg.RateLimit),
		random:      mathrand.New(mathrand.NewPCG(cfg.Seed, 1)),
		lastID:      1000,
		scopes:      map[string]*scope{},
		credentials: map[string]*credential{},
		jobs:        map[int64]*job{},
		runners:     map[int64]*runner{},
		retired:     map[string]bool{},

		brokerSessions: map[int64]*brokerSession{},
	}
	s.closed, s.close = context.WithCancel(context.Background())
	s.injector = fakeserver.NewInjector(fakeserver.Config{Latency: cfg.Latency, Seed: cfg.Seed, WriteError: writeFault})
	s.addScopes()
	s.AddToken(Token{Value: DefaultToken})
	s.routeREST()
	s.routeScaleSets()
	s.routeBroker()
	s.routeRunService()
	s.routeStandIns()
	return s
}

// Transport returns a RoundTripper that gives every request, whatever its host,
// to s, and opens no socket.
func (s *Server) Transport() http.RoundTripper { return fakeserver.Transport(s) }

// Close ends held calls, timers and webhook deliveries. Call it before closing an
// HTTP server that serves s, which would wait for the held calls.
func (s *Server) Close() {
	s.update(s.close)
	s.delivering.Wait()
}

// ServeHTTP answers a call to any of GitHub's hosts.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	defer s.update(func() {}) // Even a spoiled call changes the record.
	w.Header().Set("X-GitHub-Request-Id", rand.Text())
	mux, prefix := s.rest, "/api/v3"
	switch {
	case strings.HasPrefix(r.URL.Path, servicesPath):
		mux, prefix = s.services, ""
		w.Header().Set("ActivityId", newUUID())
	case isCloud(r.Host) && strings.HasPrefix(r.Host, "api."):
		prefix = ""
	case isCloud(r.Host):
		s.unknownEndpoint(w, r)
		return
	}
	rest, ok := strings.CutPrefix(r.URL.Path, prefix)
	if !ok || !strings.HasPrefix(rest, "/") || strings.Contains(rest, "//") {
		s.unknownEndpoint(w, r)
		return
	}
	http.StripPrefix(prefix, mux).ServeHTTP(w, r)
}

func isCloud(host string) bool {
	return host == "github.com" || strings.HasSuffix(host, ".github.com") || strings.HasSuffix(host, ".ghe.com")
}

func (s *Server) unknownEndpoint(w http.ResponseWriter, r *http.Request) {
	s.serve(func(c *call) reply { return s.mistake(c, http.StatusNotFound, "Not Found") })(w, r)
}

// now is the time by the server's own clock.
func (s *Server) now() time.Time { return time.Now().Add(time.Duration(s.skew.Load())).UTC() }

func (s *Server) newID() int64 {
	s.lastID++
	return s.lastID
}

// update runs change with the lock held, and wakes [Server.Wait].
func (s *Server) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.changed.wake()
	change()
}

// after makes a change later, unless the server is closed by then.
func (s *Server) after(d time.Duration, change func()) *time.Timer {
	return timers.AfterFunc(d, func() {
		s.update(func() {
			if s.closed.Err() == nil {
				change()
			}
		})
	})
}

// await gives up the lock until ready, which is asked again at each wake of sig.
// It reports false if ctx ends or the server is closed first.
func (s *Server) await(ctx context.Context, sig *signal, ready func() bool) bool {
	for ctx.Err() == nil && s.closed.Err() == nil {
		if ready() {
			return true
		}
		if sig != &s.changed {
			s.changed.wake() // The caller may have changed something before it waits.
		}
		woken := sig.next()
		s.mu.Unlock()
		select {
		case <-woken:
		case <-ctx.Done():
		case <-s.closed.Done():
		}
		s.mu.Lock()
	}
	return false
}

// signal is a condition variable that can be waited for in a select.
type signal struct{ woken chan struct{} }

func (s *signal) next() <-chan struct{} {
	if s.woken == nil {
		s.woken = make(chan struct{})
	}
	return s.woken
}

func (s *signal) wake() {
	if s.woken != nil {
		close(s.woken)
		s.woken = nil
	}
}

func newUUID() string {
	var b [16]byte
	_, _ = rand.Read(b[:])
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}
