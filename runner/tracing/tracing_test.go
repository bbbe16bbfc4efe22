package tracing_test

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.uber.org/goleak"

	"github.com/runnerkit/runnerkit/internal/rig/viewtest"
	"github.com/runnerkit/runnerkit/providers/fake"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
	"github.com/runnerkit/runnerkit/runner/tracing"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newWorld() viewtest.World {
	return viewtest.NewWorld(fake.Config{}, runnertest.BackendConfig{StartDelay: 10 * time.Second})
}

// spans records spans, once gate is nil or closed.
type spans struct {
	*tracetest.SpanRecorder
	gate chan struct{}
}

func (s *spans) OnEnd(span sdk.ReadOnlySpan) {
	if s.gate != nil {
		<-s.gate
	}
	s.SpanRecorder.OnEnd(span)
}

func trace(manager *runner.Manager, gate chan struct{}) (*spans, *tracing.Tracer) {
	s := &spans{tracetest.NewSpanRecorder(), gate}
	return s, tracing.New(manager, sdk.NewTracerProvider(sdk.WithSpanProcessor(s)))
}

func start(t *testing.T, pool runner.Pool) (s *spans, stop func()) {
	manager := viewtest.NewManager(t, pool)
	s, _ = trace(manager, nil)
	return s, viewtest.Run(t, manager)
}

func (s *spans) named(name string) (found []sdk.ReadOnlySpan) {
	for _, span := range s.Ended() {
		if span.Name() == name {
			found = append(found, span)
		}
	}
	return found
}

func (s *spans) only(t *testing.T, name string) sdk.ReadOnlySpan {
	t.Helper()
	found := s.named(name)
	require.Len(t, found, 1, name)
	return found[0]
}

func attributes(span sdk.ReadOnlySpan) map[string]string {
	all := make(map[string]string)
	for _, attribute := range span.Attributes() {
		all[strings.TrimPrefix(string(attribute.Key), "runnerkit.")] = attribute.Value.Emit()
	}
	return all
}

func length(span sdk.ReadOnlySpan) time.Duration {
	return span.EndTime().Sub(span.StartTime()).Round(time.Second)
}

func TestRunnerIsOneTrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		world := newWorld()
		pool := world.Pool("linux", 1)
		pool.Metadata = map[string]string{"team": "web"}
		world.Provider.Queue("linux", fake.Job{ID: "build", Duration: time.Minute})
		s, _ := start(t, pool)
		viewtest.Pass(10 * time.Minute)

		root, job := s.only(t, "runner"), s.only(t, "job")
		assert.Equal(t, map[string]string{
			"manager": "acme", "pool": "linux", "runner.name": world.Provider.Job("build").Runner,
			"runner.adopted": "false", "runner.ending": "gone", "metadata.team": "web",
		}, attributes(root))
		assert.Equal(t, map[string]string{"pool": "linux", "job.id": "build", "job.result": "succeeded", "job.wait_seconds": "10"}, attributes(job))
		assert.Equal(t, 10*time.Second, length(s.only(t, "starting")))
		assert.Equal(t, time.Minute, length(job))
		for _, name := range []string{"registering", "starting", "busy", "job", "removing"} {
			assert.Equal(t, root.SpanContext(), s.only(t, name).Parent(), name)
		}
		assert.Equal(t, codes.Unset, root.Status().Code)
		assert.Len(t, s.Ended(), len(s.Started()))
	})
}

func TestFailedJobLeavesItsRunnerSound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		world := viewtest.NewWorld(fake.Config{Style: fake.StopFirst}, runnertest.BackendConfig{})
		pool := world.Pool("linux", 1)
		pool.Reusable = true
		s, _ := start(t, pool)
		// A periodic look in the instant of a job's end could see the next one before the outcome.
		const each = 50 * time.Second
		world.Provider.Queue("linux", fake.Job{ID: "bad", Duration: each, Fail: true}, fake.Job{ID: "good", Duration: each})
		viewtest.Pass(time.Hour)

		root := s.only(t, "runner")
		assert.Equal(t, codes.Unset, root.Status().Code)
		var jobs []string
		for _, job := range s.named("job") {
			assert.Equal(t, root.SpanContext(), job.Parent())
			a := attributes(job)
			jobs = append(jobs, fmt.Sprint(a["job.id"], " ", a["job.result"], " ", job.Status().Code, " ", length(job)))
		}
		assert.Equal(t, []string{"bad failed Error 50s", "good succeeded Unset 50s"}, jobs)
	})
}

func TestFailureHasItsCauseButNoOutput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		world := newWorld()
		pool := world.Pool("linux", 1)
		pool.Provider = &viewtest.Dressed{Provider: world.Provider, Job: func(job *runner.Job) { job.Name = "\xff" + strings.Repeat("é", 9000) }}
		s, _ := start(t, pool)
		world.Queue("linux", 1, fake.Job{Duration: time.Hour, Output: "private output"})
		viewtest.Pass(time.Minute)
		world.Backend.Kill(world.Backend.Instances()[0].Name,
			&runner.Diagnosis{Cause: runner.CauseOutOfMemory, Message: "it ran out of memory", Detail: "private detail"})
		viewtest.Pass(time.Minute)

		for _, span := range []sdk.ReadOnlySpan{s.only(t, "runner"), s.only(t, "job")} {
			assert.Equal(t, sdk.Status{Code: codes.Error, Description: "it ran out of memory"}, span.Status())
			assert.Subset(t, attributes(span), map[string]string{"error.type": "out_of_memory", "process.exit.code": "137"})
			assert.NotEmpty(t, attributes(span)["hint"])
			assert.NotContains(t, fmt.Sprint(attributes(span), span.Events()), "private")
		}
		name := attributes(s.only(t, "job"))["job.name"]
		assert.True(t, utf8.ValidString(name))
		assert.Len(t, name, 1022)
	})
}

func TestRestartEndsOneTraceAndBeginsAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		world := newWorld()
		world.Queue("linux", 1, fake.Job{Duration: time.Hour})
		before, stop := start(t, world.Pool("linux", 1))
		viewtest.Pass(time.Minute)
		stop()
		after, _ := start(t, world.Pool("linux", 1))
		viewtest.Pass(2 * time.Hour)

		first := attributes(before.only(t, "runner"))
		assert.Equal(t, "left", first["runner.ending"])
		assert.Len(t, before.Ended(), len(before.Started()))
		assert.Subset(t, attributes(after.only(t, "runner")),
			map[string]string{"runner.name": first["runner.name"], "runner.adopted": "true", "runner.ending": "gone"})
	})
}

// briefLead gives the lead once, for a minute.
type briefLead struct{ spent bool }

func (e *briefLead) Lead(ctx context.Context, _ string, act func(context.Context)) error {
	if e.spent {
		<-ctx.Done()
		return nil
	}
	e.spent = true
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	act(ctx)
	return nil
}

func TestLostLeadEndsTraces(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		world := newWorld()
		world.Queue("linux", 1, fake.Job{Duration: time.Hour})
		manager, err := runner.NewManager(runner.Config{Name: "acme", Elector: new(briefLead), Pools: []runner.Pool{world.Pool("linux", 1)}})
		require.NoError(t, err)
		s, _ := trace(manager, nil)
		viewtest.Run(t, manager)
		viewtest.Pass(10 * time.Minute)
		assert.Equal(t, "left", attributes(s.only(t, "runner"))["runner.ending"])
		assert.Equal(t, time.Minute, length(s.only(t, "runner")))
	})
}

func TestLateOutcomeIsATraceOfItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		world := viewtest.NewWorld(fake.Config{NoJudge: true}, runnertest.BackendConfig{})
		world.Provider.Faults().Inject(fault.News, 0, fault.Fault{Delay: 10 * time.Minute})
		world.Queue("linux", 1, fake.Job{Duration: time.Second})
		s, _ := start(t, world.Pool("linux", 1))
		viewtest.Pass(time.Hour)

		jobs := s.named("job") // A look may have seen the job run, and ended it as unknown.
		require.NotEmpty(t, jobs)
		job := jobs[len(jobs)-1]
		assert.False(t, job.Parent().IsValid())
		assert.Subset(t, attributes(job), map[string]string{"job.result": "succeeded", "runner.name": world.Provider.Jobs()[0].Runner})
		assert.Len(t, s.Ended(), len(s.Started()))
	})
}

func TestStuckExporterStopsNoJobAndLeaksNoSpan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		world := newWorld()
		manager := viewtest.NewManager(t, world.Pool("linux", 50))
		gate := make(chan struct{})
		s, _ := trace(manager, gate)
		viewtest.Run(t, manager)
		world.Queue("linux", 1, fake.Job{Duration: time.Hour})
		world.Queue("linux", 700, fake.Job{})
		viewtest.Pass(2 * time.Hour)
		for _, job := range world.Provider.Jobs() {
			require.Equal(t, runner.ResultSucceeded, job.Result)
		}

		close(gate)
		viewtest.Pass(2 * time.Minute)
		assert.Len(t, s.Ended(), len(s.Started()))
		endings := make(map[string]bool)
		for _, root := range s.named("runner") {
			endings[attributes(root)["runner.ending"]+" "+attributes(root)["incomplete"]] = true
		}
		assert.Equal(t, map[string]bool{"gone ": true, "lost true": true}, endings)
	})
}

func TestLateStartAndEarlyClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		world := newWorld()
		manager := viewtest.NewManager(t, world.Pool("linux", 1))
		tracing.New(manager, nil)
		viewtest.Run(t, manager)
		world.Queue("linux", 1, fake.Job{Duration: time.Hour})
		viewtest.Pass(5 * time.Second)
		s, tracer := trace(manager, nil)
		viewtest.Pass(time.Minute)
		tracer.Close()
		tracer.Close()

		assert.Subset(t, attributes(s.only(t, "runner")), map[string]string{"incomplete": "true", "runner.ending": "left"})
		assert.Len(t, s.Ended(), len(s.Started()))
	})
}

func TestLinksNoSDK(t *testing.T) {
	packages, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	require.NoError(t, err)
	assert.Contains(t, string(packages), "go.opentelemetry.io/otel/trace")
	assert.NotContains(t, string(packages), "go.opentelemetry.io/otel/sdk")
}
