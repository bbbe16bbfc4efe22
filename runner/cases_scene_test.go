package runner_test

import (
	"context"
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

const sceneLookInterval = 30 * time.Second

// scene is a Manager on the fakes, in virtual time. Each ends with a drain, after
// which no job may have been killed and nothing may be left.
type scene struct {
	*testing.T
	style    fake.Style
	provider *fake.Provider
	backend  *runnertest.Backend
	// boots holds how the next instances come up.
	boots chan runnertest.Boot
	// kills and foreign are the exceptions to the checks at the end.
	kills   int
	foreign []runner.Ref

	manager   *runner.Manager
	jobEvents <-chan runner.Event
	stop      func()
}

func inEachStyle(t *testing.T, config fake.Config, play func(*scene)) {
	for name, style := range map[string]fake.Style{"DeregisterFirst": fake.DeregisterFirst, "StopFirst": fake.StopFirst} {
		config.Style = style
		t.Run(name, func(t *testing.T) { inScene(t, config, play) })
	}
}

func inScene(t *testing.T, config fake.Config, play func(*scene)) {
	synctest.Test(t, func(t *testing.T) {
		s := &scene{T: t, style: config.Style, provider: fake.New(config), boots: make(chan runnertest.Boot, 1)}
		s.backend = runnertest.NewBackend(runnertest.BackendConfig{Programs: []runnertest.Program{s.provider}, Boot: s.nextBoot})
		play(s)

		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Hour)
		defer cancel()
		require.NoError(t, s.manager.Drain(ctx))
		assert.Len(t, s.provider.Killed(), s.kills)
		assert.ElementsMatch(t, s.foreign, s.provider.Left())
		assert.Empty(t, s.backend.Instances())
	})
}

func (s *scene) nextBoot(runner.Spec) (boot runnertest.Boot) {
	select {
	case boot = <-s.boots:
	default:
	}
	return boot
}

func sceneOwner(pool string) runner.Owner { return runner.Owner{Manager: "acme", Pool: pool} }

func (s *scene) pool(name string) runner.Pool {
	return runner.Pool{Name: name, Provider: s.provider, Backend: s.backend, Max: 10}
}

// run starts a Manager, and gives it a second.
func (s *scene) run(pools ...runner.Pool) {
	manager, err := runner.NewManager(runner.Config{Name: "acme", Pools: pools, LookInterval: sceneLookInterval})
	require.NoError(s, err)
	events, unsubscribe := manager.Subscribe(runner.EventJobStarted, runner.EventJobEnded)
	ctx, cancel := context.WithCancel(s.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		assert.NoError(s, manager.Run(ctx))
	}()
	s.manager, s.jobEvents = manager, events
	s.stop = func() {
		cancel()
		<-done
	}
	s.Cleanup(unsubscribe)
	s.Cleanup(s.stop)
	s.pass(time.Second)
}

func (s *scene) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (s *scene) queue(pool string, count int, each time.Duration) (ids []string) {
	jobs := make([]fake.Job, count)
	for i := range jobs {
		jobs[i].Duration = each
	}
	ids = s.provider.Queue(pool, jobs...)
	synctest.Wait()
	return ids
}

func (s *scene) succeeded(ids []string) {
	s.Helper()
	for _, id := range ids {
		assert.Equal(s, runner.ResultSucceeded, s.provider.Job(id).Result, "%+v", s.provider.Job(id))
	}
}

// only returns the name of the one instance that there must be.
func (s *scene) only() string {
	s.Helper()
	instances := s.backend.Instances()
	require.Len(s, instances, 1)
	return instances[0].Name
}

// failure returns the pool's latest failure, which there must be.
func (s *scene) failure(pool string) runner.Failure {
	s.Helper()
	failures := s.status(pool).Failures
	require.NotEmpty(s, failures)
	return failures[0]
}

func (s *scene) status(pool string) runner.PoolStatus { return s.manager.Status().Pool(pool) }

func (s *scene) tally(pool string) runnertest.Tally { return s.backend.Tally(sceneOwner(pool)) }

func (s *scene) providerCalls() (total int) {
	for _, op := range []fault.Op{fault.Demand, fault.List, fault.Lookup, fault.Register, fault.Retire, fault.Judge, fault.Sweep} {
		total += s.provider.Faults().Calls(op)
	}
	return total
}
