package runner_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/fake"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
	"github.com/runnerkit/runnerkit/scaling"
)

// share runs pools on one budget.
func (s *scene) share(budget runner.Budget, pools ...runner.Pool) {
	budget.Name = "shared"
	for i := range pools {
		pools[i].Budget = budget.Name
	}
	s.run()
	require.NoError(s, s.manager.Update(pools, []runner.Budget{budget}))
	s.pass(time.Second)
}

func (s *scene) images() map[string]int {
	images := map[string]int{}
	for _, instance := range s.backend.Instances() {
		images[instance.Facts.Image]++
	}
	return images
}

func TestAFullBudgetIsNamedWithItsUser(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		gpu, linux := s.pool("gpu"), s.pool("linux")
		gpu.Runner.CPU, linux.Runner.CPU, linux.Priority = 8, 2, 1
		s.share(runner.Budget{CPU: 16}, gpu, linux)
		running := s.queue("gpu", 2, time.Hour)
		s.queue("linux", 4, time.Hour)
		s.pass(time.Minute)
		assert.Equal(s, "4 jobs wait: the shared budget of 16 CPUs is used by pool gpu", s.status("linux").Reason)

		s.queue("gpu", 1, time.Hour)
		s.provider.Finish(running[0])
		s.pass(time.Second)
		assert.Equal(s, []int{1, 4}, []int{s.tally("gpu").Live, s.tally("linux").Live})
	})
}

func TestSparesGiveWayToAnotherPoolsJobs(t *testing.T) {
	inEachStyle(t, fake.Config{}, func(s *scene) {
		warm := s.pool("warm")
		warm.Scaler, warm.Priority = scaling.Spare(4), 9
		s.share(runner.Budget{Runners: 4}, warm, s.pool("cold"))
		assert.Equal(s, 4, s.tally("warm").Live)
		ids := s.queue("cold", 3, time.Minute)
		s.pass(time.Second)
		assert.Equal(s, []int{1, 3}, []int{s.tally("warm").Live, s.tally("cold").Live})
		s.pass(time.Minute)
		s.succeeded(ids)
		assert.Equal(s, 4, s.tally("warm").Live)
	})
}

func TestABudgetIsSharedByWeight(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		heavy := s.pool("heavy")
		heavy.Weight = 3
		s.share(runner.Budget{Runners: 8}, s.pool("light"), heavy)
		s.queue("light", 100, time.Minute)
		s.queue("heavy", 100, time.Minute)
		s.pass(5*time.Minute + 30*time.Second)
		assert.Equal(s, []int{2, 6}, []int{s.tally("light").Live, s.tally("heavy").Live})
	})
}

func TestNoPoolStarvesAmongItsEquals(t *testing.T) {
	for name, reusable := range map[string]bool{"one-job": false, "reusable": true} {
		t.Run(name, func(t *testing.T) {
			inScene(t, fake.Config{Style: fake.StopFirst}, func(s *scene) {
				small, large := s.pool("small"), s.pool("large")
				small.Runner.CPU, small.Reusable, large.Runner.CPU = 1, reusable, 4
				s.share(runner.Budget{CPU: 4}, small, large)
				for range 4 {
					s.queue("small", 1, time.Minute)
					s.pass(7 * time.Second)
				}
				s.queue("small", 500, time.Minute)
				ids := s.queue("large", 1, time.Minute)
				s.pass(10 * time.Minute)
				s.succeeded(ids)
			})
		})
	}
}

func TestAScheduleClosesAndOpensAPoolOnTime(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		pool := s.pool("linux")
		pool.Scaler = scaling.Schedule(scaling.Spare(2), time.UTC, scaling.Window{Name: "night", From: "01:00", To: "02:00", Max: new(0)})
		s.run(pool)
		s.pass(time.Hour)
		assert.Empty(s, s.backend.Instances())
		ids := s.queue("linux", 1, 0)
		assert.Regexp(s, "^1 job waits: the scaler wants only 0 .*night", s.status("linux").Reason)
		s.pass(time.Hour)
		assert.Equal(s, "02:00:00", s.provider.Job(ids[0]).StartedAt.UTC().Format(time.TimeOnly))
	})
}

