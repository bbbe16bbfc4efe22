package runnertest

import (
	"errors"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/runner"
)

func (t *providerTrial) describes() {
	next := t.service.Next.Describe()
	assert.NotEmpty(t, t.info.Kind, "Kind")
	assert.GreaterOrEqual(t, t.info.LongestJob, time.Duration(0), "LongestJob")
	assert.Equal(t, t.info.Kind, next.Kind, "Kind")
	assert.Equal(t, t.info.Location, next.Location, "Location")
	assert.Equal(t, t.info.Revision, next.Revision, "Revision")
	if meter := t.info.Meter; meter != nil {
		usage := meter.Usage()
		assert.NotEmpty(t, usage.Client, "Usage.Client")
		for _, calls := range usage.Calls {
			assert.LessOrEqual(t, calls.Failed, calls.Total, "the failed calls of %s", calls.Operation)
		}
	}
}

func (t *providerTrial) stranger() runner.Runner {
	name := t.owner.NewName()
	return runner.Runner{Ref: runner.Ref{Owner: t.owner, Name: name}, Instance: runner.Instance{Name: name}}
}

func (t *providerTrial) unknownRunner() {
	for _, ended := range []bool{false, true} {
		r := t.stranger()
		r.Ended = ended
		_, err := t.service.Provider.Lookup(t.ctx(), r)
		assert.ErrorIs(t, err, runner.ErrNotFound, "Lookup")
		answer, err := t.service.Provider.Retire(t.ctx(), r)
		require.NoError(t, err, "Retire, with Ended %t", ended)
		assert.Equal(t, runner.RetireRemoved.String(), answer.String(), "Retire of an unknown runner, with Ended %t", ended)
	}
	t.leavesNothing()
}

// endedContext accepts any answer but a false absence: a call that needs no wait
// may as well succeed.
func (t *providerTrial) endedContext() {
	provider, s, other, ctx := t.service.Provider, t.registerAny(), t.stranger(), cancelled()
	t.returns("Demand", func() { _, _ = provider.Demand(ctx, t.owner) })
	t.returns("List", func() { _, _ = provider.List(ctx, t.owner) })
	t.returns("Lookup", func() {
		_, err := provider.Lookup(ctx, s.Runner)
		assert.NotErrorIs(t, err, runner.ErrNotFound, "a Lookup that could not be made proves no absence")
	})
	t.returns("Register", func() { _, _ = provider.Register(ctx, runner.RegisterRequest{Ref: other.Ref}) })
	t.returns("Retire", func() { _, _ = provider.Retire(ctx, other) })
	(&subject{t: t, Runner: other, unfollow: func() {}}).dismantle()
	s.dismantle()
	t.leavesNothing()
}

func (t *providerTrial) demandIsALevel() {
	first, _ := t.queue()
	second, _ := t.queue()
	for range 3 {
		demand := t.demand("Demand to show both jobs at every reading", func(d runner.Demand) bool { return jobsIn(d) == 2 })
		assert.Zero(t, demand.Running, "Running, with no runner")
		if len(demand.Bound) == 2 {
			assert.Equal(t, []string{first, second}, []string{demand.Bound[0].ID, demand.Bound[1].ID}, "Bound is oldest first")
		}
	}
	if first != "" {
		stray := t.stranger()
		_, err := t.service.Provider.Register(t.ctx(), runner.RegisterRequest{Ref: stray.Ref, Job: "no-such-job"})
		assert.ErrorIs(t, err, runner.ErrNotFound, "Register, for a job that needs no runner")
		(&subject{t: t, Runner: stray, unfollow: func() {}}).dismantle()
	}
}

func (t *providerTrial) neverStarted() {
	one, two := t.registerAny(), t.registerAny()
	for _, found := range t.listed(t.service.Provider, t.owner, one.Name, two.Name) {
		assert.Less(t, found.Presence, runner.PresenceOnline, "a runner that never started is not ready")
	}
	// With a shared credential, the service need hold nothing of a runner until it connects.
	if shared := one.spec.Labels.Credential; shared == "" || shared != two.spec.Labels.Credential {
		if len(one.secrets) > 0 {
			assert.NotSubset(t, one.secrets, two.secrets, "each runner gets a credential of its own")
		}
		t.listed(t.service.Next, t.owner, one.Name, two.Name)
		one.retire(t.service.Next, one.adopted)
		t.listed(t.service.Next, t.owner, two.Name)
	}
	one.dismantle()
	t.listed(t.service.Provider, t.owner, two.Name)
	two.dismantle()
	t.leavesNothing()
}

func (t *providerTrial) ownersApart() {
	s := t.registerAny().start()
	t.listed(t.service.Provider, t.owner, s.Name)
	for _, neighbour := range t.neighbours() {
		t.listed(t.service.Next, neighbour)
	}
}

func (t *providerTrial) retiresIdle() {
	if t.info.BoundOnly {
		t.Skip("the provider keeps no idle runner")
	}
	s := t.register("", false).start()
	for _, found := range t.listed(t.service.Next, t.owner, s.Name) {
		assert.NotEqual(t, runner.PresenceBusy, found.Presence, "a runner with no job")
	}
	s.retire(t.service.Next, s.adopted)
	t.queue()
	time.Sleep(quietTime)
	t.demand("the job to go on waiting", func(d runner.Demand) bool { return d.Running == 0 && jobsIn(d) == 1 })
	if verdict := s.dismantle(); !s.Instance.StoppedAt.IsZero() {
		assert.NotEqual(t, runner.EndingFailed, verdict.Ending, "a runner that left when asked has not failed: %v", verdict.Diagnosis)
	}
	t.leavesNothing()
}

