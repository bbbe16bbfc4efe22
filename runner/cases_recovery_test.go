package runner_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/fake"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
)

func TestRestartedManagerAdoptsRunnersAndStopsNone(t *testing.T) {
	inEachStyle(t, fake.Config{}, func(s *scene) {
		jobs := s.queue("linux", 3, time.Hour)
		s.run(s.pool("linux"))
		s.stop()
		s.pass(10 * time.Minute)
		s.run(s.pool("linux"))
		s.pass(10 * time.Minute)
		assert.Equal(s, 3, s.status("linux").Count(runner.StateBusy))
		assert.Zero(s, s.backend.Faults().Calls(fault.Stop))
		s.pass(time.Hour)
		s.succeeded(jobs)
		assert.Equal(s, runnertest.Tally{Created: 3, Peak: 3}, s.tally("linux"))
	})
}

func TestStoppedRunnerGetsOneSignalAndItsFullGraceAcrossARestart(t *testing.T) {
	inScene(t, fake.Config{Style: fake.StopFirst}, func(s *scene) {
		pool := s.pool("linux")
		pool.StopGrace, pool.Reusable = time.Hour, true // A busy one-job runner needs no signal.
		jobs := s.queue("linux", 1, 2*time.Hour)
		s.run(pool)
		name := s.only()
		require.NoError(s, s.manager.DrainRunner(name))
		s.pass(30 * time.Minute)
		s.stop()
		s.run(pool)
		s.pass(29 * time.Minute)
		instance, _ := s.backend.Instance(name)
		assert.Equal(s, runner.PhaseRunning, instance.Phase)
		assert.Equal(s, 1, instance.Signals)

		s.pass(5 * time.Minute)
		assert.Equal(s, fault.ByRemove, s.provider.Job(jobs[0]).KilledBy)
		assert.Equal(s, runner.CauseTimedOut, s.failure("linux").Cause)
		s.kills = 1
	})
}

func TestVanishedRunnerIsReplacedUnderANewName(t *testing.T) {
	inEachStyle(t, fake.Config{OfflineDelay: 10 * time.Minute}, func(s *scene) {
		pool := s.pool("linux")
		pool.Min, pool.Max = 1, 1
		s.run(pool)
		lost := s.only()
		s.backend.Vanish(lost)
		s.pass(5 * time.Minute)
		successor := s.only()
		assert.NotEqual(s, lost, successor)
		assert.Equal(s, runner.CauseVanished, s.failure("linux").Cause)
		s.pass(20 * time.Minute)
		assert.Equal(s, []runner.Ref{{Owner: sceneOwner("linux"), Name: successor}}, s.provider.Left())
	})
}

func TestRunningIsNotReadyAndExitZeroIsNoJob(t *testing.T) {
	inEachStyle(t, fake.Config{}, func(s *scene) {
		s.boots <- runnertest.Boot{Exit: &runner.Exit{Code: 0}}
		s.provider.Faults().Inject(fault.Connect, 0, fault.Fault{Hang: true})
		s.queue("linux", 1, time.Minute)
		s.run(s.pool("linux"))
		s.pass(2 * time.Minute)
		status := s.status("linux")
		assert.Equal(s, 1, status.Waiting)
		assert.Equal(s, 1, status.Count(runner.StateStarting))
		assert.Equal(s, 2, s.tally("linux").Created)
		assert.Empty(s, s.jobEvents)
	})
}

func TestStartThatWorksButFailsLeavesOneInstance(t *testing.T) {
	inEachStyle(t, fake.Config{}, func(s *scene) {
		s.backend.Faults().Inject(fault.Start, 1, fault.Fault{After: true, Delay: 30 * time.Second, Err: errors.New("503 Service Unavailable")})
		jobs := s.queue("linux", 1, time.Hour)
		s.run(s.pool("linux"))
		s.pass(20 * time.Minute)
		assert.Equal(s, s.provider.Job(jobs[0]).Runner, s.only())
		assert.Equal(s, 1, s.tally("linux").Peak)
		s.pass(time.Hour)
		s.succeeded(jobs)
	})
}

func TestNoRegistrationLeaksAndNoForeignOneIsTouched(t *testing.T) {
	inEachStyle(t, fake.Config{}, func(s *scene) {
		register := func(owner runner.Owner) runner.Ref {
			ref := runner.Ref{Owner: owner, Name: owner.NewName()}
			_, err := s.provider.Register(s.Context(), runner.RegisterRequest{Ref: ref})
			require.NoError(s, err)
			return ref
		}
		register(sceneOwner("linux")) // An earlier Manager died after this call.
		s.foreign = []runner.Ref{register(sceneOwner("linux-arm")), register(runner.Owner{Manager: "other", Pool: "linux"})}
		s.provider.Faults().Inject(fault.Register, 1, fault.Fault{After: true, Err: runner.ErrTemporary})
		s.provider.Faults().Inject(fault.Retire, 5, fault.Fault{Err: runner.ErrTemporary})
		pool := s.pool("linux")
		pool.Min = 2
		s.run(pool)
		s.pass(time.Hour)
		assert.Len(s, s.provider.Left(), len(s.foreign)+2)
		s.provider.Faults().Inject(fault.Retire, 3, fault.Fault{After: true, Err: runner.ErrTemporary})
	})
}

func TestProviderCallsDoNotGrowWithIdleRunners(t *testing.T) {
	inEachStyle(t, fake.Config{}, func(s *scene) {
		pool := s.pool("linux")
		pool.Min, pool.Max = 20, 20
		s.run(pool)
		s.pass(time.Minute)
		before := s.providerCalls()
		s.pass(time.Hour)
		looks := int(time.Hour / sceneLookInterval)
		assert.LessOrEqual(s, s.providerCalls()-before, 3*looks, "a look is one Demand and one List")
		assert.Equal(s, 20, s.provider.Faults().Calls(fault.Register))
	})
}

