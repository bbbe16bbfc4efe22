package runner_test

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/fake"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
)

// company runs three pools of team red and one of team blue, each team with a quota of 6 in a cap of 8.
func (s *scene) company() {
	s.run()
	var pools []runner.Pool
	for name, team := range map[string]string{"red-a": "red", "red-b": "red", "red-c": "red", "blue-a": "blue"} {
		pool := s.pool(name)
		pool.Budget = team
		pools = append(pools, pool)
	}
	require.NoError(s, s.manager.Update(pools, []runner.Budget{
		{Name: "company", Runners: 8}, {Name: "red", Parent: "company", Runners: 6}, {Name: "blue", Parent: "company", Runners: 6},
	}))
	s.pass(time.Second)
}

func TestACapIsSharedAmongTeamsAndThenAmongTheirPools(t *testing.T) {
	inEachStyle(t, fake.Config{}, func(s *scene) {
		s.company()
		s.queue("red-a", 60, time.Minute)
		s.queue("red-b", 60, time.Minute)
		s.pass(90 * time.Second)
		assert.Equal(s, []int{3, 3}, []int{s.tally("red-a").Live, s.tally("red-b").Live})
		assert.Equal(s, runner.HoldBudget, s.status("red-a").Hold)

		s.queue("blue-a", 60, time.Minute)
		s.pass(2 * time.Minute)
		assert.Equal(s, []int{2, 2, 4}, []int{s.tally("red-a").Live, s.tally("red-b").Live, s.tally("blue-a").Live})
	})
}

func TestATenantsViewNamesNoOtherTenant(t *testing.T) {
	inScene(t, fake.Config{}, func(s *scene) {
		s.company()
		view := s.manager.View("blue-a")
		events, cancel := view.Subscribe()
		defer cancel()
		s.queue("red-a", 6, time.Hour)
		s.queue("blue-a", 5, time.Hour)
		s.pass(time.Minute)

		assert.Contains(s, s.status("blue-a").Reason, "red-a")
		assert.Contains(s, view.Status().Pool("blue-a").Reason, "the outer budget of 8 runners is used by pool blue-a and other pools")
		text, err := json.Marshal([]any{view.Status(), received(events)})
		require.NoError(s, err)
		assert.Contains(s, string(text), "job_started")
		assert.NotContains(s, string(text), "red-")
		assert.Empty(s, s.manager.View().Status().Pools)
	})
}

func TestAPoolIsAbortedThoughItsCredentialIsRevoked(t *testing.T) {
	inEachStyle(t, fake.Config{SharedCredential: true}, func(s *scene) {
		s.company()
		s.queue("red-a", 6, time.Hour)
		waiting := s.queue("blue-a", 6, time.Minute)
		var want []string
		for _, r := range s.status("red-a").Runners {
			want = append(want, r.Name)
		}
		s.provider.Faults().SetHook(func(_ context.Context, call fault.Call) (f fault.Fault) {
			if call.Owner.Pool == "red-a" {
				f.Err = runner.ErrUnauthorized
			}
			return f
		})
		ctx, cancel := context.WithTimeout(s.Context(), 30*time.Second)
		defer cancel()
		left, err := s.manager.AbortPool(ctx, "red-a")
		require.NoError(s, err)
		assert.ElementsMatch(s, append(want, sceneOwner("red-a").Prefix()+"*"), left)
		assert.Zero(s, s.tally("red-a").Live)
		assert.Empty(s, s.status("red-a").Name)
		s.pass(65 * time.Second)
		s.succeeded(waiting)

		s.kills = 6
		for _, ref := range s.provider.Left() {
			if ref.Owner.Pool == "red-a" {
				s.foreign = append(s.foreign, ref)
			}
		}
	})
}

func TestAnAbortedPoolWhoseCredentialWorksLeavesNothing(t *testing.T) {
	inEachStyle(t, fake.Config{SharedCredential: true}, func(s *scene) {
		s.run(s.pool("linux"))
		s.queue("linux", 2, time.Hour)
		left, err := s.manager.AbortPool(s.Context(), "linux")
		require.NoError(s, err)
		assert.Empty(s, left)
		s.kills = 2
	})
}

func TestBudgetsThatDoNotNestAreRefusedByField(t *testing.T) {
	_, err := runner.NewManager(runner.Config{Name: "acme", Budgets: []runner.Budget{
		{Name: "a", Parent: "b", Runners: 1}, {Name: "b", Parent: "a", Runners: 1}, {Name: "c", Parent: "typo", Runners: 1},
	}})
	assert.ErrorContains(t, err, "Budgets[0].Parent: leads in a circle")
	assert.ErrorContains(t, err, `Budgets[2].Parent: no budget is named "typo"`)
}
