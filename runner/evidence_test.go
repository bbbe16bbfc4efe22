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

// beginDrain does not wait for the pool.
func (s *scene) beginDrain(pool string) {
	ctx, cancel := context.WithTimeout(s.Context(), time.Second)
	defer cancel()
	_ = s.manager.DrainPool(ctx, pool)
}

func TestAJobThatItsServiceDeniesIsSparedAndTheDoubtIsNamed(t *testing.T) {
	for _, restart := range []bool{false, true} {
		inScene(t, fake.Config{ParseOutput: restart}, func(s *scene) {
			s.run(s.pool("linux"))
			ids := s.queue("linux", 1, time.Hour)
			s.provider.SetLies(fake.Lies{BusyAsIdle: true, DeleteBusy: true, NoneRunning: true})
			if restart {
				s.stop()
				s.run(s.pool("linux"))
			}
			s.pass(10 * time.Minute)
			s.beginDrain("linux")
			s.pass(10 * time.Minute)

			status := s.status("linux")
			assert.Equal(s, runner.HealthDegraded, status.Health)
			assert.Contains(s, status.Reason, s.only()+" may have a job")
			assert.Contains(s, status.Hint, "runnerd abort "+s.only())
			s.pass(time.Hour)
			s.succeeded(ids)
			assert.Equal(s, runner.HealthOK, s.status("linux").Health)
		})
	}
}

func TestDrainingAgentsOutliveAnEmptyListAfterARestart(t *testing.T) {
	inScene(t, fake.Config{Style: fake.StopFirst}, func(s *scene) {
		pool := s.pool("linux")
		pool.Reusable = true
		s.run(pool)
		ids := s.queue("linux", 3, time.Hour)
		s.beginDrain("linux")
		s.pass(time.Minute)
		s.stop()
		s.provider.SetLies(fake.Lies{Omit: true, NoneRunning: true})
		s.run(pool)
		s.pass(10 * time.Minute)
		s.provider.SetLies(fake.Lies{})
		s.pass(time.Hour)
		s.succeeded(ids)
	})
}

func TestABoundJobThatOnlyTheDemandListsGetsNoSecondSignal(t *testing.T) {
	for _, reusable := range []bool{false, true} {
		inScene(t, fake.Config{Style: fake.StopFirst}, func(s *scene) {
			pool := s.pool("linux")
			pool.Reusable = reusable
			s.run(pool)
			ids := s.provider.Queue("linux", fake.Job{Duration: 30 * time.Minute, Bound: true})
			s.pass(time.Minute)
			s.stop()
			s.provider.SetLies(fake.Lies{BusyAsIdle: true})
			s.run(pool)
			s.beginDrain("linux")
			s.pass(time.Hour)
			s.succeeded(ids)
		})
	}
}

func TestABoundJobOnAnAgentThatNoListEverShowedIsSpared(t *testing.T) {
	inScene(t, fake.Config{Style: fake.StopFirst, NoWatcher: true}, func(s *scene) {
		s.provider.SetLies(fake.Lies{Omit: true})
		ids := s.provider.Queue("linux", fake.Job{Duration: 30 * time.Minute, Bound: true})
		s.run(s.pool("linux"))
		s.pass(time.Hour)
		s.succeeded(ids)
		s.provider.SetLies(fake.Lies{})
		s.pass(time.Minute)
	})
}

func TestASlowLookupDoesNotTakeBackThatARunnerOnASilentNodeHasConnected(t *testing.T) {
	for name, connect := range map[string]time.Duration{"a list has shown it": 20 * time.Second, "none has yet": 61 * time.Second} {
		t.Run(name, func(t *testing.T) {
			inScene(t, fake.Config{ConnectDelay: connect, NoWatcher: true}, func(s *scene) {
				ids := s.queue("linux", 1, 10*time.Minute)
				s.run(s.pool("linux"))
				s.pass(4 * time.Second)
				s.provider.Faults().Inject(fault.Register, 1000, fault.Fault{Err: errors.New("no other runner takes the job")})
				slowFrom := time.Now().Add(connect - 40*time.Second)
				s.provider.Faults().SetHook(func(_ context.Context, call fault.Call) (f fault.Fault) {
					if call.Op == fault.Lookup && time.Now().After(slowFrom) && s.provider.Job(ids[0]).Runner == "" {
						f = fault.Fault{Delay: 40 * time.Second, After: true}
					}
					return f
				})
				s.backend.Silence(s.only())
				s.pass(20 * time.Minute)
				s.succeeded(ids)
			})
		})
	}
}

