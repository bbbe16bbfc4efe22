package runner

import (
	"slices"
	"time"
)

// View is some of a Manager's pools, as one tenant may see them. Nothing of another
// pool shows in it, even in the words of a reason.
type View struct {
	manager *Manager
	shows   func(pool string) bool
}

// View returns a view of the named pools, and of none if there are no names. It is
// cheap, so make one for each request. A name need not be a pool's yet.
func (m *Manager) View(pools ...string) View {
	pools = slices.Clone(pools)
	return View{m, func(pool string) bool { return slices.Contains(pools, pool) }}
}

func (m *Manager) whole() View { return View{m, func(string) bool { return true }} }

// Status returns the state of every pool, in the order of the config. It does no I/O.
func (m *Manager) Status() Status { return m.whole().status() }

// Status is [Manager.Status], without what pools may share: the Manager's problem, and the usage of API clients.
func (v View) Status() Status {
	status := v.status()
	status.Problem, status.DroppedLogLines = nil, 0
	for i := range status.Pools {
		status.Pools[i].Usage = nil
	}
	return status
}

func (v View) status() Status {
	m := v.manager
	m.mu.Lock()
	status := Status{Name: m.name, Time: time.Now(), Mode: m.mode, Problem: m.problem.clone(), DroppedLogLines: m.hub.lines.Dropped()}
	if m.mode == ModeActive && m.ending != endingNone {
		status.Mode = ModeDraining
	}
	pools := slices.DeleteFunc(slices.Clone(m.pools), func(p *pool) bool { return !v.shows(p.name) })
	m.mu.Unlock()
	status.Pools = make([]PoolStatus, len(pools))
	for i, p := range pools {
		status.Pools[i] = p.status(v.shows)
	}
	return status
}
