// Package advice replays a pool's history with other settings, for runnerd advise and the dashboard.
package advice

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/runnerkit/runnerkit/runner/replay"
	"github.com/runnerkit/runnerkit/scaling"
)

// DefaultWarm is the share of jobs that should find a runner ready, unless the user names another.
const DefaultWarm = 0.9

// ErrNoJobs means that there is nothing to replay.
var ErrNoJobs = errors.New("the history has no finished job of this pool in the last four weeks: ask again once it has run some")

// Option is one way to set a pool up, and what it would have come to.
type Option struct {
	Settings string
	replay.Result
}

// MarshalJSON gives times in seconds, as the history's usage does.
func (o Option) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		Settings        string  `json:"settings"`
		Jobs            int     `json:"jobs"`
		Warm            float64 `json:"warm"`
		MeanWaitSeconds float64 `json:"meanWaitSeconds"`
		P95WaitSeconds  float64 `json:"p95WaitSeconds"`
		RunnerSeconds   float64 `json:"runnerSeconds"`
		IdleSeconds     float64 `json:"idleSeconds"`
	}{o.Settings, o.Jobs, o.Warm, o.MeanWait.Seconds(), o.P95Wait.Seconds(), o.RunnerTime.Seconds(), o.IdleTime.Seconds()})
}

// Compare replays t with no spares, the fewest fixed ones that start the share warm, a forecast,
// and otherMax, for which zero means twice the pool's. It heeds ctx between two replays.
func Compare(ctx context.Context, t Traffic, warm float64, otherMax int) (options []Option, err error) {
	var jobs []replay.Job
	for i, length := range t.Seconds {
		if length > 0 {
			jobs = append(jobs, replay.Job{QueuedAt: t.QueuedAt[i], Duration: seconds(length)})
		}
	}
	if len(jobs) == 0 {
		return nil, ErrNoJobs
	}
	start := t.AssumedStartTime()
	play := func(scaler scaling.Scaler, limit int) (result replay.Result) {
		if err = cmp.Or(err, ctx.Err()); err == nil {
			result, err = replay.Run(jobs, replay.Config{Scaler: scaler, Max: limit, Reusable: t.Reusable, StartTime: start})
		}
		return result
	}
	spares, fixed := fewestSpares(warm, t.Max, func(spares int) replay.Result { return play(scaling.AddSpare(scaling.Demand(), spares), t.Max) })
	otherMax = cmp.Or(otherMax, 2*t.Max)
	options = []Option{
		{"no spares", play(scaling.Demand(), t.Max)},
		{fmt.Sprintf("spare: %d", spares), fixed},
		{fmt.Sprintf("forecast: {warm: %v}", warm), play(scaling.Forecast(scaling.ForecastConfig{Warm: warm, StartTime: start}), t.Max)},
		{fmt.Sprintf("no spares, max: %d", otherMax), play(scaling.Demand(), otherMax)},
	}
	if err != nil {
		return nil, err
	}
	return options, nil
}

// fewestSpares returns the fewest that start the share warm, or else most.
func fewestSpares(warm float64, most int, play func(spares int) replay.Result) (int, replay.Result) {
	// Doubling first keeps the search to the small numbers at which it usually ends.
	low, high := 0, 1
	best := play(high)
	for ; best.Warm < warm && high < most; best = play(high) {
		low, high = high, min(2*high, most)
	}
	for best.Warm >= warm && high-low > 1 {
		if middle := play((low + high) / 2); middle.Warm >= warm {
			high, best = (low+high)/2, middle
		} else {
			low = (low + high) / 2
		}
	}
	return high, best
}
