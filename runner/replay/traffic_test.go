package replay_test

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/runnerkit/runnerkit/runner/replay"
)

// monday is the start of three weeks of traffic. Virtual time begins two days before it.
var monday = time.Date(2000, 1, 3, 0, 0, 0, 0, time.UTC)

const week = 7 * 24 * time.Hour

// shape is a kind of traffic: bursts an hour at each time, and the jobs in one.
type shape struct {
	perHour func(time.Time) float64
	burst   func(*rand.Rand) int
	// spread is how long a burst takes to arrive.
	spread time.Duration
}

func hourOf(t time.Time) float64 { return float64(t.Hour()) + float64(t.Minute())/60 }

func office(busy, quiet float64, offset time.Duration) func(time.Time) float64 {
	return func(t time.Time) float64 {
		if t = t.Add(offset); t.Weekday() == time.Saturday || t.Weekday() == time.Sunday || t.Hour() < 9 || t.Hour() >= 17 {
			return quiet
		}
		return busy
	}
}

func twoHumps(t time.Time) float64 {
	if t.Weekday() == time.Saturday || t.Weekday() == time.Sunday {
		return 0.3
	}
	hump := func(at, width float64) float64 { return math.Exp(-math.Pow((hourOf(t)-at)/width, 2) / 2) }
	return 0.2 + 30*hump(10.5, 1.2) + 36*hump(15, 1.5)
}

func upTo(n int) func(*rand.Rand) int { return func(d *rand.Rand) int { return 1 + d.IntN(n) } }

func geometric(d *rand.Rand) int { return 1 + int(2.5*d.ExpFloat64()) }

func (s shape) jobs(seed uint64, length time.Duration) (jobs []replay.Job) {
	const most = 400 // bursts an hour
	d := rand.New(rand.NewPCG(seed, 1))
	for t := monday; t.Sub(monday) < length; t = t.Add(time.Duration(d.ExpFloat64() / most * float64(time.Hour))) {
		if d.Float64()*most >= s.perHour(t) {
			continue
		}
		for range s.burst(d) {
			queued := t.Add(time.Duration(d.Int64N(int64(s.spread) + 1)))
			jobs = append(jobs, replay.Job{QueuedAt: queued, Duration: time.Minute + time.Duration(d.ExpFloat64()*float64(4*time.Minute))})
		}
	}
	return jobs
}
