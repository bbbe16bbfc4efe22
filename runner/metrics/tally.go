package metrics

import (
	"maps"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/internal/follow"
)

// tally holds the counters and histograms, which come from events.
type tally struct {
	queueWait, startTime, jobTime              *prometheus.HistogramVec
	started, jobs, runnerFailures, jobFailures *prometheus.CounterVec
	dropped                                    prometheus.Counter

	// causes has an entry for each pool that has series.
	causes  map[string]*vocabulary
	runners map[string]*life
}

// life is what must be remembered of a runner to time it.
type life struct {
	// startedAt is set from a start that this Manager made until the runner is online.
	startedAt time.Time
	// seenFree says that an adopted runner's next job is not one that it came with.
	seenFree bool
	// adoptedAt is set if the runner came with a job. The Manager gives it as the job's
	// start if the provider gives none.
	adoptedAt time.Time
}

func newTally(labels prometheus.Labels) *tally {
	histogram := func(name, help string, buckets ...float64) *prometheus.HistogramVec {
		return prometheus.NewHistogramVec(
			prometheus.HistogramOpts{Name: name, Help: help, ConstLabels: labels, Buckets: buckets}, []string{"pool"})
	}
	counter := func(name, help string, by ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help, ConstLabels: labels}, by)
	}
	return &tally{
		queueWait: histogram("runnerkit_job_wait_seconds", "Time from a job's queueing to its start.",
			.1, .5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1800, 3600),
		startTime: histogram("runnerkit_runner_start_seconds", "Time from the decision to start a runner until it is online.",
			.1, .5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600),
		jobTime: histogram("runnerkit_job_duration_seconds", "Time from a job's start to its end.",
			1, 5, 15, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 21600, 86400),
		started:        counter("runnerkit_runner_starts_total", "Runners that this manager tried to start.", "pool"),
		jobs:           counter("runnerkit_jobs_total", "Jobs that ended, by result.", "pool", "result"),
		runnerFailures: counter("runnerkit_runner_failures_total", "Runners that ended badly, by cause.", "pool", "cause"),
		jobFailures:    counter("runnerkit_job_failures_total", "Jobs that failed, by cause.", "pool", "cause"),
		dropped:        counter("runnerkit_events_dropped_total", "Events that the counters and histograms missed.").WithLabelValues(),
		causes:         make(map[string]*vocabulary),
		runners:        make(map[string]*life),
	}
}

func (t *tally) byPool() []*prometheus.MetricVec {
	return []*prometheus.MetricVec{
		t.queueWait.MetricVec, t.startTime.MetricVec, t.jobTime.MetricVec,
		t.started.MetricVec, t.jobs.MetricVec, t.runnerFailures.MetricVec, t.jobFailures.MetricVec,
	}
}

func (t *tally) collectors() []prometheus.Collector {
	all := []prometheus.Collector{t.dropped}
	for _, vector := range t.byPool() {
		all = append(all, vector)
	}
	return all
}

// open starts a pool's series at zero, without which a rate would miss the first failure of each cause.
func (t *tally) open(pool string) *vocabulary {
	if t.causes[pool] == nil {
		t.causes[pool] = new(vocabulary)
		t.queueWait.WithLabelValues(pool)
		t.startTime.WithLabelValues(pool)
		t.jobTime.WithLabelValues(pool)
		t.started.WithLabelValues(pool)
		t.jobFailures.WithLabelValues(pool, string(runner.CauseJobFailed))
		for _, result := range results() {
			t.jobs.WithLabelValues(pool, string(result))
		}
		for _, cause := range builtInCauses() {
			t.runnerFailures.WithLabelValues(pool, string(cause))
		}
	}
	return t.causes[pool]
}

func (t *tally) count(e runner.Event) {
	t.dropped.Add(float64(e.Dropped))
	causes := t.open(e.Pool)
	switch e.Kind {
	case runner.EventRunnerChanged:
		t.changeState(e)
	case runner.EventRunnerFailed:
		t.runnerFailures.WithLabelValues(e.Pool, causes.cause(e.Diagnosis)).Inc()
	case runner.EventJobStarted:
		t.startJob(e)
	case runner.EventJobEnded:
		t.endJob(e)
		if e.Diagnosis != nil {
			t.jobFailures.WithLabelValues(e.Pool, causes.cause(e.Diagnosis)).Inc()
		}
	}
}

func (t *tally) life(name string) *life {
	if t.runners[name] == nil {
		t.runners[name] = new(life)
	}
	return t.runners[name]
}

func (t *tally) changeState(e runner.Event) {
	if e.State == runner.StateGone {
		delete(t.runners, e.Runner)
		return
	}
	l := t.life(e.Runner)
	if e.Previous == "" {
		*l = life{}
		if !e.Adopted {
			l.startedAt = e.Time
			t.started.WithLabelValues(e.Pool).Inc()
		}
	}
	if e.State == runner.StateIdle || e.State == runner.StateBusy {
		if e.Previous == runner.StateStarting || e.Previous == runner.StateRegistering {
			observe(t.startTime, e.Pool, l.startedAt, e.Time)
		}
		l.startedAt = time.Time{}
		l.seenFree = l.seenFree || e.State == runner.StateIdle
	}
}

func (t *tally) startJob(e runner.Event) {
	l := t.life(e.Runner)
	if e.Adopted && !l.seenFree {
		l.adoptedAt = e.Time // The Manager before this one has counted the wait.
	} else {
		observe(t.queueWait, e.Pool, e.Job.QueuedAt, e.Job.StartedAt)
	}
	l.seenFree = true
}

func (t *tally) endJob(e runner.Event) {
	result := e.Result
	if !slices.Contains(results(), result) {
		result = runner.ResultUnknown
	}
	t.jobs.WithLabelValues(e.Pool, string(result)).Inc()
	if l := t.runners[e.Runner]; l == nil || !l.adoptedAt.Equal(e.Job.StartedAt) {
		observe(t.jobTime, e.Pool, e.Job.StartedAt, e.Time)
	}
}

// observe records a span of time if both ends are known. They may come from different clocks.
func observe(histogram *prometheus.HistogramVec, pool string, from, to time.Time) {
	if !from.IsZero() && !to.IsZero() {
		histogram.WithLabelValues(pool).Observe(max(0, to.Sub(from).Seconds()))
	}
}

// reconcile opens the series of new pools, and forgets pools and runners that are gone.
func (t *tally) reconcile(status runner.Status) {
	pools := make(map[string]bool, len(status.Pools))
	for _, pool := range status.Pools {
		pools[pool.Name] = true
		t.open(pool.Name)
	}
	for pool := range t.causes {
		if !pools[pool] {
			delete(t.causes, pool)
			for _, vector := range t.byPool() {
				vector.DeletePartialMatch(prometheus.Labels{"pool": pool})
			}
		}
	}
	live := follow.RunnerNames(status)
	maps.DeleteFunc(t.runners, func(name string, _ *life) bool { return !live[name] })
}
