// Command terraform runs the agents of one HCP Terraform agent pool in Docker.
//
//	TFE_TOKEN=... go run ./examples/terraform -organization acme -pool infra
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

	"github.com/runnerkit/runnerkit/providers/terraform"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/docker"
)

func main() {
	config := terraform.Config{Token: registration.FromEnv("TFE_TOKEN"), Logger: slog.Default()}
	flag.StringVar(&config.URL, "url", "", "the address of Terraform Enterprise; empty means HCP Terraform")
	flag.StringVar(&config.Organization, "organization", "", "the organization's name")
	pool := flag.String("pool", "", "the agent pool's name or ID")
	flag.Parse()
	if err := run(config, *pool); err != nil {
		log.Fatal(err)
	}
}

func run(config terraform.Config, pool string) error {
	client, err := terraform.NewClient(config)
	if err != nil {
		return err
	}
	provider, err := client.NewAgentPool(terraform.AgentPoolConfig{Name: pool})
	if err != nil {
		return err
	}
	backend, err := docker.New(docker.Config{})
	if err != nil {
		return err
	}
	manager, err := runner.NewManager(runner.Config{Name: config.Organization, Logger: config.Logger, Pools: []runner.Pool{{
		Name: pool, Provider: provider, Backend: backend, Max: 5, Runner: runner.Template{Memory: 2 << 30},
	}}})
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return manager.Run(ctx)
}
