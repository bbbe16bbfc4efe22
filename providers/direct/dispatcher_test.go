package direct_test

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/providers/direct"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
)

func TestQueueIsBoundedAndFirstComeFirstServed(t *testing.T) {
	inRig(t, func(r *rig) {
		r.newDispatcher(direct.Config{MaxWaiting: 3})
		r.start(r.commandPool("jobs", 1))
		for _, name := range []string{"a", "b", "c", "d"} {
			r.submit(r.Context(), command(name, "1m"))
			pass(2 * time.Second)
		}
		_, err := r.Dispatcher.Run(r.Context(), command("e"))
		assert.ErrorIs(r, err, runner.ErrNoCapacity)
		assert.Equal(r, 3, r.manager.Status().Pool("jobs").Waiting)
		pass(5 * time.Minute)
		assert.Equal(r, []string{"a", "b", "c", "d"}, r.noted("start"))
	})
}

func TestJobGoesToExactlyOneMatchingPool(t *testing.T) {
	inRig(t, func(r *rig) {
		r.start(r.commandPool("big", 4, "linux"), r.commandPool("gpu", 2, "linux", "gpu"), r.leasePool("servers", 9, direct.LeaseConfig{}))
		poolsOf := func(n int, pool string, labels ...string) (pools []string) {
			var runs []*pending[direct.Result]
			for range n {
				runs = append(runs, r.submit(r.Context(), direct.Command{Args: []string{"job", "1m"}, Pool: pool, Labels: labels}))
			}
			for _, run := range runs {
				result, err := run.wait()
				require.NoError(r, err)
				pools = append(pools, result.Pool)
			}
			return slices.Sorted(slices.Values(pools))
		}
		assert.Equal(r, []string{"big", "big", "big", "big", "gpu", "gpu"}, poolsOf(6, "", "linux"))
		assert.Equal(r, []string{"gpu"}, poolsOf(1, "", "gpu"))
		assert.Equal(r, []string{"gpu"}, poolsOf(1, "gpu"))
		assert.Len(r, r.noted("start"), 8)

		_, err := r.Dispatcher.Run(r.Context(), direct.Command{Args: []string{"job"}, Pool: "servers"})
		assert.ErrorIs(r, err, runner.ErrInvalid)
		assert.ErrorContains(r, err, `"servers" takes leases`)
	})
}

func TestDrainFinishesStartedJobsAndRefusesTheRest(t *testing.T) {
	for _, startedFor := range []time.Duration{0, time.Minute} {
		inRig(t, func(r *rig) {
			r.start(r.commandPool("jobs", 1))
			started, queued := r.submit(r.Context(), command("a", "1h")), r.submit(r.Context(), command("b", "1h"))
			pass(startedFor + time.Second/2)
			require.NoError(r, r.manager.Drain(r.Context()))
			_, err := started.wait()
			assert.NoError(r, err)
			_, err = queued.wait()
			assert.ErrorIs(r, err, runner.ErrStopped)
			_, err = r.Dispatcher.Run(r.Context(), command("c"))
			assert.ErrorIs(r, err, runner.ErrStopped)
		})
	}
}

func TestAbortAnswersEveryCaller(t *testing.T) {
	inRig(t, func(r *rig) {
		r.start(r.commandPool("jobs", 1), r.leasePool("servers", 1, direct.LeaseConfig{}))
		run, lease := r.submit(r.Context(), direct.Command{Args: []string{"stubborn"}, Output: io.Discard}), r.lease(direct.LeaseRequest{Key: "k"})
		pass(time.Minute)
		require.NoError(r, r.manager.Abort(r.Context()))
		_, err := run.wait()
		assert.Equal(r, runner.CauseAborted, diagnosisOf(r, err).Cause)
		assert.Equal(r, runner.CauseAborted, diagnosisOf(r, context.Cause(lease.Context())).Cause)
		assert.Empty(r, r.backend.Instances())
	})
}

func TestWaitingJobsLeaveADrainingPoolForAnother(t *testing.T) {
	inRig(t, func(r *rig) {
		r.start(r.commandPool("old", 1))
		require.NoError(r, r.manager.PausePool("old"))
		run := r.submit(r.Context(), command("job", "1s"))
		pass(time.Hour)
		require.True(r, run.waiting())
		require.NoError(r, r.manager.AddPool(r.commandPool("new", 1)))
		require.NoError(r, r.manager.RemovePool(r.Context(), "old"))
		result, err := run.wait()
		require.NoError(r, err)
		assert.Equal(r, "new", result.Pool)
	})
}

