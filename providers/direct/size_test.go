package direct_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/direct"
	"github.com/runnerkit/runnerkit/runner"
)

func TestACommandChoosesItsSizeWithinLimitsAndIsChargedAtThat(t *testing.T) {
	inRig(t, func(r *rig) {
		provider, err := r.CommandsWith(direct.CommandsConfig{Images: []string{"tools/*"}, MaxMemory: 16 << 30})
		require.NoError(r, err)
		pool := r.commandPool("jobs", 10)
		pool.Provider, pool.Runner.Memory, pool.Budget = provider, 16<<30, "host"
		r.start()
		require.NoError(r, r.manager.Update([]runner.Pool{pool}, []runner.Budget{{Name: "host", Memory: 16 << 30}}))

		for i, gib := range []int64{4, 4, 2, 4, 4} {
			cmd := command("hello", "1m")
			cmd.Image, cmd.Memory = "tools/go:1", gib<<30
			require.NoError(r, r.Submit(r.Context(), string(rune('a'+i)), cmd))
		}
		pass(time.Second)
		assert.Equal(r, 4, r.manager.Status().Pool("jobs").Count(runner.StateBusy))
		assert.Equal(r, runner.HoldBudget, r.manager.Status().Pool("jobs").Hold)
		_, _, err = r.attach("e")
		require.NoError(r, err)
		assert.Equal(r, "tools/go:1", r.lastSpec().Image)
		assert.EqualValues(r, 4<<30, r.lastSpec().Memory)

		err = r.Submit(r.Context(), "f", direct.Command{Args: []string{"x"}, Image: "other", CPU: 1, Memory: 17 << 30})
		require.ErrorIs(r, err, runner.ErrInvalid)
		for _, field := range []string{"Image:", "CPU:", "Memory:"} {
			assert.ErrorContains(r, err, field)
		}
		assert.ErrorContains(r, r.Submit(r.Context(), "no good", command("x")), "ID:")
	})
}

func TestASizeThatNoRunnerCanHaveIsRefusedAtOnce(t *testing.T) {
	inRig(t, func(r *rig) {
		provider, err := r.CommandsWith(direct.CommandsConfig{MaxCPU: 4, MaxMemory: 1 << 30})
		require.NoError(r, err)
		r.start(runner.Pool{Name: "jobs", Provider: provider, Backend: r.backend, Max: 1})
		err = r.Submit(r.Context(), "tiny", direct.Command{Args: []string{"x"}, CPU: 0.0001, Memory: 512})
		require.ErrorContains(r, err, "CPU:")
		require.ErrorContains(r, err, "Memory:")
	})
}

func TestACommandLargerThanItsBudgetFailsAndHoldsUpNoOther(t *testing.T) {
	inRig(t, func(r *rig) {
		provider, err := r.CommandsWith(direct.CommandsConfig{MaxMemory: 16 << 30})
		require.NoError(r, err)
		pool := runner.Pool{Name: "jobs", Provider: provider, Backend: r.backend, Max: 2, Budget: "host", Runner: runner.Template{Memory: 1 << 30}}
		r.start()
		require.NoError(r, r.manager.Update([]runner.Pool{pool}, []runner.Budget{{Name: "host", Memory: 4 << 30}}))

		ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
		defer cancel()
		huge := r.submit(ctx, direct.Command{Args: []string{"huge"}, Memory: 8 << 30})
		_, err = r.submit(ctx, command("small", "1s")).wait()
		require.NoError(r, err)
		_, err = huge.wait()
		require.ErrorIs(r, err, runner.ErrInvalid)
		assert.ErrorContains(r, err, `budget "host"`)
		assert.Equal(r, []string{"small"}, r.noted("start"))
	})
}
