// Platform offers runners as a service: each tenant gets a GitHub and a Terraform
// pool on Docker, a quota, a dashboard and a monthly bill. See docs/tenants.md.
//
//	OPERATOR_KEY=... go run ./examples/platform DIRECTORY
package main

import (
	"context"
	"database/sql"
	"errors"
	"log"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	_ "modernc.org/sqlite" // The driver "sqlite".

	"github.com/runnerkit/runnerkit/runner/backends/docker"
)

func main() {
	key := os.Getenv("OPERATOR_KEY")
	if len(os.Args) != 2 || key == "" {
		log.Fatal("usage: OPERATOR_KEY=... platform DIRECTORY, which will hold the tenants' tokens")
	}
	if err := run(os.Args[1], key); err != nil {
		log.Fatal(err)
	}
}

func run(dir, key string) error {
	db, dbErr := openDatabase(dir)
	backend, err := docker.New(docker.Config{})
	if err = errors.Join(dbErr, err); err != nil {
		return err
	}
	defer db.Close()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	p := &platform{db: db, backend: backend, operatorKey: key, capacity: 100}
	if err := p.open(ctx); err != nil {
		return err
	}
	server := &http.Server{Addr: "127.0.0.1:8080", Handler: p.routes(), ReadHeaderTimeout: 10 * time.Second}
	defer server.Close()
	go func() { log.Print(server.ListenAndServe()); stop() }()
	return p.run(ctx)
}

func openDatabase(dir string) (*sql.DB, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	return sql.Open("sqlite", filepath.Join(dir, "platform.db")+"?_pragma=busy_timeout(10000)&_pragma=journal_mode(wal)")
}
