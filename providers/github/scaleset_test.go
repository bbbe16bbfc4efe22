package github_test

import (
	"math"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/github"
	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/runner"
)

func TestScaleSetReportsAJobFromQueueToOutcome(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		p := w.scaleSet()
		v := w.watch(p, 5)
		id := w.server.Queue(githubtest.Job{Labels: linux, Name: "test", Workflow: "CI", Hold: true, Fail: true})[0]
		assert.Equal(w, runner.Demand{Waiting: 1}, *v.news().Demand)

		r := w.connect(p)
		assert.Equal(w, runner.Demand{Running: 1}, *v.news().Demand)
		job := w.list(p)[0].Job
		assert.Equal(w, []runner.Registration{{Name: r.Name, Presence: runner.PresenceBusy, Job: job}}, v.news().Registrations)
		assert.Equal(w, "test", job.Name)
		assert.Equal(w, "acme/app", job.Project)
		assert.Contains(w, job.Workflow, "CI.yml")
		assert.Contains(w, job.URL, "https://github.com/acme/app/actions/runs/")

		w.server.Finish(id)
		assert.Zero(w, *v.news().Demand)
		require.Len(w, v.news().Outcomes, 1)
		assert.Equal(w, r.Name, v.news().Outcomes[0].Runner)
		assert.Equal(w, runner.ResultFailed, v.news().Outcomes[0].Result)
	})
}

func TestScaleSetWorksBesideAListenerWithoutASession(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		daemon := w.watch(w.scaleSet(), 5)
		w.queue(2, "linux")

		doctor := w.scaleSet()
		assert.Equal(w, runner.Demand{Waiting: 2}, w.demand(doctor, owner))
		r := w.register(doctor)
		assert.Len(w, w.list(doctor), 1)
		assert.Equal(w, runner.RetireRemoved, w.retire(doctor, r))
		assert.Equal(w, 1, w.calls(githubtest.OpCreateSession))
		assert.NoError(w, daemon.news().Problem)
	})
}

func TestAnotherControllersRunnersAndTheirJobsAreLeftAlone(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		w.demand(w.scaleSet(), owner)
		require.NoError(w, w.server.AddRunner("orgs/acme", "arc-runner-x7k2", w.server.Record().ScaleSets[0].ID))
		require.NoError(w, w.server.Connect("arc-runner-x7k2"))
		ids := w.queue(2, "linux")

		p := w.scaleSet()
		assert.Equal(w, runner.Demand{Waiting: 1}, w.demand(p, owner))
		assert.Empty(w, w.list(p))
		v := w.watch(p, 5)
		w.server.Finish(ids[0])
		assert.Equal(w, runner.Demand{Waiting: 1}, *v.news().Demand)
		assert.Empty(w, v.news().Registrations)
		assert.Empty(w, v.news().Outcomes)
		assert.Equal(w, 1, w.calls(githubtest.OpCreateScaleSet))
	})
}

func TestVanishedScaleSetIsRecreatedButNeverAfterA500(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		p := w.scaleSet()
		v := w.watch(p, 5)
		old := w.server.Record().ScaleSets[0].ID
		w.server.Cancel(w.queue(1, "linux")[0])

		mend := w.server.Inject(githubtest.Fault{})
		w.pass(10 * time.Minute)
		_, err := p.Demand(w.Context(), owner)
		require.ErrorIs(w, err, runner.ErrTemporary)
		require.Error(w, v.news().Problem)
		require.Equal(w, 1, w.calls(githubtest.OpCreateScaleSet))

		w.server.DeleteScaleSet("linux")
		mend()
		w.queue(3, "linux")
		w.pass(2 * time.Minute)
		assert.NotEqual(w, old, w.server.Record().ScaleSets[0].ID)
		assert.Equal(w, runner.Demand{Waiting: 3}, *v.news().Demand)
		assert.NoError(w, v.news().Problem)
		assert.Zero(w, w.calls(githubtest.OpDeleteScaleSet))
	})
}

func TestRegisterRecreatesAVanishedScaleSet(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		p := w.scaleSet()
		w.register(p)
		w.server.DeleteScaleSet("linux")
		w.register(p)
		assert.Len(w, w.server.Record().ScaleSets, 1)
	})
}

func TestScaleSetThatAnotherCreatedFirstIsFound(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		w.demand(w.scaleSet(), owner)
		w.server.Inject(githubtest.Fault{Operation: githubtest.OpListScaleSets, Status: http.StatusOK, Body: `{"count":0}`, Times: 1})
		w.register(w.scaleSet())
		assert.Equal(w, 2, w.calls(githubtest.OpCreateScaleSet))
		assert.Len(w, w.server.Record().ScaleSets, 1)
	})
}

func TestScaleSetIsDeletedOnlyWhenAsked(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		client := w.client(github.Config{})
		w.watch(client.ScaleSet("linux"), 1).stop()
		require.Len(w, w.server.Record().ScaleSets, 1)
		for range 2 {
			require.NoError(w, client.DeleteScaleSet(w.Context(), github.ScaleSetConfig{Name: "linux"}))
			assert.Empty(w, w.server.Record().ScaleSets)
		}
	})
}

