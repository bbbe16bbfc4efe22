package direct_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/direct"
	"github.com/runnerkit/runnerkit/runner"
)

func (r *rig) attach(id string) (string, direct.Result, error) {
	var output strings.Builder
	result, err := r.Attach(r.Context(), id, &output)
	return output.String(), result, err
}

func TestASubmittedCommandIsAttachedToAfterRestartsAndRunsOnce(t *testing.T) {
	inRig(t, func(r *rig) {
		pool := func() runner.Pool { return r.commandPool("jobs", 1) }
		r.start(pool())
		require.NoError(r, r.Submit(r.Context(), "build/7", command("hello", "10m", "3")))
		require.NoError(r, r.Submit(r.Context(), "queued", command("never", "1s")))
		brief, cancel := context.WithTimeout(r.Context(), time.Minute)
		defer cancel()
		_, err := r.Attach(brief, "build/7", nil)
		require.ErrorIs(r, err, context.DeadlineExceeded)

		for range 2 { // While it runs, and after it has ended.
			r.restart(pool)
			require.ErrorIs(r, r.Submit(r.Context(), "build/7", command("again")), runner.ErrBusy)
			output, result, err := r.attach("build/7")
			assert.Equal(r, "hello\ndone\n", output)
			assert.Equal(r, 3, result.ExitCode)
			assert.Equal(r, 10*time.Minute, result.EndedAt.Sub(result.StartedAt))
			assert.Equal(r, runner.CauseJobFailed, diagnosisOf(r, err).Cause)
		}
		_, _, err = r.attach("queued")
		require.ErrorIs(r, err, runner.ErrNotFound)
		_, err = r.Dispatcher.Run(r.Context(), command("other", "1s"))
		require.NoError(r, err, "a result that is kept holds no slot")

		pass(61 * time.Minute)
		_, _, err = r.attach("build/7")
		require.ErrorIs(r, err, runner.ErrNotFound)
		assert.Empty(r, r.backend.Instances())
		require.NoError(r, r.Submit(r.Context(), "build/7", command("again", "1s")))
		output, _, err := r.attach("build/7")
		require.NoError(r, err)
		assert.Equal(r, "again\ndone\n", output)
	})
}

func TestASubmittedCommandIsCancelledBeforeOrAfterARestart(t *testing.T) {
	for _, restart := range []bool{false, true} {
		inRig(t, func(r *rig) {
			pool := func() runner.Pool { return r.commandPool("jobs", 1) }
			r.start(pool())
			require.NoError(r, r.Submit(r.Context(), "long", command("hello", "10h")))
			if pass(time.Second); restart {
				r.restart(pool)
			}
			require.NoError(r, r.Cancel(r.Context(), "long"))
			began := time.Now()
			_, _, err := r.attach("long")
			require.ErrorIs(r, err, context.Canceled)
			assert.Len(r, r.noted("saved"), 1, "the command gets its SIGTERM, and time to heed it")
			assert.Less(r, time.Since(began), time.Minute)
			assert.ErrorIs(r, r.Cancel(r.Context(), "typo"), runner.ErrNotFound)
		})
	}
}

// remnants is a backend that shows each instance as one that was made and never started.
type remnants struct{ runner.Backend }

func (b remnants) List(ctx context.Context, owner runner.Owner) ([]runner.Instance, error) {
	list, err := b.Backend.List(ctx, owner)
	for i := range list {
		list[i] = remnantOf(list[i])
	}
	return list, err
}

func (b remnants) Lookup(ctx context.Context, ref runner.Ref) (runner.Instance, error) {
	instance, err := b.Backend.Lookup(ctx, ref)
	return remnantOf(instance), err
}

func remnantOf(instance runner.Instance) runner.Instance {
	return runner.Instance{Name: instance.Name, Phase: runner.PhaseGone, Labels: instance.Labels}
}

func TestASubmittedCommandOfWhichOnlyARemnantIsLeftCanBeSubmittedAgain(t *testing.T) {
	inRig(t, func(r *rig) {
		pool := func() runner.Pool { return r.commandPool("jobs", 1) }
		r.start(pool())
		require.NoError(r, r.Submit(r.Context(), "lost", command("hello", "10h")))
		pass(time.Minute)
		r.restart(func() runner.Pool {
			return runner.Pool{Name: "jobs", Provider: r.Commands(), Backend: remnants{r.backend}, Max: 1}
		})

		ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
		defer cancel()
		_, err := r.Attach(ctx, "lost", nil)
		require.ErrorIs(r, err, runner.ErrNotFound)
		require.NoError(r, r.manager.UpdatePool(pool()))
		require.NoError(r, r.Submit(r.Context(), "lost", command("again", "1s")))
		_, _, err = r.attach("lost")
		require.NoError(r, err)
	})
}
