package runner_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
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

func TestAFailedStartIsNamedByItsEvidence(t *testing.T) {
	for output, cause := range map[string]runner.Cause{
		"unknown flag: --grpc-port":                          runner.CauseBadCommand,
		"exec /agent: exec format error":                     runner.CauseWrongArchitecture,
		"write diag.log: No space left on device":            runner.CauseDiskFull,
		"tls: x509: certificate signed by unknown authority": runner.CauseTLSTrust,
		"unknown flag, and the licence has lapsed":           "licence",
		"goodbye": runner.CauseExited,
	} {
		t.Run(string(cause), func(t *testing.T) {
			inScene(t, fake.Config{}, func(s *scene) {
				pool := s.pool("linux")
				pool.Rules = []runner.Rule{{Pattern: regexp.MustCompile("licence"), Cause: "licence"}}
				s.run(pool)
				s.boots <- runnertest.Boot{Output: "hello\n" + output + "\n", Exit: &runner.Exit{Code: 2}}
				s.queue("linux", 1, 0)

				failure := s.failure("linux")
				assert.Equal(s, cause, failure.Cause)
				assert.Equal(s, new(2), failure.ExitCode)
				assert.Equal(s, []string{"hello", output}, failure.LogTail)
				assert.NotEmpty(s, failure.Hint)
			})
		})
	}
}

func TestTheLogTailIsBounded(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		s.run(s.pool("linux"))
		s.boots <- runnertest.Boot{Output: strings.Repeat("line\n", 200) + strings.Repeat("é", 5000) + "\nlast", Exit: &runner.Exit{Code: 1}}
		s.queue("linux", 1, 0)
		tail := s.failure("linux").LogTail
		require.Len(s, tail, 50)
		assert.Equal(s, []string{"line", strings.Repeat("é", 500), "last"}, tail[47:])
	})
}

func TestAFailedJobIsNoFailedStartAndItsOutputIsNoControl(t *testing.T) {
	inScene(t, fake.Config{Style: fake.StopFirst}, func(s *scene) {
		pool := s.pool("linux")
		pool.Reusable = true
		s.run(pool)
		ids := s.provider.Queue("linux", fake.Job{Duration: time.Second, Fail: true, Output: "unknown flag: --forged"})
		s.pass(2 * time.Second)

		status := s.status("linux")
		require.Len(s, status.Failures, 1)
		assert.Equal(s, runner.CauseJobFailed, status.Failures[0].Cause)
		assert.Equal(s, ids[0], status.Failures[0].Job.ID)
		assert.Contains(s, status.Failures[0].LogTail, "unknown flag: --forged")
		assert.Equal(s, runner.HealthOK, status.Health)
		assert.Equal(s, 1, status.Count(runner.StateIdle))
	})
}

func TestAJobThatFailsWhileAnothersLogIsReadGetsItsOwnTail(t *testing.T) {
	inScene(t, fake.Config{Style: fake.StopFirst}, func(s *scene) {
		pool := s.pool("linux")
		pool.Reusable, pool.Max = true, 1
		s.run(pool)
		s.backend.Faults().Inject(fault.Log, 1, fault.Fault{After: true, Delay: 5 * time.Second})
		s.provider.Queue("linux", fake.Job{Duration: time.Second, Fail: true})
		s.pass(2 * time.Second)
		id := s.provider.Queue("linux", fake.Job{Duration: time.Second, Fail: true, Output: "my error"})[0]
		s.pass(time.Minute)

		failures := s.status("linux").Failures
		require.Len(s, failures, 2)
		mine := failures[slices.IndexFunc(failures, func(f runner.Failure) bool { return f.Job.ID == id })]
		assert.Contains(s, mine.LogTail, "my error")
	})
}

func TestAJobWhoseFailureIsToldAfterTheNextHasBegunGetsItsOwnTail(t *testing.T) {
	inScene(t, fake.Config{Style: fake.StopFirst, ParseOutput: true}, func(s *scene) {
		pool := s.pool("linux")
		pool.Reusable, pool.Max = true, 1
		s.run(pool)
		s.provider.Queue("linux", fake.Job{Duration: time.Minute, Fail: true, Output: "my error"}, fake.Job{Duration: 2 * time.Minute, Output: "another's step"})
		s.pass(time.Minute - time.Second)
		s.provider.Faults().Inject(fault.News, 1, fault.Fault{Delay: 5 * time.Second})
		s.pass(time.Minute)

		tail := s.failure("linux").LogTail
		assert.Contains(s, tail, "my error")
		assert.NotContains(s, tail, "another's step")
	})
}

