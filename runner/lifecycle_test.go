package runner_test

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/fake"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
)

func received(events <-chan runner.Event) (all []runner.Event) {
	for len(events) > 0 {
		all = append(all, <-events)
	}
	return all
}

func TestARunnerPassesThroughItsStatesInOrder(t *testing.T) {
	inEachStyle(t, fake.Config{ConnectDelay: time.Second}, func(s *scene) {
		pool := s.pool("linux")
		pool.Min, pool.Metadata = 1, map[string]string{"team": "infra"}
		s.run()
		events, cancel := s.manager.Subscribe(runner.EventRunnerChanged)
		defer cancel()
		require.NoError(s, s.manager.AddPool(pool))
		s.pass(time.Minute)
		name := s.only()
		s.queue("linux", 1, time.Minute)
		assert.True(s, s.backend.Instances()[0].MarkedBusy)
		s.pass(2 * time.Minute)

		var states []runner.State
		for _, event := range received(events) {
			if event.Runner == name {
				states = append(states, event.State)
				assert.Equal(s, pool.Metadata, event.Metadata)
			}
		}
		assert.Equal(s, []runner.State{"registering", "starting", "idle", "busy", "removing", "gone"}, states)
	})
}

func TestAJobCostsOneRegistrationAndOneRetirement(t *testing.T) {
	inEachStyle(t, fake.Config{}, func(s *scene) {
		s.run(s.pool("linux"))
		s.queue("linux", 5, 10*time.Minute)
		s.pass(time.Hour)
		faults := s.provider.Faults()
		assert.Equal(s, []int{5, 5, 0}, []int{faults.Calls(fault.Register), faults.Calls(fault.Retire), faults.Calls(fault.Lookup)})
	})
}

func TestASurplusRunnerStaysForTheIdleTimeout(t *testing.T) {
	inScene(t, fake.Config{Style: fake.StopFirst}, func(s *scene) {
		pool := s.pool("linux")
		pool.Reusable, pool.IdleTimeout = true, 2*time.Minute
		s.run(pool)
		s.queue("linux", 1, time.Second)
		s.pass(time.Minute)
		s.queue("linux", 1, time.Second)
		s.pass(2 * time.Minute)
		assert.Equal(s, runnertest.Tally{Created: 1, Live: 1, Peak: 1}, s.tally("linux"))
		s.pass(2 * time.Second)
		assert.Empty(s, s.backend.Instances())
	})
}

func TestAJobOverItsTimeLimitIsKilledAndSaysSo(t *testing.T) {
	inEachStyle(t, fake.Config{}, func(s *scene) {
		pool := s.pool("linux")
		pool.JobTimeout = 10 * time.Minute
		s.run(pool)
		quick, slow := s.queue("linux", 1, 9*time.Minute), s.queue("linux", 1, time.Hour)
		s.pass(11 * time.Minute)
		s.kills = 1
		s.succeeded(quick)
		assert.Equal(s, runner.CauseTimedOut, s.failure("linux").Cause)
		assert.Equal(s, slow[0], s.failure("linux").Job.ID)
	})
}

func TestBackToBackJobsEachGetTheWholeTimeLimit(t *testing.T) {
	inScene(t, fake.Config{Style: fake.StopFirst}, func(s *scene) {
		pool := s.pool("linux")
		pool.Max, pool.Reusable, pool.JobTimeout = 1, true, 10*time.Minute
		s.run(pool)
		ids := s.queue("linux", 3, 9*time.Minute)
		s.pass(30 * time.Minute)
		s.succeeded(ids)
	})
}

func TestAnOldRunnerIsReplacedOnceFree(t *testing.T) {
	inScene(t, fake.Config{Style: fake.StopFirst}, func(s *scene) {
		pool := s.pool("linux")
		pool.Min, pool.Max, pool.Reusable, pool.MaxAge = 1, 1, true, time.Hour
		s.run(pool)
		first, ids := s.only(), s.queue("linux", 1, 90*time.Minute)
		s.pass(89 * time.Minute)
		assert.Equal(s, first, s.only())
		s.pass(2 * time.Minute)
		assert.NotEqual(s, first, s.only())
		s.succeeded(ids)
	})
}

