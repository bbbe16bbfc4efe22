package plan

import (
	"math"
	"slices"
	"time"
)

// site is one way to make a runner: a backend, with the pool's settings or with its last good ones.
type site struct {
	throttle
	backend   *backend
	rollsBack bool
	// starting counts its runners that are not yet online.
	starting int
	// passedOverAt is when a runner last went to a later site because this one fails.
	passedOverAt time.Time
}

// Obstacle is why a site gets no runner.
type Obstacle int

// The obstacles.
const (
	NoObstacle Obstacle = iota
	ObstacleDown
	ObstacleFull
	ObstacleFailing
)

// String says it for people, of a backend.
func (o Obstacle) String() string {
	return [...]string{ObstacleDown: "cannot be reached", ObstacleFull: "is full", ObstacleFailing: "fails to start runners"}[o]
}

// Skipped is a backend that a runner did not go to.
type Skipped struct {
	Backend  string
	Obstacle Obstacle
}

func (t *site) room() int {
	if b := t.backend; b.Max > 0 {
		return max(0, b.Max-b.tally.slots())
	}
	return math.MaxInt32
}

func (t *site) obstacle() Obstacle {
	switch {
	case t.backend.down || t.backend.list.good == 0:
		return ObstacleDown
	case t.failures > 0:
		return ObstacleFailing
	case t.room() == 0:
		return ObstacleFull
	default:
		return NoObstacle
	}
}

// allows returns how many runners may start at it now, if nothing better is to be had.
func (t *site) allows(s *scope) int {
	switch {
	case t.backend.down || t.backend.list.good == 0:
		return 0
	case s.now.Before(t.openAt):
		s.wakeAt(t.openAt)
		return 0
	case t.oneAtATime():
		return min(t.room(), max(0, 1-t.starting))
	default:
		return t.room()
	}
}

// sites are a pool's, the most preferred first.
type sites []*site

// sites returns each backend with the pool's settings and then, until those are proven, with its last good ones.
func (bs backends) sites(s *scope, into sites) sites {
	for _, b := range bs {
		if !b.Removed {
			into = append(into, &b.current)
		}
	}
	for _, b := range bs {
		if b.LastGood != "" && !s.proven {
			into = append(into, &b.lastGood)
		}
	}
	return into
}

// usable reports whether t may be used at all. The last good settings may only
// while the present ones fail somewhere: a pool that is merely full does not roll back.
func (ts sites) usable(t *site) bool {
	return !t.rollsBack || slices.ContainsFunc(ts, func(other *site) bool {
		return !other.rollsBack && other.obstacle() != NoObstacle && other.obstacle() != ObstacleFull
	})
}

// working returns the first site that has room and is not known to fail, or nil.
func (ts sites) working(s *scope) *site {
	for _, t := range ts {
		if t.obstacle() == NoObstacle && ts.usable(t) && t.allows(s) > 0 {
			return t
		}
	}
	return nil
}

// next returns where a runner goes now, or nil. Failing sites are tried only when no other has room.
func (ts sites) next(s *scope) *site {
	if t := ts.working(s); t != nil {
		return t
	}
	for _, t := range ts {
		if ts.usable(t) && t.allows(s) > 0 {
			return t
		}
	}
	return nil
}

// allow returns how many runners may start now, at all sites together.
func (ts sites) allow(s *scope) (n int) {
	for i, t := range ts {
		// The two sites of a backend share its room.
		if ts.usable(t) && !slices.ContainsFunc(ts[:i], func(e *site) bool { return e.backend == t.backend && e.allows(s) >= t.allows(s) }) {
			n += t.allows(s)
			if t.rollsBack && !t.backend.Removed {
				n -= t.backend.current.allows(s)
			}
		}
	}
	return n
}

// skip returns why a runner goes to none of the sites before chosen, and has those that fail probed.
func (ts sites) skip(s *scope, chosen *site) (skipped []Skipped) {
	for _, t := range ts[:slices.Index(ts, chosen)] {
		obstacle := t.obstacle()
		if obstacle == NoObstacle || obstacle == ObstacleFailing {
			obstacle, t.passedOverAt = ObstacleFailing, s.now
		}
		skipped = append(skipped, Skipped{t.backend.Name, obstacle})
	}
	return skipped
}

// toProbe returns a failing site that was lately passed over, and whose turn has come, or nil.
// overdue says that it has waited so long for a probe that a job's own runner must serve.
func (ts sites) toProbe(s *scope) (t *site, overdue bool) {
	for _, t := range ts {
		if t.obstacle() == ObstacleFailing && t.starting == 0 && s.now.Sub(t.passedOverAt) < calmAfter && t.allows(s) > 0 {
			return t, s.Provider.BoundOnly || s.now.Sub(t.openAt) >= longestStartPause
		}
	}
	return nil, false
}

// offersOther reports whether a runner that cannot start at t could go elsewhere.
func (ts sites) offersOther(t *site) bool {
	return t != nil && slices.ContainsFunc(ts, func(other *site) bool {
		obstacle := other.obstacle()
		return other != t && (obstacle == NoObstacle || obstacle == ObstacleFull && other.backend == t.backend)
	})
}
