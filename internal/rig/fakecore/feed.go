package fakecore

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
)

// Feed carries one pool's news to its watchers. The zero value is ready for use.
type Feed[News any] struct {
	mu       sync.Mutex
	watchers []*watcher[News]
}

type watcher[News any] struct {
	queue []item[News] // guarded by Feed.mu
	wake  chan struct{}
}

type item[News any] struct {
	name string
	news News
	// copies is set once the item has met its fault.
	copies int
}

// Publish queues news about the named runner, or about the pool if name is
// empty. It never blocks, and calls build only if somebody watches.
func (f *Feed[News]) Publish(name string, build func() News) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, w := range f.watchers {
		w.push(item[News]{name: name, news: build()})
	}
}

func (w *watcher[News]) push(it item[News]) {
	w.queue = append(w.queue, it)
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// Watch reports first, and then what is published, until ctx ends or a fault
// breaks the watch. Hooks and reports run on the caller's goroutine.
func (f *Feed[News]) Watch(ctx context.Context, faults *fault.Injector, owner runner.Owner, first News, report func(News)) error {
	if err := Do(ctx, faults, fault.Watch, runner.Ref{Owner: owner}, func(fault.Fault) {}); err != nil {
		return err
	}
	w := &watcher[News]{wake: make(chan struct{}, 1)}
	w.push(item[News]{news: first})
	f.locked(func() { f.watchers = append(f.watchers, w) })
	defer f.locked(func() {
		f.watchers = slices.DeleteFunc(f.watchers, func(other *watcher[News]) bool { return other == w })
	})
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-w.wake:
		}
		var batch []item[News]
		f.locked(func() { batch, w.queue = w.queue, nil })
		for _, it := range batch {
			if it.copies == 0 {
				spoiled := faults.Next(ctx, fault.Call{Op: fault.News, Ref: runner.Ref{Owner: owner, Name: it.name}})
				if spoiled.Err != nil {
					return spoiled.Err
				}
				it.copies = f.copiesNow(w, it, spoiled)
			}
			for range it.copies {
				report(it.news)
			}
		}
	}
}

// copiesNow returns how often to report it at once, and arranges for any later report.
func (f *Feed[News]) copiesNow(w *watcher[News], it item[News], spoiled fault.Fault) int {
	it.copies = 1 + max(spoiled.Repeat, 0)
	switch {
	case spoiled.Drop, spoiled.Hang:
		return 0
	case spoiled.Delay > 0:
		time.AfterFunc(spoiled.Delay, func() { f.locked(func() { w.push(it) }) })
		return 0
	}
	return it.copies
}

func (f *Feed[News]) locked(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}
