package direct_test

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/runnerkit/runnerkit/providers/direct"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// saveTime is how long a fake runner takes to exit after SIGTERM.
const saveTime = 20 * time.Second

// rig is a dispatcher and a Manager on a fake backend, in virtual time.
type rig struct {
	*testing.T
	*direct.Dispatcher
	backend *runnertest.Backend
	manager *runner.Manager
	// stop ends the Manager's Run, which leaves its runners.
	stop func()

	mu   sync.Mutex
	boot runnertest.Boot
	// history holds what the runners' commands did, in order.
	history []string
	specs   []runner.Spec
}

// inRig runs body in a bubble, and then checks that a Manager which still runs leaves nothing.
func inRig(t *testing.T, body func(r *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t}
		r.backend = runnertest.NewBackend(runnertest.BackendConfig{
			Programs: []runnertest.Program{runnertest.Func(r.play)}, StartDelay: time.Second, Boot: r.onBoot,
		})
		defer r.backend.Close()
		r.newDispatcher(direct.Config{})
		body(r)
		if r.manager != nil && r.manager.Status().Mode == runner.ModeActive {
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			require.NoError(t, r.manager.Drain(ctx))
			assert.Empty(t, r.backend.Instances())
			assert.Zero(t, direct.Retained(r.Dispatcher), "jobs, runners and keys that the dispatcher still holds")
		}
	})
}

// play prints its first argument, works for the duration in the second, prints
// "done" and exits with the third. With no arguments it is a server. One whose
// first argument is "stubborn" ignores SIGTERM.
func (r *rig) play(ctx context.Context, p *runnertest.Process) int {
	args := append(p.Args(), "", "", "")
	name, signals := args[0], p.Signals
	var finished <-chan time.Time
	if work, err := time.ParseDuration(args[1]); err == nil {
		finished = time.After(work)
	}
	if name == "stubborn" {
		signals = nil
	}
	r.note("start " + name)
	fmt.Fprintln(p.Output, name+p.Getenv("SUFFIX"))
	select {
	case <-finished:
		fmt.Fprintln(p.Output, "done")
		code, _ := strconv.Atoi(args[2])
		return code
	case <-signals:
		select {
		case <-time.After(saveTime):
			r.note("saved " + p.Spec.Name)
		case <-ctx.Done():
		}
	case <-ctx.Done():
	}
	return 0
}

func (r *rig) note(what string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.history = append(r.history, what)
}

// noted returns the rest of each entry of the history that has the prefix.
func (r *rig) noted(prefix string) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var all []string
	for _, entry := range r.history {
		if rest, ok := strings.CutPrefix(entry, prefix+" "); ok {
			all = append(all, rest)
		}
	}
	return all
}

func (r *rig) onBoot(spec runner.Spec) runnertest.Boot {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.specs = append(r.specs, spec)
	return r.boot
}

func (r *rig) setBoot(boot runnertest.Boot) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.boot = boot
}

func (r *rig) lastSpec() runner.Spec {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.specs[len(r.specs)-1]
}

func (r *rig) newDispatcher(config direct.Config) {
	var err error
	r.Dispatcher, err = direct.NewDispatcher(config)
	require.NoError(r, err)
}

func (r *rig) commandPool(name string, size int, labels ...string) runner.Pool {
	return runner.Pool{Name: name, Provider: r.Commands(labels...), Backend: r.backend, Max: size}
}

func (r *rig) leasePool(name string, size int, config direct.LeaseConfig) runner.Pool {
	if config.Probe == nil {
		config.Probe = func(context.Context, direct.Endpoint) error { return nil }
	}
	provider, err := r.Leases(config)
	require.NoError(r, err)
	return runner.Pool{Name: name, Provider: provider, Backend: r.backend, Max: size}
}

func (r *rig) start(pools ...runner.Pool) {
	r.manager, r.stop = runManager(r.T, runner.Config{Name: "test", Pools: pools})
	synctest.Wait()
}

// restart stands for a new process, in which pools makes the pools.
func (r *rig) restart(pools func() runner.Pool) {
	r.stop()
	r.newDispatcher(direct.Config{})
	r.start(pools())
}

func runManager(t testing.TB, config runner.Config) (manager *runner.Manager, stop func()) {
	if _, timed := t.(*testing.B); !timed {
		config.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	}
	manager, err := runner.NewManager(config)
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, manager.Run(ctx)) })
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return manager, stop
}

// pass lets virtual time go by.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// pending is a call that runs in the background.
type pending[T any] struct {
	done  chan struct{}
	value T
	err   error
}

func begin[T any](call func() (T, error)) *pending[T] {
	p := &pending[T]{done: make(chan struct{})}
	go func() {
		defer close(p.done)
		p.value, p.err = call()
	}()
	synctest.Wait()
	return p
}

func (p *pending[T]) waiting() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// wait returns once the Manager too has heard of the call's end, so that a test's
// next step does not race with that news.
func (p *pending[T]) wait() (T, error) {
	select {
	case <-p.done:
		synctest.Wait()
		return p.value, p.err
	case <-time.After(24 * time.Hour):
		panic("a call has not returned within a day")
	}
}

func (r *rig) submit(ctx context.Context, cmd direct.Command) *pending[direct.Result] {
	dispatcher := r.Dispatcher
	return begin(func() (direct.Result, error) { return dispatcher.Run(ctx, cmd) })
}

func (r *rig) ask(ctx context.Context, req direct.LeaseRequest) *pending[*direct.Lease] {
	dispatcher := r.Dispatcher
	return begin(func() (*direct.Lease, error) { return dispatcher.Lease(ctx, req) })
}

func (r *rig) lease(req direct.LeaseRequest) *direct.Lease {
	r.Helper()
	return r.granted(r.ask(r.Context(), req))
}

func (r *rig) granted(p *pending[*direct.Lease]) *direct.Lease {
	r.Helper()
	lease, err := p.wait()
	require.NoError(r, err)
	return lease
}

func (r *rig) runs(name string) bool {
	instance, ok := r.backend.Instance(name)
	return ok && instance.Phase == runner.PhaseRunning
}

func command(args ...string) direct.Command { return direct.Command{Args: args} }

func diagnosisOf(t require.TestingT, err error) *runner.Diagnosis {
	var diagnosis *runner.Diagnosis
	require.ErrorAs(t, err, &diagnosis)
	return diagnosis
}
