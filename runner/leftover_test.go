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
)

// untidy is a backend that leaves a part of each instance behind, and records failures.
type untidy struct {
	runner.Backend
	recorded chan runner.Cause
}

func (u untidy) Describe() runner.BackendInfo {
	info := u.Backend.Describe()
	info.Recorder = u
	return info
}

func (u untidy) Remove(ctx context.Context, ref runner.Ref) error {
	return errors.Join(u.Backend.Remove(ctx, ref), &runner.Error{Cause: runner.CauseLeftBehind, Err: errors.New("a mount stays")})
}

func (u untidy) RecordFailure(_ context.Context, _ runner.Ref, why runner.Diagnosis) error {
	u.recorded <- why.Cause
	return nil
}

func TestWhatARemovalLeavesBehindIsNamedAndHoldsNothingUp(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		pool, backend := s.pool("linux"), untidy{s.backend, make(chan runner.Cause, 10)}
		pool.Backend, pool.Max = backend, 1
		s.run(pool)
		ids := s.queue("linux", 2, time.Minute)
		s.pass(3 * time.Minute)
		s.succeeded(ids)
		status := s.manager.Status().Pool("linux")
		assert.Empty(s, status.Runners)
		assert.Equal(s, runner.HealthDegraded, status.Health)
		assert.Contains(s, status.Reason, "a mount stays")
		assert.Empty(s, backend.recorded, "no runner has failed")
	})
}

func TestABackendIsToldOnceOfEachFailure(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		pool, backend := s.pool("linux"), untidy{s.backend, make(chan runner.Cause, 10)}
		pool.Backend, pool.Min = backend, 1
		s.run(pool)
		s.pass(time.Minute)
		s.backend.Vanish(s.backend.Instances()[0].Name)
		s.pass(time.Minute)
		require.Len(s, backend.recorded, 1)
		assert.Equal(s, runner.CauseVanished, <-backend.recorded)
	})
}