func TestOnlyTheListenerChangesLabelsAndOnlyIfGivenSome(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		labels := func() []string { return w.server.Record().ScaleSets[0].Labels }
		w.demand(w.scaleSet(), owner)
		p, err := w.client(github.Config{}).NewScaleSet(github.ScaleSetConfig{Name: "linux", Labels: []string{"gpu"}})
		require.NoError(w, err)
		w.register(p)
		assert.Equal(w, linux, labels())
		w.watch(p, 1).stop()
		assert.Equal(w, []string{"linux", "gpu"}, labels())
		w.watch(w.scaleSet(), 1).stop()
		assert.Equal(w, []string{"linux", "gpu"}, labels())
	})
}

func TestSessionIsClosedAtShutdownAndAConflictIsNamedMeanwhile(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		first, second := w.watch(w.scaleSet(), 1), w.watch(w.scaleSet(), 1)
		assert.Equal(w, runner.Cause("session_conflict"), runner.Diagnose(second.news().Problem).Cause)

		first.stop()
		assert.Empty(w, w.server.Record().ScaleSets[0].Listener)
		w.pass(time.Second)
		assert.NoError(w, second.news().Problem)
		assert.NotEmpty(w, w.server.Record().ScaleSets[0].Listener)
	})
}

func TestShutdownWhileTheSessionOpensLeavesNone(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		slowAnswer := w.rewriting(func(req *http.Request, body string) string {
			if strings.HasSuffix(req.URL.Path, "/sessions") {
				time.Sleep(time.Second)
				assert.NoError(w, req.Context().Err())
			}
			return body
		})
		w.watch(w.client(github.Config{Transport: slowAnswer}).ScaleSet("linux"), 1).stop()
		assert.Equal(w, 1, w.calls(githubtest.OpCreateSession))
		assert.Empty(w, w.server.Record().ScaleSets[0].Listener)
	})
}

func TestNewCapacityReachesGitHubAtOnceAndJobsBeyondItShowAsWaiting(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		p := w.scaleSet()
		v := w.watch(p, 5)
		v.capacity <- 2
		v.news()
		assert.Equal(w, 2, w.server.Record().ScaleSets[0].Capacity)
		w.queue(3, "linux")
		assert.Equal(w, 3, v.news().Demand.Waiting)
		assert.Equal(w, 2, w.server.Record().ScaleSets[0].Assigned)
	})
}

func TestBoundlessCapacityIsOneThatGitHubCanRead(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		w.watch(w.scaleSet(), math.MaxInt)
		assert.Equal(w, math.MaxInt32, w.server.Record().ScaleSets[0].Capacity)
	})
}

func TestOffersAreAcquiredUpToCapacityAndTheRestLater(t *testing.T) {
	inWorld(t, githubtest.Config{OfferJobs: true}, func(w world) {
		assigned := func() int { w.pass(time.Second); return w.server.Record().ScaleSets[0].Assigned }
		v := w.watch(w.scaleSet(), 2)
		ids := w.queue(6, "linux")
		assert.Equal(w, 2, assigned())
		w.server.Cancel(ids[0])
		w.server.Cancel(ids[2])
		assert.Equal(w, 2, assigned())
		v.capacity <- 3
		assert.Equal(w, 3, assigned())

		v.stop()
		w.watch(w.scaleSet(), 10)
		assert.Equal(w, 4, assigned(), "the next listener finds the offer that this one acknowledged")
	})
}

func TestWithdrawnJobCountsOnceAndEndsNoRunner(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		v := w.watch(w.scaleSet(), 5)
		id := w.queue(1, "linux")[0]
		for range 3 {
			w.server.Withdraw(id)
			w.pass(time.Minute)
			assert.Equal(w, runner.Demand{Waiting: 1}, *v.news().Demand)
		}
		assert.Empty(w, v.news().Outcomes)
	})
}

