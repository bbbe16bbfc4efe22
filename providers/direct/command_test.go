package direct_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/direct"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
)

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

func TestCommandStreamsItsOutputWhileItRuns(t *testing.T) {
	inRig(t, func(r *rig) {
		r.start(r.commandPool("jobs", 1))
		run := r.submit(r.Context(), direct.Command{
			Args:     []string{"hello-", "1m"},
			Secrets:  map[string]registration.Secret{"SUFFIX": registration.NewSecret("hunter2-hunter2")},
			Metadata: map[string]string{"tenant": "acme"},
			Output:   writerFunc(func(data []byte) (int, error) { r.note("out " + string(data)); return len(data), nil }),
		})
		pass(10 * time.Second)
		assert.Equal(r, "hello-[redacted]\n", strings.Join(r.noted("out"), ""))
		assert.Equal(r, "acme", r.lastSpec().Labels.Metadata["tenant"])
		assert.Equal(r, 1, r.manager.Status().Pool("jobs").Count(runner.StateBusy))

		result, err := run.wait()
		require.NoError(r, err)
		assert.Equal(r, "hello-[redacted]\ndone\n", strings.Join(r.noted("out"), ""))
		assert.Equal(r, direct.Result{
			Pool: "jobs", Runner: r.lastSpec().Name, StartedAt: result.StartedAt, EndedAt: result.StartedAt.Add(time.Minute),
		}, result)
	})
}

func TestFailedCommandsAreExplainedAndDoNotSlowThePool(t *testing.T) {
	inRig(t, func(r *rig) {
		r.start(r.commandPool("jobs", 1))
		start := time.Now()
		for range 10 {
			result, err := r.submit(r.Context(), command("oops", "0s", "3")).wait()
			diagnosis := diagnosisOf(r, err)
			assert.Equal(r, runner.CauseJobFailed, diagnosis.Cause)
			assert.Equal(r, new(3), diagnosis.ExitCode)
			assert.Equal(r, []string{"oops", "done"}, diagnosis.LogTail)
			assert.Equal(r, 3, result.ExitCode)
		}
		assert.Less(r, time.Since(start), 15*time.Second)
		assert.Equal(r, runner.HealthOK, r.manager.Status().Pool("jobs").Health)
	})
}

func TestCommandIsNeverRepeated(t *testing.T) {
	outOfMemory := &runner.Diagnosis{Cause: runner.CauseOutOfMemory, Message: "killed"}
	for cause, lose := range map[runner.Cause]func(*runnertest.Backend, string){
		runner.CauseEvicted:     (*runnertest.Backend).Evict,
		runner.CauseVanished:    (*runnertest.Backend).Vanish,
		runner.CauseOutOfMemory: func(b *runnertest.Backend, name string) { b.Kill(name, outOfMemory) },
	} {
		inRig(t, func(r *rig) {
			r.start(r.commandPool("jobs", 2))
			run := r.submit(r.Context(), direct.Command{Args: []string{"deploy", "1h"}, Output: io.Discard})
			pass(time.Minute)
			lose(r.backend, r.lastSpec().Name)
			_, err := run.wait()
			assert.Equal(r, cause, diagnosisOf(r, err).Cause)
			pass(time.Hour)
			assert.Equal(r, []string{"deploy"}, r.noted("start"))
		})
	}
}

func TestStartThatTookEffectAndThenFailedRunsTheCommandOnce(t *testing.T) {
	inRig(t, func(r *rig) {
		r.backend.Faults().Inject(fault.Start, 1, fault.Fault{After: true, Delay: 10 * time.Second, Err: runner.ErrTemporary})
		r.start(r.commandPool("jobs", 2))
		r.submit(r.Context(), command("deploy", "1m"))
		pass(time.Hour)
		assert.Equal(r, []string{"deploy"}, r.noted("start"))
	})
}

func TestQuotaRefusalIsWaitedOut(t *testing.T) {
	inRig(t, func(r *rig) {
		r.backend.Faults().Inject(fault.Start, 5, fault.Fault{Err: runner.ErrNoCapacity})
		r.start(r.commandPool("jobs", 1))
		_, err := r.submit(r.Context(), command("build", "1s")).wait()
		require.NoError(r, err)
		assert.Equal(r, []string{"build"}, r.noted("start"))
	})
}

func TestCommandThatCannotStartGetsTheReason(t *testing.T) {
	for cause, stuck := range map[runner.Cause]bool{runner.CauseImagePull: false, runner.CauseUnschedulable: true} {
		inRig(t, func(r *rig) {
			r.setBoot(runnertest.Boot{Stuck: stuck, Problem: &runner.Diagnosis{Cause: cause, Message: "no"}})
			r.start(r.commandPool("jobs", 1))
			result, err := r.submit(r.Context(), command("build")).wait()
			assert.Equal(r, cause, diagnosisOf(r, err).Cause)
			assert.Equal(r, -1, result.ExitCode)
		})
	}
}