func TestANewImageReplacesIdleRunnersAndSparesBusyOnes(t *testing.T) {
	for name, restart := range map[string]bool{"live": false, "across a restart": true} {
		t.Run(name, func(t *testing.T) {
			inEachStyle(t, fake.Config{ConnectDelay: 10 * time.Second}, func(s *scene) {
				pool := s.pool("linux")
				pool.Min, pool.Runner.Image = 4, "old"
				s.run(pool)
				s.pass(time.Minute)
				ids := s.queue("linux", 1, time.Hour)

				if pool.Runner.Image = "new"; restart {
					s.stop()
					s.run(pool)
				} else {
					require.NoError(s, s.manager.UpdatePool(pool))
				}
				s.pass(time.Second)
				assert.Equal(s, map[string]int{"old": 4, "new": 1}, s.images())
				s.pass(time.Minute)
				assert.Equal(s, map[string]int{"old": 1, "new": 3}, s.images())
				s.pass(time.Hour)
				assert.Equal(s, map[string]int{"new": 4}, s.images())
				s.succeeded(ids)
			})
		})
	}
}

func TestOldRunnersStayIfTheirReplacementCannotStart(t *testing.T) {
	for most, stay := range map[int]int{10: 3, 3: 2} {
		inScene(t, fake.Config{}, func(s *scene) {
			s.backend = runnertest.NewBackend(runnertest.BackendConfig{
				Programs: []runnertest.Program{s.provider},
				Boot: func(spec runner.Spec) (boot runnertest.Boot) {
					if spec.Image == "typo" {
						boot.Problem = &runner.Diagnosis{Cause: runner.CauseImagePull, Message: "no image is named typo"}
					}
					return boot
				},
			})
			pool := s.pool("linux")
			pool.Min, pool.Max, pool.Runner.Image = 3, most, "old"
			s.run(pool)
			pool.Runner.Image = "typo"
			require.NoError(s, s.manager.UpdatePool(pool))
			s.pass(time.Hour)

			assert.Equal(s, map[string]int{"old": stay}, s.images())
			assert.Equal(s, runner.HealthDegraded, s.status("linux").Health)
			assert.Regexp(s, "old runners stay, .* no image is named typo", s.status("linux").Reason)

			pool.Runner.Image = "new"
			require.NoError(s, s.manager.UpdatePool(pool))
			s.pass(time.Second)
			assert.Equal(s, map[string]int{"new": 3}, s.images())
		})
	}
}

type movedBackend struct{ runner.Backend }

func (b movedBackend) Describe() runner.BackendInfo {
	info := b.Backend.Describe()
	info.Location = "elsewhere"
	return info
}

func TestAnInvalidUpdateChangesNothing(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		a, b := s.pool("a"), s.pool("b")
		b.Min = 1
		s.run(a, b)
		before := s.manager.Status()

		a.Max, b.Max = 99, 0
		assert.Equal(s, []string{"Pools[1].Max"}, mistakenFields(s.manager.Update([]runner.Pool{a, b}, nil)))
		b.Max, b.Backend = 1, movedBackend{s.backend}
		assert.Equal(s, []string{"Pools[1].Backend"}, mistakenFields(s.manager.Update([]runner.Pool{a, b, s.pool("c")}, nil)))
		assert.Equal(s, []string{"Backend"}, mistakenFields(s.manager.UpdatePool(b)))
		assert.Equal(s, []string{"Name"}, mistakenFields(s.manager.AddPool(a)))
		assert.ErrorIs(s, s.manager.UpdatePool(s.pool("c")), runner.ErrNotFound)
		s.pass(0)
		assert.Equal(s, before, s.manager.Status())

		require.NoError(s, s.manager.DrainPool(s.Context(), "b"))
		assert.NoError(s, s.manager.UpdatePool(b))
	})
}

func TestAPoolIsPausedDrainedResumedAndRemoved(t *testing.T) {
	inEachStyle(t, fake.Config{}, func(s *scene) {
		s.run(s.pool("linux"))
		running := s.queue("linux", 1, time.Hour)
		require.NoError(s, s.manager.PausePool("linux"))
		waiting := s.queue("linux", 1, time.Hour)
		s.only()
		assert.Equal(s, "1 job waits: the pool is paused", s.status("linux").Reason)

		require.NoError(s, s.manager.DrainPool(s.Context(), "linux"))
		s.succeeded(running)
		assert.Empty(s, s.backend.Instances())

		require.NoError(s, s.manager.ResumePool("linux"))
		s.pass(time.Second)
		require.NoError(s, s.manager.RemovePool(s.Context(), "linux"))
		s.succeeded(waiting)
		assert.Empty(s, s.manager.Status().Pools)
	})
}

