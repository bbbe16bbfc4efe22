package githubtest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// runner is a registration.
type runner struct {
	id     int64
	name   string
	scope  *scope
	group  int64
	labels []string
	set    *scaleSet
	key    string // proves that a caller has the runner's config
	origin string // at which the runner reaches the server

	online   bool
	scripted bool // connected by the test, with no program
	unlisted bool
	job      *job
	changed  signal
	silence  *time.Timer // runs while its program is between calls
}

func (r *runner) setID() int64 {
	if r.set == nil {
		return 0
	}
	return r.set.id
}

// listed returns the runners that a list shows, oldest first: all, or the one of that name.
func (sc *scope) listed(name string) []*runner {
	if name != "" {
		return filter([]*runner{sc.runners[strings.ToLower(name)]}, func(r *runner) bool { return r != nil })
	}
	runners := slices.SortedFunc(maps.Values(sc.runners), func(a, b *runner) int { return cmp.Compare(a.id, b.id) })
	return filter(runners, func(r *runner) bool { return !r.unlisted })
}

func (s *Server) register(r *runner) *runner {
	r.id, r.key = s.newID(), newUUID()
	s.runners[r.id] = r
	r.scope.runners[strings.ToLower(r.name)] = r
	return r
}

// deregister deletes a runner that has no job.
func (s *Server) deregister(r *runner) {
	s.disconnect(r)
	r.changed.wake()
	delete(s.runners, r.id)
	delete(r.scope.runners, strings.ToLower(r.name))
}

// disconnect takes a runner offline. A job that it had not yet picked up is offered
// again. One that it had keeps it busy until GitHub gives up.
func (s *Server) disconnect(r *runner) {
	if !r.online {
		return
	}
	r.online, r.scripted = false, false
	r.stopSilence()
	r.changed.wake()
	s.idle = without(s.idle, r)
	switch j := r.job; {
	case j == nil:
	case j.Status == statusQueued:
		j.runner, r.job = nil, nil
		s.offer(j)
	default:
		s.kill(j)
		s.after(s.cfg.LostRunnerTimeout, func() { s.complete(j, conclusionFailure) })
	}
}

func (r *runner) stopSilence() {
	if r.silence != nil {
		r.silence.Stop()
		r.silence = nil
	}
}

// AddRunner registers an offline runner, as another manager would. The scope is as
// in [Runner], and scaleSet is the ID of one in that scope, or 0.
func (s *Server) AddRunner(scope, name string, scaleSet int64, labels ...string) (err error) {
	s.update(func() {
		r := &runner{name: name, scope: s.mustScope(scope), group: 1, labels: slices.Clone(labels)}
		switch r.set = s.findSet(r.scope, scaleSet); {
		case r.set == nil && scaleSet != 0:
			err = fmt.Errorf("githubtest: %s has no scale set %d", scope, scaleSet)
		case r.scope.runners[strings.ToLower(name)] != nil:
			err = fmt.Errorf("githubtest: %s has a runner %q already", scope, name)
		default:
			s.register(r)
		}
	})
	return err
}

// Connect brings a registered runner online with no program behind it. It takes a
// job as any other does. A runner that is online or busy is left as it is.
func (s *Server) Connect(name string) error {
	return s.withRunner(name, func(r *runner) {
		if !r.online && r.job == nil {
			r.online, r.scripted = true, true
			s.findJob(r)
		}
	})
}

// Crash takes a runner offline, as if its machine had died. Its job is killed.
func (s *Server) Crash(name string) error { return s.withRunner(name, s.disconnect) }

// RemoveRunner deletes a registration, as GitHub itself may. It leaves a busy runner alone.
func (s *Server) RemoveRunner(name string) error {
	return s.withRunner(name, func(r *runner) {
		if r.job == nil {
			s.deregister(r)
		}
	})
}

// Unlist leaves a runner out of lists from now on, as happens when entries shift
// between pages. It is still found by its name or ID.
func (s *Server) Unlist(name string) error {
	return s.withRunner(name, func(r *runner) { r.unlisted = true })
}

// RetireVersion makes the server refuse runners of that version when they ask for a job.
func (s *Server) RetireVersion(version string) { s.update(func() { s.retired[version] = true }) }

func (s *Server) withRunner(name string, change func(*runner)) (err error) {
	s.update(func() {
		for _, path := range slices.Sorted(maps.Keys(s.scopes)) {
			if r := s.scopes[path].runners[strings.ToLower(name)]; r != nil {
				change(r)
				return
			}
		}
		err = fmt.Errorf("githubtest: there is no runner %q", name)
	})
	return err
}