func TestALostSignalIsRepeatedOnlyToAnIdleRunner(t *testing.T) {
	inScene(t, fake.Config{Style: fake.StopFirst}, func(s *scene) {
		pool := s.pool("linux")
		pool.Min, pool.Max, pool.Reusable = 1, 1, true
		s.run(pool)
		name := s.only()
		s.backend.Faults().Inject(fault.Stop, 1, fault.Fault{Drop: true})
		require.NoError(s, s.manager.DrainRunner(name))
		s.pass(time.Second)
		ids := s.queue("linux", 1, time.Hour)
		s.pass(59 * time.Minute)
		assert.Equal(s, 1, s.backend.Faults().Calls(fault.Stop))
		s.pass(2 * time.Minute)
		s.succeeded(ids)
		assert.NotEqual(s, name, s.only())
	})
}

func TestAStoppedRunnerIsKilledAtTheEndOfItsGrace(t *testing.T) {
	inScene(t, fake.Config{Style: fake.StopFirst}, func(s *scene) {
		pool := s.pool("linux")
		pool.Reusable, pool.StopGrace = true, 20*time.Minute
		s.run(pool)
		s.queue("linux", 1, time.Hour)
		require.NoError(s, s.manager.DrainRunner(s.only()))
		s.pass(19 * time.Minute)
		s.stop()
		s.run(pool) // The grace runs from the backend's mark.
		s.only()
		s.pass(2 * time.Minute)
		s.kills = 1
		assert.Empty(s, s.backend.Instances())
		assert.Equal(s, runner.CauseTimedOut, s.failure("linux").Cause)
	})
}

func TestAKeptFailureHoldsNoSlot(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		pool := s.pool("linux")
		pool.Max, pool.KeepFailed = 1, time.Hour
		s.run(pool)
		s.boots <- runnertest.Boot{Exit: &runner.Exit{Code: 9}}
		ids := s.queue("linux", 1, time.Second)
		s.pass(59 * time.Minute)
		s.succeeded(ids)
		assert.Equal(s, s.failure("linux").Runner, s.only())
		assert.Empty(s, s.provider.Left())
		s.pass(2 * time.Minute)
		assert.Empty(s, s.backend.Instances())
	})
}

func TestEachBoundJobGetsARunnerOfItsOwn(t *testing.T) {
	inScene(t, fake.Config{Style: fake.StopFirst}, func(s *scene) {
		pool := s.pool("linux")
		pool.Min, pool.Max = 2, 2 // Warm runners fill the pool, and cannot take the job.
		s.run(pool)
		ids := s.provider.Queue("linux", fake.Job{Bound: true, Duration: time.Minute, Metadata: map[string]string{"run": "7"}})
		s.pass(time.Second)
		instance, ok := s.backend.Instance(s.provider.Job(ids[0]).Runner)
		require.True(s, ok)
		assert.Equal(s, "7", instance.Labels.Metadata["run"])
		s.pass(2 * time.Minute)
		s.succeeded(ids)
		assert.Equal(s, runnertest.Tally{Created: 4, Live: 2, Peak: 2}, s.tally("linux"))
	})
}

func TestTheFinishHookIsRetriedWhileTheLogExists(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		var logs []string
		pool := s.pool("linux")
		pool.Finish = func(ctx context.Context, record runner.Record) error {
			log, err := record.Log(ctx, runner.LogOptions{})
			require.NoError(s, err)
			defer log.Close()
			text, err := io.ReadAll(log)
			require.NoError(s, err)
			logs = append(logs, string(text))
			return errors.New("the archive is down")
		}
		s.run(pool)
		s.provider.Queue("linux", fake.Job{Duration: time.Second, Output: "hello"})
		s.pass(time.Minute)
		assert.Len(s, s.backend.Instances(), 1)
		s.pass(6 * time.Minute)
		require.Greater(s, len(logs), 3)
		assert.Contains(s, logs[len(logs)-1], "hello")
		assert.Empty(s, s.backend.Instances())
		assert.Equal(s, runner.CauseHookFailed, s.failure("linux").Cause)
		assert.Contains(s, s.failure("linux").Message, "the archive is down")
	})
}

func TestAHungPrepareHookFailsOnlyItsStart(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		var calls atomic.Int32
		pool := s.pool("linux")
		pool.Prepare = func(ctx context.Context, _ runner.Spec) (runner.Template, error) {
			if calls.Add(1) == 1 {
				<-ctx.Done()
			}
			return runner.Template{}, ctx.Err()
		}
		s.run(pool)
		ids := s.queue("linux", 1, time.Second)
		s.pass(40 * time.Second)
		s.succeeded(ids)
		assert.Equal(s, runner.CauseTimedOut, s.failure("linux").Cause)
		assert.Contains(s, s.failure("linux").Message, "prepare the runner")
	})
}