func TestAnAdoptedRunnerOnASilentNodeIsGivenTimeToConnect(t *testing.T) {
	inScene(t, fake.Config{ConnectDelay: 20 * time.Second}, func(s *scene) {
		ids := s.queue("linux", 1, 10*time.Minute)
		s.run(s.pool("linux"))
		s.pass(4 * time.Second)
		s.stop()
		name := s.only()
		s.backend.Silence(name)
		s.provider.Faults().Inject(fault.Register, 1000, fault.Fault{Err: errors.New("no other runner takes the job")})
		s.run(s.pool("linux"))
		s.pass(20 * time.Minute)
		s.succeeded(ids)
		assert.Equal(s, name, s.provider.Job(ids[0]).Runner)
	})
}

func TestARunnerOnASilentNodeThatReconnectsBeforeItsRemovalKeepsItsJob(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		pool := s.pool("linux")
		pool.Min, pool.Max = 1, 1
		s.run(pool)
		s.provider.SetLies(fake.Lies{Offline: true})
		s.backend.Faults().Inject(fault.Lookup, 1, fault.Fault{Delay: 8 * time.Second})
		s.backend.Silence(s.only())
		s.pass(2 * time.Second)
		s.provider.SetLies(fake.Lies{})
		ids := s.queue("linux", 1, 10*time.Minute)
		s.pass(20 * time.Minute)
		s.succeeded(ids)
	})
}

func TestAPoolThatMovedAcrossARestartLosesNoJobAndNamesWhatIsLeft(t *testing.T) {
	inEachStyle(t, fake.Config{Location: "new"}, func(s *scene) {
		old := fake.New(fake.Config{Style: s.style, Location: "old"})
		s.backend = runnertest.NewBackend(runnertest.BackendConfig{Programs: []runnertest.Program{old, s.provider}})
		pool := s.pool("linux")
		pool.Provider = old
		s.run(pool)
		id := old.Queue("linux", fake.Job{Duration: 30 * time.Minute})[0]
		s.pass(time.Minute)
		s.stop()

		s.run(s.pool("linux"))
		ids := s.queue("linux", 1, time.Minute)
		s.pass(5 * time.Minute)
		s.succeeded(ids)
		assert.Equal(s, runner.HealthDegraded, s.status("linux").Health)
		s.pass(25 * time.Minute)
		assert.Equal(s, runner.ResultSucceeded, old.Job(id).Result)
		require.NotNil(s, s.status("linux").Problem)
		assert.Equal(s, runner.CauseLeftBehind, s.status("linux").Problem.Cause)
		assert.Contains(s, s.status("linux").Reason, "fake old")
	})
}

func TestARunnerOnASilentNodeIsReplacedAndKeptUntilItsServiceLetsGo(t *testing.T) {
	inEachStyle(t, fake.Config{}, func(s *scene) {
		pool := s.pool("linux")
		pool.Max = 1
		s.run(pool)
		long := s.queue("linux", 1, time.Hour)
		name := s.only()
		s.backend.Silence(name)
		short := s.queue("linux", 1, time.Minute)
		s.pass(30 * time.Minute)
		s.succeeded(short)
		assert.Equal(s, name, s.only())
		assert.Equal(s, runner.CauseVanished, s.failure("linux").Cause)
		s.pass(32 * time.Minute)
		s.succeeded(long)
		assert.Empty(s, s.backend.Instances())
	})
}

func TestAJobsTimeLimitRunsOnTheManagersClock(t *testing.T) {
	inEachStyle(t, fake.Config{}, func(s *scene) {
		s.provider.SetLies(fake.Lies{Skew: -2 * time.Hour})
		pool := s.pool("linux")
		pool.JobTimeout = time.Hour
		s.run(pool)
		ids := s.queue("linux", 1, 50*time.Minute)
		s.pass(time.Hour)
		s.succeeded(ids)
	})
}

