package fake_test

import (
	"errors"
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/fake"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
)

// world is a provider and a backend, which a test drives by hand.
type world struct {
	*testing.T
	provider *fake.Provider
	backend  *runnertest.Backend
	owner    runner.Owner
}

func inWorld(t *testing.T, config fake.Config, test func(world)) {
	synctest.Test(t, func(t *testing.T) {
		provider := fake.New(config)
		backend := runnertest.NewBackend(runnertest.BackendConfig{Programs: []runnertest.Program{fake.New(config), provider}})
		test(world{t, provider, backend, runner.Owner{Manager: "acme", Pool: "linux"}})
	})
}

func (w world) register(job string) runner.Spec {
	ref := runner.Ref{Owner: w.owner, Name: w.owner.NewName()}
	enrollment, err := w.provider.Register(w.Context(), runner.RegisterRequest{Ref: ref, Job: job})
	require.NoError(w, err)
	return runner.Spec{Ref: ref, Template: enrollment.Runner, Labels: runner.Labels{Credential: enrollment.Credential}}
}

func (w world) start(spec runner.Spec) runner.Ref {
	_, err := w.backend.Start(w.Context(), spec)
	require.NoError(w, err)
	time.Sleep(time.Millisecond)
	return spec.Ref
}

func (w world) queue(job fake.Job) string { return w.provider.Queue(w.owner.Pool, job)[0] }

func (w world) signal(ref runner.Ref) {
	require.NoError(w, w.backend.Stop(w.Context(), ref, runner.StopOptions{Again: true}))
}

func (w world) retire(ref runner.Ref, ended bool) runner.Retirement {
	answer, err := w.provider.Retire(w.Context(), runner.Runner{Ref: ref, Ended: ended})
	require.NoError(w, err)
	return answer
}

func (w world) lookup(ref runner.Ref) runner.Registration {
	found, err := w.provider.Lookup(w.Context(), runner.Runner{Ref: ref})
	require.NoError(w, err)
	return found
}

func (w world) sweep(final bool) {
	require.NoError(w, w.provider.Describe().Sweeper.Sweep(w.Context(), runner.SweepRequest{Owner: w.owner, Final: final}))
}

func (w world) exit(ref runner.Ref) *runner.Exit {
	instance, _ := w.backend.Instance(ref.Name)
	return instance.Exit
}

func TestRecordSaysWhatKilledAJob(t *testing.T) {
	stopFirst, shared := fake.Config{Style: fake.StopFirst}, fake.Config{Style: fake.StopFirst, SharedCredential: true}
	for name, test := range map[string]struct {
		config fake.Config
		act    func(world, runner.Ref)
		want   fault.Killer
	}{
		"a refused retirement":   {fake.Config{}, func(w world, r runner.Ref) { w.retire(r, true) }, ""},
		"a signal":               {fake.Config{}, world.signal, fault.BySignal},
		"a removal":              {fake.Config{}, func(w world, r runner.Ref) { _ = w.backend.Remove(w.Context(), r) }, fault.ByRemove},
		"an eviction":            {fake.Config{}, func(w world, r runner.Ref) { w.backend.Evict(r.Name) }, fault.ByTest},
		"a lost node":            {fake.Config{}, func(w world, r runner.Ref) { w.backend.Vanish(r.Name) }, fault.ByTest},
		"a lost connection":      {fake.Config{}, func(w world, r runner.Ref) { w.provider.Disconnect(r.Name) }, fault.ByTest},
		"an administrator":       {fake.Config{}, func(w world, r runner.Ref) { w.provider.Deregister(r.Name) }, fault.ByTest},
		"a draining signal":      {stopFirst, world.signal, ""},
		"a second signal":        {stopFirst, func(w world, r runner.Ref) { w.signal(r); w.signal(r) }, fault.BySignal},
		"a deleted token":        {stopFirst, func(w world, r runner.Ref) { w.retire(r, true) }, fault.ByCredential},
		"a rotation":             {shared, func(w world, _ runner.Ref) { w.provider.Rotate(); w.sweep(false) }, ""},
		"too early a last sweep": {shared, func(w world, _ runner.Ref) { w.sweep(true) }, fault.ByCredential},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, test.config, func(w world) {
				id := w.queue(fake.Job{Duration: time.Hour})
				test.act(w, w.start(w.register("")))
				time.Sleep(2 * time.Hour)
				job := w.provider.Job(id)
				assert.Equal(w, test.want, job.KilledBy)
				assert.Equal(w, test.want == "", job.Result == runner.ResultSucceeded)
				assert.Equal(w, test.want != "" && test.want != fault.ByTest, len(w.provider.Killed()) == 1)
				demand, err := w.provider.Demand(w.Context(), w.owner)
				require.NoError(w, err)
				assert.Zero(w, demand.Running+demand.Waiting)
			})
		})
	}
}

func TestServiceIsSlowToMissAKilledRunner(t *testing.T) {
	for _, style := range []fake.Style{fake.DeregisterFirst, fake.StopFirst} {
		inWorld(t, fake.Config{Style: style, OfflineDelay: time.Minute}, func(w world) {
			w.queue(fake.Job{Duration: time.Hour})
			ref := w.start(w.register(""))
			w.backend.Kill(ref.Name, nil)
			assert.Equal(w, runner.PresenceBusy, w.lookup(ref).Presence)
			assert.Equal(w, runner.RetireBusy, w.retire(ref, true))
			time.Sleep(2 * time.Minute)
			assert.Equal(w, runner.PresenceOffline, w.lookup(ref).Presence)
			assert.Equal(w, runner.RetireRemoved, w.retire(ref, true))
		})
	}
}