func TestRateLimitIsWaitedOutAndRemovesNothing(t *testing.T) {
	inEachStyle(t, fake.Config{}, func(s *scene) {
		pool := s.pool("linux")
		pool.Min = 2
		s.run(pool)
		reset := time.Now().Add(time.Hour)
		s.provider.Faults().SetHook(func(_ context.Context, call fault.Call) fault.Fault {
			if call.Op == fault.News || !time.Now().Before(reset) {
				return fault.Fault{}
			}
			return fault.Fault{Err: &runner.Error{Kind: runner.ErrRateLimited, RetryAt: reset}}
		})
		s.pass(2 * sceneLookInterval)
		before := s.providerCalls()
		jobs := s.queue("linux", 3, time.Hour)
		s.pass(50 * time.Minute)
		assert.Equal(s, before, s.providerCalls())
		assert.Equal(s, 2, s.tally("linux").Live)
		status := s.status("linux")
		require.NotNil(s, status.Problem)
		assert.Equal(s, runner.CauseRateLimited, status.Problem.Cause)
		assert.WithinDuration(s, reset, status.RetryAt, time.Minute)

		s.pass(90 * time.Minute)
		s.succeeded(jobs)
		assert.Nil(s, s.status("linux").Problem)
	})
}

func TestHungCallsEndAndHoldUpNoOtherPool(t *testing.T) {
	inEachStyle(t, fake.Config{}, func(s *scene) {
		lost := s.queue("rebooted", 1, 24*time.Hour)
		s.run(s.pool("rebooted"), s.pool("other"))
		back := time.Now().Add(20 * time.Minute)
		s.backend.Faults().SetHook(func(ctx context.Context, call fault.Call) fault.Fault {
			_, bounded := ctx.Deadline()
			assert.True(s, bounded || call.Op == fault.Watch || call.Op == fault.News, "%s has no deadline", call.Op)
			return fault.Fault{Hang: call.Owner.Pool == "rebooted" && time.Now().Before(back)}
		})
		name := s.only()
		s.backend.Vanish(name)
		s.pass(time.Minute)
		others := s.queue("other", 3, time.Minute)
		s.pass(2 * time.Minute)
		s.succeeded(others)
		assert.NotEqual(s, runner.HealthOK, s.status("rebooted").Health)

		s.pass(time.Hour)
		failure := s.failure("rebooted")
		assert.Equal(s, name, failure.Runner)
		assert.Equal(s, lost[0], failure.Job.ID)
		assert.Empty(s, s.status("rebooted").Runners)
	})
}

func TestPoolThatIsResumedDuringItsLastSweepLosesNoJob(t *testing.T) {
	inScene(t, fake.Config{Style: fake.StopFirst, SharedCredential: true}, func(s *scene) {
		s.run(s.pool("linux"))
		s.provider.Faults().Inject(fault.Sweep, 1, fault.Fault{Delay: 20 * time.Second})
		ctx, cancel := context.WithTimeout(s.Context(), time.Second)
		defer cancel()
		require.Error(s, s.manager.DrainPool(ctx, "linux"))

		require.NoError(s, s.manager.ResumePool("linux"))
		jobs := s.queue("linux", 1, time.Minute)
		s.pass(5 * time.Minute)
		s.succeeded(jobs)
	})
}

// overListing is a provider whose list also holds what another owner has.
type overListing struct {
	runner.Provider
	other runner.Owner
}

func (p overListing) List(ctx context.Context, owner runner.Owner) ([]runner.Registration, error) {
	own, err := p.Provider.List(ctx, owner)
	foreign, otherErr := p.Provider.List(ctx, p.other)
	return append(own, foreign...), errors.Join(err, otherErr)
}

func TestAForeignNameInAListIsLeftAlone(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		other := sceneOwner("linux-arm")
		s.foreign = []runner.Ref{{Owner: other, Name: other.NewName()}}
		_, err := s.provider.Register(s.Context(), runner.RegisterRequest{Ref: s.foreign[0]})
		require.NoError(s, err)
		pool := s.pool("linux")
		pool.Provider = overListing{s.provider, other}
		s.run(pool)
		s.pass(10 * time.Minute)
		assert.Zero(s, s.provider.Faults().Calls(fault.Retire))
	})
}

func TestARunnerThatOnlyAStaleListStillShowsHasNotVanished(t *testing.T) {
	inScene(t, fake.Config{NoJudge: true}, func(s *scene) {
		s.queue("linux", 1, time.Minute)
		s.run(s.pool("linux"))
		s.pass(time.Minute)
		s.stop()
		s.backend.Faults().Inject(fault.List, 1, fault.Fault{Stale: 5 * time.Second})
		s.run(s.pool("linux"))
		s.pass(5 * time.Minute)
		assert.Empty(s, s.status("linux").Failures)
	})
}

func TestRetiredRunnerThatIsLostHoldsNoSlotWhileItsRemovalFails(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		pool := s.pool("linux")
		pool.Min, pool.Max = 1, 1
		s.run(pool)
		name := s.only()
		mend := s.backend.Faults().Inject(fault.Remove, 0, fault.Fault{Err: runner.ErrTemporary})
		defer mend()
		require.NoError(s, s.manager.DrainRunner(name))
		s.pass(time.Second)
		s.backend.Vanish(name)

		jobs := s.queue("linux", 1, time.Second)
		s.pass(5 * time.Minute)
		s.succeeded(jobs)
	})
}
