package runnertest_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
)

var (
	owner   = runner.Owner{Manager: "acme", Pool: "linux"}
	errDown = errors.New("down")
)

func named(name string) runner.Ref { return runner.Ref{Owner: owner, Name: name} }

func start(t *testing.T, backend *runnertest.Backend, names ...string) {
	t.Helper()
	for _, name := range names {
		_, err := backend.Start(t.Context(), runner.Spec{Ref: named(name)})
		require.NoError(t, err)
	}
}

func list(t *testing.T, backend *runnertest.Backend) map[string]runner.Phase {
	t.Helper()
	instances, err := backend.List(t.Context(), owner)
	require.NoError(t, err)
	phases := map[string]runner.Phase{}
	for _, instance := range instances {
		phases[instance.Name] = instance.Phase
	}
	return phases
}

func TestFaultsSpoilACall(t *testing.T) {
	for name, test := range map[string]struct {
		fault   fault.Fault
		err     error
		took    time.Duration
		created int
	}{
		"fails before":       {fault.Fault{Err: errDown}, errDown, 0, 0},
		"fails after":        {fault.Fault{Err: errDown, After: true, Delay: time.Second}, errDown, time.Second, 1},
		"is slow":            {fault.Fault{Delay: time.Second}, nil, time.Second, 1},
		"is too slow":        {fault.Fault{Delay: time.Hour}, context.DeadlineExceeded, time.Minute, 0},
		"hangs":              {fault.Fault{Hang: true}, context.DeadlineExceeded, time.Minute, 0},
		"hangs after effect": {fault.Fault{Hang: true, After: true}, context.DeadlineExceeded, time.Minute, 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				backend, began := runnertest.NewBackend(runnertest.BackendConfig{}), time.Now()
				backend.Faults().Inject(fault.Start, 1, test.fault)
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				_, err := backend.Start(ctx, runner.Spec{Ref: named("a")})
				assert.ErrorIs(t, err, test.err)
				assert.Equal(t, test.took, time.Since(began))
				assert.Equal(t, test.created, backend.Tally(owner).Created)

				start(t, backend, "a")
				assert.Equal(t, runnertest.Tally{Created: 1, Live: 1, Peak: 1}, backend.Tally(owner))
				assert.Equal(t, 2, backend.Faults().Calls(fault.Start))
			})
		})
	}
}

func TestHookSeesEachCallAndMayActOnTheBackend(t *testing.T) {
	backend := runnertest.NewBackend(runnertest.BackendConfig{})
	start(t, backend, "a")
	backend.Faults().SetHook(func(_ context.Context, call fault.Call) fault.Fault {
		assert.Equal(t, fault.Call{Op: fault.Lookup, Ref: named("a")}, call)
		backend.Vanish(call.Name)
		return fault.Fault{}
	})
	_, err := backend.Lookup(t.Context(), named("a"))
	assert.ErrorIs(t, err, runner.ErrNotFound)
}

func TestListCanBeStaleOrPartial(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := runnertest.NewBackend(runnertest.BackendConfig{})
		for range 30 { // More changes than the history holds.
			start(t, backend, "churn")
			backend.Vanish("churn")
		}
		start(t, backend, "killed", "removed")
		time.Sleep(time.Minute)
		start(t, backend, "new")
		backend.Kill("killed", nil)
		require.NoError(t, backend.Remove(t.Context(), named("removed")))

		backend.Faults().Inject(fault.List, 1, fault.Fault{Stale: time.Second})
		backend.Faults().Inject(fault.List, 1, fault.Fault{Omit: func(name string) bool { return name == "new" }})
		assert.Equal(t, map[string]runner.Phase{"killed": runner.PhaseRunning, "removed": runner.PhaseRunning}, list(t, backend))
		assert.Equal(t, map[string]runner.Phase{"killed": runner.PhaseEnded}, list(t, backend))
		assert.Equal(t, map[string]runner.Phase{"killed": runner.PhaseEnded, "new": runner.PhaseRunning}, list(t, backend))
		assert.Equal(t, runnertest.Tally{Created: 33, Live: 1, Peak: 3}, backend.Tally(owner))
	})
}

func TestNewsCanBeLostRepeatedLateOrBroken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := runnertest.NewBackend(runnertest.BackendConfig{StartDelay: time.Hour})
		faults := map[string]fault.Fault{"lost": {Drop: true}, "late": {Delay: time.Second}, "twice": {Repeat: 1}, "last": {Err: errDown}}
		backend.Faults().SetHook(func(_ context.Context, call fault.Call) fault.Fault {
			if call.Op == fault.News {
				return faults[call.Name]
			}
			return fault.Fault{}
		})
		var heard []string
		ended := make(chan error)
		go func() {
			ended <- backend.Describe().Watcher.Watch(t.Context(), owner, func(news runner.BackendNews) {
				for _, instance := range news.Instances {
					heard = append(heard, instance.Name)
				}
			})
		}()
		synctest.Wait()
		start(t, backend, "lost", "late", "twice")
		time.Sleep(time.Minute)
		start(t, backend, "last")
		assert.ErrorIs(t, <-ended, errDown)
		assert.Equal(t, []string{"twice", "twice", "late"}, heard)
	})
}

func TestBootDecidesHowAnInstanceComesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		problem := &runner.Diagnosis{Cause: runner.CauseImagePull}
		boots := map[string]runnertest.Boot{
			"slow": {Delay: time.Minute}, "stuck": {Stuck: true, Problem: problem}, "failed": {Problem: problem},
			"crashed": {Exit: &runner.Exit{Code: 2}, Output: "one\ntwo\nthree"},
		}
		backend := runnertest.NewBackend(runnertest.BackendConfig{Boot: func(spec runner.Spec) runnertest.Boot { return boots[spec.Name] }})
		start(t, backend, "slow", "stuck", "failed", "crashed")
		assert.Equal(t, runner.PhasePending, list(t, backend)["slow"])
		time.Sleep(time.Hour)
		assert.Equal(t, map[string]runner.Phase{
			"slow": runner.PhaseRunning, "stuck": runner.PhasePending, "failed": runner.PhaseEnded, "crashed": runner.PhaseEnded,
		}, list(t, backend))
		failed, _ := backend.Instance("failed")
		assert.Equal(t, problem, failed.Problem)
		assert.Nil(t, failed.Exit)
		crashed, _ := backend.Instance("crashed")
		assert.Equal(t, &runner.Exit{Code: 2}, crashed.Exit)
		for tail, want := range map[int]string{1: "three", 2: "two\nthree", 9: "one\ntwo\nthree"} {
			assert.Equal(t, want, readLog(t, backend, "crashed", runner.LogOptions{Tail: tail}))
		}
	})
}

func readLog(t *testing.T, backend *runnertest.Backend, name string, opts runner.LogOptions) string {
	t.Helper()
	stream, err := backend.Describe().Logs.Log(t.Context(), named(name), opts)
	require.NoError(t, err)
	defer stream.Close()
	text, err := io.ReadAll(stream)
	require.NoError(t, err)
	return string(text)
}

func TestLogIsBounded(t *testing.T) {
	chatty := runnertest.Func(func(_ context.Context, p *runnertest.Process) int {
		for range 10 {
			_, _ = io.WriteString(p.Output, strings.Repeat("x", 1<<20))
		}
		_, _ = io.WriteString(p.Output, "\nend\n")
		return 0
	})
	synctest.Test(t, func(t *testing.T) {
		backend := runnertest.NewBackend(runnertest.BackendConfig{Programs: []runnertest.Program{chatty}})
		start(t, backend, "a")
		synctest.Wait()
		assert.InDelta(t, 6<<20, len(readLog(t, backend, "a", runner.LogOptions{Follow: true})), 2<<20)
		assert.Equal(t, "end\n", readLog(t, backend, "a", runner.LogOptions{Tail: 1}))
	})
}

func TestLostSignalLeavesTheMark(t *testing.T) {
	backend := runnertest.NewBackend(runnertest.BackendConfig{LikePods: true})
	start(t, backend, "a")
	backend.Faults().Inject(fault.Stop, 1, fault.Fault{Drop: true})
	for range 2 {
		require.NoError(t, backend.Stop(t.Context(), named("a"), runner.StopOptions{}))
	}
	assert.Equal(t, runner.PhaseRunning, list(t, backend)["a"])
	require.NoError(t, backend.Stop(t.Context(), named("a"), runner.StopOptions{Again: true}))
	assert.Equal(t, runner.PhaseGone, list(t, backend)["a"], "a pod that was stopped leaves only a remnant")
}

func TestEvictAndCloseEndAFunc(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // The bubble fails if a goroutine is left.
		backend := runnertest.NewBackend(runnertest.BackendConfig{Programs: []runnertest.Program{
			runnertest.Func(func(ctx context.Context, _ *runnertest.Process) int { <-ctx.Done(); return 0 }),
		}})
		start(t, backend, "evicted", "other")
		backend.Evict("evicted")
		backend.Close()
		synctest.Wait()
		evicted, _ := backend.Instance("evicted")
		assert.Equal(t, runner.CauseEvicted, evicted.Problem.Cause)
		assert.Equal(t, &runner.Exit{Code: 137, Signal: "SIGKILL"}, evicted.Exit)
		assert.Zero(t, backend.Tally(owner).Live)
	})
}

// slowToDie is a Program that dies only once its channel is closed.
type slowToDie chan struct{}

func (p slowToDie) Launch(runner.Spec, io.Writer, func(int)) (signal func(), kill func(fault.Killer)) {
	return func() {}, func(fault.Killer) { <-p }
}

func TestNoCallShowsAKillBeforeTheProgramHasDied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		program := make(slowToDie)
		backend := runnertest.NewBackend(runnertest.BackendConfig{Programs: []runnertest.Program{program}})
		start(t, backend, "evicted")
		shown := make(chan runner.Phase, 3)
		go func() {
			_ = backend.Describe().Watcher.Watch(t.Context(), owner, func(news runner.BackendNews) {
				for _, instance := range news.Instances {
					shown <- instance.Phase
				}
			})
		}()
		synctest.Wait()
		go backend.Evict("evicted")
		synctest.Wait()
		go func() { shown <- list(t, backend)["evicted"] }()
		go func() {
			instance, _ := backend.Lookup(t.Context(), named("evicted"))
			shown <- instance.Phase
		}()
		synctest.Wait()
		assert.Empty(t, shown)

		close(program)
		for range cap(shown) {
			assert.Equal(t, runner.PhaseEnded, <-shown)
		}
	})
}
