package plan

import (
	"slices"
	"time"
)

// maxSteps bounds the steps under way on one backend, launches apart.
const maxSteps = 128

// place is a runner's entry in the [roster].
type place struct {
	state    State
	standing standing
	// countedAt is the backend in whose tally the standing is, and steppingOn that whose limit its step counts toward.
	countedAt, steppingOn *backend
	// due is when the runner must be looked at again, and lingersAt when it will be slow to leave.
	due, lingersAt                  time.Time
	queued, awaitsDemand, forgotten bool
}

// roster holds a pool's runners. It keeps their sums up to date and looks only at
// those that have changed, so that a pass costs no more than its news.
type roster struct {
	// runners are oldest first.
	runners []*runner
	byName  map[string]*runner
	// byJob has the runner that covers each bound job.
	byJob   map[string]*runner
	removed tombstones

	// changed awaits the next advance, deferred a free place among the steps, and inquiring the provider's totals.
	changed, deferred, inquiring []*runner
	stepping                     map[*backend]int
	launching                    int
	// due is no later than any runner's.
	due time.Time
	// settledAt is the seq at which a runner was last forgotten.
	settledAt uint64
	// stuck is the latest runner whose step keeps failing, with stuckFault.
	stuck      *runner
	stuckFault *Fault
}

func (ro *roster) add(r *runner) {
	ro.runners, ro.byName[r.name] = append(ro.runners, r), r
	ro.touch(r)
}

// adopt returns the runner that a list has named, which may be new. It returns nil
// for one that was forgotten after the list began.
func (ro *roster) adopt(s *scope, name string, listedAt uint64) *runner {
	if r := ro.byName[name]; r != nil {
		return r
	}
	stone := ro.removed.byName[name]
	if stone != nil && stone.seq > listedAt {
		return nil
	}
	r := &runner{name: name, adopted: true, createdAt: s.now, registration: registrationView{made: true, since: s.now}}
	if stone != nil {
		r.relisted, r.jobs.ended = stone.seq != 0, stone.jobs
	}
	ro.add(r)
	return r
}

func (ro *roster) touch(r *runner) {
	if !r.place.queued {
		r.place.queued = true
		ro.changed = append(ro.changed, r)
	}
}

func (ro *roster) touchAll() {
	for _, r := range ro.runners {
		ro.touch(r)
	}
}

// touchInquiring has the runners looked at that wait for the provider's totals.
func (ro *roster) touchInquiring() {
	for _, r := range ro.inquiring {
		r.place.awaitsDemand = false
		ro.touch(r)
	}
	ro.inquiring = nil
}

func (ro *roster) touchDue(now time.Time) {
	if ro.due.IsZero() || now.Before(ro.due) {
		return
	}
	ro.due = time.Time{}
	for _, r := range ro.runners {
		if due := r.place.due; !due.IsZero() && !now.Before(due) {
			ro.touch(r)
		} else {
			ro.due = earliest(ro.due, due)
		}
	}
}

// advance takes each runner that has changed, or whose time has come, as far as it can go.
func (ro *roster) advance(s *scope) {
	ro.touchDue(s.now)
	queue := append(ro.deferred, ro.changed...)
	ro.deferred, ro.changed = nil, nil
	queue = slices.DeleteFunc(queue, func(r *runner) bool { return r.place.forgotten })
	// All are counted first, since the totals are weighed against the sums.
	for _, r := range queue {
		st, _ := stand(s, r)
		ro.recount(s, r, st)
	}
	before := len(ro.byName)
	for _, r := range queue {
		r.place.queued = false
		ro.advanceOne(s, r)
	}
	if len(ro.byName) < before {
		ro.runners = slices.DeleteFunc(ro.runners, func(r *runner) bool { return r.place.forgotten })
	}
}

func (ro *roster) advanceOne(s *scope, r *runner) {
	r.announceJob(s)
	c := choose(s, r)
	due := earliest(c.due, r.accompany(s))
	switch {
	case c.forget:
		ro.forget(s, r)
		return
	case !c.chosen:
		if !r.steps.acting && !c.retrying {
			ro.unstick(r)
		}
	case ro.stepping[r.backend] < maxSteps:
		r.place.steppingOn = r.backend
		ro.stepping[r.backend]++
		r.begin(s, c.step)
	default:
		r.place.queued, ro.deferred = true, append(ro.deferred, r)
	}
	if c.awaitsDemand && !r.place.awaitsDemand {
		r.place.awaitsDemand, ro.inquiring = true, append(ro.inquiring, r)
	}
	st, changesAt := stand(s, r)
	r.place.due = earliest(due, changesAt)
	ro.due = earliest(ro.due, r.place.due)
	ro.recount(s, r, st)
	r.show(s)
	if !s.proven && r.proves() {
		s.proven = true
		s.emit(Event{Kind: Proven})
	}
}

// proves reports whether it shows that the pool's present settings work.
func (r *runner) proves() bool { return r.registration.wasOnline && r.backend != nil && !r.outdated() }

