package runner_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/fake"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
	"github.com/runnerkit/runnerkit/scaling"
)

func TestABoundJobThatCannotStartHoldsUpNoOther(t *testing.T) {
	inScene(t, fake.Config{BoundOnly: true}, func(s *scene) {
		pool := s.pool("linux")
		pool.Prepare = func(_ context.Context, spec runner.Spec) (runner.Template, error) {
			if spec.Labels.Metadata["role"] == "typo" {
				return runner.Template{}, errors.New("no such role")
			}
			return runner.Template{}, nil
		}
		s.run(pool)
		bad := fake.Job{Metadata: map[string]string{"role": "typo"}}
		s.provider.Queue("linux", bad, bad)
		s.pass(time.Minute)
		ids := s.queue("linux", 3, time.Minute)
		s.pass(15 * time.Minute)
		s.succeeded(ids)
	})
}

// jam has the named runner drained, and fails each removal of it until the returned function is called.
func (s *scene) jam(name string) (release func()) {
	var released atomic.Bool
	s.backend.Faults().SetHook(func(_ context.Context, call fault.Call) fault.Fault {
		return fault.Fault{Hang: call.Name == name && (call.Op == fault.Remove || call.Op == fault.Stop) && !released.Load()}
	})
	require.NoError(s, s.manager.DrainRunner(name))
	return func() { released.Store(true) }
}

func TestSparesGiveWayThoughAnotherRunnerCannotLeave(t *testing.T) {
	inEachStyle(t, fake.Config{}, func(s *scene) {
		warm := s.pool("warm")
		warm.Scaler = scaling.Spare(4)
		s.share(runner.Budget{Runners: 4}, warm, s.pool("cold"))
		defer s.jam(s.backend.Instances()[0].Name)()
		s.pass(time.Second)
		ids := s.queue("cold", 1, time.Minute)
		s.pass(5 * time.Minute)
		s.succeeded(ids)
		assert.Equal(s, 4, s.tally("warm").Live)
	})
}

func TestReusableRunnersYieldThoughAnotherCannotLeave(t *testing.T) {
	inScene(t, fake.Config{Style: fake.StopFirst}, func(s *scene) {
		hog := s.pool("hog")
		hog.Min, hog.Reusable = 4, true
		s.share(runner.Budget{Runners: 4}, hog, s.pool("other"))
		name := s.backend.Instances()[0].Name
		s.provider.Deregister(name)
		defer s.jam(name)()
		s.pass(time.Second)
		s.queue("hog", 500, time.Minute)
		ids := s.queue("other", 1, time.Minute)
		s.pass(10 * time.Minute)
		s.succeeded(ids)
	})
}

// neverExits plays a runner whose process outlives its work.
type neverExits struct{ runnertest.Program }

func (p neverExits) Launch(spec runner.Spec, output io.Writer, _ func(int)) (func(), func(fault.Killer)) {
	return p.Program.Launch(spec, output, func(int) {})
}

func TestARunnerThatHangsAfterItsJobGivesUpItsSlot(t *testing.T) {
	inEachStyle(t, fake.Config{LongestJob: 2 * time.Hour}, func(s *scene) {
		s.backend = runnertest.NewBackend(runnertest.BackendConfig{Programs: []runnertest.Program{neverExits{s.provider}}})
		pool := s.pool("linux")
		pool.Max = 1
		s.run(pool)
		ids := s.queue("linux", 2, time.Minute)
		s.pass(15 * time.Minute)
		s.succeeded(ids)
	})
}

func TestAFailedStepIsNoProblemOnceItIsNotNeeded(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		pool := s.pool("linux")
		pool.Min = 1
		s.run(pool)
		s.provider.Faults().Inject(fault.List, 1, fault.Fault{Omit: func(string) bool { return true }})
		var mended atomic.Bool
		s.provider.Faults().SetHook(func(_ context.Context, call fault.Call) (f fault.Fault) {
			if call.Op == fault.Lookup && !mended.Load() {
				f.Err = runner.ErrUnauthorized
			}
			return f
		})
		s.pass(sceneLookInterval + 15*time.Second)
		require.NotNil(s, s.status("linux").Problem)
		s.pass(sceneLookInterval) // The next list has the runner again.
		mended.Store(true)
		s.pass(10 * time.Minute)
		assert.Nil(s, s.status("linux").Problem)
	})
}

// flaky is a provider that for a while takes every runner for offline.
type flaky struct {
	runner.Provider
	offline atomic.Bool
}

func (p *flaky) blur(reg runner.Registration) runner.Registration {
	if p.offline.Load() {
		reg.Presence = runner.PresenceOffline
	}
	return reg
}

func (p *flaky) List(ctx context.Context, owner runner.Owner) ([]runner.Registration, error) {
	list, err := p.Provider.List(ctx, owner)
	list = slices.Clone(list)
	for i := range list {
		list[i] = p.blur(list[i])
	}
	return list, err
}

func (p *flaky) Lookup(ctx context.Context, r runner.Runner) (runner.Registration, error) {
	reg, err := p.Provider.Lookup(ctx, r)
	return p.blur(reg), err
}

func TestARunnerThatComesBackAndFinishesItsJobEndsWell(t *testing.T) {
	inEachStyle(t, fake.Config{}, func(s *scene) {
		provider, records := &flaky{Provider: s.provider}, make(chan runner.Record, 10)
		pool := s.pool("linux")
		pool.Provider, pool.Max = provider, 1
		pool.Finish = func(_ context.Context, record runner.Record) error {
			records <- record
			return nil
		}
		s.run(pool)
		ids := s.queue("linux", 1, time.Hour)
		provider.offline.Store(true)
		s.pass(4 * time.Minute)
		provider.offline.Store(false)
		s.pass(time.Hour)
		s.succeeded(ids)
		require.NotEmpty(s, records)
		for range len(records) {
			assert.Nil(s, (<-records).Diagnosis)
		}
	})
}
