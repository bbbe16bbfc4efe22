package github_test

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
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

func TestDemandIsRightForEveryStatusOfARunAndItsJob(t *testing.T) {
	for _, run := range []string{"queued", "in_progress", "waiting", "pending", "requested", "completed"} {
		for job, want := range map[string]runner.Demand{
			"queued": {Waiting: 1}, "in_progress": {Running: 1}, "waiting": {}, "pending": {}, "requested": {}, "completed": {},
		} {
			t.Run(run+"/"+job, func(t *testing.T) {
				inWorld(t, githubtest.Config{}, func(w world) {
					client := w.client(github.Config{Transport: w.rewriting(func(req *http.Request, body string) string {
						if !strings.Contains(req.URL.Path, "/jobs") {
							return body
						}
						return strings.ReplaceAll(body, `"status":"queued"`, `"status":"`+job+`"`)
					})})
					if run == "completed" {
						// No list holds the run, so only a webhook can name the job.
						w.hook(client, githubtest.Webhook{})
						want.Waiting = 0
					}
					p := w.poller(client, "linux")
					w.demand(p, owner)
					w.server.SetRunStatus(w.queue(1, "linux")[0], run)
					if job == "in_progress" {
						w.connect(p)
					}
					w.pass(time.Second)
					assert.Equal(w, want, w.demand(p, owner))
				})
			})
		}
	}
}

func TestQueuedJobCountsBesideOneThatAwaitsApproval(t *testing.T) {
	for _, size := range []int{1, 100} {
		repositories := make([]string, size)
		for i := range repositories {
			repositories[i] = fmt.Sprintf("acme/r%d", i)
		}
		inWorld(t, githubtest.Config{Repositories: repositories}, func(w world) {
			w.manage(runner.Pool{Provider: w.poller(w.client(github.Config{}), "linux")})
			ids := w.server.Queue(githubtest.Job{Labels: linux, Duration: time.Minute}, githubtest.Job{Labels: linux, NeedsApproval: true})
			w.pass(5 * time.Minute)
			assert.Equal(w, "success", w.server.Job(ids[0]).Conclusion)
			assert.Equal(w, 1, w.calls(githubtest.OpGenerateJITConfig))
		})
	}
}

func TestRunsThatWaitForDaysAreSeldomReadAndStillSeenToMove(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		w.manage(runner.Pool{Provider: w.poller(w.client(github.Config{}), "linux")})
		ids := w.server.Queue(slices.Repeat([]githubtest.Job{{Labels: linux, NeedsApproval: true}}, 2)...)
		w.pass(time.Hour)
		calls := w.callsDuring(func() { w.pass(time.Hour + time.Minute) })
		assert.LessOrEqual(w, calls[githubtest.OpListJobs]+calls[githubtest.OpGetJob], 13)
		w.server.Approve(ids[0])
		w.pass(look)
		assert.Equal(w, "success", w.server.Job(ids[0]).Conclusion)
	})
}

func TestRepositoryThatCannotBeReadIsNamedAndTheOthersGoOn(t *testing.T) {
	for status, stillWaiting := range map[int]int{http.StatusNotFound: 0, http.StatusForbidden: 0, http.StatusBadGateway: 1} {
		inWorld(t, githubtest.Config{Repositories: []string{"acme/app", "acme/web"}}, func(w world) {
			var broken atomic.Bool
			client := w.client(github.Config{Transport: roundTripper(func(req *http.Request) (*http.Response, error) {
				resp, err := w.server.Transport().RoundTrip(req)
				if err == nil && broken.Load() && strings.Contains(req.URL.Path, "/acme/web/") {
					resp.StatusCode = status
				}
				return resp, err
			})})
			p, err := client.NewPoller(github.PollerConfig{Labels: linux, Repositories: []string{"acme/app", "acme/web"}})
			require.NoError(w, err)
			v := w.watch(p, 5)
			w.server.Queue(githubtest.Job{Repository: "acme/web", Labels: linux})
			require.Equal(w, runner.Demand{Waiting: 1}, w.demand(p, owner))

			broken.Store(true)
			id := w.queue(1, "linux")[0]
			demand := w.demand(p, owner)
			assert.Equal(w, stillWaiting+1, demand.Waiting, status)
			assert.ErrorContains(w, demand.Problem, "the jobs of acme/web cannot be read")
			w.server.Cancel(id)
			assert.Equal(w, stillWaiting, w.demand(p, owner).Waiting, status)
			assert.ErrorContains(w, v.news().Demand.Problem, "acme/web")

			broken.Store(false)
			assert.Equal(w, runner.Demand{Waiting: 1}, w.demand(p, owner))
			assert.NoError(w, v.news().Demand.Problem)
		})
	}
}

func TestPoolScalesUpAndDownBesideARepositoryOrOrganizationThatIsGone(t *testing.T) {
	for _, gone := range []string{"acme/deleted", "deleted/*"} {
		inWorld(t, githubtest.Config{}, func(w world) {
			client := w.client(github.Config{URL: "github.com/enterprises/acme-corp"})
			p, err := client.NewPoller(github.PollerConfig{Labels: linux, Repositories: []string{"acme/app", gone}})
			require.NoError(w, err)
			status := w.manage(runner.Pool{Provider: p, Backend: w.backend(func(*githubtest.StandIn) { time.Sleep(time.Minute) })})
			ids := w.work(2, time.Minute, "linux")
			w.pass(look)
			w.server.Cancel(ids[1])
			w.pass(10 * time.Minute)
			assert.Equal(w, "success", w.server.Job(ids[0]).Conclusion)
			assert.Empty(w, status("linux").Runners)
			assert.ErrorContains(w, w.demand(p, owner).Problem, gone)
		})
	}
}

