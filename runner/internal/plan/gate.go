package plan

import (
	"math"
	"time"
)

// calmAfter is how long without a setback makes a pool forget the earlier ones.
const calmAfter = 10 * time.Minute

// Gate paces the starts of a pool whose runners fail. The zero value is open.
type Gate struct {
	// Failures counts the starts that have failed since one last worked.
	Failures int
	// OpenAt is the earliest time for the next start.
	OpenAt time.Time

	// waves counts setbacks, but only once for runners that were started together.
	waves          int
	waveAt, lastAt time.Time
}

// Setback records that a runner, created at the given time, ended without a job.
// delay gives the wait after so many waves, and notBefore is a service's own.
func (g *Gate) Setback(now, created, notBefore time.Time, delay func(waves int) time.Duration) {
	if !g.Recent(now) {
		g.waves = 0
	}
	g.lastAt = now
	if g.waves == 0 || !created.Before(g.waveAt) {
		g.waves++
		g.waveAt = now.Add(1)
		// No sooner than waveAt, or the next runner would count as one of this wave.
		g.OpenAt = latest(latest(g.OpenAt, g.waveAt), now.Add(delay(g.waves)))
	}
	g.OpenAt = latest(g.OpenAt, notBefore)
}

// Recent reports whether a setback is still remembered.
func (g *Gate) Recent(now time.Time) bool { return now.Before(g.lastAt.Add(calmAfter)) }

// Worked records that a runner, created at the given time, took a job. Coming
// online only clears Failures, since a runner may do that and then fail for ever.
func (g *Gate) Worked(created time.Time) {
	if !created.Before(g.waveAt) {
		*g = Gate{}
	}
}

// OneAtATime reports whether so many starts have failed that only one is tried.
func (g *Gate) OneAtATime() bool { return g.Failures >= 2 }

// Allow returns how many runners may start now, given those that are starting.
func (g *Gate) Allow(now time.Time, starting int) int {
	switch {
	case now.Before(g.OpenAt):
		return 0
	case g.OneAtATime():
		return max(0, 1-starting)
	default:
		return math.MaxInt
	}
}
