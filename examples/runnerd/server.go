package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
)

const (
	// writeTimeout bounds an answer that is no stream.
	writeTimeout    = 30 * time.Second
	shutdownTimeout = 2 * time.Second
)

// server is one listener.
type server struct {
	purpose  string
	listener net.Listener
	http     *http.Server
}

func (d *daemon) listen(file *config.File) error {
	routes, serveWebhook, open := d.routes(), limitBodies(http.HandlerFunc(d.serveWebhook)), newConnections(connectionLimit())
	main, err := d.newServer("listen", file.Address(), "dashboard", routes, open)
	if err != nil {
		return err
	}
	d.servers = []*server{main}
	if file.WebhookListen == "" {
		routes.Handle(config.WebhookPrefix, serveWebhook)
		return nil
	}
	webhooks, err := d.newServer("webhookListen", file.WebhookListen, "webhooks", serveWebhook, open)
	if err != nil {
		return errors.Join(err, main.listener.Close())
	}
	d.servers = append(d.servers, webhooks)
	return nil
}

func (d *daemon) newServer(key, address, purpose string, handler http.Handler, open *connections) (*server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w: stop what uses that address, or set %s to another", err, key)
	}
	return &server{purpose: purpose, listener: listener, http: &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 5 * time.Second,
		ReadTimeout:       30 * time.Second,
		WriteTimeout:      writeTimeout,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ConnContext:       open.admit,
		ConnState:         open.track,
		ErrorLog:          slog.NewLogLogger(d.logger.Handler(), slog.LevelWarn),
	}}, nil
}

func (s *server) serve() error {
	if err := s.http.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (s *server) close() {
	ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		_ = s.http.Close()
	}
}
