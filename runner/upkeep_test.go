package runner_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/fake"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
	"github.com/runnerkit/runnerkit/scaling"
)

func TestAPausedPoolKeepsItsRunnersThroughARotation(t *testing.T) {
	inScene(t, fake.Config{Style: fake.StopFirst, SharedCredential: true}, func(s *scene) {
		pool := s.pool("linux")
		pool.Min = 3
		s.run(pool)
		require.NoError(s, s.manager.PausePool("linux"))
		s.provider.Rotate()
		s.pass(time.Hour)
		assert.Equal(s, 3, s.tally("linux").Live)
	})
}

func TestARunnerWhoseCredentialIsNewerThanTheLastLookIsKept(t *testing.T) {
	inScene(t, fake.Config{Style: fake.StopFirst, SharedCredential: true, NoWatcher: true}, func(s *scene) {
		// Each start takes time, so that a loop of them ends.
		s.backend.Faults().Inject(fault.Start, 10000, fault.Fault{Delay: time.Second})
		pool := s.pool("linux")
		pool.Min = 1
		s.run(pool)
		s.pass(time.Second)
		s.provider.Rotate()
		require.NoError(s, s.manager.DrainRunner(s.only()))
		s.pass(time.Minute)
		assert.Equal(s, 2, s.tally("linux").Created)
	})
}

func TestARunnerWhoseRegistrationARotationOvertookIsReplaced(t *testing.T) {
	inScene(t, fake.Config{Style: fake.StopFirst, SharedCredential: true}, func(s *scene) {
		s.provider.Faults().Inject(fault.Register, 1, fault.Fault{Delay: 5 * time.Second, After: true})
		pool := s.pool("linux")
		pool.Min = 1
		s.run(pool)
		s.provider.Rotate()
		s.pass(10 * time.Second)
		assert.Equal(s, runnertest.Tally{Created: 2, Live: 1, Peak: 2}, s.tally("linux"))
	})
}

func TestSparesThatAgeTogetherAreNeverAllAway(t *testing.T) {
	for most, fewestIdle := range map[int]int{20: 10, 10: 8} {
		inEachStyle(t, fake.Config{ConnectDelay: time.Minute}, func(s *scene) {
			pool := s.pool("linux")
			pool.Min, pool.Max, pool.MaxAge = 10, most, time.Hour
			s.run(pool)
			s.pass(59 * time.Minute)
			for range 120 {
				s.pass(5 * time.Second)
				require.GreaterOrEqual(s, s.status("linux").Count(runner.StateIdle), fewestIdle)
			}
			assert.Equal(s, 20, s.tally("linux").Created)
			assert.Equal(s, 10, s.tally("linux").Live)
		})
	}
}

func TestAReplacementIsNotUndoneByAWindowsMaximum(t *testing.T) {
	inScene(t, fake.Config{Style: fake.StopFirst, ConnectDelay: time.Minute}, func(s *scene) {
		// Each start takes time, so that a loop of them ends.
		s.backend.Faults().Inject(fault.Start, 10000, fault.Fault{Delay: time.Second})
		pool := s.pool("linux")
		pool.Reusable, pool.Scaler = true, scaling.Schedule(nil, time.UTC, scaling.Window{From: "00:00", To: "06:00", Max: new(1)})
		s.run(pool)
		s.queue("linux", 1, time.Hour)
		s.pass(5 * time.Minute)
		pool.Runner.Image = "new"
		require.NoError(s, s.manager.UpdatePool(pool))
		s.pass(5 * time.Minute)
		assert.True(s, s.status("linux").Proven)
		assert.Equal(s, 2, s.tally("linux").Created)
	})
}

func TestALimitOnRegistrationsPausesNoOtherCall(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		s.run(s.pool("linux"))
		s.queue("linux", 1, 5*time.Minute)
		s.provider.Faults().Inject(fault.Register, 1, fault.Fault{Err: &runner.Error{Kind: runner.ErrRateLimited, RetryAt: time.Now().Add(time.Hour)}})
		s.queue("linux", 1, time.Minute)
		lists := s.provider.Faults().Calls(fault.List)
		s.pass(10 * time.Minute)
		assert.Equal(s, 2, s.provider.Faults().Calls(fault.Register))
		assert.Greater(s, s.provider.Faults().Calls(fault.List), lists+10)
		assert.Empty(s, s.status("linux").Runners)
	})
}

