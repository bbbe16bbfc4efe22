package runner

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/runnerkit/runnerkit/internal/retry"
	"github.com/runnerkit/runnerkit/internal/timers"
	"github.com/runnerkit/runnerkit/runner/internal/plan"
)

// steadyWatch is how long a watch must last for its earlier failures to be forgotten.
const steadyWatch = 30 * time.Second

// observer keeps a pool's watches up, and turns what they report into messages.
type observer struct {
	tasks
	provider watch
	backends map[string]*watch
	capacity capacityFeed
}

// configure restarts each watch whose watcher has changed since old, which may be nil.
func (o *observer) configure(s, old *settings) {
	if watcher := s.providerInfo.Watcher; old == nil || !same(watcher, old.providerInfo.Watcher) {
		o.provider.restart(o.tasks, watcher != nil,
			func(ctx context.Context) error {
				return watcher.Watch(ctx, WatchRequest{Owner: s.owner, Capacity: o.capacity.subscribe()},
					func(news ProviderNews) { o.post(providerMessage(s.owner, news)) })
			},
			func(fault *plan.Fault) plan.Input { return plan.ProviderWatched{Fault: fault} })
	}
	for name, w := range o.backends {
		if s.backend(name) == nil {
			w.restart(o.tasks, false, nil, func(*plan.Fault) plan.Input { return nil })
			delete(o.backends, name)
		}
	}
	for _, b := range s.backends {
		w, watcher := o.backends[b.name], b.info.Watcher
		if w == nil {
			w = new(watch)
			o.backends[b.name] = w
		} else if before := old.backend(b.name); before != nil && same(watcher, before.info.Watcher) {
			continue
		}
		w.restart(o.tasks, watcher != nil,
			func(ctx context.Context) error {
				return watcher.Watch(ctx, s.owner, func(news BackendNews) { o.post(backendMessage(b.name, news)) })
			},
			func(fault *plan.Fault) plan.Input { return plan.BackendWatched{Backend: b.name, Fault: fault} })
	}
}

// providerMessage shares nothing with news, which the watcher may reuse.
func providerMessage(owner Owner, news ProviderNews) message {
	input := plan.ProviderNews{Poll: news.Look, Problem: faultOf(news.Problem)}
	m := message{registrations: slices.Clone(news.Registrations)}
	for i := range news.Registrations {
		input.Registrations = append(input.Registrations, news.Registrations[i].forPlanner())
	}
	for _, outcome := range news.Outcomes {
		if owner.Owns(outcome.Runner) {
			input.Outcomes = append(input.Outcomes, *outcome.forPlanner())
		}
	}
	for _, past := range news.PastJobs {
		if m.pastJobs == nil {
			m.pastJobs = map[string][]Outcome{}
		}
		if owner.Owns(past.Runner) {
			m.pastJobs[past.Runner] = append(m.pastJobs[past.Runner], past)
		}
	}
	if news.Demand != nil {
		input.Demand, m.demand, m.queue = new(news.Demand.forPlanner()), true, news.Demand.firstQueued()
	}
	m.input = input
	return m
}

func backendMessage(backend string, news BackendNews) message {
	input := plan.BackendNews{Backend: backend, Poll: news.Look, Instances: make([]plan.Instance, len(news.Instances))}
	for i := range news.Instances {
		input.Instances[i] = news.Instances[i].forPlanner()
	}
	return message{input: input, instances: slices.Clone(news.Instances)}
}

// watch is one long-lived connection.
type watch struct {
	cancel context.CancelFunc
	done   chan struct{}
}

// restart ends the watch and, if wanted, begins another once it has returned: a
// provider may allow only one session. health makes the input that says how it fares.
func (w *watch) restart(t tasks, wanted bool, run func(context.Context) error, health func(*plan.Fault) plan.Input) {
	previous := *w
	if previous.cancel != nil {
		previous.cancel()
		t.post(message{input: health(nil)})
	}
	if !wanted {
		return
	}
	w.done = make(chan struct{})
	t.ctx, w.cancel = context.WithCancel(t.ctx)
	done := w.done
	t.work.Go(func() {
		defer close(done)
		if previous.done != nil {
			<-previous.done
		}
		keepWatching(t.ctx, run, func(err error) { t.post(message{input: health(faultOf(err))}) })
	})
}

func keepWatching(ctx context.Context, run func(context.Context) error, report func(error)) {
	for waits := retry.New(firstRetry, steadyWatch); ctx.Err() == nil; {
		steady := time.AfterFunc(steadyWatch, func() { report(nil) })
		err := guard("watch", func() error { return run(ctx) })
		if !steady.Stop() {
			waits.Reset()
		}
		if err == nil {
			err = errors.New("the watch ended early")
		}
		report(err)
		timers.Sleep(ctx, max(waits.Next(), time.Until(retryAt(err))))
	}
}

// capacityFeed gives the provider's current watch the latest capacity of its pool.
type capacityFeed struct {
	mu      sync.Mutex
	latest  int
	known   bool
	current chan int
}

func (f *capacityFeed) subscribe() <-chan int {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.current = make(chan int, 1)
	if f.known {
		f.current <- f.latest
	}
	return f.current
}

func (f *capacityFeed) offer(capacity int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.known && capacity == f.latest {
		return
	}
	if f.latest, f.known = capacity, true; f.current == nil {
		return
	}
	select {
	case <-f.current:
	default:
	}
	f.current <- capacity
}
