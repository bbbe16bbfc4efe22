package plan

import "time"

const (
	// longestStartPause caps the wait between failed starts, and longestPace that
	// between runners that end early for no known fault.
	longestStartPause = 2 * time.Minute
	longestPace       = 5 * time.Second
	// calmAfter is how long without a setback makes a throttle forget the earlier ones.
	calmAfter = 10 * time.Minute
)

// throttle paces the starts at a site whose runners fail. The zero value is open.
type throttle struct {
	// failures counts the starts that have failed since one last worked.
	failures int
	// openAt is the earliest time for the next start.
	openAt time.Time
	// launchFault is set if the latest start failed in a call.
	launchFault *Fault
	// failedJob is the bound job of that start, if it may be to blame.
	failedJob string

	// waves counts setbacks, but only once for runners that were started together.
	waves          int
	waveAt, lastAt time.Time
}

func (t *throttle) failed(s *scope, r *runner, fault *Fault) {
	t.failures, t.launchFault, t.failedJob = t.failures+1, r.steps.startFault, r.instance.Labels.Job
	if fault != nil && (fault.NoRoom || !fault.RetryAt.IsZero()) {
		t.failedJob = "" // Any job would have met it, so this one keeps its place.
	}
	t.setback(s, r.createdAt, 0, longestStartPause)
	t.openAt = latest(t.openAt, t.launchFault.retryAt())
}

func (t *throttle) endedEarly(s *scope, r *runner) { t.setback(s, r.createdAt, 1, longestPace) }

// setback delays the next start, by more with each wave. The first free waves cause no delay.
func (t *throttle) setback(s *scope, created time.Time, free int, longest time.Duration) {
	if !t.recent(s.now) {
		t.waves = 0
	}
	t.lastAt = s.now
	if t.waves == 0 || !created.Before(t.waveAt) {
		t.waves++
		t.waveAt = s.now.Add(1)
		// No sooner than waveAt, or the next runner would count as one of this wave.
		t.openAt = latest(latest(t.openAt, t.waveAt), s.now.Add(s.backoff(t.waves-free, longest)))
	}
}

func (t *throttle) recent(now time.Time) bool { return now.Before(t.lastAt.Add(calmAfter)) }

// cameOnline keeps the waves, since a runner may come online and then fail for ever.
func (t *throttle) cameOnline() { t.failures = 0 }

// worked notes that a runner, created at the given time, took a job.
func (t *throttle) worked(created time.Time) {
	if !created.Before(t.waveAt) {
		*t = throttle{}
	}
}

// madeRoom notes that a runner was removed, which may be what the next start lacks.
func (t *throttle) madeRoom() {
	if t.launchFault != nil && t.launchFault.NoRoom {
		t.openAt = time.Time{}
	}
}

// oneAtATime reports whether so many starts have failed that only one is tried.
func (t *throttle) oneAtATime() bool { return t.failures >= 2 }