// recount replaces r's part in the sums.
func (ro *roster) recount(s *scope, r *runner, st standing) {
	if p := &r.place; st != p.standing || p.countedAt != r.backend {
		s.tally.add(p.standing, -1)
		s.tally.add(st, 1)
		if p.countedAt != nil {
			p.countedAt.tally.add(p.standing, -1)
		}
		if r.backend != nil {
			r.backend.tally.add(st, 1)
		}
		if p.standing.startingAt != nil {
			p.standing.startingAt.starting--
		}
		if st.startingAt != nil {
			st.startingAt.starting++
		}
		p.standing, p.countedAt = st, r.backend
	}
	// A bound job gets no second runner until its provider has heard of the first one's end.
	job := r.instance.Labels.Job
	if covers := !r.end.released && (st.class != classNone || r.ended() && !r.cutOff(s)); covers && job != "" {
		if other := ro.byJob[job]; other == nil || other.doomed() {
			ro.byJob[job] = r
		}
	} else if ro.byJob[job] == r {
		delete(ro.byJob, job)
	}
}

func (ro *roster) forget(s *scope, r *runner) {
	ro.recount(s, r, standing{})
	ro.unstick(r)
	delete(ro.byName, r.name)
	r.place.forgotten = true
	ro.removed.add(&tombstone{name: r.name, seq: s.tick(), at: s.now, jobs: r.jobs.ended, metadata: r.instance.Labels.Metadata})
	if !r.relisted {
		r.enter(s, StateGone)
		ro.settledAt = s.tick()
	}
	if r.backend != nil {
		r.backend.emptyAt = s.tick()
	}
	r.moveTo(nil)
	s.emit(Event{Kind: Forgotten, Runner: Runner{Name: r.name}})
}

// complete takes in the result of a runner's step.
func (ro *roster) complete(s *scope, input Input, reply Reply) {
	r := ro.byName[reply.Runner]
	r.complete(s, input, reply)
	ro.touch(r)
	if reply.Op == Launch {
		ro.launching--
		return
	}
	ro.stepping[r.place.steppingOn]--
	if reply.Fault == nil {
		ro.unstick(r)
	} else if r.steps.tries[reply.Op] >= 3 || !reply.Fault.Temporary {
		ro.stuck, ro.stuckFault = r, reply.Fault
	}
}

func (ro *roster) unstick(r *runner) {
	if ro.stuck == r {
		ro.stuck, ro.stuckFault = nil, nil
	}
}

// trusts reports whether a list that began at seq can be newer than all else that is known of r.
func trusts(r *runner, seq uint64) bool { return seq > r.steps.touched && !r.steps.acting }

func (ro *roster) seeInstances(s *scope, bs backends, b *backend, instances []Instance, seq uint64) {
	listed := make(map[*runner]bool, len(instances))
	for i := range instances {
		if r := ro.adopt(s, instances[i].Name, seq); r != nil {
			if listed[r] = true; r.backend == nil || bs.yields(r.backend, b, &instances[i]) && !r.steps.acting {
				r.moveTo(bs.home(b, &instances[i]))
			}
			r.hearOfInstance(s, instances[i])
			ro.touch(r)
		}
	}
	for _, r := range ro.runners {
		if r.backend == b && !listed[r] && trusts(r, seq) && !r.ended() {
			r.instance.missing = true
			ro.touch(r)
		}
	}
}

func (ro *roster) seeRegistrations(s *scope, registrations []Registration, seq uint64) {
	listed := make(map[*runner]bool, len(registrations))
	for i := range registrations {
		report := &registrations[i]
		r := ro.adopt(s, report.Name, seq)
		if r == nil || r.relisted {
			continue
		}
		listed[r] = true
		// Even an old list shows that it has come online, or that it has taken its one job.
		gained := !r.registration.wasOnline && report.Presence.connected() || !s.Reusable && !r.jobs.any && report.Presence == PresenceBusy
		if trusts(r, seq) || gained {
			r.seeRegistration(s, *report)
			ro.touch(r)
		}
	}
	for _, r := range ro.runners {
		if !listed[r] && trusts(r, seq) && r.missRegistration(s) {
			ro.touch(r)
		}
	}
}

func (ro *roster) hearFromProvider(s *scope, news ProviderNews) {
	for _, report := range news.Registrations {
		if r := ro.byName[report.Name]; r != nil && !r.relisted {
			if r.hearOfRegistration(s, report) {
				r.steps.touched = s.tick()
			}
			ro.touch(r)
		}
	}
	for _, outcome := range news.Outcomes {
		if r := ro.byName[outcome.Runner]; r != nil {
			r.steps.touched = s.tick()
			if r.endJob(s, outcome); !r.busy() && news.Demand == nil {
				r.outrunDemand(s)
			}
			st, _ := stand(s, r)
			ro.recount(s, r, st)
			ro.touch(r)
		} else {
			ro.removed.endJob(s, outcome)
		}
	}
}
