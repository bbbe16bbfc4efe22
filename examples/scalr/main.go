// Command scalr runs the agents of one Scalr agent pool in Docker.
//
//	SCALR_TOKEN=... go run ./examples/scalr -url https://acme.scalr.io -pool infra
//
// Ctrl-C leaves agents at work, for the next start to adopt.
package main

import (
	"context"
	"flag"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/runnerkit/runnerkit/providers/scalr"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/docker"
)

func main() {
	config := scalr.Config{Token: registration.FromEnv("SCALR_TOKEN"), Logger: slog.Default()}
	flag.StringVar(&config.URL, "url", "", "the account's address, such as https://acme.scalr.io")
	pool := flag.String("pool", "", "the agent pool's name or ID")
	flag.Parse()
	if err := run(config, *pool); err != nil {
		log.Fatal(err)
	}
}

func run(config scalr.Config, pool string) error {
	client, err := scalr.NewClient(config)
	if err != nil {
		return err
	}
	provider, err := client.NewAgentPool(scalr.AgentPoolConfig{Name: pool})
	if err != nil {
		return err
	}
	backend, err := docker.New(docker.Config{})
	if err != nil {
		return err
	}
	manager, err := runner.NewManager(runner.Config{Name: "example", Logger: config.Logger, Pools: []runner.Pool{{
		Name: pool, Provider: provider, Backend: backend, Max: 5, Runner: runner.Template{Memory: 2 << 30},
	}}})
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return manager.Run(ctx)
}