func TestNewProviderForAPoolFailsNoJob(t *testing.T) {
	inRig(t, func(r *rig) {
		r.start(r.commandPool("jobs", 1), r.leasePool("servers", 1, direct.LeaseConfig{}))
		running, queued := r.submit(r.Context(), command("a", "1h")), r.submit(r.Context(), command("b", "1s"))
		lease := r.lease(direct.LeaseRequest{})
		require.NoError(r, r.manager.UpdatePool(r.commandPool("jobs", 1, "new")))
		require.NoError(r, r.manager.UpdatePool(r.leasePool("servers", 1, direct.LeaseConfig{TimeLimit: time.Minute})))
		for _, run := range []*pending[direct.Result]{running, queued} {
			_, err := run.wait()
			assert.NoError(r, err)
		}
		assert.NoError(r, lease.Context().Err())
		lease.Release()
	})
}

func TestJobThatTheManagerRefusesBeforeRegisteringIsAnswered(t *testing.T) {
	inRig(t, func(r *rig) {
		pools := []runner.Pool{r.commandPool("jobs", 1), r.leasePool("servers", 1, direct.LeaseConfig{})}
		for i := range pools {
			pools[i].Metadata = map[string]string{"pool": strings.Repeat("x", 6<<10)}
		}
		r.start(pools...)
		tooMuch := map[string]string{"job": strings.Repeat("x", 3<<10)}
		_, err := r.submit(r.Context(), direct.Command{Args: []string{"job"}, Metadata: tooMuch}).wait()
		assert.ErrorContains(r, err, "metadata")
		_, err = r.ask(r.Context(), direct.LeaseRequest{Key: "k", Metadata: tooMuch}).wait()
		assert.ErrorContains(r, err, "metadata")
	})
}

// terms is an Elector that has the lead for the life of each context that it is sent.
type terms chan context.Context

func (e terms) Lead(ctx context.Context, _ string, act func(context.Context)) error {
	select {
	case <-ctx.Done():
	case term := <-e:
		leading, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(term, cancel)()
		act(leading)
	}
	return nil
}

func TestStandbyRefusesJobsAndALeaderThatReturnsInheritsItsOwn(t *testing.T) {
	inRig(t, func(r *rig) {
		elector := make(terms)
		r.manager, r.stop = runManager(r.T, runner.Config{Name: "test", Elector: elector, Pools: []runner.Pool{
			r.commandPool("jobs", 1), r.leasePool("servers", 2, direct.LeaseConfig{}),
		}})
		assertRefused := func() {
			_, err := r.submit(r.Context(), command("refused")).wait()
			assert.ErrorIs(r, err, runner.ErrStandby)
			_, err = r.ask(r.Context(), direct.LeaseRequest{}).wait()
			assert.ErrorIs(r, err, runner.ErrStandby)
		}
		assertRefused()

		term, depose := context.WithCancel(r.Context())
		elector <- term
		pass(time.Second)
		lease := r.lease(direct.LeaseRequest{Key: "prod"})
		running, queued := r.submit(r.Context(), command("running", "10m")), r.submit(r.Context(), command("queued"))
		pass(time.Minute)
		depose()
		pass(time.Minute)
		assertRefused()
		assert.ErrorIs(r, context.Cause(lease.Context()), runner.ErrStandby)
		assert.ErrorIs(r, running.err, runner.ErrStandby)
		assert.ErrorIs(r, queued.err, runner.ErrStandby)
		assert.Empty(r, queued.value.Runner)
		assert.True(r, r.runs(lease.Runner) && r.runs(running.value.Runner), "a standby stops nothing")

		elector <- r.Context()
		pass(time.Second)
		r.lease(direct.LeaseRequest{Key: "prod"}).Release()
		assert.Equal(r, []string{lease.Runner}, r.noted("saved"))
		assert.True(r, r.runs(running.value.Runner))
	})
}

func TestCallerThatGivesUpIsToldWhatItWaitedFor(t *testing.T) {
	inRig(t, func(r *rig) {
		giveUp := func() error {
			_, err := r.ask(r.Context(), direct.LeaseRequest{MaxWait: time.Minute}).wait()
			require.ErrorIs(r, err, context.DeadlineExceeded)
			return err
		}
		pool := r.leasePool("servers", 1, direct.LeaseConfig{})
		_, err := runner.NewManager(runner.Config{Name: "test", Pools: []runner.Pool{pool}})
		require.NoError(r, err)
		assert.ErrorContains(r, giveUp(), "Manager.Run to be called")

		r.start(pool)
		require.NoError(r, r.manager.PausePool("servers"))
		assert.ErrorContains(r, giveUp(), "to be resumed")

		require.NoError(r, r.manager.ResumePool("servers"))
		r.backend.Faults().Inject(fault.Start, 100, fault.Fault{Err: fmt.Errorf("%w: the quota is used up", runner.ErrNoCapacity)})
		assert.ErrorContains(r, giveUp(), "the quota is used up")
	})
}

