package plan_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"

	"github.com/runnerkit/runnerkit/runner/internal/plan"
)

var claims = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) plan.Claim {
	want := rapid.IntRange(0, 8).Draw(t, "want")
	return plan.Claim{
		Priority: rapid.IntRange(0, 2).Draw(t, "priority"), Weight: rapid.IntRange(1, 3).Draw(t, "weight"),
		Cost:   plan.Amount{1, rapid.Int64Range(1, 4).Draw(t, "cpu"), 0},
		Supply: rapid.IntRange(0, 4).Draw(t, "supply"), Needed: rapid.IntRange(0, want).Draw(t, "needed"), Want: want,
	}
}), 1, 5)

func divide(limit plan.Amount, claims []plan.Claim) []plan.Share {
	for i := range claims {
		claims[i].Budget = "shared"
	}
	return plan.Divide([]plan.Budget{{Name: "shared", Limit: limit}}, claims)
}

func TestNestedBudgetsHoldAndAreSharedAmongTeamsFirst(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		runners := func(name string) plan.Amount { return plan.Amount{rapid.Int64Range(1, 12).Draw(t, name)} }
		budgets := []plan.Budget{{Name: "red", Parent: "all", Limit: runners("red")}, {Name: "blue", Parent: "all", Limit: runners("blue")}, {Name: "all", Limit: runners("all")}}
		all := claims.Draw(t, "claims")
		got, needed := map[string]int{}, map[string]int{}
		for i := range all {
			c := &all[i]
			c.Budget, c.Supply = budgets[rapid.IntRange(0, 1).Draw(t, "team")].Name, 0
			needed[c.Budget] += c.Needed
		}
		for i, share := range plan.Divide(budgets, all) {
			got[all[i].Budget] += share.Runners
			got["all"] += share.Runners
		}
		for _, b := range budgets {
			assert.LessOrEqual(t, got[b.Name], int(b.Limit[plan.Runners]))
		}
		// Whatever the other team's pools, priorities and backlog, a team gets its half.
		for _, b := range budgets[:2] {
			assert.GreaterOrEqual(t, got[b.Name], min(needed[b.Name], int(b.Limit[plan.Runners]), int(budgets[2].Limit[plan.Runners])/2))
		}
	})
}

func TestADivisionKeepsItsRules(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		all := claims.Draw(t, "claims")
		// A config is refused if one runner would not fit its budget.
		cpu := rapid.OneOf(rapid.Just[int64](0), rapid.Int64Range(4, 40)).Draw(t, "cpu")
		limit := plan.Amount{rapid.Int64Range(0, 15).Draw(t, "runners"), cpu, 0}
		shares := divide(limit, all)

		var used, atWork plan.Amount
		for i, c := range all {
			used, atWork = used.Plus(c.Cost, shares[i].Runners), atWork.Plus(c.Cost, min(c.Supply, c.Needed))
			assert.GreaterOrEqual(t, shares[i].Runners, min(c.Supply, c.Needed), "a runner at work stays")
			assert.LessOrEqual(t, shares[i].Runners, max(c.Supply, c.Want))
		}
		assert.True(t, used.Fits(limit) || used == atWork, "only runners at work exceed the limit")

		for i, short := range all {
			for j, other := range all {
				if shares[i].Runners < short.Needed && shares[j].Runners > other.Supply {
					assert.LessOrEqual(t, shares[j].Runners, other.Needed, "no spare starts while a job waits")
					assert.GreaterOrEqual(t, other.Priority, short.Priority, "no lower priority is served first")
				}
			}
		}
	})
}

func TestEqualsTakeTurns(t *testing.T) {
	one := plan.Amount{1}
	shares := divide(one, []plan.Claim{
		{Weight: 1, Cost: one, Needed: 5, Want: 5, Served: 9},
		{Weight: 1, Cost: one, Needed: 5, Want: 5, Served: 3},
	})
	assert.Equal(t, []plan.Share{{Runners: 0}, {Runners: 1}}, shares)
}

func TestAJobThatALingeringRunnerKeepsOutHoldsUpNoOther(t *testing.T) {
	small, large := plan.Amount{plan.MilliCPU: 1000}, plan.Amount{plan.MilliCPU: 4000}
	shares := divide(large, []plan.Claim{
		{Weight: 1, Cost: small, Lingering: small, Needed: 5, Want: 5, Served: 1},
		{Weight: 1, Cost: large, Needed: 1, Want: 1},
	})
	assert.Equal(t, []plan.Share{{Runners: 3}, {}}, shares)
}
