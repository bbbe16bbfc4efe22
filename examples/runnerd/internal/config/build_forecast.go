package config

import (
	"sync/atomic"
	"time"

	"github.com/runnerkit/runnerkit/scaling"
)

// PrimedForecast is a [scaling.Forecast] that can be given its history after it was made.
type PrimedForecast struct {
	warm   float64
	scaler atomic.Pointer[scaling.Scaler]
}

func (b *builder) forecast(p Pool) *PrimedForecast {
	f, _ := keep(b, func() (*PrimedForecast, error) {
		f := &PrimedForecast{warm: p.Forecast.Warm}
		f.Prime(nil, 0)
		return f, nil
	}, p.Name, p.Forecast)
	b.result.Forecasts[p.Name] = f
	return f
}

// Prime sets what the forecast knows when its pool next begins.
func (f *PrimedForecast) Prime(queued []time.Time, startTime time.Duration) {
	f.scaler.Store(new(scaling.Forecast(scaling.ForecastConfig{Warm: f.warm, History: queued, StartTime: startTime})))
}

// Scale implements [scaling.Scaler].
func (f *PrimedForecast) Scale(s scaling.Snapshot) scaling.Decision {
	return (*f.scaler.Load()).Scale(s)
}

// Validate is the forecast's own.
func (f *PrimedForecast) Validate() error {
	return (*f.scaler.Load()).(interface{ Validate() error }).Validate()
}
