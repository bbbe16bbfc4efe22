package terraformtest_test

import (
	"context"
	"fmt"

	"github.com/runnerkit/runnerkit/providers/terraform/terraformtest"
)

func ExampleStandIn() {
	server := terraformtest.NewServer(terraformtest.Config{AgentPools: []string{"infra"}})
	run := server.Queue(terraformtest.Run{AgentPool: "infra", FailPlan: true})
	env := map[string]string{
		"TFC_ADDRESS":      "https://terraform.test",
		"TFC_AGENT_TOKEN":  server.AddAgentToken("infra", "example").Secret,
		"TFC_AGENT_SINGLE": "true",
	}
	code := terraformtest.StandIn{
		Getenv: func(name string) string { return env[name] }, Transport: server.Transport(),
	}.Run(context.Background())
	fmt.Println("exit code", code, "and the run is", server.RunState(run).Status)
	// Output: exit code 0 and the run is errored
}
