package main

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/sdk/trace"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/api"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/tracing"
)

const (
	tracesPath   = "/v1/traces"
	flushTimeout = 2 * time.Second
)

// startTracing returns what ends the open traces and sends the last spans. All but
// the endpoint is set by OpenTelemetry's standard variables.
func startTracing(ctx context.Context, manager *runner.Manager, endpoint string, logger *slog.Logger) (stop func()) {
	report := func(err error) { logger.Warn("cannot send traces", "error", err) }
	otel.SetErrorHandler(otel.ErrorHandlerFunc(report))
	url := strings.TrimSuffix(strings.TrimRight(endpoint, "/"), tracesPath) + tracesPath
	exporter, err := otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(url))
	if err != nil {
		report(err)
		return func() {}
	}
	service, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", "runnerd"), attribute.String("service.version", api.Version())),
		resource.WithFromEnv())
	if errors.Is(err, resource.ErrPartialResource) {
		logger.Warn("a part of OTEL_RESOURCE_ATTRIBUTES is ignored", "error", err)
	}
	provider := trace.NewTracerProvider(trace.WithBatcher(exporter), trace.WithResource(service))
	tracer := tracing.New(manager, provider)
	return func() {
		tracer.Close()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
		defer cancel()
		if err := provider.Shutdown(ctx); err != nil {
			report(err)
		}
	}
}