func TestListenerRidesOutAMisbehavingQueue(t *testing.T) {
	const zeroTotals = `{"messageId":0,"messageType":"RunnerScaleSetJobMessages","statistics":{"totalAssignedJobs":0},` +
		`"body":"[{\"messageType\":\"JobAssigned\",\"jobId\":\"a\"}]"}`
	poll := githubtest.OpGetMessage
	for name, trouble := range map[string]struct {
		fault    githubtest.Fault
		sessions int
	}{
		"EmptyBody":           {githubtest.Fault{Operation: poll, Status: http.StatusOK, Times: 1}, 2},
		"ZeroTotals":          {githubtest.Fault{Operation: poll, Status: http.StatusOK, Body: zeroTotals, Times: 1}, 2},
		"BadItems":            {githubtest.Fault{Operation: poll, Status: http.StatusOK, Body: `{"messageId":0,"messageType":"RunnerScaleSetJobMessages","body":"[7"}`, Times: 1}, 1},
		"UnknownMessage":      {githubtest.Fault{Operation: poll, Status: http.StatusOK, Body: `{"messageId":0,"messageType":"New"}`, Times: 1}, 1},
		"DroppedPolls":        {githubtest.Fault{Operation: poll, Effect: githubtest.DropAfter, Times: 3}, 1},
		"HungPoll":            {githubtest.Fault{Operation: poll, Effect: githubtest.Hang, Times: 1}, 1},
		"LostAcknowledgement": {githubtest.Fault{Operation: githubtest.OpDeleteMessage, Effect: githubtest.DropBefore, Times: 2}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, githubtest.Config{}, func(w world) {
				p := w.scaleSet()
				w.demand(p, owner)
				w.queue(1, "linux")
				w.server.Inject(trouble.fault)
				v := w.watch(p, 5)
				assert.Equal(w, 1, v.news().Demand.Waiting)
				w.queue(1, "linux")
				w.pass(3 * time.Minute)
				assert.Equal(w, 2, v.news().Demand.Waiting)
				assert.NoError(w, v.news().Problem)
				assert.Equal(w, trouble.sessions, w.calls(githubtest.OpCreateSession))
			})
		})
	}
}

func TestSessionWithNoUsableQueueIsOpenedAnew(t *testing.T) {
	for _, address := range []string{"", "http://queue.example.test/plain"} {
		inWorld(t, githubtest.Config{}, func(w world) {
			var spoiled atomic.Bool
			queue := regexp.MustCompile(`"messageQueueUrl":"[^"]*"`)
			client := w.client(github.Config{Transport: w.rewriting(func(req *http.Request, body string) string {
				assert.Equal(w, "https", req.URL.Scheme)
				if queue.MatchString(body) && !spoiled.Swap(true) {
					return queue.ReplaceAllString(body, `"messageQueueUrl":"`+address+`"`)
				}
				return body
			})})
			v := w.watch(client.ScaleSet("linux"), 5)
			w.queue(1, "linux")
			w.pass(time.Second)
			assert.Equal(w, 1, v.news().Demand.Waiting)
			assert.Equal(w, 2, w.calls(githubtest.OpCreateSession))
		})
	}
}

func TestExpiredSessionIsOpenedAnew(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		v := w.watch(w.scaleSet(), 5)
		w.server.ExpireSessions()
		w.queue(1, "linux")
		w.pass(time.Minute)
		assert.Equal(w, 1, v.news().Demand.Waiting)
		assert.NoError(w, v.news().Problem)
	})
}

func TestQueueThatHoldsNoPollCausesNoTightLoop(t *testing.T) {
	inWorld(t, githubtest.Config{PollHold: time.Nanosecond}, func(w world) {
		w.watch(w.scaleSet(), 5)
		w.pass(10 * time.Second)
		assert.LessOrEqual(w, w.calls(githubtest.OpGetMessage), 51)
	})
}

func TestAnotherControllersJobsTakeNoneOfThePoolsCapacity(t *testing.T) {
	for _, offers := range []bool{false, true} {
		inWorld(t, githubtest.Config{OfferJobs: offers}, func(w world) {
			set := func() githubtest.ScaleSet { w.pass(time.Second); return w.server.Record().ScaleSets[0] }
			p := w.scaleSet()
			v := w.watch(p, 1)
			w.list(p)
			require.NoError(w, w.server.AddRunner("orgs/acme", "arc-runner-x7k2", set().ID))
			require.NoError(w, w.server.Connect("arc-runner-x7k2"))
			ids := w.queue(3, "linux")
			assert.Equal(w, 2, set().Assigned)

			v.capacity <- 0
			assert.Zero(w, set().Capacity, "a paused pool takes nothing")
			v.capacity <- 1
			w.server.Finish(ids[0])
			assert.Equal(w, 1, set().Capacity)
		})
	}
}

func TestBlankTotalsOfALookDoNotUndoTheSessions(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		p := w.scaleSet()
		w.watch(p, 5)
		w.queue(2, "linux")
		w.pass(time.Second)
		look := func(totals string) int {
			w.server.Inject(githubtest.Fault{Operation: githubtest.OpGetScaleSet, Status: http.StatusOK, Body: `{"statistics":` + totals + `}`, Times: 1})
			return w.demand(p, owner).Waiting
		}
		assert.Equal(w, 2, look(`{"totalAssignedJobs":0}`))
		assert.Zero(w, look(`{"totalAssignedJobs":0,"totalRegisteredRunners":2}`))
	})
}

func TestMessageThatNoAcknowledgementRemovesCausesNoTightLoop(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		w.server.Inject(githubtest.Fault{Operation: githubtest.OpDeleteMessage, Status: http.StatusNoContent, Times: 1000})
		w.watch(w.scaleSet(), 5)
		w.queue(1, "linux")
		w.pass(10 * time.Second)
		assert.LessOrEqual(w, w.calls(githubtest.OpGetMessage), 53)
	})
}
