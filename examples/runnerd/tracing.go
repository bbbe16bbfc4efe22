package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/trace"

	"github.com/runnerkit/runnerkit/runner/tracing"
)

// startTracing returns what ends the open traces and sends the last spans.
func (d *daemon) startTracing(endpoint string) (stop func()) {
	provider := trace.NewTracerProvider(trace.WithBatcher(&exporter{
		url:    strings.TrimSuffix(strings.TrimRight(endpoint, "/"), tracesPath) + tracesPath,
		logger: d.logger,
		resource: otlpAttributes([]attribute.KeyValue{
			attribute.String("service.name", "runnerd"), attribute.String("service.version", version()),
		}),
	}))
	tracer := tracing.New(d.manager, provider)
	return func() {
		tracer.Close()
		ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
		defer cancel()
		_ = provider.Shutdown(ctx) // The exporter logs its faults.
	}
}

const tracesPath = "/v1/traces"

// exporter sends spans as OTLP in JSON. OpenTelemetry's own HTTP exporter links
// all of gRPC, which every daemon would carry, traced or not.
type exporter struct {
	url      string
	resource []object
	logger   *slog.Logger
}

// object is a JSON object that is only ever written.
type object = map[string]any

func (e *exporter) ExportSpans(ctx context.Context, spans []trace.ReadOnlySpan) error {
	if err := e.post(ctx, spans); err != nil {
		e.logger.Warn("cannot send traces", "spans", len(spans), "error", err)
	}
	return nil // The SDK would only print the error, outside the log.
}

func (e *exporter) Shutdown(context.Context) error { return nil }

func (e *exporter) post(ctx context.Context, spans []trace.ReadOnlySpan) error {
	var scoped []object
	for _, span := range spans {
		scoped = append(scoped, object{"scope": object{"name": span.InstrumentationScope().Name}, "spans": []object{otlpSpan(span)}})
	}
	body, err := json.Marshal(object{"resourceSpans": []object{{"resource": object{"attributes": e.resource}, "scopeSpans": scoped}}})
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("the collector answers %s", resp.Status)
	}
	return nil
}

func otlpSpan(span trace.ReadOnlySpan) object {
	events := []object{}
	for _, event := range span.Events() {
		events = append(events, object{"name": event.Name, "timeUnixNano": otlpTime(event.Time), "attributes": otlpAttributes(event.Attributes)})
	}
	encoded := object{
		"traceId": span.SpanContext().TraceID().String(), "spanId": span.SpanContext().SpanID().String(),
		"name": span.Name(), "kind": int(span.SpanKind()),
		"startTimeUnixNano": otlpTime(span.StartTime()), "endTimeUnixNano": otlpTime(span.EndTime()),
		"attributes": otlpAttributes(span.Attributes()), "events": events,
		// The wire numbers these two the other way round.
		"status": object{"code": map[codes.Code]int{codes.Ok: 1, codes.Error: 2}[span.Status().Code], "message": span.Status().Description},
	}
	if span.Parent().IsValid() {
		encoded["parentSpanId"] = span.Parent().SpanID().String()
	}
	return encoded
}

func otlpTime(t time.Time) string { return strconv.FormatInt(t.UnixNano(), 10) }

func otlpAttributes(attributes []attribute.KeyValue) []object {
	encoded := []object{}
	for _, a := range attributes {
		value := object{"stringValue": a.Value.Emit()}
		switch a.Value.Type() {
		case attribute.BOOL:
			value = object{"boolValue": a.Value.AsBool()}
		case attribute.INT64:
			value = object{"intValue": a.Value.Emit()}
		case attribute.FLOAT64:
			value = object{"doubleValue": a.Value.AsFloat64()}
		}
		encoded = append(encoded, object{"key": a.Key, "value": value})
	}
	return encoded
}
