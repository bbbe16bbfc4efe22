package plan_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"

	"github.com/runnerkit/runnerkit/runner/internal/plan"
)

var now = time.Date(2000, 1, 2, 0, 0, 0, 0, time.UTC)

func drawRunner(t *rapid.T) plan.Runner {
	flag := func(name string) bool { return rapid.Bool().Draw(t, name) }
	past := func(name string) time.Time {
		return now.Add(-rapid.SampledFrom([]time.Duration{0, time.Minute, 10 * time.Minute, 2 * time.Hour}).Draw(t, name))
	}
	maybe := func(name string) time.Time {
		if flag(name) {
			return past(name)
		}
		return time.Time{}
	}
	r := plan.Runner{
		Phase:    plan.Phase(rapid.IntRange(0, int(plan.PhaseGone)).Draw(t, "phase")),
		Presence: plan.Presence(rapid.IntRange(0, int(plan.PresenceAbsent)).Draw(t, "presence")),
		Why:      plan.Why(rapid.IntRange(0, int(plan.WhyOrdered)).Draw(t, "why")),
		Since:    past("since"), CreatedAt: past("created"), StoppedAt: maybe("stopped"), ConfirmedAt: maybe("confirmed"),
		ConcludedAt: maybe("concluded"), Grace: 24 * time.Hour, WasOnline: flag("online"), Bound: flag("bound"),
		Outdated: flag("outdated"), OldCredential: flag("rotated"), Missing: flag("missing"), MustStop: flag("must stop"),
		RetireTried: flag("tried"), Reported: flag("reported"),
	}
	if r.Presence == plan.PresenceBusy {
		r.JobSince, r.WasOnline = past("job"), true
	}
	return r
}

func TestNoStepHarmsALiveRunnerUnasked(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := drawRunner(t)
		rules := plan.Rules{
			StartTimeout: 5 * time.Minute, MaxAge: time.Hour, Looked: true,
			Reusable: rapid.Bool().Draw(t, "reusable"), Draining: rapid.Bool().Draw(t, "draining"), Proven: rapid.Bool().Draw(t, "proven"),
		}
		switch decision := r.Next(now, rules); decision.Step {
		case plan.Remove:
			assert.True(t, r.Ended() && r.RetireTried && r.Reported && r.Concluded())
		case plan.Kill, plan.GiveUp:
			assert.False(t, r.Busy())
			assert.False(t, r.ConfirmedAt.IsZero())
		case plan.Stop:
			assert.True(t, r.MustStop && !r.Stopped())
		case plan.StopAgain:
			assert.True(t, r.Presence == plan.PresenceIdle && !r.ConfirmedAt.Before(r.Since))
		case plan.Wait:
			assert.True(t, decision.Due.IsZero() || decision.Due.After(now))
		}
	})
}

func TestStartsStayWithinTheWantedSize(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		small := rapid.IntRange(0, 5)
		pool := plan.Pool{
			Demand: plan.Demand{Waiting: small.Draw(t, "waiting"), Running: small.Draw(t, "running")},
			Want:   rapid.IntRange(0, 20).Draw(t, "want"), Max: 20, Proven: true,
		}
		supply := 0
		for _, class := range []plan.Class{plan.ClassStarting, plan.ClassIdle, plan.ClassBusy} {
			n := small.Draw(t, "runners")
			pool.Tally.Add(plan.Standing{Class: class}, n)
			supply += n
		}
		pool.Load = plan.Estimate(pool.Tally, pool.Demand)
		assert.Equal(t, supply, pool.Load.Supply())
		assert.Equal(t, pool.Want, supply+pool.Wish().Total()-pool.Surplus())
		assert.LessOrEqual(t, pool.Load.Waiting, pool.Demand.Waiting)
	})
}

func TestAnAgentThatEndsItsJobLongAfterItsSignalHasTimeToExit(t *testing.T) {
	r := plan.Runner{
		Phase: plan.PhaseRunning, Presence: plan.PresenceOffline, WasOnline: true, Spent: true, Why: plan.WhyDrained,
		StoppedAt: now.Add(-10 * time.Minute), Grace: time.Hour, Since: now, ConfirmedAt: now,
	}
	assert.Equal(t, plan.Wait, r.Next(now, plan.Rules{}).Step)

	r.ConfirmedAt = now.Add(5 * time.Minute)
	assert.Equal(t, plan.GiveUp, r.Next(r.ConfirmedAt, plan.Rules{}).Step)
}
