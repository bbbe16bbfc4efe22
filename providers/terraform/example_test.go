package terraform_test

import (
	"context"
	"fmt"
	"log"

	"github.com/runnerkit/runnerkit/providers/terraform"
	"github.com/runnerkit/runnerkit/providers/terraform/terraformtest"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
)

// A run that waits for approval needs no agent.
func ExampleClient_NewAgentPool() {
	server := terraformtest.NewServer(terraformtest.Config{AgentPools: []string{"infra"}})
	server.Queue(terraformtest.Run{AgentPool: "infra"})
	server.Queue(terraformtest.Run{AgentPool: "infra", Status: "planned"})

	client, err := terraform.NewClient(terraform.Config{
		Organization: "acme",
		Token:        registration.FromValue(terraformtest.DefaultToken),
		Transport:    server.Transport(), // Leave this out to reach HCP Terraform.
	})
	if err != nil {
		log.Fatal(err)
	}
	provider, err := client.NewAgentPool(terraform.AgentPoolConfig{Name: "infra"})
	if err != nil {
		log.Fatal(err)
	}

	// As a rule a Manager makes this call: give it the provider in a runner.Pool.
	demand, err := provider.Demand(context.Background(), runner.Owner{Manager: "acme", Pool: "infra"})
	fmt.Println(demand.Waiting, "waiting", err)
	// Output: 1 waiting <nil>
}
