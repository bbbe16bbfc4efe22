package scaling

import (
	"fmt"
	"slices"
	"time"
)

// DelayDown wants the most that inner has wanted within the last delay, so that a
// lull between bursts costs no cold start. It never delays scaling up, nor holds
// runners above a ceiling. A nil inner means [Demand].
//
// It keeps a size, and so replaces one-job runners as they exit; a pool's idle
// timeout only keeps those that happen to be left. Its memory is in
// [Snapshot.Previous], so a restart forgets it.
func DelayDown(inner Scaler, delay time.Duration) Scaler { return delayDown{orDemand(inner), delay} }

type delayDown struct {
	inner Scaler
	delay time.Duration
}

// memory is what one DelayDown carries to its next decision. It is never changed.
type memory struct {
	// inner is the wrapped policy's decision, which may have a memory of its own.
	inner Decision
	// peaks fall in size and rise in time, and all exceed inner.Want.
	peaks []peak
}

// peak is a size that was last wanted at a time.
type peak struct {
	want int
	at   time.Time
}

func (p delayDown) Scale(s Snapshot) Decision {
	var peaks []peak
	if last := s.Previous.memory; last != nil {
		// A decision stands until the next, so the last was wanted until now.
		peaks = append(slices.Clone(last.peaks), peak{last.inner.Want, s.Time})
		s.Previous = last.inner
	}
	inner := p.inner.Scale(s)
	peaks = slices.DeleteFunc(peaks, func(old peak) bool {
		return old.want <= inner.Want || !s.Time.Before(old.at.Add(p.delay))
	})

	d := inner
	d.memory = &memory{inner: inner, peaks: peaks}
	if len(peaks) > 0 {
		d = d.raise(peaks[0].want, fmt.Sprintf("%d wanted within the last %s", peaks[0].want, p.delay))
		d.Recheck = earliest(d.Recheck, peaks[0].at.Add(p.delay))
	}
	return d
}

func (p delayDown) Validate() error {
	mistakes := validate(p.inner)
	if p.delay < 0 {
		mistakes.Addf("DelayDown", "is %s: give zero or more", p.delay)
	}
	return mistakes.Err()
}

// earliest returns the earlier time, where zero means never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