// succeeded checks the end of a runner whose job went well.
func (t *providerTrial) succeeded(s *subject) {
	t.Helper()
	verdict := s.dismantle()
	assert.NotEqual(t, runner.EndingFailed, verdict.Ending, "a runner that served its job has not failed: %v", verdict.Diagnosis)
	if outcome := verdict.Outcome; outcome != nil {
		assert.Contains(t, []runner.Result{runner.ResultSucceeded, runner.ResultUnknown}, outcome.Result, "the job's result")
	}
	t.demand("no demand after the job", func(d runner.Demand) bool { return jobsIn(d) == 0 })
	t.leavesNothing()
}

func (t *providerTrial) servesAJob() {
	job, finish := t.queue()
	s := t.register(job, false).start()
	s.becomeBusy()
	if sweeper := t.info.Sweeper; sweeper != nil {
		require.NoError(t, sweeper.Sweep(t.ctx(), runner.SweepRequest{Owner: t.owner, Runners: []runner.Runner{s.Runner}}), "Sweep")
		s.reach("the runner to outlast a Sweep", func(r runner.Registration) bool { return r.Presence >= runner.PresenceOnline })
	}
	finish()
	s.awaitEnd()
	t.succeeded(s)
}

// busyAfterALook returns a busy runner which, if it can be idle, was last seen so by Next.
func (t *providerTrial) busyAfterALook() (s *subject, finish func()) {
	t.Helper()
	if t.info.BoundOnly {
		job, finish := t.queue()
		s = t.register(job, false).start()
		s.becomeBusy()
		return s, finish
	}
	s = t.register("", false).start()
	t.listed(t.service.Next, t.owner, s.Name)
	finish = t.service.Queue()
	s.becomeBusy()
	return s, finish
}

func (t *providerTrial) sparesBusy() {
	s, finish := t.busyAfterALook()
	for range 2 {
		s.askToLeave(t.service.Next, s.adopted())
		s.askToLeave(t.service.Provider, s.Runner)
	}
	time.Sleep(quietTime)
	s.stillRuns("because of Retire, though it had a job")
	s.becomeBusy()
	finish()
	s.awaitEnd()
	t.succeeded(s)
}

func (s *subject) askToLeave(provider runner.Provider, r runner.Runner) {
	s.t.Helper()
	answer, err := provider.Retire(s.t.ctx(), r)
	require.NoError(s.t, err, "Retire of a busy runner")
	require.Contains(s.t, []string{runner.RetireBusy.String(), runner.RetireStopFirst.String()}, answer.String(),
		"Retire of a busy runner (Adopted %t) must ask the service, not Runner.WasBusy or this process's memory", r.Adopted)
	if answer == runner.RetireStopFirst {
		s.stop()
	}
}

func (t *providerTrial) retiresKilled() {
	s, _ := t.busyAfterALook()
	require.NoError(t, t.service.Backend.Remove(t.ctx(), s.Ref), "Remove")
	time.Sleep(quietTime)
	s.refresh()
	t.await("List to give the registration of a dead runner, which would otherwise leak", func() error {
		found, err := t.service.Next.Lookup(t.ctx(), s.adopted())
		if isNotFound(err) {
			return nil
		}
		all, listErr := t.service.Next.List(t.ctx(), t.owner)
		listed := slices.ContainsFunc(all, func(r runner.Registration) bool { return r.Name == s.Name })
		return errors.Join(err, listErr, unless(listed, "Lookup gives %+v, but List %+v", found, all))
	})
	if outcome := s.dismantle().Outcome; outcome != nil {
		assert.NotEqual(t, runner.ResultSucceeded, outcome.Result, "the result of a job whose runner was killed")
	}
	t.leavesNothing()
}

func (t *providerTrial) reuses() {
	if !t.info.Reusable || t.info.BoundOnly {
		t.Skip("the provider has no reusable runners")
	}
	s := t.register("", true).start()
	for range 2 {
		finish := t.service.Queue()
		s.becomeBusy()
		finish()
		t.demand("no demand after the job", func(d runner.Demand) bool { return jobsIn(d) == 0 })
		s.reach("the runner to come free", func(r runner.Registration) bool {
			return r.Presence == runner.PresenceIdle || r.Presence == runner.PresenceOnline
		})
	}
	t.succeeded(s)
}

func (t *providerTrial) watches() {
	if t.news == nil {
		t.Skip("the provider has no Watcher")
	}
	seen := len(t.news.all())
	t.service.Queue()
	t.news.expect(t.trial, "news of a job", seen, func(news runner.ProviderNews) bool {
		return news.Look || news.Demand != nil && jobsIn(*news.Demand) == 1
	})
}

func (t *providerTrial) checks() {
	if t.info.Checker == nil {
		t.Skip("the provider has no Checker")
	}
	checks := t.info.Checker.Check(t.ctx(), t.owner)
	assert.NotEmpty(t, checks, "Check")
	for _, check := range checks {
		assert.NotEmpty(t, check.Name, "the name of a check")
		assert.True(t, check.Problem == nil || check.Warning, "%q fails for a service that works: %v", check.Name, check.Problem)
	}
	t.leavesNothing()
}
