package process

import (
	"context"
	"errors"
	"io/fs"
	"sync"
	"time"

	"github.com/runnerkit/runnerkit/internal/timers"
	"github.com/runnerkit/runnerkit/runner"
)

const (
	// rescanInterval is how often a watch reads Dir, for what other processes started or removed.
	rescanInterval = 2 * time.Second
	// pendingInterval is how often a watch looks at an instance that it found half started.
	pendingInterval = 100 * time.Millisecond
)

// watch is one call of Watch. It hears of this process's own actions directly,
// and of a runner's end from the kernel, when the supervisor's FIFO closes.
type watch struct {
	backend *Backend
	owner   runner.Owner
	wake    chan struct{}

	mu      sync.Mutex
	changed map[string]bool
	awaited map[string]bool

	// known has the instances last seen to exist.
	known   map[string]bool
	waiters sync.WaitGroup
}

// announce tells the watches that this process has changed an instance.
func (b *Backend) announce(ref runner.Ref) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for w := range b.watches {
		if w.owner == ref.Owner {
			w.touch(ref.Name)
		}
	}
}

// Watch implements [runner.BackendWatcher].
func (a abilities) Watch(ctx context.Context, owner runner.Owner, report func(runner.BackendNews)) error {
	w := &watch{
		backend: a.Backend, owner: owner, wake: make(chan struct{}, 1),
		changed: map[string]bool{}, awaited: map[string]bool{}, known: map[string]bool{},
	}
	a.mu.Lock()
	a.watches[w] = struct{}{}
	a.mu.Unlock()
	defer func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.watches, w)
	}()
	defer w.waiters.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w.waiters.Go(func() { a.stock.keep(ctx) })

	err := w.rescan()
	if err == nil {
		report(runner.BackendNews{Look: true})
	}
	for rescan := time.Tick(rescanInterval); err == nil; {
		select {
		case <-ctx.Done():
			return nil
		case <-rescan:
			err = w.rescan()
		case <-w.wake:
			err = w.reportChanges(ctx, report)
		}
	}
	return explain("watch runners", err)
}

func (w *watch) touch(name string) {
	w.mu.Lock()
	w.changed[name] = true
	w.mu.Unlock()
	wake(w.wake)
}

func wake(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// rescan touches the instances that have appeared or disappeared.
func (w *watch) rescan() error {
	names, _, err := w.backend.names(w.owner)
	if err != nil {
		return err
	}
	present := make(map[string]bool, len(names))
	for _, name := range names {
		if present[name] = true; !w.known[name] {
			w.touch(name)
		}
	}
	for name := range w.known {
		if !present[name] {
			w.touch(name)
		}
	}
	return nil
}

func (w *watch) reportChanges(ctx context.Context, report func(runner.BackendNews)) error {
	w.mu.Lock()
	changed := w.changed
	w.changed = map[string]bool{}
	w.mu.Unlock()

	var news runner.BackendNews
	for name := range changed {
		dir, _ := w.backend.dir(runner.Ref{Owner: w.owner, Name: name})
		instance, err := dir.observe()
		switch {
		case errors.Is(err, fs.ErrNotExist):
			if w.known[name] {
				w.backend.release(name) // Another process may have removed it.
			}
			delete(w.known, name)
			instance = runner.Instance{Name: name, Phase: runner.PhaseGone}
		case err != nil:
			return err
		case instance.Phase == runner.PhaseGone:
			// A remnant, or a Start that has only just made its directory: List tells of the first.
			continue
		default:
			w.known[name] = true
		}
		if instance.Phase < runner.PhaseEnded {
			w.await(ctx, dir, instance)
		}
		news.Instances = append(news.Instances, instance)
	}
	if len(news.Instances) > 0 {
		report(news)
	}
	return nil
}

// await has a live instance touched when it next changes.
func (w *watch) await(ctx context.Context, dir instanceDir, instance runner.Instance) {
	w.mu.Lock()
	defer w.mu.Unlock()
	name, pending := instance.Name, instance.Phase == runner.PhasePending
	if w.awaited[name] {
		return
	}
	w.awaited[name] = true
	w.waiters.Go(func() {
		if pending || dir.awaitSupervisor(ctx) != nil {
			timers.Sleep(ctx, pendingInterval)
		}
		w.mu.Lock()
		delete(w.awaited, name)
		w.mu.Unlock()
		w.touch(name)
	})
}
