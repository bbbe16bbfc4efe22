// Package replay plays recorded jobs against a scaler and limits, and says how long
// they would have waited and how long runners would have idled. The decisions are
// made by the Manager's own planner, among a service and a backend that never fail.
package replay

import (
	"cmp"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/scaling"
)

// Job is one recorded job.
type Job struct {
	QueuedAt time.Time
	// Duration is how long it ran.
	Duration time.Duration
}

// Config is the pool to try. Its fields are as in runner.Pool.
type Config struct {
	Scaler      scaling.Scaler
	Min, Max    int
	Reusable    bool
	IdleTimeout time.Duration
	// StartTime is how long each runner takes to come online.
	StartTime time.Duration
	// From, if not zero, is when the measuring begins. Earlier jobs only teach the scaler.
	From time.Time
}

// Result is what became of the jobs that were measured.
type Result struct {
	Jobs int
	// Warm is the share that found a runner ready.
	Warm float64
	// MeanWait and P95Wait are of the times from queuing to starting.
	MeanWait time.Duration
	P95Wait  time.Duration
	// RunnerTime is the sum of all runners' lives, and IdleTime the part that they were online with no job.
	RunnerTime time.Duration
	IdleTime   time.Duration
	// Unserved counts the jobs that still waited a week after the last was queued.
	Unserved int
}

// Run plays jobs, in any order, from one start time before the first until the last has ended.
func Run(jobs []Job, config Config) (Result, error) {
	if err := config.validate(); err != nil || len(jobs) == 0 {
		return Result{}, err
	}
	if config.Scaler == nil {
		config.Scaler = scaling.Demand()
	}
	config.IdleTimeout = max(0, cmp.Or(config.IdleTimeout, 5*time.Minute))
	w := newWorld(config, slices.SortedStableFunc(slices.Values(jobs), func(a, b Job) int { return a.QueuedAt.Compare(b.QueuedAt) }))
	w.run()

	result := Result{Jobs: len(w.waits), RunnerTime: w.runnerTime, IdleTime: w.idleTime, Unserved: len(w.jobs) - w.begun}
	if result.Jobs > 0 {
		slices.Sort(w.waits)
		var sum float64
		for _, wait := range w.waits {
			sum += float64(wait)
		}
		warm, _ := slices.BinarySearch(w.waits, 1)
		result.Warm, result.MeanWait = float64(warm)/float64(result.Jobs), time.Duration(sum/float64(result.Jobs))
		result.P95Wait = w.waits[(result.Jobs*95+99)/100-1]
	}
	return result, nil
}

func (c Config) validate() error {
	var mistakes fields.List
	if c.Max < 1 {
		mistakes.Addf("Max", "is %d: give the most runners that may live at once, at least 1", c.Max)
	} else if c.Min < 0 || c.Min > c.Max {
		mistakes.Addf("Min", "is %d: make it between 0 and the maximum of %d", c.Min, c.Max)
	}
	if c.StartTime < 0 {
		mistakes.Addf("StartTime", "is %v: give zero or more", c.StartTime)
	}
	if scaler, ok := c.Scaler.(interface{ Validate() error }); ok {
		mistakes.Nest("Scaler", scaler.Validate())
	}
	return mistakes.Err()
}
