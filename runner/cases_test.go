package runner_test

import (
	"context"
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

// The tests in the cases files retell failures that people met with other runner managers.

func TestStuckRunnerIsReplacedAndBlocksNoScaleDown(t *testing.T) {
	inEachStyle(t, fake.Config{CredentialLife: 4 * time.Minute}, func(s *scene) {
		s.boots <- runnertest.Boot{Stuck: true, Problem: &runner.Diagnosis{Cause: runner.CauseUnschedulable, Message: "no node has 64 CPUs"}}
		pool := s.pool("linux")
		pool.Min, pool.IdleTimeout = 1, time.Minute
		s.run(pool)
		stuck := s.only()

		// More runners come for jobs that are cancelled as they boot.
		s.provider.Faults().Inject(fault.Connect, 0, fault.Fault{Delay: 10 * time.Second})
		jobs := s.queue("linux", 4, time.Minute)
		s.pass(5 * time.Second)
		require.Equal(s, 4, s.tally("linux").Live)
		for _, id := range jobs {
			s.provider.Cancel(id)
		}
		s.pass(3 * time.Minute)
		assert.LessOrEqual(s, s.tally("linux").Live, 2, "the surplus leaves while one runner is stuck")

		s.pass(10 * time.Minute)
		assert.NotEqual(s, stuck, s.only())
		assert.Equal(s, 1, s.status("linux").Count(runner.StateIdle))
		assert.Len(s, s.provider.Left(), 1, "no offline registration stays")
	})
}

func TestStuckRunnerIsExplainedAndItsSuccessorGetsAFreshCredential(t *testing.T) {
	inEachStyle(t, fake.Config{CredentialLife: 4 * time.Minute}, func(s *scene) {
		s.boots <- runnertest.Boot{Stuck: true, Problem: &runner.Diagnosis{Cause: runner.CauseUnschedulable, Message: "no node has 64 CPUs"}}
		jobs := s.queue("linux", 1, time.Minute)
		s.run(s.pool("linux"))
		stuck := s.only()
		s.provider.Deregister(stuck) // Its removal will find nothing at the provider.

		s.pass(10 * time.Minute)
		s.succeeded(jobs)
		failure := s.failure("linux")
		assert.Equal(s, stuck, failure.Runner)
		assert.Equal(s, runner.CauseUnschedulable, failure.Cause)
		assert.Contains(s, failure.Message, "64 CPUs")
		assert.NotEmpty(s, failure.Hint)
	})
}

func TestJobStartsWithinOneLookThoughAllNewsIsLost(t *testing.T) {
	inEachStyle(t, fake.Config{}, func(s *scene) {
		s.provider.Faults().Inject(fault.News, 0, fault.Fault{Drop: true})
		s.backend.Faults().Inject(fault.News, 0, fault.Fault{Drop: true})
		s.run(s.pool("linux"))
		s.pass(time.Hour)
		jobs := s.queue("linux", 1, time.Second)
		s.pass(sceneLookInterval + 2*time.Second)
		s.succeeded(jobs)
	})
}

func TestReplayedCompletionsDoNotCancelDemand(t *testing.T) {
	inEachStyle(t, fake.Config{}, func(s *scene) {
		s.run(s.pool("linux"))
		passed := s.queue("linux", 5, time.Second)
		s.provider.Faults().Inject(fault.News, 0, fault.Fault{Repeat: 4, Delay: 5 * time.Second})
		s.pass(2 * time.Second)
		s.succeeded(passed)

		// The five completions, five times each, arrive around the job that is run again.
		s.pass(3 * time.Second)
		again := s.queue("linux", 1, time.Hour)
		s.pass(2 * sceneLookInterval)
		assert.NotEmpty(s, s.provider.Job(again[0]).Runner)
		assert.Equal(s, 1, s.status("linux").Desired)
	})
}

func TestFailedBootIsReplacedWithoutANewEvent(t *testing.T) {
	inEachStyle(t, fake.Config{}, func(s *scene) {
		s.provider.Faults().Inject(fault.Connect, 1, fault.Fault{Hang: true})
		s.run(s.pool("linux"))
		jobs := s.queue("linux", 2, time.Hour)
		s.pass(90 * time.Minute)
		s.succeeded(jobs)
		assert.Equal(s, 3, s.tally("linux").Created)
		assert.Equal(s, runner.CauseNeverRegistered, s.failure("linux").Cause)
	})
}

func TestCompletionIsChargedToThePoolThatRanTheJob(t *testing.T) {
	inEachStyle(t, fake.Config{}, func(s *scene) {
		s.run(s.pool("a"), s.pool("a-b"))
		long, short := s.queue("a", 3, time.Hour), s.queue("a-b", 3, time.Minute)
		s.pass(30 * time.Minute)
		s.succeeded(short)
		assert.Equal(s, runnertest.Tally{Created: 3, Live: 3, Peak: 3}, s.tally("a"))
		assert.Equal(s, 3, s.status("a").Count(runner.StateBusy))
		assert.Equal(s, runnertest.Tally{Created: 3, Peak: 3}, s.tally("a-b"))
		s.pass(time.Hour)
		s.succeeded(long)
	})
}

func TestJobAssignedDuringScaleDownCompletes(t *testing.T) {
	inEachStyle(t, fake.Config{}, func(s *scene) {
		pool := s.pool("linux")
		pool.Min = 1
		s.run(pool)
		idle := s.only()

		// The job comes at the last moment at which it can, and no news tells of it.
		s.provider.Faults().Inject(fault.News, 0, fault.Fault{Drop: true})
		last := fault.Retire
		if s.style == fake.StopFirst {
			last = fault.Stop
		}
		assign := func(_ context.Context, call fault.Call) fault.Fault {
			if call.Op == last {
				s.provider.Queue("linux", fake.Job{ID: "deploy", Duration: time.Hour})
			}
			return fault.Fault{}
		}
		s.provider.Faults().SetHook(assign)
		s.backend.Faults().SetHook(assign)
		pool.Min = 0
		require.NoError(s, s.manager.UpdatePool(pool))

		s.pass(2 * time.Hour)
		s.succeeded([]string{"deploy"})
		assert.Equal(s, idle, s.provider.Job("deploy").Runner)
	})
}

func TestIncompleteListDeletesNothing(t *testing.T) {
	inEachStyle(t, fake.Config{}, func(s *scene) {
		pool := s.pool("linux")
		pool.Scaler = scaling.Spare(1)
		jobs := s.queue("linux", 2, time.Hour)
		s.run(pool)
		s.pass(10 * time.Minute)
		for _, faults := range []*fault.Injector{s.provider.Faults(), s.backend.Faults()} {
			faults.Inject(fault.List, 1, fault.Fault{Omit: func(string) bool { return true }})
			s.pass(10 * time.Minute)
		}
		assert.Zero(s, s.backend.Faults().Calls(fault.Stop)+s.backend.Faults().Calls(fault.Remove)+s.provider.Faults().Calls(fault.Retire))
		assert.Equal(s, runnertest.Tally{Created: 3, Live: 3, Peak: 3}, s.tally("linux"))
		s.pass(time.Hour)
		s.succeeded(jobs)
	})
}
