package scalr_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/runnerkit/runnerkit/providers/scalr"
	"github.com/runnerkit/runnerkit/providers/scalr/scalrtest"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
)

// One task comes by webhook, twice, and a run that inherits the pool is found by polling.
func Example() {
	server := scalrtest.NewServer(scalrtest.Config{AgentPools: []string{"infra"}})
	run := server.Queue(scalrtest.Run{AgentPool: "infra"})
	server.Queue(scalrtest.Run{AgentPool: "infra", Link: scalrtest.ByEnvironment})

	client, err := scalr.NewClient(scalr.Config{
		URL:       "https://acme.scalr.test",
		Token:     registration.FromValue(scalrtest.DefaultToken),
		Transport: server.Transport(), // Leave this out to reach Scalr.
	})
	if err != nil {
		log.Fatal(err)
	}
	provider, err := client.NewAgentPool(scalr.AgentPoolConfig{Name: "infra"})
	if err != nil {
		log.Fatal(err)
	}

	webhook := provider.WebhookHandler(registration.FromValue("a-shared-secret"))
	for range 2 {
		body := fmt.Sprintf(`{"task_id":%q,"action":"plan"}`, server.RunState(run).Jobs[0].Task)
		delivery := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
		delivery.Header.Set(scalr.WebhookHeader, "a-shared-secret")
		webhook.ServeHTTP(httptest.NewRecorder(), delivery)
	}

	// As a rule a Manager makes this call: give it the provider in a runner.Pool.
	demand, err := provider.Demand(context.Background(), runner.Owner{Manager: "acme", Pool: "infra"})
	fmt.Println(len(demand.Bound), "dedicated,", demand.Waiting, "waiting", err)
	// Output: 1 dedicated, 1 waiting <nil>
}
