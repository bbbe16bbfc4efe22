package runnertest

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/runner"
)

// ProviderSuite tells [TestProvider] how to run a Provider.
type ProviderSuite struct {
	// New is called once in each subtest, and returns a service with no job and no
	// runner, for owner's pool. Subtests run in parallel.
	New func(t *testing.T, owner runner.Owner) Service
	// Timeout bounds each call and each wait. Zero means two minutes.
	Timeout time.Duration
	// Synctest runs each subtest, with its call of New, in a [testing/synctest] bubble.
	Synctest bool
}

// Service is a Provider under test, with the means to give it work.
type Service struct {
	Provider runner.Provider
	// Next stands for the next process: it has the same settings, and shares only
	// the service. It is never asked to watch. Leave it nil if registrations end
	// with their process.
	Next runner.Provider
	// Backend runs the provider's runners: as a rule a fake [Backend], with a
	// [Program] that stands in for them. The service must soon miss one that is killed.
	Backend runner.Backend
	// Runner is the pool's layer of each runner's template.
	Runner runner.Template
	// Queue adds one job, and does not wait for a runner. The job runs until finish
	// is called, which happens at most once, and only after a runner has taken it.
	Queue func() (finish func())
	// Left, if set, names what the service itself still holds of any runner, such
	// as registrations and tokens. It must come to be empty after a drain.
	Left func() []string
}

// TestProvider checks the contract of [runner.Provider], and of each optional
// ability that the provider has. It makes the calls that a Manager would, for
// providers that deregister first or stop first, with bound jobs or without. Its
// subtests are parallel, so release what they share with t.Cleanup, not defer.
func TestProvider(t *testing.T, suite ProviderSuite) {
	t.Helper()
	require.NotNil(t, suite.New, "ProviderSuite.New is required")
	for _, test := range []struct {
		name string
		run  func(*providerTrial)
	}{
		{"DescribesItselfAlikeInEveryProcess", (*providerTrial).describes},
		{"UnknownRunnerIsNotFoundAndRemoved", (*providerTrial).unknownRunner},
		{"ReturnsOnceItsContextHasEnded", (*providerTrial).endedContext},
		{"DemandIsALevel", (*providerTrial).demandIsALevel},
		{"ListsAndRetiresWhatNeverStarted", (*providerTrial).neverStarted},
		{"KeepsOwnersApart", (*providerTrial).ownersApart},
		{"RetiredRunnerGetsNoJob", (*providerTrial).retiresIdle},
		{"ServesAJobAndLeavesNothing", (*providerTrial).servesAJob},
		{"RetireSparesABusyRunner", (*providerTrial).sparesBusy},
		{"RetiresARunnerKilledMidJob", (*providerTrial).retiresKilled},
		{"ReusableRunnerServesTwoJobs", (*providerTrial).reuses},
		{"WatchReportsDemand", (*providerTrial).watches},
		{"CheckPassesAndLeavesNothing", (*providerTrial).checks},
	} {
		runTrial(t, test.name, suite.Timeout, suite.Synctest, func(t trial) {
			service := suite.New(t.T, t.owner)
			require.True(t, service.Provider != nil && service.Backend != nil && service.Queue != nil,
				"Service.Provider, Backend and Queue are required")
			if service.Next == nil {
				service.Next = service.Provider
			}
			trial := &providerTrial{trial: t, service: service, info: service.Provider.Describe()}
			trial.activate()
			test.run(trial)
		})
	}
}

type providerTrial struct {
	trial
	service Service
	info    runner.ProviderInfo
	// news is nil if the provider has no watcher.
	news *feed[runner.ProviderNews]
	// claimed holds the bound jobs that have been given a runner.
	claimed []string
}

const (
	trialCapacity = 10
	tailLines     = 50
)