func TestAPoolLeftOutOfAnUpdateIsDrainedFirst(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		s.run(s.pool("old"))
		ids := s.queue("old", 1, time.Hour)
		require.NoError(s, s.manager.Update([]runner.Pool{s.pool("new")}, nil))
		s.pass(time.Minute)
		assert.Equal(s, runner.ModeDraining, s.status("old").Mode)
		s.pass(time.Hour)
		s.succeeded(ids)
		assert.Len(s, s.manager.Status().Pools, 1)
	})
}

func TestALowerMaximumRemovesIdleRunnersAtOnce(t *testing.T) {
	inEachStyle(t, fake.Config{}, func(s *scene) {
		pool := s.pool("linux")
		pool.Scaler = scaling.Spare(5)
		s.run(pool)
		s.queue("linux", 2, time.Hour)
		pool.Max = 1
		require.NoError(s, s.manager.UpdatePool(pool))
		s.pass(time.Second)
		assert.Equal(s, 2, s.tally("linux").Live)
	})
}

func TestOneRunnerIsDrainedOrAborted(t *testing.T) {
	inEachStyle(t, fake.Config{}, func(s *scene) {
		s.run(s.pool("linux"))
		ids := s.queue("linux", 2, time.Hour)
		require.NoError(s, s.manager.DrainRunner(s.provider.Job(ids[0]).Runner))
		require.NoError(s, s.manager.AbortRunner(s.provider.Job(ids[1]).Runner))
		assert.ErrorIs(s, s.manager.AbortRunner("nosuch"), runner.ErrNotFound)
		s.pass(time.Second)
		s.kills = 1
		assert.Equal(s, s.provider.Job(ids[0]).Runner, s.only())
		assert.Equal(s, runner.StateDraining, s.status("linux").Runners[0].State)
		s.pass(time.Hour)
		s.succeeded(ids[:1])
	})
}

type electorFunc func(ctx context.Context, name string, act func(context.Context)) error

func (f electorFunc) Lead(ctx context.Context, name string, act func(context.Context)) error {
	return f(ctx, name, act)
}

func TestAManagerActsOnlyWhileItLeads(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		terms := make(chan time.Duration)
		var broken atomic.Bool
		broken.Store(true)
		m, err := runner.NewManager(runner.Config{
			Name: "acme", Pools: []runner.Pool{s.pool("linux")},
			Elector: electorFunc(func(ctx context.Context, _ string, act func(context.Context)) error {
				if broken.Load() {
					return errors.New("the lock is out of reach")
				}
				ctx, cancel := context.WithTimeout(ctx, <-terms)
				defer cancel()
				act(ctx)
				return nil
			}),
		})
		require.NoError(s, err)
		s.manager = m
		go func() { assert.NoError(s, m.Run(s.Context())) }()
		first := s.queue("linux", 1, time.Hour)
		assert.Equal(s, "the lock is out of reach", m.Status().Problem.Message)
		assert.ErrorIs(s, m.Drain(s.Context()), runner.ErrStandby)
		assert.Zero(s, s.providerCalls())

		broken.Store(false)
		terms <- time.Minute
		synctest.Wait()
		assert.Nil(s, m.Status().Problem)
		s.pass(2 * time.Minute)
		calls := s.providerCalls()
		second := s.queue("linux", 1, time.Second)
		s.pass(time.Hour)
		assert.Equal(s, runner.ModeStandby, s.status("linux").Mode)
		assert.Equal(s, calls, s.providerCalls())

		terms <- 24 * time.Hour
		s.pass(time.Minute)
		s.succeeded(append(first, second...))
		assert.Empty(s, s.backend.Instances())
	})
}

func TestAnElectorThatWaitsAgainIsNoProblem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var failed atomic.Bool
		m, err := runner.NewManager(runner.Config{
			Name: "acme",
			Elector: electorFunc(func(ctx context.Context, _ string, _ func(context.Context)) error {
				if !failed.Swap(true) {
					return errors.New("the lock is out of reach")
				}
				<-ctx.Done()
				return nil
			}),
		})
		require.NoError(t, err)
		go func() { assert.NoError(t, m.Run(t.Context())) }()
		synctest.Wait()
		require.NotNil(t, m.Status().Problem)
		time.Sleep(5 * time.Minute)
		assert.Nil(t, m.Status().Problem)
	})
}

