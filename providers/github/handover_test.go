package github_test

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/github"
	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/runner"
)

var noListOfOffers = githubtest.Fault{Operation: githubtest.OpAcquirableJobs, Status: http.StatusNotFound}

func TestNoMomentOfStoppingLosesAnOffer(t *testing.T) {
	for _, lists := range []bool{true, false} {
		for calls := range int64(12) {
			inWorld(t, githubtest.Config{OfferJobs: true}, func(w world) {
				if !lists {
					w.server.Inject(noListOfOffers)
				}
				// The first listener dies after so many calls. It has room for one of three jobs.
				var left atomic.Int64
				left.Store(1000)
				dying := w.client(github.Config{Transport: roundTripper(func(req *http.Request) (*http.Response, error) {
					if left.Add(-1) < 0 {
						return nil, context.Canceled
					}
					return w.server.Transport().RoundTrip(req)
				})})
				first := w.watch(dying.ScaleSet("linux"), 1)
				left.Store(calls)
				w.queue(3, "linux")
				w.pass(time.Second)
				first.stop()

				next := w.watch(w.scaleSet(), 5)
				w.pass(4 * time.Minute)
				assert.Equal(w, 3, w.server.Record().ScaleSets[0].Assigned, "after %d calls; offers are listed: %t", calls, lists)
				assert.Equal(w, runner.Demand{Waiting: 3}, *next.news().Demand)
			})
		}
	}
}

func TestOfferThatAnotherListenerLostCountsAndIsExplained(t *testing.T) {
	inWorld(t, githubtest.Config{OfferJobs: true}, func(w world) {
		first := w.watch(w.scaleSet(), 0)
		w.queue(1, "linux")
		w.pass(time.Second)
		first.stop()

		mend := w.server.Inject(noListOfOffers)
		v := w.watch(w.scaleSet(), 5)
		assert.Equal(w, 1, v.news().Demand.Waiting)
		w.pass(time.Minute)
		assert.ErrorContains(w, v.news().Demand.Problem, "cannot be acquired")

		mend()
		w.pass(time.Minute)
		assert.Equal(w, 1, w.server.Record().ScaleSets[0].Assigned)
		assert.Equal(w, runner.Demand{Waiting: 1}, *v.news().Demand)
	})
}

func TestRenamedPoolServesAtOnceWhileTheOldOneDrains(t *testing.T) {
	for _, shares := range []string{"provider", "client", "nothing"} {
		t.Run(shares, func(t *testing.T) {
			inWorld(t, githubtest.Config{}, func(w world) {
				client := w.client(github.Config{})
				pool := runner.Pool{Name: "old", Provider: client.ScaleSet("linux"), Backend: w.backend(nil), Max: 1}
				m, err := runner.NewManager(runner.Config{Name: owner.Manager, Pools: []runner.Pool{pool}})
				require.NoError(w, err)
				ctx, cancel := context.WithCancel(w.Context())
				var running sync.WaitGroup
				defer running.Wait()
				defer cancel()
				running.Go(func() { assert.NoError(w, m.Run(ctx)) })
				long := w.server.Queue(githubtest.Job{Labels: linux, Hold: true, Fail: true})[0]
				w.pass(look)

				switch pool.Name = "new"; shares {
				case "client":
					pool.Provider = client.ScaleSet("linux")
				case "nothing":
					pool.Provider = w.scaleSet()
				}
				require.NoError(w, m.Update([]runner.Pool{pool}, nil))
				short := w.work(1, time.Minute, "linux")[0]
				w.pass(3 * time.Second)
				assert.Equal(w, "in_progress", w.server.Job(short).Status)
				w.pass(10 * time.Minute)
				assert.Nil(w, m.Status().Pool("new").Problem)
				assert.Nil(w, m.Status().Pool("old").Problem)

				w.server.Finish(long)
				w.pass(time.Minute)
				assert.Equal(w, 2, w.server.Record().Done)
				assert.Len(w, m.Status().Pools, 1)
			})
		})
	}
}

func TestDrainingPoolHearsOfItsJobsThroughItsSuccessorAndListensAgainIfResumed(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		client := w.client(github.Config{})
		old := client.ScaleSet("linux")
		v := w.watch(old, 5)
		r := w.connect(old)
		id := w.queue(1, "linux")[0]
		w.pass(time.Second)
		old.Describe().Observer.PoolChanged(owner, runner.ModeDraining)
		successor := w.watchAs(runner.Owner{Manager: "acme", Pool: "new"}, client.ScaleSet("linux"), 5)
		w.server.Finish(id)
		require.Len(w, v.news().Outcomes, 1)
		assert.Equal(w, r.Name, v.news().Outcomes[0].Runner)
		assert.Empty(w, successor.news().Outcomes)

		old.Describe().Observer.PoolChanged(owner, runner.ModeActive)
		w.pass(time.Minute)
		assert.ErrorContains(w, v.news().Problem, `the pool "new"`)
		successor.stop()
		w.queue(1, "linux")
		assert.Equal(w, 1, v.news().Demand.Waiting)
		assert.NoError(w, v.news().Problem)
	})
}

func TestConflictWithAnotherManagerDoesNotBlameARC(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		w.watch(w.scaleSet(), 1)
		hint := runner.Diagnose(w.watch(w.scaleSet(), 1).news().Problem).Hint
		assert.Contains(w, hint, "Manager")
		assert.NotContains(w, hint, "ARC")
	})
}
