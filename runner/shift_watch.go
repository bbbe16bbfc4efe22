package runner

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/internal/timers"
)

// steadyWatch is how long a watch must last for its earlier failures to be forgotten.
const steadyWatch = 30 * time.Second

// watches are a shift's long-lived connections.
type watches struct {
	providerWatch, backendWatch watch
	// capacity belongs to the provider's current call of Watch.
	capacity chan int
	offered  int
}

type watch struct {
	cancel context.CancelFunc
	done   chan struct{}
}

// syncWatches restarts each watch whose watcher has changed.
func (sh *shift) syncWatches(old *settings) {
	s := sh.settings
	if watcher := s.providerInfo.Watcher; old == nil || !same(watcher, old.providerInfo.Watcher) {
		sh.setProblem(sourceProviderNews, nil)
		sh.restart(&sh.providerWatch, sourceProviderWatch, watcher != nil, func(ctx context.Context) error {
			return watcher.Watch(ctx, WatchRequest{Owner: s.owner, Capacity: sh.newCapacity()}, sh.reportFromProvider)
		})
	}
	if watcher := s.backendInfo.Watcher; old == nil || !same(watcher, old.backendInfo.Watcher) {
		sh.restart(&sh.backendWatch, sourceBackendWatch, watcher != nil, func(ctx context.Context) error {
			return watcher.Watch(ctx, s.owner, sh.reportFromBackend)
		})
	}
}

// restart ends w and, if wanted, begins another once it has returned: a provider
// may allow only one session.
func (sh *shift) restart(w *watch, from source, wanted bool, run func(context.Context) error) {
	previous := *w
	if previous.cancel != nil {
		previous.cancel()
	}
	sh.setProblem(from, nil)
	if !wanted {
		return
	}
	ctx, cancel := context.WithCancel(sh.ctx)
	done := make(chan struct{})
	*w = watch{cancel: cancel, done: done}
	sh.actions.Go(func() {
		defer close(done)
		if previous.done != nil {
			<-previous.done
		}
		sh.keepWatching(ctx, from, run)
	})
}

func (sh *shift) keepWatching(ctx context.Context, from source, run func(context.Context) error) {
	for failures := 1; ctx.Err() == nil; failures++ {
		steady := time.AfterFunc(steadyWatch, func() { sh.inbox.post(func() { sh.setProblem(from, nil) }) })
		err := guard("watch", func() error { return run(ctx) })
		if !steady.Stop() {
			failures = 1
		}
		if ctx.Err() != nil {
			return
		}
		if err == nil {
			err = errors.New("the watch ended early")
		}
		sh.inbox.post(func() {
			if ctx.Err() == nil {
				sh.setProblem(from, err)
			}
		})
		timers.Sleep(ctx, time.Until(nextTry(time.Now(), failures, steadyWatch, err)))
	}
}

func (sh *shift) reportFromProvider(news ProviderNews) {
	// The watcher may reuse what it passed.
	news.Registrations, news.Outcomes = slices.Clone(news.Registrations), slices.Clone(news.Outcomes)
	if news.Demand != nil {
		news.Demand = new(*news.Demand)
		news.Demand.Bound = slices.Clone(news.Demand.Bound)
	}
	sh.inbox.post(func() {
		sh.setProblem(sourceProviderWatch, nil)
		sh.setProblem(sourceProviderNews, news.Problem)
		if news.Demand != nil {
			sh.sawDemand(*news.Demand, sh.tick())
		}
		for i := range news.Registrations {
			if r := sh.byName[news.Registrations[i].Name]; r != nil && !r.quiet {
				sh.hearOfRegistration(r, news.Registrations[i])
			}
		}
		for _, outcome := range news.Outcomes {
			sh.hearOfOutcome(outcome)
		}
		if news.Look {
			sh.lookAtProvider()
		}
	})
}

func (sh *shift) reportFromBackend(news BackendNews) {
	news.Instances = slices.Clone(news.Instances)
	sh.inbox.post(func() {
		sh.setProblem(sourceBackendWatch, nil)
		for i := range news.Instances {
			if r := sh.byName[news.Instances[i].Name]; r != nil {
				sh.hearOfInstance(r, news.Instances[i])
			}
		}
		sh.instances.wanted = sh.instances.wanted || news.Look
	})
}

// newCapacity is called by a watch's goroutine, as it begins.
func (sh *shift) newCapacity() <-chan int {
	sh.lock()
	defer sh.unlock()
	sh.capacity, sh.offered = make(chan int, 1), -1
	sh.offerCapacity()
	return sh.capacity
}

func (sh *shift) offerCapacity() {
	capacity := sh.settings.Max
	if sh.mode != ModeActive {
		capacity = 0
	} else if sh.size.Capped {
		capacity = sh.size.Want
	}
	if sh.capacity == nil || capacity == sh.offered {
		return
	}
	select {
	case <-sh.capacity:
	default:
	}
	sh.capacity <- capacity
	sh.offered = capacity
}