func (w world) queueOf(p runner.Provider) []runner.QueuedJob {
	w.Helper()
	w.pass(time.Second)
	demand, err := p.Demand(w.Context(), owner)
	require.NoError(w, err)
	return demand.Queue
}

func TestJobThatFitsNoPoolIsListedWithTheMissingLabel(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		client := w.client(github.Config{})
		p := w.poller(client, "self-hosted", "linux")
		other := runner.Owner{Manager: "acme", Pool: "other"}
		w.poller(client, "windows").Describe().Observer.PoolChanged(other, runner.ModeActive)
		client.ScaleSet("big").Describe().Observer.PoolChanged(other, runner.ModeActive)
		for _, served := range []string{"ubuntu-latest", "macos-15", "windows", "big"} {
			w.queue(1, served)
		}
		id := w.queue(1, "self-hosted", "Linux", "gpu")[0]

		queue := w.queueOf(p)
		require.Len(w, queue, 1)
		assert.Equal(w, `the pool's runners lack the label "gpu"`, queue[0].Obstacle)
		assert.Zero(w, w.demand(p, owner).Waiting)
		w.server.Cancel(id)
		assert.Empty(w, w.queueOf(p))
	})
}

func TestJobThatAsksOnlyForAGroupRunsInThatGroup(t *testing.T) {
	inWorld(t, githubtest.Config{Groups: []string{"a", "b"}}, func(w world) {
		client := w.client(github.Config{})
		pools := []runner.Pool{{Provider: w.poller(client, "linux")}}
		for _, group := range []string{"a", "b"} {
			p, err := client.NewPoller(github.PollerConfig{Labels: linux, Group: group})
			require.NoError(w, err)
			pools = append(pools, runner.Pool{Name: group, Provider: p})
		}
		status := w.manage(pools...)
		id := w.server.Queue(githubtest.Job{Group: "b"})[0]
		w.pass(look)
		assert.Equal(w, "success", w.server.Job(id).Conclusion)
		assert.Empty(w, status("linux").Runners)
	})
	inWorld(t, githubtest.Config{}, func(w world) {
		w.server.Queue(githubtest.Job{Group: "Default"})
		queue := w.queueOf(w.poller(w.client(github.Config{}), "linux"))
		require.Len(w, queue, 1)
		assert.Contains(w, queue[0].Obstacle, "only for a runner group")
	})
}

func TestQueueNamesTheOldestThousandJobs(t *testing.T) {
	for _, offers := range []bool{false, true} {
		withEachAPI(t, githubtest.Config{OfferJobs: offers}, func(w world, _ api, p runner.Provider) {
			w.watch(p, 2000)
			first := w.server.Queue(githubtest.Job{Labels: linux, Name: "first", Hold: true})[0]
			w.pass(time.Second)
			w.server.Queue(githubtest.Job{Labels: linux, Name: "second"})
			w.pass(time.Second)
			w.queue(1100, "linux")
			queue := w.queueOf(p)
			require.Len(w, queue, 1000)
			assert.Equal(w, []string{"first", "second"}, []string{queue[0].Name, queue[1].Name})

			w.connect(p)
			require.Equal(w, "in_progress", w.server.Job(first).Status)
			assert.Equal(w, "second", w.queueOf(p)[0].Name)
		})
	}
}

func TestJobIsKnownByItsLabelsRunAndPage(t *testing.T) {
	for _, source := range []string{"ScaleSet", "Polling", "Webhooks"} {
		inWorld(t, githubtest.Config{}, func(w world) {
			client := w.client(github.Config{PollInterval: time.Second})
			p, err := client.NewScaleSet(github.ScaleSetConfig{Name: "linux", Labels: []string{"gpu"}})
			require.NoError(w, err)
			if source == "Webhooks" {
				client = w.client(github.Config{PollInterval: time.Hour})
				w.hook(client, githubtest.Webhook{})
			}
			if source != "ScaleSet" {
				p = w.poller(client, "linux", "gpu")
			}
			v := w.watch(p, 5)
			first := w.queue(1, "linux", "gpu")[0]
			w.server.Cancel(first)
			id := w.server.Rerun(first)
			w.connect(p)
			w.pass(2 * time.Second)

			run := strconv.FormatInt(w.server.Job(id).RunID, 10)
			want := runner.Job{Name: "build", Project: "acme/app", Labels: "linux,gpu", RunID: run, URL: "https://github.com/acme/app/actions/runs/" + run}
			if source != "ScaleSet" {
				want.Attempt, want.URL = 2, fmt.Sprintf("%s/job/%d", want.URL, id)
			}
			require.Len(w, v.news().Registrations, 1, source)
			got := v.news().Registrations[0].Job
			want.ID, want.Workflow, want.QueuedAt, want.StartedAt = got.ID, got.Workflow, got.QueuedAt, got.StartedAt
			assert.Equal(w, want, got, source)
		})
	}
}
