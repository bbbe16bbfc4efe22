package scalrtest_test

import (
	"context"
	"fmt"

	"github.com/runnerkit/runnerkit/providers/scalr/scalrtest"
)

func ExampleStandIn() {
	server := scalrtest.NewServer(scalrtest.Config{AgentPools: []string{"infra"}})
	run := server.Queue(scalrtest.Run{AgentPool: "infra", FailPlan: true})
	env := map[string]string{
		"SCALR_URL":          "https://acme.scalr.test",
		"SCALR_AGENT_TOKEN":  server.AddAgentToken("infra", "example").Secret,
		"SCALR_AGENT_SINGLE": "true",
	}
	code := scalrtest.StandIn{
		Getenv: func(name string) string { return env[name] }, Transport: server.Transport(),
	}.Run(context.Background())
	fmt.Println("exit code", code, "and the run is", server.RunState(run).Status)
	// Output: exit code 0 and the run is errored
}