func TestAnEvictionIsReportedAndSlowsNothing(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		pool := s.pool("linux")
		pool.Min = 1
		s.run(pool)
		s.pass(time.Hour)
		s.backend.Evict(s.only())
		s.pass(0)
		assert.Equal(s, runner.CauseEvicted, s.failure("linux").Cause)
		assert.Equal(s, 1, s.status("linux").Count(runner.StateIdle))
		assert.Equal(s, runner.HealthOK, s.status("linux").Health)
	})
}

func TestRunnersThatKeepDyingMakeThePoolSayWhy(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		pool := s.pool("linux")
		pool.Max = 1
		s.run(pool)
		s.queue("linux", 6, time.Minute)
		for range 2 {
			s.backend.Kill(s.only(), &runner.Diagnosis{Cause: runner.CauseOutOfMemory, Message: "the runner ran out of memory"})
			s.pass(time.Second)
		}
		status := s.status("linux")
		assert.Equal(s, runner.HealthDegraded, status.Health)
		assert.Equal(s, "3 jobs wait: the last 2 runners failed: the runner ran out of memory", status.Reason)
		s.pass(time.Minute)
		assert.Equal(s, runner.HealthOK, s.status("linux").Health)
	})
}

func TestAPoolWhoseStartsFailTriesOneAtATimeAndRecovers(t *testing.T) {
	inEachStyle(t, fake.Config{}, func(s *scene) {
		s.run(s.pool("linux"))
		mend := s.backend.Faults().Inject(fault.Start, 0, fault.Fault{Err: fmt.Errorf("%w: no such volume", runner.ErrInvalid)})
		ids := s.queue("linux", 10, time.Hour)
		s.pass(10 * time.Minute)

		status := s.status("linux")
		assert.Equal(s, runner.HealthFailing, status.Health)
		require.NotNil(s, status.Problem)
		assert.Equal(s, runner.CauseInvalidSpec, status.Problem.Cause)
		assert.Equal(s, "10 jobs wait: invalid: no such volume", status.Reason)
		assert.Empty(s, status.Runners)
		assert.Empty(s, s.provider.Left())
		assert.True(s, status.RetryAt.After(time.Now()))
		assert.InDelta(s, 10+12, s.backend.Faults().Calls(fault.Start), 3)

		mend()
		s.pass(3 * time.Minute)
		assert.Equal(s, len(ids), s.status("linux").Count(runner.StateBusy))
		assert.Equal(s, runner.HealthOK, s.status("linux").Health)
	})
}

func TestAQuotaRefusalIsRetriedAsSoonAsARunnerLeaves(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		s.run(s.pool("linux"))
		first := s.queue("linux", 1, time.Hour)
		mend := s.backend.Faults().Inject(fault.Start, 0, fault.Fault{Err: runner.ErrNoCapacity})
		second := s.queue("linux", 1, time.Hour)
		s.pass(30 * time.Minute)
		assert.Equal(s, runner.CauseQuota, s.status("linux").Problem.Cause)
		mend()
		s.provider.Finish(first[0])
		s.pass(0)
		assert.NotEmpty(s, s.provider.Job(second[0]).Runner)
	})
}

type leakyBackend struct{ runner.Backend }

func (leakyBackend) Start(_ context.Context, spec runner.Spec) (runner.Instance, error) {
	return runner.Instance{}, fmt.Errorf("%w: cannot start with %q", runner.ErrInvalid, spec.SecretValues())
}

func TestAStartErrorShowsNoSecret(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		errs := make(chan error, 10)
		pool := s.pool("linux")
		pool.Backend, pool.Runner.Secrets = leakyBackend{s.backend}, map[string]registration.Secret{"KEY": registration.NewSecret("hunter2")}
		pool.Finish = func(_ context.Context, record runner.Record) error { errs <- record.Err; return nil }
		s.run(pool)
		s.queue("linux", 1, 0)

		err := <-errs
		require.ErrorIs(s, err, runner.ErrInvalid)
		status, jsonErr := json.Marshal(s.manager.Status())
		require.NoError(s, jsonErr)
		for _, text := range []string{string(status), err.Error(), runner.Diagnose(err).Message} {
			assert.Contains(s, text, "[redacted]")
			assert.NotRegexp(s, "hunter2|fake-secret", text)
		}
	})
}