// activate does what a Manager does when it takes up a pool.
func (t *providerTrial) activate() {
	if observer := t.info.Observer; observer != nil {
		observer.PoolChanged(t.owner, runner.ModePending)
		observer.PoolChanged(t.owner, runner.ModeActive)
		t.Cleanup(func() { observer.PoolChanged(t.owner, runner.ModeStopped) })
	}
	if watcher := t.info.Watcher; watcher != nil {
		t.news = watch(t.trial, func(ctx context.Context, report func(runner.ProviderNews)) error {
			capacity := make(chan int, 1)
			capacity <- trialCapacity
			return watcher.Watch(ctx, runner.WatchRequest{Owner: t.owner, Capacity: capacity}, report)
		})
	}
	t.demand("no demand at first", func(d runner.Demand) bool { return jobsIn(d) == 0 })
}

func jobsIn(d runner.Demand) int { return d.Waiting + d.Running + len(d.Bound) }

// demand waits for a figure that matches.
func (t *providerTrial) demand(what string, matches func(runner.Demand) bool) (demand runner.Demand) {
	t.Helper()
	t.await(what, func() (err error) {
		if demand, err = t.service.Provider.Demand(t.ctx(), t.owner); err != nil {
			return err
		}
		require.True(t, demand.Waiting >= 0 && demand.Running >= 0, "Demand is %+v", demand)
		return unless(matches(demand), "Demand is %+v", demand)
	})
	return demand
}

// queue adds a job, waits until it shows, and returns its ID if it is bound.
func (t *providerTrial) queue() (bound string, finish func()) {
	t.Helper()
	before := t.demand("Demand", func(runner.Demand) bool { return true })
	finish = t.service.Queue()
	after := t.demand("Demand to show a new job", func(d runner.Demand) bool { return jobsIn(d) == jobsIn(before)+1 })
	for _, job := range after.Bound {
		require.NotEmpty(t, job.ID, "the ID of a bound job")
		if !slices.Contains(t.claimed, job.ID) {
			t.claimed = append(t.claimed, job.ID)
			return job.ID, finish
		}
	}
	require.False(t, t.info.BoundOnly, "a BoundOnly provider lists each job in Bound, under an ID of its own")
	return "", finish
}

// listed waits until provider lists exactly these runners of owner.
func (t *providerTrial) listed(provider runner.Provider, owner runner.Owner, names ...string) (all []runner.Registration) {
	t.Helper()
	slices.Sort(names)
	t.await(fmt.Sprintf("List to give %q, which is all that was registered and not retired, connected or not", names), func() (err error) {
		if all, err = provider.List(t.ctx(), owner); err != nil {
			return err
		}
		var got []string
		for _, found := range all {
			require.True(t, owner.Owns(found.Name), "List gave %s, which is another owner's", found.Name)
			require.NotEqual(t, "unknown", found.Presence.String(), "Presence must be set")
			got = append(got, found.Name)
		}
		slices.Sort(got)
		return unless(slices.Equal(got, names), "it gives %q", got)
	})
	return all
}

// leavesNothing ends the trial as a drain does.
func (t *providerTrial) leavesNothing() {
	t.Helper()
	t.listed(t.service.Provider, t.owner)
	t.listed(t.service.Next, t.owner)
	if t.news != nil {
		t.news.stop()
		for _, news := range t.news.all() {
			for _, outcome := range news.Outcomes {
				assert.NotEmpty(t, outcome.Runner, "an Outcome in the news names its runner")
			}
		}
	}
	if sweeper := t.info.Sweeper; sweeper != nil {
		final := func() error { return sweeper.Sweep(t.ctx(), runner.SweepRequest{Owner: t.owner, Final: true}) }
		t.await("the final Sweep to succeed", final)
		assert.NoError(t, final(), "the final Sweep, repeated")
	}
	if t.service.Left != nil {
		t.await("the service to hold nothing", func() error {
			left := t.service.Left()
			return unless(len(left) == 0, "it holds %q", left)
		})
	}
}
