package github_test

import (
	"net/http"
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

func TestJobFinishesThoughGitHubShowsItsRunnerAsNotBusy(t *testing.T) {
	withEachAPI(t, githubtest.Config{}, func(w world, _ api, p runner.Provider) {
		// The pool scales down, and at the end drains, which must kill no job. This check comes after that drain.
		w.Cleanup(func() { assert.Equal(w, 1, w.server.Record().Done) })
		w.manage(runner.Pool{Provider: p})
		w.work(1, 3*time.Hour, "linux")
		w.pass(2 * look)
		require.Equal(w, 1, w.server.Record().Running)
		w.server.SetLies(githubtest.Lies{BusyAsIdle: true})
		w.pass(time.Hour)
	})
}

func TestStartOfAJobStandsUntilItsEndIsSeen(t *testing.T) {
	withEachAPI(t, githubtest.Config{}, func(w world, _ api, p runner.Provider) {
		w.server.SetLies(githubtest.Lies{BusyAsIdle: true})
		v := w.watch(p, 5)
		w.connect(p)
		id := w.queue(1, "linux")[0]
		w.pass(2 * time.Hour)
		require.Len(w, v.news().Registrations, 1)
		assert.Equal(w, v.news().Registrations, w.list(p))
		assert.Empty(w, v.news().Outcomes)

		w.server.Finish(id)
		w.pass(time.Minute)
		assert.Len(w, v.news().Outcomes, 1)
	})
}

func TestOnlyAReadOfTheJobThatShowsItsEndIsAnOutcome(t *testing.T) {
	for name, test := range map[string]struct {
		from, to string
		want     []runner.Result
	}{
		"QueuedAgain":       {from: `"status":"in_progress"`, to: `"status":"queued"`},
		"NotFound":          {},
		"TakenByAnother":    {from: `"runner_name":"`, to: `"runner_name":"other-`, want: []runner.Result{runner.ResultUnknown}},
		"EndedWithNoRunner": {from: `"status":"in_progress"`, to: `"status":"completed","conclusion":"cancelled","runner_name":null`, want: []runner.Result{runner.ResultCancelled}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, githubtest.Config{}, func(w world) {
				var changed atomic.Bool
				p := w.poller(w.client(github.Config{Transport: w.rewriting(func(req *http.Request, body string) string {
					if changed.Load() && strings.Contains(req.URL.Path, "/jobs") {
						return strings.ReplaceAll(body, test.from, test.to)
					}
					return body
				})}), "linux")
				v := w.watch(p, 5)
				r := w.connect(p)
				w.queue(1, "linux")
				w.pass(time.Minute)
				changed.Store(true)
				w.server.SetLies(githubtest.Lies{Skew: time.Second}) // So that the answer is not a 304.
				if test.from == "" {
					w.server.Inject(githubtest.Fault{Operation: githubtest.OpListJobs, Status: http.StatusNotFound})
					w.server.Inject(githubtest.Fault{Operation: githubtest.OpGetJob, Status: http.StatusNotFound})
				}
				w.pass(time.Hour)
				var got []runner.Result
				for _, outcome := range v.news().Outcomes {
					assert.Equal(w, r.Name, outcome.Runner)
					got = append(got, outcome.Result)
				}
				assert.Equal(w, test.want, got)
			})
		})
	}
}

func TestJobTimeoutRunsOnTheManagersClock(t *testing.T) {
	for _, skew := range []time.Duration{-2 * time.Hour, 2 * time.Hour} {
		withEachAPI(t, githubtest.Config{}, func(w world, _ api, p runner.Provider) {
			w.server.SetLies(githubtest.Lies{Skew: skew})
			w.manageKilling(1, runner.Pool{Provider: p, JobTimeout: time.Hour})
			short, long := w.work(1, 50*time.Minute, "linux")[0], w.queue(1, "linux")[0]
			w.pass(55 * time.Minute)
			assert.Equal(w, "success", w.server.Job(short).Conclusion)
			assert.False(w, w.server.Job(long).Killed)
			w.pass(10 * time.Minute)
			assert.True(w, w.server.Job(long).Killed)
		})
	}
}
