package tracing

import (
	"maps"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/runnerkit/runnerkit/runner"
)

const (
	keyManager    attribute.Key = "runnerkit.manager"
	keyPool       attribute.Key = "runnerkit.pool"
	keyRunner     attribute.Key = "runnerkit.runner.name"
	keyAdopted    attribute.Key = "runnerkit.runner.adopted"
	keyEnding     attribute.Key = "runnerkit.runner.ending"
	keyIncomplete attribute.Key = "runnerkit.incomplete"
	keyReason     attribute.Key = "runnerkit.reason"
	keyResult     attribute.Key = "runnerkit.job.result"
	keyWait       attribute.Key = "runnerkit.job.wait_seconds"
	keyCause      attribute.Key = "error.type"
	keyHint       attribute.Key = "runnerkit.hint"
	keyExitCode   attribute.Key = "process.exit.code"
	keySignal     attribute.Key = "runnerkit.signal"

	metadataPrefix = "runnerkit.metadata."
	// metadataKept leaves room for the rest under the SDK's default of 128 attributes.
	metadataKept = 64
	longestText  = 1024
)

// clean bounds s and makes it valid UTF-8, for want of which OTLP refuses a whole batch.
func clean(s string) string { return strings.ToValidUTF8(s[:min(len(s), longestText)], "") }

func text(key attribute.Key, value string) attribute.KeyValue { return key.String(clean(value)) }

func (r *recorder) identity(e runner.Event) []attribute.KeyValue {
	attributes := []attribute.KeyValue{keyManager.String(r.manager), keyPool.String(e.Pool), text(keyRunner, e.Runner)}
	keys := slices.Sorted(maps.Keys(e.Metadata))
	for _, key := range keys[:min(len(keys), metadataKept)] {
		attributes = append(attributes, text(attribute.Key(metadataPrefix+clean(key)), e.Metadata[key]))
	}
	return attributes
}

func jobAttributes(job runner.Job) (attributes []attribute.KeyValue) {
	add := func(key attribute.Key, value string) {
		if value != "" {
			attributes = append(attributes, text(key, value))
		}
	}
	add("runnerkit.job.id", job.ID)
	add("runnerkit.job.name", job.Name)
	add("runnerkit.job.project", job.Project)
	add("runnerkit.job.workflow", job.Workflow)
	add("runnerkit.job.url", job.URL)
	if !job.QueuedAt.IsZero() && !job.StartedAt.IsZero() {
		attributes = append(attributes, keyWait.Float64(max(0, job.StartedAt.Sub(job.QueuedAt).Seconds())))
	}
	return attributes
}

// fail marks span with d, unless that is nil.
func fail(span trace.Span, d *runner.Diagnosis) {
	if d == nil {
		return
	}
	span.SetStatus(codes.Error, clean(d.Message))
	span.SetAttributes(text(keyCause, string(d.Cause)), text(keyHint, d.Hint))
	if d.ExitCode != nil {
		span.SetAttributes(keyExitCode.Int(*d.ExitCode))
	}
	if d.Signal != "" {
		span.SetAttributes(text(keySignal, d.Signal))
	}
}
