package tracing_test

import (
	"context"
	"fmt"
	"log"

	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/runnerkit/runnerkit/providers/fake"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
	"github.com/runnerkit/runnerkit/runner/tracing"
)

func Example() {
	provider := fake.New(fake.Config{})
	backend := runnertest.NewBackend(runnertest.BackendConfig{Programs: []runnertest.Program{provider}})
	manager, err := runner.NewManager(runner.Config{Name: "acme", Pools: []runner.Pool{{
		Name: "linux", Provider: provider, Backend: backend, Max: 4,
	}}})
	if err != nil {
		log.Fatal(err)
	}
	exporter := tracetest.NewInMemoryExporter()
	tracer := tracing.New(manager, sdk.NewTracerProvider(sdk.WithSyncer(exporter)))

	ended, unsubscribe := manager.Subscribe(runner.EventJobEnded)
	defer unsubscribe()
	go func() {
		provider.Queue("linux", fake.Job{ID: "build"})
		<-ended
		if err := manager.Drain(context.Background()); err != nil {
			log.Fatal(err)
		}
	}()
	if err := manager.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	tracer.Close()

	for _, span := range exporter.GetSpans() {
		for _, attribute := range span.Attributes {
			if attribute.Key == "runnerkit.job.result" {
				fmt.Println(span.Name, attribute.Value.AsString())
			}
		}
	}
	// Output: job succeeded
}
