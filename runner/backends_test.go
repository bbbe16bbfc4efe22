package runner_test

import (
	"context"
	"errors"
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

// spot is a pool's first backend, whose link a test can cut. The scene's own is the second.
type spot struct {
	*runnertest.Backend
	cut  atomic.Pointer[fault.Fault]
	full atomic.Bool
}

func (s *scene) withSpot() (runner.Pool, *spot) {
	first := new(spot)
	first.Backend = runnertest.NewBackend(runnertest.BackendConfig{
		Location: "spot", Programs: []runnertest.Program{s.provider},
		Boot: func(runner.Spec) (boot runnertest.Boot) {
			if first.full.Load() {
				boot = runnertest.Boot{Stuck: true, Problem: &runner.Diagnosis{Cause: runner.CauseUnschedulable, Message: "no node fits"}}
			}
			return boot
		},
	})
	first.Faults().SetHook(func(_ context.Context, call fault.Call) fault.Fault {
		switch cut := first.cut.Load(); {
		case cut == nil:
			return fault.Fault{}
		case call.Op == fault.News:
			return fault.Fault{Drop: true}
		default:
			return *cut
		}
	})
	s.Cleanup(func() { assert.Empty(s, first.Instances()) })
	pool := s.pool("linux")
	pool.Backend, pool.Backends = nil, []runner.PoolBackend{{Name: "spot", Backend: first}, {Name: "steady", Backend: s.backend}}
	return pool, first
}

// waitOf queues a long job, and returns how long it waited and where it runs.
func (s *scene) waitOf() (time.Duration, runner.RunnerStatus) {
	s.Helper()
	id := s.queue("linux", 1, 30*time.Minute)[0]
	s.pass(20 * time.Second)
	job := s.provider.Job(id)
	for _, r := range s.status("linux").Runners {
		if r.Name == job.Runner {
			return job.StartedAt.Sub(job.QueuedAt), r
		}
	}
	require.Fail(s, "the job has no runner", "%+v", s.status("linux"))
	return 0, runner.RunnerStatus{}
}

var outages = map[string]fault.Fault{"hangs": {Hang: true}, "refuses": {Err: errors.New("connection refused")}}

func TestRunnersLeaveABackendThatIsDownAndReturnToIt(t *testing.T) {
	for name, outage := range outages {
		t.Run(name, func(t *testing.T) {
			inEachStyle(t, fake.Config{}, func(s *scene) {
				pool, first := s.withSpot()
				s.run(pool)
				_, before := s.waitOf()
				assert.Equal(s, "spot", before.Backend)

				first.cut.Store(&outage)
				wait, r := s.waitOf()
				assert.Less(s, wait, 15*time.Second)
				assert.Equal(s, "steady", r.Backend)
				wait, r = s.waitOf()
				assert.Zero(s, wait)
				assert.Equal(s, "backend spot cannot be reached", r.Placement)
				status := s.status("linux")
				assert.Equal(s, runner.HealthDegraded, status.Health)
				assert.Contains(s, status.Reason, "new runners go to backend steady")
				assert.NotNil(s, status.Backends[0].Problem)

				first.cut.Store(nil)
				s.pass(5 * time.Minute)
				_, r = s.waitOf()
				assert.Equal(s, "spot", r.Backend)
				assert.Equal(s, runner.HealthOK, s.status("linux").Health)
			})
		})
	}
}

func TestRunnersOnABackendThatIsDownFromTheStartCountTowardMax(t *testing.T) {
	for name, outage := range outages {
		t.Run(name, func(t *testing.T) {
			inEachStyle(t, fake.Config{}, func(s *scene) {
				pool, first := s.withSpot()
				pool.Max = 3
				s.run(pool)
				ids := s.queue("linux", 2, 10*time.Minute)
				s.stop()
				first.cut.Store(&outage)
				ids = append(ids, s.queue("linux", 3, time.Hour)...)
				s.run(pool)
				s.pass(2 * time.Second)
				assert.Equal(s, 1, s.tally("linux").Live)
				s.pass(11 * time.Minute)
				assert.Equal(s, 3, s.tally("linux").Live, "the jobs there have ended, and their slots are free")
				first.cut.Store(nil)
				s.pass(time.Hour)
				s.succeeded(ids)
				assert.Empty(s, s.status("linux").Failures)
			})
		})
	}
}

func TestAJobWaitsForNoProbeOfABackendThatCannotPlaceRunners(t *testing.T) {
	inEachStyle(t, fake.Config{}, func(s *scene) {
		pool, first := s.withSpot()
		pool.Max, pool.FallbackAfter = 20, 5*time.Second
		first.full.Store(true)
		s.run(pool)
		wait, _ := s.waitOf()
		assert.Equal(s, 5*time.Second, wait)
		for range 10 {
			wait, r := s.waitOf()
			assert.Zero(s, wait)
			assert.Equal(s, "backend spot fails to start runners", r.Placement)
		}
		assert.Equal(s, 1, first.Tally(sceneOwner("linux")).Peak)
		assert.Equal(s, runner.CauseUnschedulable, s.status("linux").Backends[0].Problem.Cause)

		first.full.Store(false)
		s.pass(3 * time.Minute)
		_, r := s.waitOf()
		assert.Equal(s, "spot", r.Backend)
	})
}

func TestAFullOrRefusingBackendCostsNoWait(t *testing.T) {
	inEachStyle(t, fake.Config{}, func(s *scene) {
		pool, first := s.withSpot()
		pool.Backends[0].Max, pool.Backends[1].Runner.Image = 2, "steady-image"
		s.run(pool)
		s.queue("linux", 2, time.Minute)
		wait, r := s.waitOf()
		assert.Zero(s, wait)
		assert.Equal(s, "backend spot is full", r.Placement)
		assert.Equal(s, "steady-image", s.backend.Instances()[0].Facts.Image)
		assert.Equal(s, runner.HealthOK, s.status("linux").Health)

		s.pass(time.Minute)
		first.Faults().Inject(fault.Start, 1, fault.Fault{Err: runner.ErrNoCapacity})
		wait, r = s.waitOf()
		assert.Zero(s, wait)
		assert.Equal(s, "steady", r.Backend)
	})
}

func TestABackendThatIsTakenOutOfTheListIsDrained(t *testing.T) {
	inEachStyle(t, fake.Config{}, func(s *scene) {
		pool, first := s.withSpot()
		pool.Min = 2
		s.run(pool)
		ids := s.queue("linux", 1, 10*time.Minute)
		pool.Backends = pool.Backends[1:]
		require.NoError(s, s.manager.UpdatePool(pool))
		s.pass(time.Minute)
		assert.Len(s, first.Instances(), 1)
		assert.Contains(s, s.status("linux").Backends[1].Reason, "drained")
		s.pass(10 * time.Minute)
		s.succeeded(ids)
		assert.Empty(s, first.Instances())
		assert.Len(s, s.status("linux").Backends, 1)
	})
}

// slowToList answers a list after any other backend has.
type slowToList struct{ runner.Backend }

func (b slowToList) List(ctx context.Context, owner runner.Owner) ([]runner.Instance, error) {
	time.Sleep(100 * time.Millisecond)
	return b.Backend.List(ctx, owner)
}

func TestRunnersStayWhenASingleBackendBecomesTheFirstOfAList(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		pool := s.pool("linux")
		pool.Min = 1
		s.run(pool)
		name := s.only()
		// Both are at one location, as two node selectors in one namespace are.
		pool.Backend, pool.Backends = nil, []runner.PoolBackend{{Name: "a", Backend: slowToList{s.backend}, Max: 1}, {Name: "b", Backend: s.backend}}
		require.NoError(s, s.manager.UpdatePool(pool))
		s.pass(time.Minute)
		assert.Equal(s, name, s.only())
		assert.Equal(s, 1, s.status("linux").Backends[0].Runners)
		s.queue("linux", 2, time.Hour)
		s.stop()
		s.run(pool)
		backends := s.status("linux").Backends
		require.Len(s, backends, 2)
		assert.Equal(s, 1, backends[0].Runners)
		assert.Equal(s, 1, backends[1].Runners)
	})
}

