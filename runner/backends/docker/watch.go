package docker

import (
	"context"
	"errors"
	"sync"

	"github.com/moby/moby/api/types/events"
	"github.com/moby/moby/client"
	"golang.org/x/sync/semaphore"

	"github.com/runnerkit/runnerkit/runner"
)

// watch is a call of Watch that is under way. Backend.mu guards its maps.
type watch struct {
	owner  runner.Owner
	report func(runner.BackendNews)
	// queued holds the runners that wait to be looked at.
	queued map[string]bool
	// memoryKills says, by container ID, whether the kernel has killed one of its
	// processes. It is false only if every event since the container's start was seen.
	memoryKills map[string]bool
}

// Watch implements [runner.BackendWatcher].
func (b abilities) Watch(ctx context.Context, owner runner.Owner, report func(runner.BackendNews)) error {
	e, err := b.dialer.engine(ctx)
	if err != nil {
		return err
	}
	var looks sync.WaitGroup
	defer looks.Wait()
	ctx, leave := e.watchdog.join(ctx, e, &e.watchdog.streams)
	defer leave()
	filters := filter(runner.Ref{Owner: owner}).Add("type", string(events.ContainerEventType))
	for _, action := range []events.Action{events.ActionStart, events.ActionOOM, events.ActionRename, events.ActionDie, events.ActionDestroy} {
		filters.Add("event", string(action))
	}
	// The engine answers before it subscribes. Asking for the few events that it
	// keeps closes that gap, and recalls memory kills from before this call.
	stream := e.Events(ctx, client.EventsListOptions{Since: "1", Filters: filters})
	select {
	case err := <-stream.Err:
		return explain("follow the engine's events", err)
	default:
	}

	w := &watch{owner: owner, report: report, queued: map[string]bool{}, memoryKills: map[string]bool{}}
	defer b.register(w)()
	b.tell(w, runner.BackendNews{Look: true})
	turns := semaphore.NewWeighted(maxInspections)
	for {
		select {
		case err := <-stream.Err:
			if ctx.Err() != nil && !errors.Is(context.Cause(ctx), errEngineSilent) {
				return nil
			}
			return blameSilence(ctx, explain("follow the engine's events", err))
		case event := <-stream.Messages:
			if ref, queued := b.note(w, event); queued {
				looks.Go(func() {
					if turns.Acquire(ctx, 1) == nil {
						defer turns.Release(1)
						b.lookAndTell(ctx, e, w, ref)
					}
				})
			}
		}
	}
}

func (b *Backend) register(w *watch) (unregister func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.watches[w] = struct{}{}
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.watches, w)
	}
}

// tell keeps reports from overlapping.
func (b *Backend) tell(w *watch, news runner.BackendNews) {
	b.mu.Lock()
	defer b.mu.Unlock()
	w.report(news)
}

// note records event, and reports whether its runner is newly in need of a look.
func (b *Backend) note(w *watch, event events.Message) (runner.Ref, bool) {
	name, _, ok := readMarks(w.owner, event.Actor.Attributes["name"], event.Actor.Attributes)
	ref := runner.Ref{Owner: w.owner, Name: name}
	if !ok {
		return ref, false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	switch id := event.Actor.ID; event.Action {
	case events.ActionOOM:
		w.memoryKills[id] = true
	case events.ActionDestroy:
		delete(w.memoryKills, id)
	case events.ActionStart:
		if _, seen := w.memoryKills[id]; !seen {
			w.memoryKills[id] = false
		}
		if b.starts[ref] != nil { // Start returns this news itself.
			return ref, false
		}
	}
	waiting := w.queued[name]
	w.queued[name] = true
	return ref, !waiting
}

func (b *Backend) lookAndTell(ctx context.Context, e *engine, w *watch, ref runner.Ref) {
	b.mu.Lock()
	delete(w.queued, ref.Name)
	b.mu.Unlock()
	switch instance, _, err := b.look(ctx, e, ref); {
	case err == nil:
		b.tell(w, runner.BackendNews{Instances: []runner.Instance{instance}})
	case ctx.Err() == nil:
		b.tell(w, runner.BackendNews{Look: true})
	}
}

// memoryKill returns what the watches know of a container's processes being killed for memory.
func (b *Backend) memoryKill(id string) (killed, known bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for w := range b.watches {
		if value, ok := w.memoryKills[id]; ok {
			killed, known = killed || value, true
		}
	}
	return killed, known
}
