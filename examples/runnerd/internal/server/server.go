// Package server is runnerd's HTTP side: the API, the dashboard, metrics, probes and webhooks.
package server

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
	"github.com/runnerkit/runnerkit/examples/runnerd/internal/fleet"
	"github.com/runnerkit/runnerkit/examples/runnerd/internal/historydb"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/dashboard"
)

const (
	// writeTimeout bounds an answer that is no stream.
	writeTimeout    = 30 * time.Second
	shutdownTimeout = 2 * time.Second
)

// Server serves one fleet.
type Server struct {
	// Main has the API, and Webhooks is Main too unless the config gives webhooks an address of their own.
	Main, Webhooks *Listener

	fleet   *fleet.Fleet
	manager *runner.Manager
	logger  *slog.Logger
	standby *standby
	// history and page are set by Start. readers holds a place for each request that reads the history.
	history *historydb.DB
	page    *dashboard.Dashboard
	readers chan struct{}
}

// Listen opens the addresses that the config names. Only [Server.Close] closes them.
func Listen(f *fleet.Fleet, logger *slog.Logger) (s *Server, err error) {
	s = &Server{fleet: f, manager: f.Manager(), logger: logger, readers: make(chan struct{}, historydb.Readers)}
	s.standby = &standby{manager: s.manager, store: f.State(), logger: logger, ownStatus: s.serveStatus}
	file, routes, limit := f.Setup().File, s.routes(), newConnections(connectionLimit())
	if s.Main, err = s.open("listen", file.Address(), "dashboard", routes, limit); err != nil {
		return nil, err
	}
	webhooks := limitBodies(http.HandlerFunc(s.serveWebhook))
	if s.Webhooks = s.Main; file.WebhookListen == "" {
		routes.Handle(config.WebhookPrefix, webhooks)
	} else if s.Webhooks, err = s.open("webhookListen", file.WebhookListen, "webhooks", webhooks, limit); err != nil {
		return nil, errors.Join(err, s.Main.socket.Close())
	}
	return s, nil
}

// Start has spawn run each listener until Close. Call it before the Manager runs.
func (s *Server) Start(history *historydb.DB, spawn func(serve func() error)) {
	s.history = history
	s.page = dashboard.NewWith(s.manager, dashboard.Config{History: history.History, Notices: s.notices, Hint: config.WithKeys})
	for _, l := range s.listeners() {
		s.logger.Info("listening", "for", l.purpose, "address", l.Addr())
		spawn(l.serve)
	}
}

// Close ends what Start began.
func (s *Server) Close() {
	for _, l := range s.listeners() {
		l.Close()
	}
	s.page.Close()
}

func (s *Server) listeners() []*Listener { return slices.Compact([]*Listener{s.Main, s.Webhooks}) }

func (s *Server) open(key, address, purpose string, handler http.Handler, limit *connections) (*Listener, error) {
	socket, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w: stop what uses that address, or set %s to another", err, key)
	}
	return &Listener{purpose: purpose, socket: socket, http: &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 5 * time.Second,
		ReadTimeout:       30 * time.Second,
		WriteTimeout:      writeTimeout,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ConnContext:       limit.admit,
		ConnState:         limit.track,
		ErrorLog:          slog.NewLogLogger(s.logger.Handler(), slog.LevelWarn),
	}}, nil
}