func TestAPanicFailsOnlyItsPool(t *testing.T) {
	ops := []fault.Op{fault.Demand, fault.List, fault.Register, fault.Start, fault.Watch, fault.Retire, fault.Remove, fault.Judge, "Scale", "Finish"}
	for _, op := range ops {
		t.Run(string(op), func(t *testing.T) {
			inScene(t, fake.Config{}, func(s *scene) {
				var mended atomic.Bool
				trip := func(at fault.Op, pool string) {
					if at == op && pool == "bad" && !mended.Load() {
						panic("boom")
					}
				}
				hook := func(_ context.Context, call fault.Call) fault.Fault {
					trip(call.Op, call.Owner.Pool)
					return fault.Fault{}
				}
				s.provider.Faults().SetHook(hook)
				s.backend.Faults().SetHook(hook)
				bad := s.pool("bad")
				bad.Scaler = scaling.Func(func(snapshot scaling.Snapshot) scaling.Decision {
					trip("Scale", "bad")
					return scaling.Demand().Scale(snapshot)
				})
				bad.Finish = func(context.Context, runner.Record) error { trip("Finish", "bad"); return nil }
				s.run(bad, s.pool("good"))
				s.queue("bad", 1, time.Second)
				ids := s.queue("good", 1, time.Second)
				s.pass(time.Minute)

				s.succeeded(ids)
				status := s.status("bad")
				assert.Equal(s, runner.HealthFailing, status.Health)
				require.NotNil(s, status.Problem)
				assert.Equal(s, runner.CausePanic, status.Problem.Cause)
				assert.Contains(s, status.Problem.Detail, "failure_test.go")
				assert.Equal(s, runner.HealthOK, s.status("good").Health)
				mended.Store(true)
			})
		})
	}
}

func TestAFailedLookRemovesNoIdleRunner(t *testing.T) {
	inScene(t, fake.Config{Style: fake.StopFirst}, func(s *scene) {
		pool := s.pool("linux")
		pool.Reusable = true
		s.run(pool)
		problems, cancel := s.manager.Subscribe(runner.EventPoolProblem)
		defer cancel()
		s.queue("linux", 1, time.Second)
		mend := s.provider.Faults().Inject(fault.Demand, 0, fault.Fault{Err: errors.New("bad gateway")})
		s.pass(time.Hour)
		s.only()
		assert.Equal(s, runner.HealthDegraded, s.status("linux").Health)

		mend()
		s.pass(time.Minute)
		assert.Empty(s, s.backend.Instances())
		events := received(problems)
		require.Len(s, events, 2)
		assert.Equal(s, runner.CauseUnreachable, events[0].Diagnosis.Cause)
		assert.Nil(s, events[1].Diagnosis)
	})
}

func TestAnOutcomeThatLagsTheExitIsStillReported(t *testing.T) {
	for _, lag := range []time.Duration{time.Second, time.Minute} {
		inScene(t, fake.Config{NoJudge: true}, func(s *scene) {
			s.run(s.pool("linux"))
			s.provider.Queue("linux", fake.Job{Duration: time.Hour, Fail: true, Output: "oops"})
			s.pass(time.Minute)
			s.provider.Faults().Inject(fault.News, 0, fault.Fault{Delay: lag})
			s.pass(2 * time.Hour)

			var got []runner.Result
			for _, event := range received(s.jobEvents)[1:] {
				got = append(got, event.Result)
			}
			assert.Equal(s, []runner.Result{runner.ResultFailed}, got)
			assert.Equal(s, runner.CauseJobFailed, s.failure("linux").Cause)
			assert.Equal(s, lag == time.Second, slices.Contains(s.failure("linux").LogTail, "oops"))
		})
	}
}

// limitedBackend refuses each start for rate, and quotes the request.
type limitedBackend struct{ runner.Backend }

