package tracing

import (
	"cmp"
	"context"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/internal/follow"
)

// ending says why a runner's trace ended.
type ending string

const (
	endingGone ending = "gone"
	// endingLeft means that the runner works on, for another Manager to adopt.
	endingLeft ending = "left"
	// endingLost means that the runner is gone, and that the event was dropped.
	endingLost ending = "lost"
)

// recorder holds the open spans.
type recorder struct {
	tracer  trace.Tracer
	manager string
	lives   map[string]*life
}

// life is one runner's trace.
type life struct {
	pool string
	root trace.Span
	// phase is the span of the current state, or nil.
	phase trace.Span
	// jobs can be several: a failed job's end waits for its evidence, and the next may begin.
	jobs []openJob
	// missedAt is when a look first found the runner gone.
	missedAt time.Time
}

// openJobsKept bounds a runner's jobs whose ends were dropped.
const openJobsKept = 8

type openJob struct {
	id   string
	span trace.Span
}

func (r *recorder) record(e runner.Event) {
	if e.Dropped > 0 {
		for _, l := range r.lives {
			l.root.SetAttributes(keyIncomplete.Bool(true))
		}
	}
	l := r.lives[e.Runner]
	switch e.Kind {
	case runner.EventRunnerChanged:
		r.changeState(e)
	case runner.EventRunnerProgress:
		if l != nil && l.phase != nil {
			l.phase.AddEvent("progress", trace.WithTimestamp(e.Time), trace.WithAttributes(text(keyReason, e.Message)))
		}
	case runner.EventRunnerFailed:
		fail(r.lifeOf(e).root, e.Diagnosis)
	case runner.EventJobStarted:
		r.startJob(r.lifeOf(e), e)
	case runner.EventJobEnded:
		r.endJob(l, e)
	case runner.EventPoolChanged:
		if e.Mode == runner.ModeStandby || e.Mode == runner.ModeStopped {
			for name, l := range r.lives {
				if l.pool == e.Pool {
					r.end(name, endingLeft, e.Time)
				}
			}
		}
	}
}

// lifeOf returns the trace of e's runner, which it begins if need be.
func (r *recorder) lifeOf(e runner.Event) *life {
	if r.lives[e.Runner] == nil {
		attributes := append(r.identity(e), keyAdopted.Bool(e.Adopted))
		if e.Kind != runner.EventRunnerChanged || e.Previous != "" {
			attributes = append(attributes, keyIncomplete.Bool(true))
		}
		r.lives[e.Runner] = &life{pool: e.Pool, root: r.root("runner", e.Time, attributes)}
	}
	return r.lives[e.Runner]
}

func (r *recorder) root(name string, at time.Time, attributes []attribute.KeyValue) trace.Span {
	_, span := r.tracer.Start(context.Background(), name, trace.WithTimestamp(at), trace.WithAttributes(attributes...))
	return span
}

func (r *recorder) child(l *life, name string, at time.Time) trace.Span {
	_, span := r.tracer.Start(trace.ContextWithSpan(context.Background(), l.root), name,
		trace.WithTimestamp(at), trace.WithAttributes(keyPool.String(l.pool)))
	return span
}

func (r *recorder) changeState(e runner.Event) {
	l := r.lifeOf(e)
	if e.State == runner.StateGone {
		r.end(e.Runner, endingGone, e.Time)
		return
	}
	l.endPhase(e.Time)
	l.phase, l.missedAt = r.child(l, string(e.State), e.Time), time.Time{}
	if e.Message != "" {
		l.phase.SetAttributes(text(keyReason, e.Message))
	}
}

func (r *recorder) startJob(l *life, e runner.Event) {
	if len(l.jobs) == openJobsKept {
		l.takeJob(0).End(trace.WithTimestamp(e.Time))
	}
	span := r.child(l, "job", e.Time)
	span.SetAttributes(jobAttributes(*e.Job)...)
	l.jobs = append(l.jobs, openJob{e.Job.ID, span})
}

// endJob ends a job's span, or makes one: a job's start can be missed, and its
// outcome can come after its runner is gone.
func (r *recorder) endJob(l *life, e runner.Event) {
	var span trace.Span
	if l == nil {
		span = r.root("job", startOf(e), r.identity(e))
	} else if i := l.findJob(e.Job.ID); i >= 0 {
		span = l.takeJob(i)
	} else {
		span = r.child(l, "job", startOf(e))
	}
	span.SetAttributes(append(jobAttributes(*e.Job), text(keyResult, string(e.Result)))...)
	fail(span, e.Diagnosis)
	span.End(trace.WithTimestamp(e.Time))
}

// startOf returns when an ended job began. The provider's clock may be ahead.
func startOf(e runner.Event) time.Time {
	if at := e.Job.StartedAt; !at.IsZero() && at.Before(e.Time) {
		return at
	}
	return e.Time
}

func (l *life) endPhase(at time.Time) {
	if l.phase != nil {
		l.phase.End(trace.WithTimestamp(at))
		l.phase = nil
	}
}

// findJob returns the index of an open job, or -1. A job's ID can be learned after its start.
func (l *life) findJob(id string) int {
	if i := slices.IndexFunc(l.jobs, func(job openJob) bool { return job.id == id }); i >= 0 {
		return i
	}
	return slices.IndexFunc(l.jobs, func(job openJob) bool { return job.id == "" })
}

func (l *life) takeJob(i int) trace.Span {
	span := l.jobs[i].span
	l.jobs = slices.Delete(l.jobs, i, i+1)
	return span
}

func (r *recorder) end(name string, how ending, at time.Time) {
	l := r.lives[name]
	delete(r.lives, name)
	for _, job := range l.jobs {
		job.span.End(trace.WithTimestamp(at))
	}
	l.endPhase(at)
	l.root.SetAttributes(keyEnding.String(string(how)))
	if how == endingLost {
		l.root.SetAttributes(keyIncomplete.Bool(true))
	}
	l.root.End(trace.WithTimestamp(at))
}

// reconcile ends the traces of runners that two looks have missed. After one, the
// runner's last events may still be on their way.
func (r *recorder) reconcile(status runner.Status) {
	r.manager = status.Name
	live := follow.RunnerNames(status)
	for name, l := range r.lives {
		switch {
		case live[name]:
			l.missedAt = time.Time{}
		case l.missedAt.IsZero():
			l.missedAt = status.Time
		default:
			r.end(name, endingLost, l.missedAt)
		}
	}
}

func (r *recorder) leaveAll() {
	for name, l := range r.lives {
		how := endingLeft
		if !l.missedAt.IsZero() {
			how = endingLost
		}
		r.end(name, how, cmp.Or(l.missedAt, time.Now()))
	}
}
