package github_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/runnerkit/runnerkit/providers/github"
	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
)

func ExampleClient_ScaleSet() {
	server := githubtest.NewServer(githubtest.Config{})
	defer server.Close()
	server.Queue(githubtest.Job{Labels: []string{"linux"}}, githubtest.Job{Labels: []string{"macos"}})

	gh, err := github.NewClient(github.Config{
		URL:       "https://github.com/acme",
		Token:     registration.FromValue(githubtest.DefaultToken),
		Transport: server.Transport(), // Leave this out to reach GitHub.
	})
	if err != nil {
		log.Fatal(err)
	}

	// As a pool's Provider, it is asked this by the Manager.
	demand, err := gh.ScaleSet("linux").Demand(context.Background(), runner.Owner{Manager: "acme", Pool: "linux"})
	fmt.Println(demand.Waiting, err)
	// Output: 1 <nil>
}

func ExampleClient_NewPoller() {
	server := githubtest.NewServer(githubtest.Config{})
	defer server.Close()
	server.Queue(githubtest.Job{Labels: []string{"self-hosted", "linux"}}, githubtest.Job{Labels: []string{"linux", "gpu"}})

	gh, err := github.NewClient(github.Config{
		URL: "https://github.com/acme", Token: registration.FromValue(githubtest.DefaultToken), Transport: server.Transport(),
	})
	if err != nil {
		log.Fatal(err)
	}
	provider, err := gh.NewPoller(github.PollerConfig{Labels: []string{"self-hosted", "linux"}, Repositories: []string{"acme/app"}})
	if err != nil {
		log.Fatal(err)
	}

	demand, err := provider.Demand(context.Background(), runner.Owner{Manager: "acme", Pool: "linux"})
	fmt.Println(demand.Waiting, err)
	// Output: 1 <nil>
}

func ExampleClient_WebhookHandler() {
	gh, err := github.NewClient(github.Config{URL: "https://github.com/acme", Token: registration.FromEnv("GITHUB_TOKEN")})
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/github", gh.WebhookHandler(registration.FromValue("example-secret")))

	unsigned := httptest.NewRecorder()
	mux.ServeHTTP(unsigned, httptest.NewRequest(http.MethodPost, "/github", nil))
	fmt.Print(unsigned.Code, " ", unsigned.Body)
	// Output: 401 X-Hub-Signature-256 is missing or wrong: check the webhook's secret
}

func ExampleNewClient_mistakes() {
	_, err := github.NewClient(github.Config{
		URL: "https://api.github.com/orgs/acme",
		App: &github.App{ID: "Iv1.abc", Key: registration.NewSecret("app.pem")},
	})
	fmt.Println(err)
	// Output:
	// URL: is the address of the API: give the page of the repository, organization or enterprise
	// App.Key: is the name of a file: give its content
}

func ExampleDockerInDocker() {
	template := github.DockerInDocker().Merge(runner.Template{CPU: 2, Memory: 4 << 30})
	template.Sidecars[0].Memory = 8 << 30
	fmt.Println(template.Sidecars[0].Image, template.Env["DOCKER_HOST"])
	// Output: docker:dind unix:///var/run/docker.sock
}
