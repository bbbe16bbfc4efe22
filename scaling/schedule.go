package scaling

import (
	"fmt"
	"slices"
	"time"
)

// Schedule changes inner's decision by the first of windows that is open, so an
// exception, such as a holiday, goes before the rule. A nil inner means [Demand].
// The pool's own Min and Max still have the last word.
//
// A window is open whenever the clock on the wall in zone, which comes from
// [time.LoadLocation], reads a time inside it. When the clocks go forward, a window
// that would open or close in the skipped hour does so at the jump, and one wholly
// inside that hour stays shut. When they go back, the repeated hour counts both times.
func Schedule(inner Scaler, zone *time.Location, windows ...Window) Scaler {
	s := schedule{inner: orDemand(inner), zone: zone}
	for _, w := range windows {
		s.windows = append(s.windows, parseWindow(w))
	}
	return s
}

type schedule struct {
	inner   Scaler
	zone    *time.Location
	windows []window
}

func (p schedule) Scale(s Snapshot) Decision {
	d := p.inner.Scale(s)
	if p.zone == nil || len(p.windows) == 0 {
		return d
	}
	now := s.Time.In(p.zone)
	if i := slices.IndexFunc(p.windows, func(w window) bool { return w.isOpen(now) }); i >= 0 {
		d = p.windows[i].apply(d, s)
	}
	d.Recheck = earliest(d.Recheck, p.nextEdge(now))
	return d
}

// nextEdge returns the next time at which a window can open or close, on any day.
func (p schedule) nextEdge(now time.Time) time.Time {
	wait, clock := day, clockOf(now)
	for _, w := range p.windows {
		for _, edge := range [...]time.Duration{w.from, w.to} {
			if until := (edge - clock + day) % day; until > 0 {
				wait = min(wait, until)
			}
		}
	}
	next := now.Add(wait)
	if _, jump := now.ZoneBounds(); jump.After(now) {
		return earliest(next, jump)
	}
	return next
}

func (p schedule) Validate() error {
	mistakes := validate(p.inner)
	if p.zone == nil {
		mistakes.Addf("Zone", `is required: load one by its IANA name, such as "Europe/London"`)
	}
	for i, w := range p.windows {
		mistakes.Nest(fmt.Sprintf("Windows[%d]", i), w.err)
	}
	return mistakes.Err()
}
