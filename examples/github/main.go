// Github runs the jobs that have "runs-on: linux" in Docker containers.
//
//	GITHUB_TOKEN=... go run ./examples/github https://github.com/acme
//
// An interrupt leaves the runners at work, and the next start adopts them.
package main

import (
	"context"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/runnerkit/runnerkit/providers/github"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/docker"
	"github.com/runnerkit/runnerkit/scaling"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: github URL, of a repository, an organization or an enterprise")
	}
	if err := run(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(url string) error {
	gh, err := github.NewClient(github.Config{URL: url, Token: registration.FromEnv("GITHUB_TOKEN"), Logger: slog.Default()})
	if err != nil {
		return err
	}
	box, err := docker.New(docker.Config{})
	if err != nil {
		return err
	}
	m, err := runner.NewManager(runner.Config{Name: "example", Logger: slog.Default(), Pools: []runner.Pool{{
		Name: "linux", Provider: gh.ScaleSet("linux"), Backend: box, Max: 20, Scaler: scaling.Spare(2),
	}}})
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return m.Run(ctx)
}
