package runnertest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/runnerkit/runnerkit/internal/rig/fakecore"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
)

// BackendConfig configures a fake [Backend].
type BackendConfig struct {
	// Programs play the runners' commands: a Provider of package fake, or a [Func].
	// The first that accepts a spec plays it. If none does, the instance runs,
	// doing nothing, until it is signalled.
	Programs []Program
	// StartDelay is how long each instance is pending.
	StartDelay time.Duration
	// Boot, if set, sees the spec of each new instance, and says how it comes up.
	// It is called concurrently.
	Boot func(spec runner.Spec) Boot
	// LikePods makes an instance that was stopped disappear, with its exit status
	// and log, when it ends; and one that disappears leave a remnant to be removed.
	LikePods bool
	// NoWatcher and NoLogs take away those optional abilities.
	NoWatcher, NoLogs bool
	// Location is [runner.BackendInfo.Location]. Empty means "memory".
	Location string
}

// Boot is how one instance comes up. The zero value is without trouble.
type Boot struct {
	// Delay keeps the instance pending for this much longer.
	Delay time.Duration
	// Stuck keeps the instance pending for ever.
	Stuck bool
	// Problem shows while the instance is pending. Unless it is Stuck, it then ends
	// with that problem, and never runs.
	Problem *runner.Diagnosis
	// Output is the beginning of the instance's log.
	Output string
	// Exit, if set, ends the command at once, and no Program plays it.
	Exit *runner.Exit
	// Address is that of a server runner, such as the test's own listener. It
	// defaults to one that only [Backend.DialContext] reaches.
	Address string
}

// Backend is a [runner.Backend] that runs instances in memory. It outlives a
// Manager, so that the next can adopt them. An instance has no goroutine, unless
// a [Func] plays it. To use it in a [testing/synctest] bubble, make it there.
type Backend struct {
	config BackendConfig
	faults fault.Injector

	mu        sync.Mutex
	instances map[string]*instance
	pools     map[runner.Owner]*pool
	// dying counts the instances that are recorded as ended while their programs are being killed.
	dying int
	died  sync.Cond
}

// pool is what the backend holds for one owner.
type pool struct {
	owner     runner.Owner
	instances []*instance // oldest first
	tally     Tally
	history   fakecore.History[runner.Instance]
	feed      fakecore.Feed[runner.BackendNews]
}

// NewBackend returns a Backend with no instance. Every config is valid.
func NewBackend(config BackendConfig) *Backend {
	config.Programs = slices.Clone(config.Programs)
	b := &Backend{config: config, instances: map[string]*instance{}, pools: map[runner.Owner]*pool{}}
	b.died.L = &b.mu
	return b
}

// Describe implements [runner.Backend].
func (b *Backend) Describe() runner.BackendInfo {
	info := runner.BackendInfo{Kind: "fake", Location: cmp.Or(b.config.Location, "memory"), Checker: abilities{b}, BusyMarker: abilities{b}}
	if !b.config.NoWatcher {
		info.Watcher = abilities{b}
	}
	if !b.config.NoLogs {
		info.Logs = abilities{b}
	}
	return info
}

// Start implements [runner.Backend].
func (b *Backend) Start(ctx context.Context, spec runner.Spec) (runner.Instance, error) {
	return fakecore.Get(ctx, &b.faults, fault.Start, spec.Ref, func(fault.Fault) (runner.Instance, error) {
		var boot Boot
		if b.config.Boot != nil && b.find(spec.Ref) == nil {
			boot = b.config.Boot(spec)
		}
		in, isNew := b.create(spec, boot)
		switch delay := b.config.StartDelay + boot.Delay; {
		case in.pool.owner != spec.Owner:
			return runner.Instance{}, &runner.Error{Kind: runner.ErrInvalid, Err: fmt.Errorf("the name %s is another owner's", spec.Name)}
		case !isNew, boot.Stuck:
		case delay > 0:
			time.AfterFunc(delay, func() { in.run(spec, boot) })
		default:
			in.run(spec, boot)
		}
		return in.view(), nil
	})
}