func TestAPoolRollsBackWhileItsNewSettingsCannotStart(t *testing.T) {
	for _, restart := range []bool{false, true} {
		inEachStyle(t, fake.Config{}, func(s *scene) {
			var pushed atomic.Bool
			s.backend = runnertest.NewBackend(runnertest.BackendConfig{
				Programs: []runnertest.Program{s.provider},
				Boot: func(spec runner.Spec) (boot runnertest.Boot) {
					if spec.Image == "new" && !pushed.Load() {
						boot.Problem = &runner.Diagnosis{Cause: runner.CauseImagePull, Message: "no such image"}
					}
					return boot
				},
			})
			image := func(r runner.RunnerStatus) string {
				instance, _ := s.backend.Instance(r.Name)
				return instance.Facts.Image
			}
			good := s.pool("linux")
			good.Rollback, good.Runner.Image = true, "old"
			s.run(good)
			s.waitOf()
			assert.True(s, s.status("linux").Proven)

			pool := good
			if pool.Runner.Image = "new"; restart {
				s.stop()
				pool.LastGood = &good
				s.run(pool)
			} else {
				require.NoError(s, s.manager.UpdatePool(pool))
			}
			for range 3 {
				wait, r := s.waitOf()
				assert.Zero(s, wait)
				assert.Equal(s, "old", image(r))
			}
			status := s.status("linux")
			assert.True(s, status.RolledBack)
			assert.False(s, status.Proven)
			assert.Equal(s, runner.HealthDegraded, status.Health)
			assert.Contains(s, status.Reason, "no such image; new runners get the last good settings")

			pushed.Store(true)
			s.pass(3 * time.Minute)
			_, r := s.waitOf()
			assert.Equal(s, "new", image(r))
			assert.False(s, s.status("linux").RolledBack)
		})
	}
}

func TestAListOfBackendsIsCheckedByField(t *testing.T) {
	backend := runnertest.NewBackend(runnertest.BackendConfig{})
	_, err := runner.NewManager(runner.Config{Name: "acme", Pools: []runner.Pool{{
		Name: "linux", Provider: fake.New(fake.Config{}), Max: 1, Backend: backend,
		Backends: []runner.PoolBackend{{Name: "a", Backend: backend, Max: -1}, {Name: "a"}, {Backend: backend}},
	}}})
	for _, field := range []string{"Backends:", "Backends[0].Max", "Backends[1].Name", "Backends[1].Backend", "Backends[2].Name"} {
		assert.ErrorContains(t, err, "Pools[0]."+field)
	}
}