func TestAPoolThatWasRemovedWithoutTheLeadIsDrainedOnceItIsHad(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		pool := s.pool("linux")
		pool.Min = 2
		s.run(pool)
		s.stop()

		var err error
		s.manager, err = runner.NewManager(runner.Config{Name: "acme", Pools: []runner.Pool{pool}})
		require.NoError(s, err)
		require.NoError(s, s.manager.RemovePool(s.Context(), "linux"))
		assert.Empty(s, s.manager.Status().Pools)
		go func() { assert.NoError(s, s.manager.Run(s.Context())) }()
		s.pass(time.Minute)
		assert.Empty(s, s.backend.Instances())
		assert.Empty(s, s.manager.Status().Pools)
	})
}

func TestAnActiveManagerShowsThePoolsThatItHasYetToDrain(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		slow := s.pool("slow") // Its provider delays the start of the term.
		slow.Provider = deafObserver{s.provider, s.Context().Done()}
		var err error
		s.manager, err = runner.NewManager(runner.Config{Name: "acme", Pools: []runner.Pool{slow, s.pool("linux")}})
		require.NoError(s, err)
		require.NoError(s, s.manager.RemovePool(s.Context(), "linux"))
		go func() { assert.NoError(s, s.manager.Run(s.Context())) }()
		s.pass(time.Millisecond)
		require.Equal(s, runner.ModeActive, s.manager.Status().Mode)
		assert.Equal(s, runner.ModeDraining, s.status("linux").Mode)
	})
}

func TestRemovePoolJustAfterRunWasStartedWaitsForTheDrain(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		pool := s.pool("linux")
		pool.Min = 2
		s.run(pool)
		s.stop()

		var err error
		s.manager, err = runner.NewManager(runner.Config{Name: "acme", Pools: []runner.Pool{pool}})
		require.NoError(s, err)
		go func() { assert.NoError(s, s.manager.Run(s.Context())) }()
		require.NoError(s, s.manager.RemovePool(s.Context(), "linux"))
		assert.Empty(s, s.backend.Instances())
	})
}

func TestRepeatedRefusalsFoldIntoOneFailure(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		s.run(s.pool("linux"))
		s.provider.Queue("linux", fake.Job{Fail: true})
		s.pass(time.Minute)
		s.backend.Faults().Inject(fault.Start, 25, fault.Fault{Err: &runner.Error{Kind: runner.ErrNoCapacity, Err: errors.New("exceeded quota")}})
		s.queue("linux", 10, time.Second)
		s.pass(time.Hour)
		failures := s.status("linux").Failures
		require.Len(s, failures, 2)
		assert.Equal(s, 24, failures[0].Repeats)
		assert.Equal(s, runner.CauseJobFailed, failures[1].Cause)
	})
}

// The revisions are those that the first release gave these templates.
func TestUnchangedSettingsKeepTheirRevision(t *testing.T) {
	secrets := map[string]registration.Secret{"KEY": registration.NewSecret("hidden")}
	container := runner.Container{Name: "side", Secrets: secrets, Mounts: []runner.Mount{{Volume: "work", Path: "/work"}}}
	for revision, template := range map[string]runner.Template{
		"e39d69c148a538a7": {},
		"4aa0ccf0ff2d41b4": {
			Image: "custom", Env: map[string]string{"A": "b"}, Secrets: secrets, CPU: 1.5, Memory: 1 << 30,
			Files: []runner.File{{Path: "motd", Content: "hello"}}, Volumes: []runner.Volume{{Name: "work", Path: "/work"}},
			Sidecars: []runner.Container{container}, Network: runner.Network{NoProxy: []string{"localhost"}},
		},
	} {
		inScene(t, fake.Config{}, func(s *scene) {
			pool := s.pool("linux")
			pool.Min, pool.Runner = 1, template
			s.run(pool)
			assert.Equal(s, revision, s.backend.Instances()[0].Labels.Revision, "a new field of Template needs the tag omitzero")
		})
	}
}
