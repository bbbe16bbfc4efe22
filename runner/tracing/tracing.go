// Package tracing records an OpenTelemetry trace for each runner of a [runner.Manager].
//
// The root span, "runner", lasts the runner's life. Its children are the states,
// such as "starting" and "busy", and a span "job" for each job. A failure sets the
// span's status, and adds its cause and next step. Log tails and the backend's own
// words are left out, since traces often go to a third party.
//
// The package uses OpenTelemetry's API alone: the program brings the SDK and the
// exporter. docs/observability.md lists the attributes.
package tracing

import (
	"time"

	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/internal/follow"
)

const (
	scope = "github.com/runnerkit/runnerkit/runner/tracing"
	// pruneInterval is how often runners are sought whose last events were dropped.
	pruneInterval = 30 * time.Second
)

// Tracer turns a Manager's events into spans.
type Tracer struct{ follower *follow.Follower }

// New traces manager's runners from now on, with provider, which records nothing
// if nil. Call it before [runner.Manager.Run]. It has one goroutine, until Run
// returns or [Tracer.Close]. A slow provider never holds up the Manager.
func New(manager *runner.Manager, provider trace.TracerProvider) *Tracer {
	if provider == nil {
		provider = noop.NewTracerProvider()
	}
	r := &recorder{tracer: provider.Tracer(scope), lives: make(map[string]*life)}
	return &Tracer{follow.Start(manager, follow.View{Event: r.record, Look: r.reconcile, Interval: pruneInterval, End: r.leaveAll})}
}

// Close records the events so far, and ends every open span. Call it before the
// provider is shut down, or the last spans are lost. It is safe to repeat.
func (t *Tracer) Close() { t.follower.Close() }