func TestCancelledCommandIsSignalledAndKilledOnlyAfterItsGrace(t *testing.T) {
	inRig(t, func(r *rig) {
		r.start(r.commandPool("jobs", 2))
		ctx, cancel := context.WithCancel(r.Context())
		polite, stubborn := r.submit(ctx, direct.Command{Args: []string{"polite"}, Output: io.Discard}), r.submit(ctx, command("stubborn"))
		pass(time.Minute)
		cancel()
		pass(0)
		require.False(r, polite.waiting() || stubborn.waiting())
		assert.ErrorIs(r, polite.err, context.Canceled)

		pass(29 * time.Second)
		assert.Equal(r, []string{polite.value.Runner}, r.noted("saved"))
		assert.True(r, r.runs(stubborn.value.Runner))
		pass(5 * time.Second)
		assert.Empty(r, r.backend.Instances())
	})
}

func TestCommandCancelledBeforeItRunsNeverDoes(t *testing.T) {
	inRig(t, func(r *rig) {
		r.setBoot(runnertest.Boot{Delay: time.Minute})
		r.start(r.commandPool("jobs", 1))
		ctx, cancel := context.WithTimeout(r.Context(), 10*time.Second)
		defer cancel()
		starting, queued := r.submit(ctx, command("first")), r.submit(ctx, command("second"))
		for _, run := range []*pending[direct.Result]{starting, queued} {
			_, err := run.wait()
			assert.ErrorIs(r, err, context.DeadlineExceeded)
			assert.ErrorContains(r, err, "while waiting for")
		}
		pass(time.Hour)
		assert.Empty(r, r.noted("start"))
	})
}

func TestJobTimeoutReachesTheCaller(t *testing.T) {
	inRig(t, func(r *rig) {
		pool := r.commandPool("jobs", 1)
		pool.JobTimeout = time.Minute
		r.start(pool)
		_, err := r.submit(r.Context(), direct.Command{Args: []string{"stubborn"}, Output: io.Discard}).wait()
		assert.Equal(r, runner.CauseTimedOut, diagnosisOf(r, err).Cause)
	})
}

// brokenLogs is a backend whose first followed log breaks off after three bytes.
type brokenLogs struct {
	runner.Backend
	broke bool
}

func (b *brokenLogs) Describe() runner.BackendInfo {
	info := b.Backend.Describe()
	info.Logs = b
	return info
}

func (b *brokenLogs) Log(ctx context.Context, ref runner.Ref, opts runner.LogOptions) (io.ReadCloser, error) {
	log, err := b.Backend.Describe().Logs.Log(ctx, ref, opts)
	if err != nil || !opts.Follow || b.broke {
		return log, err
	}
	b.broke = true
	return struct {
		io.Reader
		io.Closer
	}{io.MultiReader(io.LimitReader(log, 3), iotest.ErrReader(io.ErrUnexpectedEOF)), log}, nil
}

func TestBrokenLogStreamIsResumedWithoutRepeats(t *testing.T) {
	for _, work := range []string{"0s", "1m"} {
		inRig(t, func(r *rig) {
			pool := r.commandPool("jobs", 1)
			pool.Backend = &brokenLogs{Backend: r.backend}
			r.start(pool)
			var output strings.Builder
			result, err := r.submit(r.Context(), direct.Command{Args: []string{"hello", work}, Output: &output}).wait()
			require.NoError(r, errors.Join(err, result.OutputErr))
			assert.Equal(r, "hello\ndone\n", output.String())
		})
	}
}

func TestFailingWriterDoesNotFailTheCommand(t *testing.T) {
	inRig(t, func(r *rig) {
		r.start(r.commandPool("jobs", 1))
		closed := writerFunc(func([]byte) (int, error) { return 0, io.ErrClosedPipe })
		result, err := r.submit(r.Context(), direct.Command{Args: []string{"hello", "1m"}, Output: closed}).wait()
		require.NoError(r, err)
		assert.ErrorIs(r, result.OutputErr, io.ErrClosedPipe)
	})
}

func TestRestartLetsAnInheritedCommandRunToItsEnd(t *testing.T) {
	inRig(t, func(r *rig) {
		pool := func() runner.Pool { return r.commandPool("jobs", 1) }
		r.start(pool())
		run := r.submit(r.Context(), direct.Command{Args: []string{"apply", "1h", "3"}, Output: io.Discard})
		pass(time.Minute)
		r.restart(pool)
		require.False(r, run.waiting())
		require.ErrorIs(r, run.err, runner.ErrStopped)

		next := r.submit(r.Context(), command("next", "1s"))
		pass(58 * time.Minute)
		assert.True(r, r.runs(run.value.Runner))
		assert.Equal(r, 1, r.manager.Status().Pool("jobs").Count(runner.StateBusy))
		assert.True(r, next.waiting(), "the inherited runner holds the only slot")

		_, err := next.wait()
		require.NoError(r, err)
		failures := r.manager.Status().Pool("jobs").Failures
		require.Len(r, failures, 1)
		assert.Equal(r, new(3), failures[0].ExitCode)
	})
}
