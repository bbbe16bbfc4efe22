package plan

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/scaling"
)

// Config is what a planner needs that its inputs do not give.
type Config struct {
	// NewName returns a runner name that was never used.
	NewName func() string
	// Seed decides the jitter of retries.
	Seed uint64
	// Account is the pool's entry in the ledger of budgets.
	Account *Account
}

// Pool plans for one pool, for as long as its Manager leads. It is not safe for concurrent use.
type Pool struct {
	scope    scope
	roster   roster
	backends backends
	sizer    sizer
	sweeper  sweeper

	// watchFault is why the provider's watch ended, and newsFault what it is riding out.
	watchFault, newsFault *Fault
	// applied are the conditions under which every runner was last looked at.
	applied conditions
	// spare is the output that was last taken, whose memory the next but one uses.
	spare Output
	// directedAt is the seq at which the mode or the settings last changed.
	directedAt uint64
}

// New returns a planner that knows of no runner.
func New(config Config) *Pool {
	return &Pool{
		scope:  scope{jitter: rand.New(rand.NewPCG(config.Seed, 0))},
		roster: roster{byName: map[string]*runner{}, byJob: map[string]*runner{}, stepping: map[*backend]int{}},
		sizer:  sizer{account: config.Account, newName: config.NewName},
	}
}

// Step takes in one input. now never goes back.
func (p *Pool) Step(now time.Time, input Input) {
	s, ro := &p.scope, &p.roster
	s.now = now
	switch in := input.(type) {
	case Configured:
		p.configure(in.Settings)
	case Directed:
		if in.Mode != s.mode {
			s.mode, p.directedAt, p.sizer.fresh = in.Mode, s.tick(), false
		}
	case Ordered:
		p.order(in)
	case Scaled:
		p.sizer.take(s, in)
	case ProviderNews:
		p.hearFromProvider(in)
	case BackendNews:
		p.hearFromBackend(in)
	case ProviderWatched:
		p.watchFault, p.newsFault = in.Fault, nil
	case BackendWatched:
		if b := p.backends.named(in.Backend); b != nil {
			// With another backend to go to, it is worth knowing at once whether this one is down.
			b.watchFault, b.list.wanted = in.Fault, b.list.wanted || in.Fault != nil && len(p.backends) > 1 && b.list.failures == 0
		}
	case Heard:
		if r := ro.byName[in.Runner]; r != nil && !r.concluded() {
			r.hearTestimony(s, in.Testimony)
			ro.touch(r)
		}
	case DemandRead:
		if s.demand.poll.finish(s, in.Reply) {
			s.demand.set(now, in.Demand, in.Seq)
		}
		ro.touchInquiring()
	case RegistrationsListed:
		if s.registrations.finish(s, in.Reply) {
			ro.seeRegistrations(s, in.Registrations, in.Seq)
		}
		if s.anyDown {
			ro.touchAll() // Some may have held their slots for this answer.
		}
	case InstancesListed:
		if b := p.backends.named(in.Backend); b != nil && b.list.finish(s, in.Reply) {
			ro.seeInstances(s, p.backends, b, in.Instances, in.Seq)
		}
	case Registered:
		r := ro.byName[in.Runner]
		r.registration.made, r.registration.madeAt, r.instance.Labels = true, s.tick(), in.Labels
		ro.touch(r)
	case Launched:
		ro.complete(s, in, in.Reply)
	case Inspected:
		if r, b := ro.byName[in.Runner], p.backends.named(in.Backend); r.backend == nil && b != nil && in.Instance.Name != "" {
			r.moveTo(p.backends.home(b, &in.Instance))
		}
		ro.complete(s, in, in.Reply)
	case Retired:
		ro.complete(s, in, in.Reply)
	case Examined:
		ro.complete(s, in, in.Reply)
	case Reply:
		if in.Op == Sweep {
			p.sweeper.finish(s, in)
		} else {
			ro.complete(s, in, in)
		}
	}
}

func (p *Pool) configure(settings Settings) {
	s := &p.scope
	if settings.Provider.Location != s.Provider.Location {
		s.demand, s.registrations = demandView{}, poll{}
		for _, b := range p.backends {
			b.current.throttle = throttle{}
		}
	}
	revised := !slices.Equal(s.revisions(), settings.revisions())
	s.Settings, p.backends = settings, p.backends.configure(settings.Backends)
	if revised {
		s.proven = false
	}
	if s.proven = s.proven || slices.ContainsFunc(p.roster.runners, (*runner).proves); s.proven {
		s.emit(Event{Kind: Proven})
	}
	s.unitCost = p.backends.cost()
	s.demand.poll.wanted, s.registrations.wanted, p.directedAt, p.sizer.fresh = true, true, s.tick(), false
	p.roster.touchAll()
}

func (p *Pool) order(order Ordered) {
	r := p.roster.byName[order.Runner]
	switch {
	case r == nil:
		return
	case !order.Abort:
		r.leave(&p.scope, ReasonOrdered)
	case r.ended():
		r.letGo(&p.scope, true)
	default:
		r.leave(&p.scope, ReasonAborted)
	}
	p.roster.touch(r)
}

