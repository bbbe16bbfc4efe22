package metrics_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/runnerkit/runnerkit/providers/fake"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/metrics"
	"github.com/runnerkit/runnerkit/runner/runnertest"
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
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.New(manager))
	handler := promhttp.HandlerFor(registry, promhttp.HandlerOpts{})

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

	scrape := httptest.NewRecorder()
	handler.ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(scrape.Body.String()) {
		if strings.Contains(line, "succeeded") {
			fmt.Print(line)
		}
	}
	// Output: runnerkit_jobs_total{manager="acme",pool="linux",result="succeeded"} 1
}
