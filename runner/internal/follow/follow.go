// Package follow keeps a view of a Manager up to date, from the Manager's public
// Subscribe and Status. Events give detail but can be dropped, so a view also gets
// a periodic look at the whole.
package follow

import (
	"time"

	"github.com/runnerkit/runnerkit/runner"
)

// View is what follows a Manager. Its functions are never called concurrently.
type View struct {
	// Kinds are those that Event gets. None means all.
	Kinds []runner.EventKind
	Event func(runner.Event)
	// Look gets the status at the start, at each Interval, and after the last event.
	// Event has had all that was published before the status was asked for.
	Look     func(runner.Status)
	Interval time.Duration
	// End, if set, is called last.
	End func()
}

// Follower is the goroutine that feeds a [View].
type Follower struct {
	manager *runner.Manager
	view    View
	events  <-chan runner.Event
	cancel  func()
	calls   chan func()
	done    chan struct{}
}

// Start feeds view until the Manager's Run returns, or until [Follower.Close].
func Start(manager *runner.Manager, view View) *Follower {
	f := &Follower{manager: manager, view: view, calls: make(chan func()), done: make(chan struct{})}
	f.events, f.cancel = manager.Subscribe(view.Kinds...)
	f.look()
	go f.run()
	return f
}

// Look has the view take a look now, unless it has ended, and returns the status.
func (f *Follower) Look() runner.Status {
	var status runner.Status
	if !f.Do(func() { status = f.look() }) {
		return f.manager.Status()
	}
	return status
}

// Do runs call in turn with the view's functions, after all events that were
// published before. It reports false, and does not, if the view has ended.
func (f *Follower) Do(call func()) bool {
	finished := make(chan struct{})
	select {
	case f.calls <- func() { defer close(finished); f.catchUp(); call() }:
		<-finished
		return true
	case <-f.done:
		return false
	}
}

// Close returns once the view has had every event so far, and has ended. It is safe to repeat.
func (f *Follower) Close() {
	f.cancel()
	<-f.done
}

func (f *Follower) run() {
	defer close(f.done)
	if f.view.End != nil {
		defer f.view.End()
	}
	ticker := time.NewTicker(f.view.Interval)
	defer ticker.Stop()
	for {
		select {
		case event, open := <-f.events:
			if !open {
				f.look()
				return
			}
			f.view.Event(event)
		case <-ticker.C:
			f.look()
		case call := <-f.calls:
			call()
		}
	}
}

func (f *Follower) catchUp() {
	for range len(f.events) {
		f.view.Event(<-f.events)
	}
}

func (f *Follower) look() runner.Status {
	f.catchUp()
	status := f.manager.Status()
	f.view.Look(status)
	return status
}

// RunnerNames returns the set of the runners in status.
func RunnerNames(status runner.Status) map[string]bool {
	names := make(map[string]bool)
	for _, pool := range status.Pools {
		for i := range pool.Runners {
			names[pool.Runners[i].Name] = true
		}
	}
	return names
}
