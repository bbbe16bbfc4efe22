package direct

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/runnerkit/runnerkit/runner"
)

// provider is what the providers of commands and of leases have in common. It
// holds only settings: the state is the dispatcher's.
type provider struct {
	dispatcher *Dispatcher
	kind       kind
	labels     []string
	commands   CommandsConfig
	// credential, if set, gives [runner.Demand.Credential].
	credential func() string
}

func (v *provider) describe() runner.ProviderInfo {
	return runner.ProviderInfo{Kind: "direct", Location: string(v.kind), Watcher: v, Observer: v}
}

func (v *provider) PoolChanged(owner runner.Owner, mode runner.Mode) {
	p := v.dispatcher.lock(owner)
	defer p.unlock()
	if mode == runner.ModeStopped && p.provider != v {
		return // Its successor has taken over.
	}
	p.provider = v
	p.setMode(mode)
}

func (v *provider) Demand(_ context.Context, owner runner.Owner) (runner.Demand, error) {
	credential := v.currentCredential()
	p := v.dispatcher.lock(owner)
	defer p.unlock()
	demand := p.demand()
	demand.Credential = credential
	return demand, nil
}

func (v *provider) currentCredential() string {
	if v.credential == nil {
		return ""
	}
	return v.credential()
}

func (v *provider) List(_ context.Context, owner runner.Owner) ([]runner.Registration, error) {
	p := v.dispatcher.lock(owner)
	defer p.unlock()
	p.dismissStale()
	var all []runner.Registration
	for _, name := range slices.Sorted(maps.Keys(p.seats)) {
		if s := p.seats[name]; !s.retired {
			all = append(all, s.registration())
		}
	}
	return all, nil
}

func (v *provider) Lookup(_ context.Context, r runner.Runner) (runner.Registration, error) {
	p := v.dispatcher.lock(r.Owner)
	defer p.unlock()
	if s := v.seatOf(p, r); s != nil && !s.retired {
		return s.registration(), nil
	}
	return runner.Registration{}, fmt.Errorf("runner %s: %w", r.Name, runner.ErrNotFound)
}

// seatOf returns r's seat, or nil. A live runner that an earlier Manager started
// gets one here: its command runs to its end, or its lease has lost its caller.
func (v *provider) seatOf(p *pool, r runner.Runner) *seat {
	s := p.seats[r.Name]
	live := !r.Ended && (r.Instance.Phase == runner.PhasePending || r.Instance.Phase == runner.PhaseRunning)
	if s == nil && live && r.Adopted {
		s = &seat{name: r.Name, presence: runner.PresencePending, inheritedJob: r.Instance.Labels.Job, dismissed: v.kind == leases}
		p.seats[r.Name] = s
	}
	if s != nil && s.job == nil && s.server == nil && s.presence == runner.PresencePending && live && r.Instance.Phase == runner.PhaseRunning {
		s.presence = runner.PresenceBusy
		p.announce(s)
	}
	return s
}

// watcher gathers the news that a running Watch has yet to report.
type watcher struct {
	wake     chan struct{}
	seats    []*seat
	outcomes []runner.Outcome
}

func (v *provider) Watch(ctx context.Context, req runner.WatchRequest, report func(runner.ProviderNews)) error {
	w := &watcher{wake: make(chan struct{}, 1)}
	p := v.dispatcher.lock(req.Owner)
	p.watcher = w
	w.seats = slices.Collect(maps.Values(p.seats))
	p.wake()
	p.unlock()
	defer func() {
		defer v.dispatcher.lock(req.Owner).unlock()
		if p.watcher == w {
			p.watcher = nil
		}
	}()
	for {
		select {
		case <-ctx.Done():
			return nil
		case capacity := <-req.Capacity:
			v.dispatcher.mu.Lock()
			p.capacity = capacity
			p.settle()
			p.unlock()
		case <-w.wake:
			report(v.takeNews(p, w))
		}
	}
}

func (v *provider) takeNews(p *pool, w *watcher) runner.ProviderNews {
	credential := v.currentCredential()
	v.dispatcher.mu.Lock()
	defer p.unlock()
	news := runner.ProviderNews{Demand: new(p.demand()), Outcomes: w.outcomes}
	news.Demand.Credential = credential
	for _, s := range w.seats {
		if !s.retired {
			news.Registrations = append(news.Registrations, s.registration())
		}
	}
	w.seats, w.outcomes = nil, nil
	return news
}

// wake has the pool's demand reported.
func (p *pool) wake() {
	if p.watcher != nil {
		wake(p.watcher.wake)
	}
}

// announce has s reported, as it is by then.
func (p *pool) announce(s *seat) {
	if p.watcher != nil {
		p.watcher.seats = append(p.watcher.seats, s)
		p.wake()
	}
}

// announceEnd has the outcome of j, which has ended on a runner, reported.
func (p *pool) announceEnd(j *job) {
	if p.watcher != nil {
		p.watcher.outcomes = append(p.watcher.outcomes, *j.outcome())
		p.wake()
	}
}
