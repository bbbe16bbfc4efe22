package runner_test

import (
	"context"
	"io"
	"log/slog"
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

func TestALogThatNobodyReadsHoldsUpNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		unread, log := io.Pipe()
		defer unread.Close()
		provider := fake.New(fake.Config{})
		backend := runnertest.NewBackend(runnertest.BackendConfig{Programs: []runnertest.Program{provider}})
		m, err := runner.NewManager(runner.Config{
			Name: "acme", Logger: slog.New(slog.NewTextHandler(log, nil)),
			Pools: []runner.Pool{{Name: "linux", Provider: provider, Backend: backend, Max: 100}},
		})
		require.NoError(t, err)
		go func() { assert.NoError(t, m.Run(t.Context())) }()
		ids := provider.Queue("linux", make([]fake.Job, 4000)...)
		time.Sleep(time.Hour)
		assert.Equal(t, runner.ResultSucceeded, provider.Job(ids[len(ids)-1]).Result)
		assert.Positive(t, m.Status().DroppedLogLines)
		assert.NoError(t, m.Drain(t.Context()))
	})
}

func TestAHookThatIgnoresItsContextIsAbandonedAndNamed(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		pool := s.pool("linux")
		pool.Finish = func(context.Context, runner.Record) error {
			<-s.Context().Done()
			return nil
		}
		s.run(pool)
		s.queue("linux", 1, time.Second)
		s.pass(time.Minute)
		assert.Empty(s, s.backend.Instances())
		assert.Equal(s, runner.HealthDegraded, s.status("linux").Health)
		assert.Contains(s, s.status("linux").Reason, "Finish hook")
		assert.Contains(s, s.status("linux").Reason, "abandoned")
	})
}

// deafObserver is a provider that never returns from being told its pool's mode.
type deafObserver struct {
	runner.Provider
	until <-chan struct{}
}

func (p deafObserver) PoolChanged(runner.Owner, runner.Mode) { <-p.until }

func (p deafObserver) Describe() runner.ProviderInfo {
	info := p.Provider.Describe()
	info.Observer = p
	return info
}

func TestAnObserverThatBlocksHoldsUpNoPool(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		pool := s.pool("linux")
		pool.Provider = deafObserver{s.provider, s.Context().Done()}
		s.run(pool)
		ids := s.queue("linux", 1, time.Second)
		s.pass(time.Minute)
		s.succeeded(ids)
		assert.Contains(s, s.status("linux").Reason, "abandoned")
	})
}

func TestAPoolWhoseScalerHangsIsStalledAndLetsRunReturn(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		pool := s.pool("linux")
		pool.Scaler = scaling.Func(func(scaling.Snapshot) scaling.Decision {
			<-s.Context().Done()
			return scaling.Decision{}
		})
		s.run(pool)
		s.pass(2 * time.Minute)
		assert.True(s, s.status("linux").Stalled)
		s.stop()
		s.run(s.pool("linux"))
	})
}

func TestACallThatIgnoresItsDeadlineIsNamed(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		release := make(chan struct{})
		s.backend.Faults().SetHook(func(_ context.Context, call fault.Call) (f fault.Fault) {
			if call.Op == fault.List {
				<-release
			}
			return f
		})
		s.run(s.pool("linux"))
		s.pass(3 * time.Minute)
		assert.True(s, s.status("linux").Stalled)
		assert.Contains(s, s.status("linux").Reason, "list the instances")
		close(release)
		s.pass(time.Minute)
		assert.Equal(s, runner.HealthOK, s.status("linux").Health)
	})
}
