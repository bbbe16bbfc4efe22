package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/api"
	"github.com/runnerkit/runnerkit/examples/runnerd/internal/state"
	"github.com/runnerkit/runnerkit/runner"
)

const (
	// forwardedHeader keeps two standbys from passing a request back and forth.
	forwardedHeader = "Runnerd-Forwarded"
	// leaderMaxAge bounds how often a standby reads the state, however many ask it.
	leaderMaxAge = 500 * time.Millisecond
	// leaderPatience is how long the leader has to accept a connection, and to begin to answer a read.
	leaderPatience = 5 * time.Second
)

// standby passes requests on to the leader while this daemon does not lead.
type standby struct {
	manager *runner.Manager
	store   *state.Store
	logger  *slog.Logger
	// ownStatus answers with this daemon's status.
	ownStatus http.HandlerFunc
	leader    leaderCache
}

// leaderCache is a standby's latest read of the state.
type leaderCache struct {
	mu    sync.Mutex
	read  time.Time
	state state.State
	err   error
}

func (c *leaderCache) get(ctx context.Context, store *state.Store) (state.State, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.read) > leaderMaxAge {
		c.state, c.err = store.Load(context.WithoutCancel(ctx))
		c.read = time.Now()
	}
	return c.state, c.err
}

// forward has the leader answer r, if this daemon stands by, and reports whether r was answered.
// A standby that shares no state cannot find the leader. It then refuses r or, if ownWillDo, leaves r to the caller.
func (s *standby) forward(w http.ResponseWriter, r *http.Request, address func(state.State) string, ownWillDo bool) bool {
	status := s.manager.Status()
	if status.Mode != runner.ModeStandby {
		return false
	}
	refuse := func(w http.ResponseWriter, r *http.Request, err error) {
		if status.Problem != nil && r.URL.Path == "/api/status" {
			s.ownStatus(w, r) // It says why there is no leader.
			return
		}
		w.Header().Set("Retry-After", "2")
		respond(w, http.StatusServiceUnavailable, api.Refusal{Error: fmt.Sprintf(
			"this daemon is on standby, and cannot reach the leader: %v; try again, or ask the daemon that has the lead", err)})
	}
	stored, err := s.leader.get(r.Context(), s.store)
	switch {
	case r.Header.Get(forwardedHeader) != "":
		refuse(w, r, errors.New("the lead is changing hands"))
	case ownWillDo && (apierrors.IsForbidden(err) || err == nil && stored.Leader == ""):
		return false
	case err != nil:
		refuse(w, r, err)
	case address(stored) == "":
		refuse(w, r, errors.New("none has put its address in the state, which the daemons must share"))
	default:
		out := streamWriter{w, writeTimeout}
		if r.Pattern == commandsRoute || r.Pattern == leasesRoute { // The job would end with its connection.
			hold(r)
			out.patience = streamPatience
		}
		s.proxy(r, address(stored), refuse).ServeHTTP(out, r)
		out.extend() // A followed log may end after a long silence.
	}
	return true
}

func (s *standby) proxy(r *http.Request, leader string, refuse func(http.ResponseWriter, *http.Request, error)) *httputil.ReverseProxy {
	transport := &http.Transport{DialContext: (&net.Dialer{Timeout: leaderPatience}).DialContext, DisableKeepAlives: true}
	if r.Method == http.MethodGet {
		transport.ResponseHeaderTimeout = leaderPatience // A command may wait long for its runner.
	}
	return &httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host = "http", leader
			p.Out.Header.Set(forwardedHeader, "1")
		},
		Transport: transport, FlushInterval: -1, ErrorHandler: refuse,
		ErrorLog: slog.NewLogLogger(s.logger.Handler(), slog.LevelDebug),
	}
}
