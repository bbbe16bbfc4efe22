package dashboard

import (
	"slices"
	"sync"
	"time"

	"github.com/runnerkit/runnerkit/runner"
)

const (
	sampleInterval = 2 * time.Second
	samplesKept    = time.Hour
	// pointsSent bounds a chart's points; a screen has no room for more.
	pointsSent = 300
)

// load is a pool's waiting jobs and its runners, in the groups that the page shows.
type load struct {
	Waiting  int32 `json:"waiting"`
	Busy     int32 `json:"busy"`
	Idle     int32 `json:"idle"`
	Starting int32 `json:"starting"`
	Leaving  int32 `json:"leaving"`
}

func loadOf(pool runner.PoolStatus) load {
	l := load{Waiting: int32(pool.Waiting)}
	for i := range pool.Runners {
		switch r := &pool.Runners[i]; {
		case isBusy(r):
			l.Busy++
		case r.State == runner.StateIdle:
			l.Idle++
		case r.State == runner.StateRegistering, r.State == runner.StateStarting:
			l.Starting++
		case r.State == runner.StateDraining, r.State == runner.StateRemoving:
			l.Leaving++
		}
	}
	return l
}

// isBusy is also true of a runner that finishes a job before it leaves.
func isBusy(r *runner.RunnerStatus) bool {
	return r.State == runner.StateBusy || r.State == runner.StateDraining && r.Job != runner.Job{}
}

func (l load) plus(m load) load {
	return load{l.Waiting + m.Waiting, l.Busy + m.Busy, l.Idle + m.Idle, l.Starting + m.Starting, l.Leaving + m.Leaving}
}

// point is a load that holds from Time, in Unix milliseconds, until the next point.
type point struct {
	Time int64 `json:"time"`
	load
	// Peak says that the load changed in that time, and that this one had the most jobs waiting.
	Peak bool `json:"peak,omitempty"`
}

// series holds only changes, so that a quiet pool costs one point.
type series []point

func (s series) with(p point) series {
	if len(s) == 0 || s[len(s)-1].load != p.load {
		s = append(s, p)
	}
	return s.from(p.Time - samplesKept.Milliseconds())
}

// from returns the points that hold at start or later.
func (s series) from(start int64) series {
	for len(s) > 1 && s[1].Time <= start {
		s = s[1:]
	}
	return s
}

// plus returns a new series, with the sum of both loads at each time.
func (s series) plus(other series) (sum series) {
	var a, b point
	for len(s) > 0 || len(other) > 0 {
		mine := len(other) == 0 || len(s) > 0 && s[0].Time <= other[0].Time
		theirs := len(s) == 0 || len(other) > 0 && other[0].Time <= s[0].Time
		if mine {
			a, s = s[0], s[1:]
		}
		if theirs {
			b, other = other[0], other[1:]
		}
		if both := a.plus(b.load); len(sum) == 0 || sum[len(sum)-1].load != both {
			sum = append(sum, point{Time: max(a.Time, b.Time), load: both})
		}
	}
	return sum
}

// thinned returns a copy with about pointsSent points in the span: of each stretch
// its peak, and its last point if that holds beyond the next stretch.
func (s series) thinned(span time.Duration) series {
	step := max(1, span.Milliseconds()/pointsSent)
	out := make(series, 0, min(len(s), pointsSent))
	for i := 0; i < len(s); {
		stretch, first, peak := s[i].Time/step, i, i
		for ; i < len(s) && s[i].Time/step == stretch; i++ {
			if s[i].Waiting > s[peak].Waiting {
				peak = i
			}
		}
		last := i - 1
		out = append(out, point{Time: s[first].Time, load: s[peak].load, Peak: last > first})
		if last > first && (i == len(s) || s[i].Time/step > stretch+1) {
			out = append(out, s[last])
		}
	}
	return out
}

// samples holds the latest hour of each pool's load.
type samples struct {
	mu    sync.Mutex
	pools map[string]series
}

func (s *samples) take(status runner.Status) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := status.Time.UnixMilli()
	pools := make(map[string]series, len(status.Pools))
	for _, pool := range status.Pools {
		pools[pool.Name] = s.pools[pool.Name].with(point{Time: now, load: loadOf(pool)})
	}
	s.pools = pools
}

// chart returns the sum of the pools' loads, in the span that ends at now.
func (s *samples) chart(pools []string, now time.Time, span time.Duration) series {
	s.mu.Lock()
	defer s.mu.Unlock()
	start := now.Add(-span).UnixMilli()
	var sum series
	for _, pool := range pools {
		sum = sum.plus(s.pools[pool].from(start))
	}
	return slices.DeleteFunc(sum, func(p point) bool { return p.Time > now.UnixMilli() }).thinned(span)
}