func (limitedBackend) Start(_ context.Context, spec runner.Spec) (runner.Instance, error) {
	return runner.Instance{}, &runner.Error{
		Kind: runner.ErrRateLimited, RetryAt: time.Now().Add(time.Hour), Err: fmt.Errorf("too many requests: %v", spec.SecretValues()),
	}
}

func TestARateLimitMetByAStartShowsNoSecret(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		pool := s.pool("linux")
		pool.Backend, pool.Min = limitedBackend{s.backend}, 1
		s.run(pool)
		s.pass(time.Minute)
		status := s.status("linux")
		assert.Equal(s, runner.CauseRateLimited, status.Problem.Cause)
		assert.Contains(s, status.Reason, "too many requests")
		assert.NotContains(s, status.Reason, "fake-secret-")
	})
}

func TestRunnersThatExitQuietlyWithoutAJobAreTheReason(t *testing.T) {
	inScene(t, fake.Config{NoJudge: true}, func(s *scene) {
		s.backend = runnertest.NewBackend(runnertest.BackendConfig{
			Programs: []runnertest.Program{s.provider},
			Boot: func(spec runner.Spec) (boot runnertest.Boot) {
				if spec.Image == "shell" {
					boot.Exit = &runner.Exit{}
				}
				return boot
			},
		})
		pool := s.pool("linux")
		pool.Runner.Image, pool.Max = "shell", 1
		s.run(pool)
		s.queue("linux", 2, time.Hour)
		s.pass(time.Minute)
		assert.Regexp(s, `^2 jobs wait: the last \d+ runners ended early`, s.status("linux").Reason)
		assert.NotEmpty(s, s.status("linux").Hint)

		pool.Runner.Image = "runner"
		require.NoError(s, s.manager.UpdatePool(pool))
		s.pass(time.Minute)
		assert.Equal(s, "1 job waits: the pool is at its maximum of 1 runner", s.status("linux").Reason)
	})
}

// namesJobs is a provider whose judge knows the name of a failed job.
type namesJobs struct{ runner.Provider }

func (p namesJobs) Describe() runner.ProviderInfo {
	info := p.Provider.Describe()
	info.Judge, info.Watcher = p, nil
	return info
}

func (namesJobs) Judge(context.Context, runner.Runner, []string) (runner.Verdict, error) {
	outcome := runner.Outcome{Job: runner.Job{ID: "6zh57", Name: "unit tests"}, Result: runner.ResultFailed}
	return runner.Verdict{Ending: runner.EndingWorked, Outcome: &outcome}, nil
}

func TestAFailedJobGoesByItsNameAndPointsAtNoEmptyLog(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		s.backend = runnertest.NewBackend(runnertest.BackendConfig{Programs: []runnertest.Program{s.provider}, NoLogs: true})
		s.provider.Queue("linux", fake.Job{ID: "6zh57", Fail: true})
		pool := s.pool("linux")
		pool.Provider = namesJobs{s.provider}
		s.run(pool)
		assert.Equal(s, `job "unit tests" failed`, s.failure("linux").Message)
		assert.NotContains(s, s.failure("linux").Hint, "log tail")
	})
}

func TestALostRunnerThatHeedsItsSignalLateIsNotBlamedOnItsExit(t *testing.T) {
	inScene(t, fake.Config{Style: fake.StopFirst, NoJudge: true}, func(s *scene) {
		pool := s.pool("linux")
		pool.Min = 1
		s.run(pool)
		name := s.only()
		s.backend.Faults().Inject(fault.Stop, 1, fault.Fault{Drop: true})
		s.beginDrain("linux")
		s.provider.Disconnect(name)
		s.pass(time.Minute)
		// The first lookup confirms that it is lost, and the second takes the evidence.
		lookups := s.backend.Faults().Calls(fault.Lookup)
		s.backend.Faults().SetHook(func(ctx context.Context, call fault.Call) fault.Fault {
			if call.Op == fault.Lookup && s.backend.Faults().Calls(fault.Lookup) == lookups+2 {
				assert.NoError(s, s.backend.Stop(ctx, call.Ref, runner.StopOptions{Again: true}))
			}
			return fault.Fault{}
		})
		s.pass(5 * time.Minute)
		assert.Equal(s, runner.CauseUnreachable, s.failure("linux").Cause)
	})
}
