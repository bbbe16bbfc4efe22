package runnertest_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"

	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
)

// A Go function stands in for the runner's command.
func ExampleFunc() {
	agent := runnertest.Func(func(ctx context.Context, p *runnertest.Process) int {
		fmt.Fprintln(p.Output, "logging in with", p.Getenv("TOKEN"))
		select {
		case <-p.Signals:
			fmt.Fprintln(p.Output, "stopping")
		case <-ctx.Done():
		}
		return 0
	})
	backend := runnertest.NewBackend(runnertest.BackendConfig{Programs: []runnertest.Program{agent}})
	defer backend.Close()

	ctx, ref := context.Background(), runner.Ref{Name: "agent"}
	template := runner.Template{Secrets: map[string]registration.Secret{"TOKEN": registration.NewSecret("hunter2")}}
	if _, err := backend.Start(ctx, runner.Spec{Ref: ref, Template: template}); err != nil {
		log.Fatal(err)
	}
	if err := backend.Stop(ctx, ref, runner.StopOptions{}); err != nil {
		log.Fatal(err)
	}
	output, err := backend.Describe().Logs.Log(ctx, ref, runner.LogOptions{Follow: true})
	if err != nil {
		log.Fatal(err)
	}
	defer output.Close()
	_, _ = io.Copy(os.Stdout, output)
	// Output:
	// logging in with [redacted]
	// stopping
}

// A server runner is called in memory.
func ExampleBackend_DialContext() {
	server := runnertest.Func(func(_ context.Context, p *runnertest.Process) int {
		_ = http.Serve(p.Listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintln(w, "this is", p.Spec.Name)
		}))
		return 0
	})
	backend := runnertest.NewBackend(runnertest.BackendConfig{Programs: []runnertest.Program{server}})
	defer backend.Close()
	instance, err := backend.Start(context.Background(), runner.Spec{Ref: runner.Ref{Name: "tofu"}, Template: runner.Template{Port: 80}})
	if err != nil {
		log.Fatal(err)
	}

	client := &http.Client{Transport: &http.Transport{DialContext: backend.DialContext}}
	response, err := client.Get("http://" + instance.Address)
	if err != nil {
		log.Fatal(err)
	}
	defer response.Body.Close()
	_, _ = io.Copy(os.Stdout, response.Body)
	// Output: this is tofu
}