func TestAJobOverItsTimeLimitGetsASignalBeforeTheKill(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		pool := s.pool("linux")
		pool.JobTimeout = time.Minute
		s.run(pool)
		id := s.queue("linux", 1, time.Hour)[0]
		s.pass(2 * time.Minute)
		s.kills = 1
		assert.Equal(s, fault.BySignal, s.provider.Job(id).KilledBy)
		assert.Equal(s, runner.CauseTimedOut, s.failure("linux").Cause)
	})
}

func TestABusyRunnerThatVanishedWithNoManagerIsReportedOnce(t *testing.T) {
	inEachStyle(t, fake.Config{OfflineDelay: 90 * time.Second}, func(s *scene) {
		records := make(chan runner.Record, 10)
		pool := s.pool("linux")
		pool.Finish = func(_ context.Context, record runner.Record) error {
			records <- record
			return nil
		}
		s.run(pool)
		s.queue("linux", 1, time.Hour)
		s.stop()
		s.backend.Vanish(s.only())
		s.run(pool)
		s.pass(10 * time.Minute)

		require.Len(s, records, 1)
		assert.Equal(s, runner.CauseVanished, (<-records).Diagnosis.Cause)
		assert.Len(s, s.status("linux").Failures, 1)
		events := received(s.jobEvents)
		require.Len(s, events, 2)
		assert.Equal(s, runner.ResultFailed, events[1].Result)
	})
}

func TestALookupThatFailsDoesNotBearOutAStaleList(t *testing.T) {
	inEachStyle(t, fake.Config{NoJudge: true}, func(s *scene) {
		s.run(s.pool("linux"))
		ids := s.queue("linux", 1, time.Minute)
		s.pass(70 * time.Second)
		s.succeeded(ids)
		s.stop()
		staleUntil := time.Now().Add(time.Second)
		s.provider.Faults().SetHook(func(_ context.Context, call fault.Call) fault.Fault {
			switch lagging := time.Now().Before(staleUntil); {
			case lagging && call.Op == fault.List:
				return fault.Fault{Stale: 30 * time.Second}
			case lagging && call.Op == fault.Lookup:
				return fault.Fault{Err: errors.New("no answer")}
			default:
				return fault.Fault{}
			}
		})
		s.run(s.pool("linux"))
		s.pass(5 * time.Minute)
		assert.Empty(s, s.status("linux").Failures)
		assert.Empty(s, s.jobEvents)
	})
}

func TestAJobThatOnlyAStaleListShowsOnARemnantHasNotFailed(t *testing.T) {
	inScene(t, fake.Config{Style: fake.StopFirst, NoJudge: true}, func(s *scene) {
		mend := s.provider.Faults().Inject(fault.Retire, 1000, fault.Fault{Err: errors.New("no answer")})
		s.run(s.pool("linux"))
		ids := s.queue("linux", 1, time.Minute)
		s.pass(70 * time.Second)
		s.succeeded(ids)
		s.stop()
		require.Empty(s, s.backend.Instances())
		require.Len(s, s.provider.Left(), 1)

		mend()
		s.provider.Faults().Inject(fault.List, 1, fault.Fault{Stale: 30 * time.Second})
		s.run(s.pool("linux"))
		s.pass(5 * time.Minute)
		assert.Empty(s, s.status("linux").Failures)
		assert.Empty(s, s.jobEvents)
	})
}

// timeless is a provider that does not say when a job began.
type timeless struct{ runner.Provider }

func (p timeless) List(ctx context.Context, owner runner.Owner) ([]runner.Registration, error) {
	list, err := p.Provider.List(ctx, owner)
	for i := range list {
		list[i].Job.StartedAt = time.Time{}
	}
	return list, err
}

func TestAnAdoptedJobsUnknownStartStaysZero(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		pool := s.pool("linux")
		pool.Provider = timeless{s.provider}
		s.run(pool)
		s.queue("linux", 1, time.Hour)
		s.stop()
		s.run(pool)
		events := received(s.jobEvents)
		require.Len(s, events, 1)
		assert.Zero(s, events[0].Job.StartedAt)
	})
}
