package githubtest_test

import (
	"context"
	"fmt"
	"log"
	"net/http"

	"github.com/google/go-github/v66/github"

	"github.com/runnerkit/runnerkit/providers/github/githubtest"
)

// A job is queued, a runner is registered by an ordinary client, and a stand-in runs the job.
func Example() {
	ctx := context.Background()
	server := githubtest.NewServer(githubtest.Config{})
	defer server.Close()
	id := server.Queue(githubtest.Job{Name: "test", Labels: []string{"linux"}})[0]

	client := github.NewClient(&http.Client{Transport: server.Transport()}).WithAuthToken(githubtest.DefaultToken)
	made, _, err := client.Actions.GenerateOrgJITConfig(ctx, "acme",
		&github.GenerateJITConfigRequest{Name: "ci-1", RunnerGroupID: 1, Labels: []string{"linux"}})
	if err != nil {
		log.Fatal(err)
	}
	code := githubtest.StandIn{
		Args:      []string{"--jitconfig", made.GetEncodedJITConfig()},
		Transport: server.Transport(),
	}.Run(ctx)

	job := server.Job(id)
	fmt.Println(job.Conclusion, "on", job.Runner, "which exited with", code)
	fmt.Println("registrations left:", len(server.Record().Runners))
	// Output:
	// success on ci-1 which exited with 0
	// registrations left: 0
}

// A call can take effect and still fail, which leaves a registration behind.
func ExampleServer_Inject() {
	server := githubtest.NewServer(githubtest.Config{})
	defer server.Close()
	server.Inject(githubtest.Fault{Operation: githubtest.OpGenerateJITConfig, Effect: githubtest.ErrorAfter, Status: 503})

	client := github.NewClient(&http.Client{Transport: server.Transport()}).WithAuthToken(githubtest.DefaultToken)
	_, resp, _ := client.Actions.GenerateOrgJITConfig(context.Background(), "acme",
		&github.GenerateJITConfigRequest{Name: "ci-1", RunnerGroupID: 1, Labels: []string{"linux"}})

	fmt.Println(resp.StatusCode, server.Record().Runners[0].Name)
	// Output: 503 ci-1
}