func TestANewBudgetCountsEveryPoolBeforeItGrants(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		var slow atomic.Bool
		full, eager := s.pool("full"), s.pool("eager")
		full.Scaler = scaling.Func(func(snapshot scaling.Snapshot) scaling.Decision {
			if slow.Swap(false) {
				time.Sleep(time.Second) // So the other pool is the first to see the update.
			}
			return scaling.Demand().Scale(snapshot)
		})
		eager.Max = 1
		s.run(full, eager)
		s.queue("full", 3, time.Hour)
		s.queue("eager", 5, time.Hour)
		slow.Store(true)
		s.queue("full", 1, 0)

		full.Budget, eager.Budget, eager.Max = "shared", "shared", 10
		require.NoError(s, s.manager.Update([]runner.Pool{full, eager}, []runner.Budget{{Name: "shared", Runners: 4}}))
		s.pass(time.Minute)
		assert.Equal(s, 1, s.tally("eager").Live)
	})
}

func TestABudgetCountsEveryPoolUntilTheLastHasStopped(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		quick, slow := s.pool("quick"), s.pool("slow")
		s.share(runner.Budget{Runners: 1}, quick, slow)
		s.queue("quick", 1, time.Hour)
		s.queue("slow", 1, time.Hour)
		s.provider.Faults().SetHook(func(_ context.Context, call fault.Call) fault.Fault {
			if call.Owner.Pool == "slow" {
				time.Sleep(sceneLookInterval) // It ignores its context.
			}
			return fault.Fault{}
		})
		s.pass(sceneLookInterval)
		go s.stop()
		s.pass(time.Second)
		assert.Contains(s, s.status("slow").Reason, "is used by pool quick")

		s.stop()
		s.provider.Faults().SetHook(nil)
		s.run(quick, slow)
	})
}

func TestAForgottenPoolLeavesItsBudget(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		s.share(runner.Budget{Runners: 1}, s.pool("old"), s.pool("new"))
		s.queue("old", 1, time.Hour)
		ids := s.queue("new", 1, time.Second)
		s.manager.ForgetPool("old")
		s.pass(2 * time.Second)
		s.succeeded(ids)
		require.NoError(s, s.manager.AddPool(s.pool("old")))
	})
}

func TestAnUpdateThatListsAPoolCallsOffItsRemoval(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		s.run(s.pool("linux"))
		s.queue("linux", 1, time.Hour)
		removed := make(chan error, 1)
		go func() { removed <- s.manager.RemovePool(s.Context(), "linux") }()
		s.pass(time.Minute)
		require.NoError(s, s.manager.Update([]runner.Pool{s.pool("linux")}, nil))
		s.pass(2 * time.Hour)
		assert.Equal(s, runner.ModeActive, s.status("linux").Mode)
		require.Len(s, removed, 1)
		assert.ErrorIs(s, <-removed, runner.ErrBusy)
	})
}

type movedProvider struct{ runner.Provider }

func (p movedProvider) Describe() runner.ProviderInfo {
	info := p.Provider.Describe()
	info.Location = "elsewhere"
	return info
}

func TestAPoolLeavesNoSharedTokenWhereItWas(t *testing.T) {
	inScene(t, fake.Config{Style: fake.StopFirst, SharedCredential: true}, func(s *scene) {
		pool := s.pool("linux")
		s.run(pool)
		s.queue("linux", 1, time.Minute)
		s.pass(time.Hour)
		pool.Provider = movedProvider{fake.New(fake.Config{})}
		assert.Equal(s, []string{"Provider"}, mistakenFields(s.manager.UpdatePool(pool)))
		require.NoError(s, s.manager.DrainPool(s.Context(), "linux"))
		assert.NoError(s, s.manager.UpdatePool(pool))
	})
}

func TestAPausedPoolKeepsItsAgedRunnersUntilItCanReplaceThem(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		pool := s.pool("linux")
		pool.Min, pool.MaxAge = 1, time.Hour
		s.run(pool)
		aged := s.only()
		require.NoError(s, s.manager.PausePool("linux"))
		s.pass(2 * time.Hour)
		assert.Equal(s, aged, s.only())
		require.NoError(s, s.manager.ResumePool("linux"))
		s.pass(time.Minute)
		assert.NotEqual(s, aged, s.only())
	})
}
