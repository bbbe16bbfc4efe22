package runner_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/runnerkit/runnerkit/providers/fake"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
	"github.com/runnerkit/runnerkit/scaling"
)

// A Manager runs a job on a pool with two warm spares, and leaves nothing behind.
// With another provider and backend, the rest stays the same.
func Example() {
	provider := fake.New(fake.Config{})
	backend := runnertest.NewBackend(runnertest.BackendConfig{Programs: []runnertest.Program{provider}})
	manager, err := runner.NewManager(runner.Config{Name: "acme", Pools: []runner.Pool{{
		Name: "linux", Provider: provider, Backend: backend, Max: 20, Scaler: scaling.Spare(2),
	}}})
	if err != nil {
		log.Fatal(err)
	}
	ended, unsubscribe := manager.Subscribe(runner.EventJobEnded)
	defer unsubscribe()

	ctx := context.Background()
	go func() {
		provider.Queue("linux", fake.Job{ID: "build"})
		event := <-ended
		fmt.Println(event.Job.ID, event.Result)
		if err := manager.Drain(ctx); err != nil {
			log.Fatal(err)
		}
	}()
	if err := manager.Run(ctx); err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(backend.Instances()), "instances and", len(provider.Left()), "registrations are left")
	// Output:
	// build succeeded
	// 0 instances and 0 registrations are left
}

// Every mistake is reported at once, by field.
func ExampleNewManager() {
	_, err := runner.NewManager(runner.Config{Name: "acme", Pools: []runner.Pool{{
		Name: "linux", Provider: fake.New(fake.Config{}), Max: 5, Scaler: scaling.Utilization(80),
	}}})
	if mistake, ok := errors.AsType[*runner.FieldError](err); ok {
		fmt.Println("the first is in", mistake.Field)
	}
	fmt.Println(err)
	// Output:
	// the first is in Pools[0].Scaler.Utilization
	// Pools[0].Scaler.Utilization: is 80: give a fraction above 0 and at most 1, such as 0.8
	// Pools[0].Backend: is required: give the place where the pool's runners run
}

// A Manager that is cancelled leaves its runners working, and the next adopts them.
func ExampleManager_Run() {
	provider := fake.New(fake.Config{})
	backend := runnertest.NewBackend(runnertest.BackendConfig{Programs: []runnertest.Program{provider}})
	provider.Queue("linux", fake.Job{Duration: time.Hour})

	for range 2 {
		manager, err := runner.NewManager(runner.Config{Name: "acme", Pools: []runner.Pool{{
			Name: "linux", Provider: provider, Backend: backend, Max: 1,
		}}})
		if err != nil {
			log.Fatal(err)
		}
		changes, unsubscribe := manager.Subscribe(runner.EventRunnerChanged)
		ctx, cancel := context.WithCancel(context.Background())
		go func() {
			defer cancel()
			for event := range changes {
				if event.State == runner.StateBusy {
					fmt.Println("busy; adopted:", event.Adopted)
					return
				}
			}
		}()
		if err := manager.Run(ctx); err != nil {
			log.Fatal(err)
		}
		unsubscribe()
	}
	fmt.Println(len(provider.Killed()), "jobs were killed")
	// Output:
	// busy; adopted: false
	// busy; adopted: true
	// 0 jobs were killed
}

func ExampleManager_Preflight() {
	provider := fake.New(fake.Config{})
	provider.Faults().Inject(fault.Check, 1, fault.Fault{Err: runner.ErrUnauthorized})
	manager, err := runner.NewManager(runner.Config{Name: "acme", Pools: []runner.Pool{{
		Name: "linux", Provider: provider, Backend: runnertest.NewBackend(runnertest.BackendConfig{}), Max: 1,
	}}})
	if err != nil {
		log.Fatal(err)
	}
	for _, check := range manager.Preflight(context.Background()) {
		if check.Problem != nil {
			fmt.Println(check.Pool, check.Problem.Cause)
		}
	}
	// Output: linux credential_rejected
}

// A rule names a cause of your own, from the log of a runner that failed.
func ExampleRule() {
	backend := runnertest.NewBackend(runnertest.BackendConfig{Boot: func(runner.Spec) runnertest.Boot {
		return runnertest.Boot{Output: "licence server: no seat is free\n", Exit: &runner.Exit{Code: 3}}
	}})
	manager, err := runner.NewManager(runner.Config{Name: "acme", Pools: []runner.Pool{{
		Name: "cad", Provider: fake.New(fake.Config{}), Backend: backend, Min: 1, Max: 1,
		Rules: []runner.Rule{{Pattern: regexp.MustCompile(`no seat is free`), Cause: "licence", Hint: "Free a seat."}},
	}}})
	if err != nil {
		log.Fatal(err)
	}
	failures, unsubscribe := manager.Subscribe(runner.EventRunnerFailed)
	defer unsubscribe()

	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		d := (<-failures).Diagnosis
		fmt.Println(d.Cause, *d.ExitCode, d.LogTail, d.Hint)
	}()
	if err := manager.Run(ctx); err != nil {
		log.Fatal(err)
	}
	// Output: licence 3 [licence server: no seat is free] Free a seat.
}

// Prepare gives each runner a credential of its own, and Finish gets its final record.
func ExamplePool_hooks() {
	provider := fake.New(fake.Config{})
	provider.Queue("deploy", fake.Job{ID: "release"})
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()

	manager, err := runner.NewManager(runner.Config{Name: "acme", Pools: []runner.Pool{{
		Name: "deploy", Provider: provider, Max: 1,
		Backend: runnertest.NewBackend(runnertest.BackendConfig{Programs: []runnertest.Program{provider}}),
		Prepare: func(_ context.Context, spec runner.Spec) (runner.Template, error) {
			key := registration.NewSecret("a key made for " + spec.Name)
			return runner.Template{Secrets: map[string]registration.Secret{"CLOUD_KEY": key}}, nil
		},
		Finish: func(_ context.Context, record runner.Record) error {
			if record.Outcome != nil {
				fmt.Println(record.Outcome.Job.ID, record.Outcome.Result)
				cancel()
			}
			return nil
		},
	}}})
	if err != nil {
		log.Fatal(err)
	}
	if err := manager.Run(ctx); err != nil {
		log.Fatal(err)
	}
	// Output: release succeeded
}

func ExampleTemplate_Merge() {
	defaults := runner.Template{Image: "runner:1", Args: []string{"run"}, Env: map[string]string{"TZ": "UTC"}}
	merged := defaults.Merge(runner.Template{Image: "runner:2", Args: []string{"--once"}, Env: map[string]string{"CI": "1"}})
	fmt.Println(merged.Image, merged.Args, merged.Env)
	// Output: runner:2 [run --once] map[CI:1 TZ:UTC]
}

func ExampleDiagnose() {
	d := runner.Diagnose(&runner.Error{Kind: runner.ErrNoCapacity, Err: errors.New("exceeded quota: pods=2")})
	fmt.Println(d)
	// Output: quota: exceeded quota: pods=2
}

// A backend's Log hides the secrets of the instance's own template.
func ExampleRedact() {
	template := runner.Template{Secrets: map[string]registration.Secret{"TOKEN": registration.NewSecret("hunter2")}}
	raw := io.NopCloser(strings.NewReader("logging in with hunter2\n"))

	output := runner.Redact(raw, template.SecretValues()...)
	defer output.Close()
	if _, err := io.Copy(os.Stdout, output); err != nil {
		fmt.Println(err)
	}
	// Output: logging in with [redacted]
}