// List implements [runner.Backend].
func (b *Backend) List(ctx context.Context, owner runner.Owner) ([]runner.Instance, error) {
	return fakecore.Get(ctx, &b.faults, fault.List, runner.Ref{Owner: owner}, func(f fault.Fault) ([]runner.Instance, error) {
		defer b.awaitDeaths()
		b.mu.Lock()
		defer b.mu.Unlock()
		p := b.pool(owner)
		list := make([]runner.Instance, len(p.instances))
		for i, in := range p.instances {
			list[i] = in.state
		}
		return p.history.Spoil(list, f, func(i runner.Instance) string { return i.Name }), nil
	})
}

// Lookup implements [runner.Backend].
func (b *Backend) Lookup(ctx context.Context, ref runner.Ref) (runner.Instance, error) {
	return fakecore.Get(ctx, &b.faults, fault.Lookup, ref, func(fault.Fault) (runner.Instance, error) {
		defer b.awaitDeaths()
		in := b.find(ref)
		if in == nil {
			return runner.Instance{}, notFound(ref)
		}
		return in.view(), nil
	})
}

// Stop implements [runner.Backend].
func (b *Backend) Stop(ctx context.Context, ref runner.Ref, opts runner.StopOptions) error {
	return fakecore.Do(ctx, &b.faults, fault.Stop, ref, func(f fault.Fault) {
		if in := b.find(ref); in != nil {
			in.stop(opts.Again, f.Drop)
		}
	})
}

// Remove implements [runner.Backend].
func (b *Backend) Remove(ctx context.Context, ref runner.Ref) error {
	return fakecore.Do(ctx, &b.faults, fault.Remove, ref, func(fault.Fault) {
		if in := b.find(ref); in != nil {
			in.destroy(fault.ByRemove, in.delete)
		}
	})
}

// awaitDeaths holds an answer back until each kill that it may show has reached its program.
// A Manager could otherwise act on the end of a runner whose job still lives, and be blamed for that job.
func (b *Backend) awaitDeaths() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.dying > 0 {
		b.died.Wait()
	}
}

func (b *Backend) noteDeath() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.dying--
	b.died.Broadcast()
}

// pool returns owner's pool, new if need be. The caller holds b.mu.
func (b *Backend) pool(owner runner.Owner) *pool {
	if b.pools[owner] == nil {
		b.pools[owner] = &pool{owner: owner}
	}
	return b.pools[owner]
}

// find returns nil if the instance is unknown, or another owner's.
func (b *Backend) find(ref runner.Ref) *instance {
	if in := b.named(ref.Name); in != nil && in.pool.owner == ref.Owner {
		return in
	}
	return nil
}

func (b *Backend) named(name string) *instance {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.instances[name]
}

func notFound(ref runner.Ref) error {
	return &runner.Error{Kind: runner.ErrNotFound, Err: fmt.Errorf("there is no instance %s", ref.Name)}
}

// abilities holds the optional methods, which are reached through Describe.
type abilities struct{ *Backend }

func (b abilities) Watch(ctx context.Context, owner runner.Owner, report func(runner.BackendNews)) error {
	b.mu.Lock()
	p := b.pool(owner)
	b.mu.Unlock()
	return p.feed.Watch(ctx, &b.faults, owner, runner.BackendNews{Look: true}, func(news runner.BackendNews) {
		b.awaitDeaths()
		report(news)
	})
}

func (b abilities) Check(ctx context.Context, spec runner.Spec) []runner.Check {
	return fakecore.Check(ctx, &b.faults, spec.Ref, "the fake backend answers")
}

func (b abilities) MarkBusy(ctx context.Context, ref runner.Ref, busy bool) error {
	return fakecore.Do(ctx, &b.faults, fault.MarkBusy, ref, func(fault.Fault) {
		if in := b.find(ref); in != nil {
			b.mu.Lock()
			defer b.mu.Unlock()
			in.busy = busy
		}
	})
}
