package replay_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/runnerkit/runnerkit/providers/fake"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/replay"
	"github.com/runnerkit/runnerkit/runner/runnertest"
	"github.com/runnerkit/runnerkit/scaling"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// manage is [replay.Run] through the real Manager, on the fakes. Its times come from the fakes' own record.
func manage(t *testing.T, jobs []replay.Job, config replay.Config) (result replay.Result) {
	jobs = slices.SortedStableFunc(slices.Values(jobs), func(a, b replay.Job) int { return a.QueuedAt.Compare(b.QueuedAt) })
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(jobs[0].QueuedAt.Add(-config.StartTime)))
		service := fake.Config{}
		if config.Reusable {
			service.Style = fake.StopFirst
		}
		provider := fake.New(service)
		backend := runnertest.NewBackend(runnertest.BackendConfig{Programs: []runnertest.Program{provider}, StartDelay: config.StartTime})
		lives := make(chan runner.Instance, 10*len(jobs))
		m, err := runner.NewManager(runner.Config{Name: "acme", LookInterval: time.Hour, Pools: []runner.Pool{{
			Name: "linux", Provider: provider, Backend: backend,
			Scaler: config.Scaler, Min: config.Min, Max: config.Max, Reusable: config.Reusable, IdleTimeout: config.IdleTimeout,
			Finish: func(_ context.Context, record runner.Record) error {
				record.Instance.EndedAt = time.Now()
				lives <- record.Instance
				return nil
			},
		}}})
		require.NoError(t, err)
		go func() { assert.NoError(t, m.Run(t.Context())) }()
		for i, job := range jobs {
			if i == 0 || job.QueuedAt.After(jobs[i-1].QueuedAt) {
				time.Sleep(time.Until(job.QueuedAt))
			}
			provider.Queue("linux", fake.Job{Duration: job.Duration})
		}
		for slices.ContainsFunc(provider.Jobs(), func(job fake.JobRecord) bool { return job.Result == "" }) {
			time.Sleep(10 * time.Second)
		}
		require.NoError(t, m.Drain(t.Context()))
		close(lives)

		measured := func(from, to time.Time) time.Duration { return max(0, min(to.Sub(from), to.Sub(config.From))) }
		for life := range lives {
			if !life.StartedAt.IsZero() {
				result.IdleTime += measured(life.StartedAt, life.EndedAt)
			}
		}
		for _, job := range provider.Jobs() {
			if result.IdleTime -= measured(job.StartedAt, job.EndedAt); job.QueuedAt.Before(config.From) {
				continue
			}
			if result.Jobs, result.MeanWait = result.Jobs+1, result.MeanWait+job.StartedAt.Sub(job.QueuedAt); job.StartedAt.Equal(job.QueuedAt) {
				result.Warm++
			}
		}
		result.Warm, result.MeanWait = result.Warm/float64(result.Jobs), result.MeanWait/time.Duration(result.Jobs)
	})
	return result
}

func TestAReplayAgreesWithTheRealManager(t *testing.T) {
	jobs := shape{office(20, 0.3, 0), upTo(5), time.Second}.jobs(5, 24*time.Hour)
	for name, config := range map[string]replay.Config{
		"no spares":   {Max: 100},
		"spares":      {Max: 100, Scaler: scaling.Spare(3)},
		"a low max":   {Max: 6, Min: 1, Scaler: scaling.Spare(2)},
		"reusable":    {Max: 100, Reusable: true, IdleTimeout: 10 * time.Minute},
		"a forecast":  {Max: 100, Scaler: scaling.Forecast(scaling.ForecastConfig{Warm: 0.9})},
		"a composite": {Max: 100, Scaler: scaling.Schedule(scaling.DelayDown(scaling.Forecast(scaling.ForecastConfig{Warm: 0.8}), time.Minute), time.UTC, scaling.Window{From: "12:00", To: "13:00", Max: new(3)})},
	} {
		t.Run(name, func(t *testing.T) {
			config.StartTime, config.From = time.Minute, monday
			got, err := replay.Run(jobs, config)
			require.NoError(t, err)
			want := manage(t, jobs, config)
			assert.Equal(t, want.Jobs, got.Jobs)
			assert.InDelta(t, want.Warm, got.Warm, 0.02)
			assert.InDelta(t, want.MeanWait, got.MeanWait, float64(want.MeanWait/20+time.Second))
			assert.InDelta(t, want.IdleTime, got.IdleTime, float64(want.IdleTime/20+time.Minute))
		})
	}
}

func TestAForecastMeetsItsTargetThroughTheRealManager(t *testing.T) {
	t.Parallel()
	jobs, third := shape{office(10, 0.2, 0), upTo(5), 2 * time.Second}.jobs(6, 3*week), monday.Add(2*week)
	got := manage(t, jobs, replay.Config{Scaler: scaling.Forecast(scaling.ForecastConfig{Warm: 0.9}), Max: 1000, StartTime: time.Minute, From: third})
	ratio := float64(got.IdleTime) / float64(fewestFixed(t, jobs, third).IdleTime)
	t.Logf("%d jobs: %.1f%% warm, at %.2f of the idle time of fixed spares", got.Jobs, 100*got.Warm, ratio)
	assert.InDelta(t, 0.9, got.Warm, 0.02)
	assert.LessOrEqual(t, ratio, 0.35)
}

func TestJobsThatAScalerNeverServesAreCounted(t *testing.T) {
	never := scaling.Func(func(scaling.Snapshot) scaling.Decision { return scaling.Decision{} })
	result, err := replay.Run([]replay.Job{{QueuedAt: monday}}, replay.Config{Scaler: never, Max: 1})
	require.NoError(t, err)
	assert.Equal(t, replay.Result{Unserved: 1}, result)
}

func TestABadConfigIsRefusedByField(t *testing.T) {
	_, err := replay.Run(nil, replay.Config{StartTime: -1, Scaler: scaling.Forecast(scaling.ForecastConfig{Warm: 90})})
	for _, field := range []string{"Max", "StartTime", "Scaler.Warm"} {
		assert.ErrorContains(t, err, field+":")
	}
}