func TestMistakesAreReportedAtOnceByField(t *testing.T) {
	fieldsOf := func(_ any, err error) (names []string) {
		require.ErrorIs(t, err, runner.ErrInvalid)
		for _, mistake := range fields.Split(err) {
			names = append(names, mistake.Field)
		}
		return names
	}
	assert.Equal(t, []string{"MaxWaiting"}, fieldsOf(direct.NewDispatcher(direct.Config{MaxWaiting: -1})))
	d, err := direct.NewDispatcher(direct.Config{})
	require.NoError(t, err)
	huge := strings.Repeat("x", 1<<20)
	assert.Equal(t, []string{"Args", "Args[1]", "Env", "Env", "Files[0].Path", "Name", "Metadata", "Metadata"}, fieldsOf(d.Run(t.Context(), direct.Command{
		Args: []string{"", "\x00"}, Env: map[string]string{"A=B": "", runner.EnvName: ""}, Files: []runner.File{{Path: "../x"}}, Name: huge, Metadata: map[string]string{"": huge},
	})))
	assert.Equal(t, []string{"MaxWait", "TimeLimit", "Key"}, fieldsOf(d.Lease(t.Context(), direct.LeaseRequest{MaxWait: -1, TimeLimit: -1, Key: huge})))
	assert.Equal(t, []string{"TimeLimit", "StopGrace", "Runner.Port"}, fieldsOf(d.Leases(direct.LeaseConfig{
		TimeLimit: 1000 * time.Hour, StopGrace: -1, Runner: runner.Template{Port: 70000},
	})))
}

// The round trip of a command through the dispatcher and the Manager, on a backend that costs nothing.
func BenchmarkRun(b *testing.B) {
	dispatcher, err := direct.NewDispatcher(direct.Config{})
	require.NoError(b, err)
	backend := runnertest.NewBackend(runnertest.BackendConfig{Programs: []runnertest.Program{
		runnertest.Func(func(context.Context, *runnertest.Process) int { return 0 }),
	}})
	runManager(b, runner.Config{Name: "bench", Pools: []runner.Pool{{Name: "jobs", Provider: dispatcher.Commands(), Backend: backend, Max: 4}}})
	for b.Loop() {
		_, err := dispatcher.Run(b.Context(), direct.Command{Args: []string{"true"}, Output: io.Discard})
		require.NoError(b, err)
	}
}

// Callers come, give up and let go at random, while calls fail and runners die.
func TestUnderChaosEveryCallerIsAnsweredAndNoJobOrKeyIsShared(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			inRig(t, func(r *rig) { chaos(r, rand.New(rand.NewPCG(seed, 0))) })
		})
	}
}

func chaos(r *rig, random *rand.Rand) {
	upTo := func(seconds int) time.Duration { return time.Duration(random.IntN(seconds*2)) * time.Second / 2 }
	warm := r.leasePool("warm", 2, direct.LeaseConfig{})
	warm.Min = 1
	r.start(r.commandPool("jobs", 3), warm, r.leasePool("cold", 2, direct.LeaseConfig{}))

	var callers sync.WaitGroup
	// unfinished holds, by key, the runner whose lease was granted and not released.
	var unfinished sync.Map
	for i := range 60 {
		ctx, cancel := context.WithTimeout(r.Context(), upTo(200))
		defer cancel()
		work, req := upTo(30), direct.LeaseRequest{Key: fmt.Sprint(random.IntN(3))}
		if random.IntN(4) == 0 {
			req.Metadata = map[string]string{"own": "runner"}
		}
		switch choice := random.IntN(10); {
		case choice < 4:
			callers.Go(func() {
				_, _ = r.Dispatcher.Run(ctx, direct.Command{Args: []string{fmt.Sprint("job", i), work.String()}, Output: io.Discard})
			})
		case choice < 8:
			callers.Go(func() {
				lease, err := r.Lease(ctx, req)
				if err != nil {
					return
				}
				if previous, ok := unfinished.Swap(req.Key, lease.Runner); ok {
					assert.False(r, r.runs(previous.(string)), "two runners have key %s", req.Key)
				}
				select {
				case <-time.After(work):
					unfinished.CompareAndDelete(req.Key, lease.Runner)
					lease.Release()
				case <-lease.Context().Done():
				}
			})
		case choice == 8:
			op := []fault.Op{fault.Start, fault.Stop, fault.Remove, fault.Lookup, fault.List, fault.Log}[random.IntN(6)]
			r.backend.Faults().Inject(op, 2, fault.Fault{Err: runner.ErrTemporary, After: random.IntN(2) == 0, Delay: upTo(5)})
		default:
			if all := r.backend.Instances(); len(all) > 0 {
				r.backend.Evict(all[random.IntN(len(all))].Name)
			}
		}
		pass(upTo(8))
	}
	callers.Wait()
	commands := slices.DeleteFunc(r.noted("start"), func(name string) bool { return name == "" })
	slices.Sort(commands)
	assert.NotEmpty(r, commands)
	assert.Equal(r, slices.Compact(slices.Clone(commands)), commands, "a command ran twice")
}