func (p *Pool) hearFromProvider(news ProviderNews) {
	s := &p.scope
	p.watchFault, p.newsFault = nil, news.Problem
	if news.Demand != nil {
		s.demand.set(s.now, *news.Demand, s.tick())
		p.roster.touchInquiring()
	}
	p.roster.hearFromProvider(s, news)
	if news.Poll {
		s.demand.poll.wanted, s.registrations.wanted = true, true
	}
}

func (p *Pool) hearFromBackend(news BackendNews) {
	b := p.backends.named(news.Backend)
	if b == nil {
		return
	}
	b.watchFault, b.list.wanted = nil, b.list.wanted || news.Poll
	for i := range news.Instances {
		if r := p.roster.byName[news.Instances[i].Name]; r != nil {
			if r.backend == nil {
				r.moveTo(p.backends.home(b, &news.Instances[i]))
			}
			r.hearOfInstance(&p.scope, news.Instances[i])
			p.roster.touch(r)
		}
	}
}

// Survey takes each runner as far as it can go, and returns the pool as its scaler
// should see it. It reports false while too little is known to size the pool.
func (p *Pool) Survey(now time.Time) (scaling.Snapshot, bool) {
	s := &p.scope
	s.now, s.due = now, time.Time{}
	p.advance()
	return p.sizer.survey(s, &p.roster), p.sized()
}

// sized reports whether enough is known to size the pool.
func (p *Pool) sized() bool {
	return p.backends.counted(&p.scope.registrations) && p.scope.demand.seq != 0
}

// Plan sizes the pool by the scaler's answer, if it has had one since the survey.
// It returns when the next pass is needed although no input has come, or zero.
func (p *Pool) Plan(now time.Time) (due time.Time) {
	s, ro := &p.scope, &p.roster
	s.now = now
	if p.backends.counted(&s.registrations) {
		p.sizer.resize(s, ro, !p.sweeper.clearing)
	}
	p.advance()

	if s.mode >= Draining && len(ro.runners) == 0 {
		s.registrations.refresh(p.unsettled())
		for _, b := range p.backends {
			b.list.refresh(p.unsettled())
		}
	}
	s.ends.expire(s, p.empty())
	p.sweeper.start(s, p.backends.listed(), p.unsettled(), p.empty(), ro.runners)
	for _, b := range p.backends {
		if b.Removed && b.runners == 0 && (b.LastGood == "" || s.proven) {
			if b.list.refresh(b.emptyAt); b.list.good > b.emptyAt {
				s.emit(Event{Kind: Emptied, Text: b.Name})
			}
		}
		b.list.start(s, ListInstances, b.Name)
	}
	p.backends.review(s) // A list that has just begun has a deadline.
	s.demand.poll.start(s, ReadDemand, "")
	s.registrations.start(s, ListRegistrations, "")
	return earliest(s.due, ro.due)
}

func (p *Pool) advance() {
	s := &p.scope
	if p.backends.review(s) {
		p.roster.touchAll()
	}
	s.polled, s.credential = p.backends.tried() && s.registrations.tried != 0, s.demand.Credential
	for again := true; again; again = s.conditions != p.applied {
		if s.conditions != p.applied {
			p.applied = s.conditions
			p.roster.touchAll()
		}
		s.sites = p.backends.sites(s, s.sites[:0])
		p.roster.advance(s)
	}
}

// Take returns what was decided since it was last called. The output is valid until the next call.
func (p *Pool) Take() Output {
	const kept = 64 // What a burst has grown is let go.
	out := p.scope.out
	if p.scope.out = (Output{}); cap(p.spare.Events) <= kept && cap(p.spare.Actions) <= kept {
		p.scope.out = Output{p.spare.Events[:0], p.spare.Actions[:0]}
	}
	p.spare = out
	return out
}

// unsettled returns the seq of the last change that a drain must see confirmed by a list.
func (p *Pool) unsettled() uint64 { return max(p.directedAt, p.roster.settledAt) }

// empty reports whether a draining pool has no runner, and fresh lists have found none.
func (p *Pool) empty() bool {
	listed := p.scope.registrations.good > p.unsettled() || p.scope.mode == Discarding && p.scope.registrations.failures > 0
	return p.scope.mode >= Draining && len(p.roster.runners) == 0 && p.backends.listed() > p.unsettled() && listed
}

func (p *Pool) swept() bool { return !p.scope.Provider.Sweeps || p.sweeper.final > p.unsettled() }

// Drained reports whether nothing of a draining pool is left, but for what it has given up.
func (p *Pool) Drained() bool {
	return p.empty() && len(p.scope.ends.queue) == 0 && (p.swept() || p.scope.mode == Discarding && p.sweeper.refusedAt > p.unsettled())
}

// GaveUpLooking reports whether a pool that has drained could not list its registrations, or sweep.
func (p *Pool) GaveUpLooking() bool { return p.scope.registrations.good <= p.unsettled() || !p.swept() }
