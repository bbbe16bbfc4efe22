package replay_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/runner/replay"
	"github.com/runnerkit/runnerkit/scaling"
)

func play(t testing.TB, jobs []replay.Job, scaler scaling.Scaler, from time.Time) replay.Result {
	result, err := replay.Run(jobs, replay.Config{Scaler: scaler, Max: 1000, StartTime: time.Minute, From: from})
	require.NoError(t, err)
	return result
}

// fewestFixed returns the result of the fewest fixed spares with which nine jobs in ten start warm.
func fewestFixed(t testing.TB, jobs []replay.Job, from time.Time) replay.Result {
	for len(jobs) > 0 && jobs[0].QueuedAt.Before(from.Add(-12*time.Hour)) {
		jobs = jobs[1:]
	}
	for spares := 1; ; spares++ {
		if result := play(t, jobs, scaling.Spare(spares), from); result.Warm >= 0.9 {
			return result
		}
	}
}

func TestAForecastMeetsItsShareAtAFractionOfTheIdleTime(t *testing.T) {
	flat := func(perHour float64) func(time.Time) float64 { return func(time.Time) float64 { return perHour } }
	for name, test := range map[string]struct {
		shape
		most float64
	}{
		"office":                 {shape{office(20, 0.3, 0), upTo(5), 0}, 0.35},
		"small office":           {shape{office(6, 0.1, 0), upTo(4), 5 * time.Second}, 0.35},
		"two humps":              {shape{twoHumps, geometric, 20 * time.Second}, 0.5},
		"office in another zone": {shape{office(12, 0.2, 11*time.Hour), upTo(6), 10 * time.Second}, 0.35},
		"flat, one at a time":    {shape{flat(10), upTo(1), 0}, 1.15},
		"flat, in long bursts":   {shape{flat(3), geometric, 40 * time.Second}, 1.15},
		"flat":                   {shape{flat(8), upTo(5), 0}, 1.15},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			jobs, third := test.jobs(1, 3*week), monday.Add(2*week)
			got, fixed := play(t, jobs, scaling.Forecast(scaling.ForecastConfig{Warm: 0.9}), third), fewestFixed(t, jobs, third)
			ratio := float64(got.IdleTime) / float64(fixed.IdleTime)
			t.Logf("%d jobs: %.1f%% warm, at %.2f of the idle time of fixed spares (%.1f%%)", got.Jobs, 100*got.Warm, ratio, 100*fixed.Warm)
			assert.InDelta(t, 0.9, got.Warm, 0.02)
			assert.LessOrEqual(t, ratio, test.most)
		})
	}
}

func before(jobs []replay.Job, end time.Time) []replay.Job {
	return slices.DeleteFunc(slices.Clone(jobs), func(job replay.Job) bool { return !job.QueuedAt.Before(end) })
}

func TestAForecastFollowsADayThatIsUnlikeTheLast(t *testing.T) {
	usual, odd := office(20, 0.3, 0), monday.Add(2*week+2*24*time.Hour)
	on := func(perHour func(time.Time) float64) []replay.Job {
		jobs := shape{func(t time.Time) float64 {
			if t.Before(odd) {
				return usual(t)
			}
			return perHour(t)
		}, upTo(5), 0}.jobs(2, odd.Add(18*time.Hour).Sub(monday))
		return append(jobs, replay.Job{QueuedAt: odd.Add(18 * time.Hour)})
	}
	forecast := func(jobs []replay.Job, from time.Duration) replay.Result {
		return play(t, jobs, scaling.Forecast(scaling.ForecastConfig{Warm: 0.9}), odd.Add(from))
	}
	ordinary := forecast(on(usual), 0)

	morning := forecast(before(on(usual), odd.Add(9*time.Hour+30*time.Minute)), 9*time.Hour)
	assert.Greater(t, morning.Warm, 0.7, "it is warm before the first job of the day")
	holiday := forecast(on(func(time.Time) float64 { return 0.3 }), 0)
	assert.Less(t, holiday.IdleTime, ordinary.IdleTime/5, "a holiday")
	release := forecast(on(office(100, 0.3, 0)), 9*time.Hour+15*time.Minute)
	assert.Greater(t, release.Warm, 0.88, "a release")
	early := forecast(before(on(office(20, 0.3, time.Hour)), odd.Add(9*time.Hour)), 8*time.Hour+15*time.Minute)
	assert.Greater(t, early.Warm, 0.7, "the clocks have changed")
	t.Logf("morning %.2f, holiday %v of %v, release %.2f, early %.2f", morning.Warm, holiday.IdleTime, ordinary.IdleTime, release.Warm, early.Warm)
}

func TestAForecastIsOfUseOnItsFirstDay(t *testing.T) {
	jobs := shape{office(20, 0.3, 0), upTo(5), 0}.jobs(3, 24*time.Hour)
	got := play(t, jobs, scaling.Forecast(scaling.ForecastConfig{Warm: 0.9}), monday)
	assert.Greater(t, got.Warm, 0.8)
	assert.Less(t, got.IdleTime, fewestFixed(t, jobs, monday).IdleTime)
}

func TestAForecastThatIsGivenItsHistoryHasForgottenNothing(t *testing.T) {
	jobs, third := shape{office(20, 0.3, 0), upTo(5), 0}.jobs(4, 2*week+24*time.Hour), monday.Add(2*week)
	var history []time.Time
	for _, job := range before(jobs, third) {
		history = append(history, job.QueuedAt)
	}
	today := slices.DeleteFunc(slices.Clone(jobs), func(job replay.Job) bool { return job.QueuedAt.Before(third) })
	unbroken := play(t, jobs, scaling.Forecast(scaling.ForecastConfig{Warm: 0.9}), today[0].QueuedAt)
	restarted := play(t, today, scaling.Forecast(scaling.ForecastConfig{Warm: 0.9, History: history}), today[0].QueuedAt)
	assert.InDelta(t, unbroken.Warm, restarted.Warm, 0.03)
	assert.InEpsilon(t, unbroken.IdleTime, restarted.IdleTime, 0.15)
}

func BenchmarkAMonthOf100000Jobs(b *testing.B) {
	jobs := shape{office(190, 3, 0), upTo(5), 0}.jobs(1, 30*24*time.Hour)
	for b.Loop() {
		play(b, jobs, scaling.Forecast(scaling.ForecastConfig{Warm: 0.9}), monday)
	}
	b.ReportMetric(float64(len(jobs)), "jobs")
}