func TestBadCredentialIsRefused(t *testing.T) {
	for name, spoil := range map[string]func(world, *runner.Spec){
		"expired":   func(world, *runner.Spec) { time.Sleep(2 * time.Hour) },
		"retired":   func(w world, spec *runner.Spec) { w.retire(spec.Ref, false) },
		"another's": func(w world, spec *runner.Spec) { spec.Template = w.register("").Template },
		"spent":     func(w world, spec *runner.Spec) { w.backend.Vanish(w.start(*spec).Name) },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, fake.Config{CredentialLife: time.Hour}, func(w world) {
				spec := w.register("")
				spoil(w, &spec)
				assert.Equal(w, &runner.Exit{Code: 1}, w.exit(w.start(spec)))
			})
		})
	}
}

func TestConnectionCanHangOrFail(t *testing.T) {
	inWorld(t, fake.Config{}, func(w world) {
		for _, f := range []fault.Fault{{Hang: true}, {Err: errors.New("no route")}, {Delay: time.Minute}} {
			w.provider.Faults().Inject(fault.Connect, 1, f)
		}
		hung, failed, slow := w.start(w.register("")), w.start(w.register("")), w.start(w.register(""))
		assert.Equal(w, runner.PresencePending, w.lookup(slow).Presence)
		time.Sleep(time.Hour)
		assert.Equal(w, runner.PresenceIdle, w.lookup(slow).Presence)
		assert.Equal(w, runner.PresencePending, w.lookup(hung).Presence)
		assert.Nil(w, w.exit(hung))
		assert.Equal(w, &runner.Exit{Code: 1}, w.exit(failed))
	})
}

func TestBoundJobHasItsOwnRunnerWhichCancelDismisses(t *testing.T) {
	inWorld(t, fake.Config{}, func(w world) {
		w.start(w.register(""))
		id := w.queue(fake.Job{Bound: true, Duration: time.Hour})
		assert.Empty(w, w.provider.Job(id).Runner)
		own := w.start(w.register(id))
		assert.Equal(w, runner.RetireBusy, w.retire(own, false))

		w.provider.Cancel(id)
		assert.True(w, w.lookup(own).Dismissed)
		assert.Equal(w, runner.RetireRemoved, w.retire(own, false))
		assert.Equal(w, runner.ResultCancelled, w.provider.Job(id).Result)
		assert.Empty(w, w.provider.Killed())
	})
}

func TestJobsRunOldestFirstAndOnce(t *testing.T) {
	inWorld(t, fake.Config{}, func(w world) {
		w.provider.Queue("other", fake.Job{})
		w.provider.Queue("linux", fake.Job{ID: "cancelled"}, fake.Job{ID: "bad", Fail: true}, fake.Job{ID: "bad"}, fake.Job{}, fake.Job{})
		w.provider.Cancel("cancelled")
		w.start(w.register(""))
		w.start(w.register(""))
		var results []runner.Result
		for _, job := range w.provider.Jobs() {
			results = append(results, job.Result)
		}
		assert.Equal(w, []runner.Result{"", runner.ResultCancelled, runner.ResultFailed, runner.ResultSucceeded, ""}, results)
		assert.Empty(w, w.provider.Left())
	})
}

func TestRotatedCredentialIsSweptOnceUnused(t *testing.T) {
	inWorld(t, fake.Config{SharedCredential: true}, func(w world) {
		old := w.register("")
		w.provider.Rotate()
		current := w.register("")
		require.NotEqual(w, old.Labels.Credential, current.Labels.Credential)
		oldToken := runner.Ref{Owner: w.owner, Name: old.Labels.Credential}
		w.sweep(false)
		assert.Contains(w, w.provider.Left(), oldToken)
		w.retire(old.Ref, true)
		w.retire(current.Ref, true)
		w.sweep(false)
		assert.Equal(w, []runner.Ref{{Owner: w.owner, Name: current.Labels.Credential}}, w.provider.Left())
	})
}

func TestIdleRunnerHasNoGoroutineAndCostsUnder2KiB(t *testing.T) {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	inWorld(t, fake.Config{}, func(w world) {
		const pools, size = 20, 100
		before, goroutines := heap(), runtime.NumGoroutine()
		for i := range pools * size {
			w.owner.Pool = fmt.Sprint("pool", i%pools)
			require.Equal(w, runner.PresenceIdle, w.lookup(w.start(w.register(""))).Presence)
		}
		each := (heap() - before) / (pools * size)
		w.Logf("%.0f bytes for each runner", each)
		assert.Less(w, each, 2048.0)
		assert.Less(w, runtime.NumGoroutine(), goroutines+pools)
		assert.Len(w, w.provider.Left(), pools*size)
		assert.Len(w, w.backend.Instances(), pools*size)
	})
}

func TestAHeldJobRunsUntilItIsFinished(t *testing.T) {
	inWorld(t, fake.Config{}, func(w world) {
		id := w.queue(fake.Job{Hold: true, Duration: time.Second})
		w.start(w.register(""))
		time.Sleep(1000 * time.Hour)
		require.Empty(w, w.provider.Job(id).Result)
		w.provider.Finish(id)
		require.Equal(w, runner.ResultSucceeded, w.provider.Job(id).Result)
	})
}
