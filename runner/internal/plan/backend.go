package plan

import (
	"math"
	"time"
)

// backend is the state of one of a pool's backends.
type backend struct {
	Backend
	list       poll
	watchFault *Fault
	throttle   throttle
	tally      tally
}

const (
	// longestStartPause caps the wait between failed starts, and longestPace that
	// between runners that end early for no known fault.
	longestStartPause = 2 * time.Minute
	longestPace       = 5 * time.Second
	// calmAfter is how long without a setback makes a throttle forget the earlier ones.
	calmAfter = 10 * time.Minute
)

// throttle paces the starts on a backend whose runners fail. The zero value is open.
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

// setback holds back the next start, unless the runner is of the first waves that go free.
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

// allows returns how many runners may start on b now.
func (b *backend) allows(now time.Time) int {
	switch {
	case b.list.good == 0, now.Before(b.throttle.openAt):
		return 0
	case b.throttle.oneAtATime():
		return max(0, 1-b.tally.trials)
	default:
		return math.MaxInt32
	}
}

// backends are a pool's, in the order in which they are tried.
type backends []*backend

func (bs backends) named(name string) *backend {
	for _, b := range bs {
		if b.Name == name {
			return b
		}
	}
	return nil
}

// configure returns the backends of new settings, with the state of those that stay.
func (bs backends) configure(settings []Backend) backends {
	next := make(backends, len(settings))
	for i, config := range settings {
		b := bs.named(config.Name)
		switch {
		case b == nil:
			b = new(backend)
		case b.Location != config.Location:
			b.list, b.watchFault, b.throttle = poll{}, nil, throttle{}
		case b.Revision != config.Revision:
			b.throttle = throttle{} // Whatever made starts fail may have been mended.
		}
		b.Backend, b.list.wanted, b.throttle.openAt = config, true, time.Time{}
		next[i] = b
	}
	return next
}

// listed returns the seq by which every backend had a complete list, or zero.
func (bs backends) listed() uint64 {
	seq := uint64(math.MaxUint64)
	for _, b := range bs {
		seq = min(seq, b.list.good)
	}
	return seq
}

func (bs backends) tried() bool {
	for _, b := range bs {
		if b.list.tried == 0 {
			return false
		}
	}
	return true
}

// allow returns how many runners may start now, on all together.
func (bs backends) allow(s *scope) (n int) {
	for _, b := range bs {
		if n += b.allows(s.now); s.now.Before(b.throttle.openAt) {
			s.wakeAt(b.throttle.openAt)
		}
	}
	return n
}

// first returns the first backend on which a runner may start now, or nil.
func (bs backends) first(now time.Time) *backend {
	for _, b := range bs {
		if b.allows(now) > 0 {
			return b
		}
	}
	return nil
}

// cost returns the most that one new runner takes from a budget.
func (bs backends) cost() (cost Amount) {
	for _, b := range bs {
		for part := range cost {
			cost[part] = max(cost[part], b.Cost[part])
		}
	}
	return cost
}
