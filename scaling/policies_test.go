package scaling_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/scaling"
)

var epoch = time.Date(2026, time.May, 4, 12, 0, 0, 0, time.UTC)

func drawSnapshot(t *rapid.T, now time.Time, previous scaling.Decision) scaling.Snapshot {
	count := rapid.IntRange(0, 12)
	return scaling.Snapshot{
		Time: now, Previous: previous,
		Waiting: count.Draw(t, "waiting"), Busy: count.Draw(t, "busy"), Idle: count.Draw(t, "idle"), Starting: count.Draw(t, "starting"),
	}
}

// wrap lays up to four policies, none of which has a ceiling, on scaler.
func wrap(t *rapid.T, scaler scaling.Scaler) scaling.Scaler {
	for range rapid.IntRange(0, 4).Draw(t, "layers") {
		n := rapid.IntRange(0, 20).Draw(t, "n")
		scaler = rapid.SampledFrom([]scaling.Scaler{
			scaling.AddSpare(scaler, n),
			scaling.DelayDown(scaler, time.Duration(n)*time.Minute),
			scaling.Schedule(scaler, time.UTC, scaling.Window{From: "12:10", To: "12:30", Min: n, Spare: 1}),
		}).Draw(t, "layer")
	}
	return scaler
}

// play gives scaler a random history, and has check see each step.
func play(t *rapid.T, scaler scaling.Scaler, check func(scaling.Snapshot, scaling.Decision)) {
	now, d := epoch, scaling.Decision{}
	for range rapid.IntRange(1, 30).Draw(t, "steps") {
		now = now.Add(time.Duration(rapid.IntRange(0, 6).Draw(t, "minutes")) * time.Minute)
		s := drawSnapshot(t, now, d)
		d = scaler.Scale(s)
		check(s, d)
	}
}

func TestAnyCompositionIsPureAndServesEveryJob(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		scaler := wrap(t, scaling.Utilization(rapid.Float64Range(0.05, 1).Draw(t, "target")))
		require.Empty(t, mistakes(scaler))
		play(t, scaler, func(s scaling.Snapshot, d scaling.Decision) {
			require.GreaterOrEqual(t, d.Want, s.Busy+s.Waiting)
			require.NotEmpty(t, d.Reason)
			require.False(t, d.Capped)
			require.True(t, d.Recheck.IsZero() || d.Recheck.After(s.Time), "a Recheck that is due would spin")
			require.Equal(t, d, scaler.Scale(s))
		})
	})
}

func TestNoWrapperLiftsACeiling(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ceiling, opens := rapid.IntRange(0, 15).Draw(t, "ceiling"), epoch.Add(20*time.Minute)
		scaler := wrap(t, scaling.Schedule(wrap(t, nil), time.UTC, scaling.Window{From: "12:20", Max: &ceiling}))
		play(t, scaler, func(s scaling.Snapshot, d scaling.Decision) {
			if !s.Time.Before(opens) {
				require.LessOrEqual(t, d.Want, ceiling)
				require.GreaterOrEqual(t, d.Want, min(ceiling, s.Busy+s.Waiting))
			}
		})
	})
}

func TestUtilizationIsTheSmallestSizeWithinItsTarget(t *testing.T) {
	for percent := 1; percent <= 100; percent++ {
		for jobs := range 100 {
			got := scaling.Utilization(float64(percent) / 100).Scale(scaling.Snapshot{Busy: jobs / 2, Waiting: jobs - jobs/2})
			require.Equal(t, (100*jobs+percent-1)/percent, got.Want, "%d jobs at %d%%", jobs, percent)
		}
	}
}

func TestDelayDownWantsThePeakOfItsWindow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		delay := time.Duration(rapid.IntRange(0, 30).Draw(t, "delay")) * time.Minute
		var history []scaling.Snapshot
		// A delay of zero around another changes nothing, if their memories are kept apart.
		play(t, scaling.DelayDown(scaling.DelayDown(nil, delay), 0), func(s scaling.Snapshot, d scaling.Decision) {
			history = append(history, s)
			peak := s.Busy + s.Waiting
			for i, old := range history[:len(history)-1] {
				if stoodUntil := history[i+1].Time; s.Time.Sub(stoodUntil) < delay {
					peak = max(peak, old.Busy+old.Waiting)
				}
			}
			require.Equal(t, peak, d.Want)
		})
	})
}

func TestDelayDownStepsDownAtEachRecheck(t *testing.T) {
	scaler := scaling.DelayDown(nil, 10*time.Minute)
	var d scaling.Decision
	for minute, busy := range []int{8, 3, 0} {
		d = scaler.Scale(scaling.Snapshot{Time: epoch.Add(time.Duration(minute) * time.Minute), Busy: busy, Previous: d})
	}
	assert.Equal(t, 8, d.Want)
	require.Equal(t, epoch.Add(11*time.Minute), d.Recheck)
	d = scaler.Scale(scaling.Snapshot{Time: d.Recheck, Previous: d})
	assert.Equal(t, 3, d.Want)
	require.Equal(t, epoch.Add(12*time.Minute), d.Recheck)
	d = scaler.Scale(scaling.Snapshot{Time: d.Recheck, Previous: d})
	assert.Zero(t, d.Want)
	assert.Zero(t, d.Recheck)
}

func TestHugeSizesDoNotOverflow(t *testing.T) {
	assert.Equal(t, math.MaxInt, scaling.Spare(math.MaxInt).Scale(scaling.Snapshot{Busy: 3}).Want)
	assert.Equal(t, math.MaxInt32, scaling.Utilization(1e-300).Scale(scaling.Snapshot{Busy: 3}).Want)
}

// mistakes returns the fields that scaler's Validate names.
func mistakes(scaler scaling.Scaler) (names []string) {
	for _, mistake := range fields.Split(scaler.(interface{ Validate() error }).Validate()) {
		names = append(names, mistake.Field)
	}
	return names
}

func TestValidateNamesEveryMistakeInEveryLayer(t *testing.T) {
	scaler := scaling.Schedule(scaling.DelayDown(scaling.AddSpare(scaling.Utilization(80), -1), -time.Second), nil,
		scaling.Window{From: "9:00", To: "24:00"},
		scaling.Window{Days: []time.Weekday{7}, Dates: []string{"2026-02-30"}, From: "24:00", To: "6pm", Spare: -1, Min: -1, Max: new(-1)},
		scaling.Window{From: "09:00", To: "09:00", Min: 3, Max: new(2)},
	)
	assert.Equal(t, []string{
		"Utilization", "Spare", "DelayDown", "Zone",
		"Windows[1].Days[0]", "Windows[1].Dates[0]", "Windows[1].From", "Windows[1].To", "Windows[1].Spare", "Windows[1].Min", "Windows[1].Max",
		"Windows[2].To", "Windows[2].Max",
	}, mistakes(scaler))
	assert.Equal(t, 2, scaler.Scale(scaling.Snapshot{Time: epoch, Waiting: 2}).Want, "a mistaken policy still follows demand")
	for _, target := range []float64{0, -1, math.NaN(), math.Inf(1)} {
		assert.Equal(t, []string{"Utilization"}, mistakes(scaling.Utilization(target)))
	}
}
