package plan

import (
	"math"
	"slices"
	"time"
)

const (
	// firstListPatience is how long a pool with several backends waits for one's first list.
	firstListPatience = 2 * time.Second
	// launchPatience is how long a launch goes unanswered before a list shows whether its backend is there.
	launchPatience = 1500 * time.Millisecond
)

// backend is the state of one of a pool's backends.
type backend struct {
	Backend
	list       poll
	watchFault *Fault
	tally      tally
	// current makes runners with the pool's settings, and lastGood with those that it had before.
	current, lastGood site
	// down says that it cannot be reached, while another may be. Nothing then waits for it.
	down bool
	// emptyAt is the seq at which it last had a runner.
	emptyAt uint64
	runners int
}

// siteOf returns the site that makes runners of a revision, or nil.
func (b *backend) siteOf(revision string) *site {
	switch {
	case revision == b.Revision && !b.Removed:
		return &b.current
	case revision == b.LastGood && revision != "":
		return &b.lastGood
	default:
		return nil
	}
}

// unreachable reports whether its lists fail or go unanswered.
func (b *backend) unreachable(s *scope) bool {
	patience := s.FallbackAfter
	if b.list.tried == 0 {
		patience = min(patience, firstListPatience)
	}
	if deadline := b.list.began.Add(patience); b.list.running != 0 && s.now.Before(deadline) {
		s.wakeAt(deadline)
	} else if b.list.running != 0 {
		return true
	}
	return b.list.failures > 0
}

// backends are a pool's, in the order in which they are tried.
type backends []*backend

func (bs backends) named(name string) *backend {
	if i := slices.IndexFunc(bs, func(b *backend) bool { return b.Name == name }); i >= 0 {
		return bs[i]
	}
	return nil
}

// home returns the backend of an instance that lister has shown. Backends with one location show each other's.
func (bs backends) home(lister *backend, instance *Instance) *backend {
	if b := bs.named(instance.Labels.Backend); b != nil && b.Location == lister.Location && (!b.Removed || lister.Removed) {
		return b
	}
	return lister
}

// yields reports whether holder gives up an instance that lister has shown too. One that
// was not started on holder belongs to the first that shows it, whichever answers sooner.
func (bs backends) yields(holder, lister *backend, instance *Instance) bool {
	earlier := holder.Name != instance.Labels.Backend && slices.Index(bs, lister) < slices.Index(bs, holder)
	return !lister.Removed && (holder.Removed || earlier)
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
			b.list, b.watchFault, b.current.throttle = poll{}, nil, throttle{}
		case b.Revision != config.Revision:
			b.current.throttle = throttle{} // Whatever made starts fail may have been mended.
		}
		if b.LastGood != config.LastGood {
			b.lastGood.throttle = throttle{}
		}
		b.Backend, b.list.wanted, b.current.openAt = config, true, time.Time{}
		b.current.backend, b.lastGood.backend, b.lastGood.rollsBack = b, b, true
		next[i] = b
	}
	return next
}

// review notes which backends are down, and reports whether that has changed.
func (bs backends) review(s *scope) (changed bool) {
	s.anyDown = false
	for _, b := range bs {
		down := len(bs) > 1 && b.unreachable(s)
		changed, b.down, s.anyDown = changed || down != b.down, down, s.anyDown || down
	}
	return changed
}

// listed returns the seq by which every backend had a complete list, or zero.
func (bs backends) listed() uint64 {
	seq := uint64(math.MaxUint64)
	for _, b := range bs {
		seq = min(seq, b.list.good)
	}
	return seq
}

// counted reports whether the pool knows how many runners it has. Those on a backend
// that was never listed are counted by their registrations.
func (bs backends) counted(registrations *poll) bool {
	return !slices.ContainsFunc(bs, func(b *backend) bool { return b.list.good == 0 && (!b.down || registrations.good == 0) })
}

func (bs backends) tried() bool {
	return !slices.ContainsFunc(bs, func(b *backend) bool { return b.list.tried == 0 && !b.down })
}

// cost returns the most that one new runner takes from a budget.
func (bs backends) cost() (cost Amount) {
	for _, b := range bs {
		for part := range cost {
			if cost[part] = max(cost[part], b.LastGoodCost[part]); !b.Removed {
				cost[part] = max(cost[part], b.Cost[part])
			}
		}
	}
	return cost
}
