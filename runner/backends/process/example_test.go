//go:build linux || darwin

package process_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/process"
)

// A Backend is usually given to a [runner.Pool], whose Manager makes these calls.
func Example() {
	dir, err := os.MkdirTemp("", "runners")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	backend, err := process.New(process.Config{Dir: dir})
	if err != nil {
		log.Fatal(err)
	}

	ctx, owner := context.Background(), runner.Owner{Manager: "acme", Pool: "local"}
	ref := runner.Ref{Owner: owner, Name: owner.NewName()}
	template := runner.Template{Command: []string{"sh", "-c", "echo hello; exit 3"}}
	if _, err := backend.Start(ctx, runner.Spec{Ref: ref, Template: template}); err != nil {
		log.Fatal(err)
	}
	output, err := backend.Describe().Logs.Log(ctx, ref, runner.LogOptions{Follow: true})
	if err != nil {
		log.Fatal(err)
	}
	defer output.Close()
	if _, err := io.Copy(os.Stdout, output); err != nil {
		log.Fatal(err)
	}
	instance, err := backend.Lookup(ctx, ref)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(instance.Phase, "with code", instance.Exit.Code)
	if err := backend.Remove(ctx, ref); err != nil {
		log.Fatal(err)
	}
	// Output:
	// hello
	// ended with code 3
}

// An Elector is usually given to a [runner.Config], whose Manager calls Lead.
func ExampleElector() {
	dir, err := os.MkdirTemp("", "locks")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	elector, err := process.NewElector(process.ElectorConfig{Dir: dir})
	if err != nil {
		log.Fatal(err)
	}
	err = elector.Lead(context.Background(), "acme", func(context.Context) { fmt.Println("no other acme leads now") })
	if err != nil {
		log.Fatal(err)
	}
	// Output: no other acme leads now
}