func TestDrainLetsJobsFinishAndStopsTheManager(t *testing.T) {
	inEachStyle(t, fake.Config{}, func(s *scene) {
		pool := s.pool("linux")
		pool.Min = 3
		s.run(pool)
		ids := s.queue("linux", 1, time.Hour)
		ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
		defer cancel()
		err := s.manager.Drain(ctx)
		require.ErrorIs(s, err, context.DeadlineExceeded)
		assert.ErrorContains(s, err, s.only()+" is finishing its job")
		assert.ErrorIs(s, s.manager.AddPool(s.pool("late")), runner.ErrStopped)

		require.NoError(s, s.manager.Drain(s.Context()))
		s.succeeded(ids)
		assert.Equal(s, runner.ModeStopped, s.manager.Status().Mode)
		assert.ErrorIs(s, s.manager.Run(s.Context()), runner.ErrInvalid)
	})
}

func TestAbortKillsJobsAndLeavesNothing(t *testing.T) {
	inEachStyle(t, fake.Config{}, func(s *scene) {
		pool := s.pool("linux")
		pool.Min = 3
		s.run(pool)
		s.backend.Faults().Inject(fault.Start, 1, fault.Fault{Hang: true, After: true})
		s.queue("linux", 4, time.Hour)
		began := time.Now()
		require.NoError(s, s.manager.Abort(s.Context()))
		s.kills = 4
		assert.Less(s, time.Since(began), 10*time.Second)
		assert.Equal(s, runner.CauseAborted, s.failure("linux").Cause)
	})
}

func TestDrainAfterRunWasCancelledIsRefused(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		s.run(s.pool("linux"))
		s.stop()
		assert.ErrorIs(s, s.manager.Drain(s.Context()), runner.ErrStopped)
		s.run(s.pool("linux"))
	})
}

func TestAStuckSubscriberLosesEventsAndLearnsHowMany(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		pool := s.pool("linux")
		pool.Max = 100
		s.run(pool)
		events, cancel := s.manager.Subscribe(runner.EventJobEnded)
		defer cancel()
		ids := s.queue("linux", cap(events)+10, time.Second)
		s.pass(time.Hour)
		s.succeeded(ids)
		assert.Len(s, received(events), cap(events))
		s.queue("linux", 1, 0)
		s.pass(time.Second)
		assert.Equal(s, 10, (<-events).Dropped)
	})
}

func TestADrainingRunnerThatIsAbortedIsNotShownBusyAgain(t *testing.T) {
	inEachStyle(t, fake.Config{}, func(s *scene) {
		s.run(s.pool("linux"))
		s.queue("linux", 1, time.Hour)
		events, unsubscribe := s.manager.Subscribe(runner.EventRunnerChanged)
		name := s.only()
		require.NoError(s, s.manager.DrainRunner(name))
		s.pass(time.Second)
		require.NoError(s, s.manager.AbortRunner(name))
		s.pass(time.Minute)
		s.kills = 1
		unsubscribe()
		var states []runner.State
		for event := range events {
			if event.Runner == name {
				states = append(states, event.State)
			}
		}
		assert.Equal(s, []runner.State{runner.StateDraining, runner.StateFailed, runner.StateGone}, states)
	})
}

func TestARunnerWhoseSignalWasLostIsNotKilledBetweenJobs(t *testing.T) {
	inScene(t, fake.Config{Style: fake.StopFirst}, func(s *scene) {
		pool := s.pool("linux")
		pool.Max, pool.Reusable, pool.StopGrace = 1, true, 10*time.Minute
		s.run(pool)
		ids := s.queue("linux", 15, time.Minute)
		s.backend.Faults().Inject(fault.Stop, 1, fault.Fault{Drop: true})
		s.backend.Faults().Inject(fault.Remove, 1, fault.Fault{Delay: 20 * time.Second})
		require.NoError(s, s.manager.DrainRunner(s.only()))
		s.pass(15*time.Minute + 10*time.Second)
		ids = append(ids, s.queue("linux", 1, time.Minute)...)
		s.pass(5 * time.Minute)
		s.succeeded(ids)
		assert.Empty(s, s.status("linux").Failures)
	})
}
