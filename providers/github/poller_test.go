package github_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/github"
	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/runner"
)

func TestDemandReadsEveryPageAndFailsIfOneDoes(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		p := w.poller(w.client(github.Config{}), "linux")
		v := w.watch(p, 5)
		ids := w.queue(150, "linux")
		require.Equal(w, 150, w.demand(p, owner).Waiting)
		for _, id := range ids[:100] {
			w.server.Cancel(id)
		}

		w.server.Inject(githubtest.Fault{Operation: githubtest.OpListJobs, Skip: 1, Times: 1})
		_, err := p.Demand(w.Context(), owner)
		require.ErrorIs(w, err, runner.ErrTemporary)
		assert.Equal(w, 150, v.news().Demand.Waiting, "half a read changes nothing")
		assert.Equal(w, 50, w.demand(p, owner).Waiting)
	})
}

func TestOnlyQueuedJobsWhoseLabelsAllFitCount(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		p := w.poller(w.client(github.Config{}), "self-hosted", "Linux")
		w.queue(1, "LINUX")
		w.queue(1, "self-hosted", "linux")
		w.queue(1, "linux", "gpu")
		w.queue(1, "ubuntu-latest")
		gated := w.server.Queue(githubtest.Job{Labels: linux, NeedsApproval: true})[0]
		assert.Equal(w, 2, w.demand(p, owner).Waiting)
		w.server.Approve(gated)
		assert.Equal(w, 3, w.demand(p, owner).Waiting)
	})
}

func TestJobCountsTowardOnePoolAndThenTowardItsRunners(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		client := w.client(github.Config{})
		narrow, wide := w.poller(client, "linux"), w.poller(client, "linux", "gpu")
		other := runner.Owner{Manager: "acme", Pool: "z"}
		wide.Describe().Observer.PoolChanged(owner, runner.ModeActive)
		mode := func(mode runner.Mode) { narrow.Describe().Observer.PoolChanged(other, mode) }
		demands := func() []runner.Demand {
			w.pass(time.Minute)
			return []runner.Demand{w.demand(narrow, other), w.demand(wide, owner)}
		}
		mode(runner.ModeActive)
		w.queue(3, "linux")
		assert.Equal(w, []runner.Demand{{Waiting: 3}, {}}, demands())
		assert.Equal(w, 1, w.calls(githubtest.OpListJobs), "the pools share the poll")

		w.connect(wide)
		assert.Equal(w, []runner.Demand{{Waiting: 2}, {Running: 1}}, demands())
		for _, yielding := range []runner.Mode{runner.ModePaused, runner.ModeDraining, runner.ModeStopped} {
			mode(yielding)
			assert.Equal(w, []runner.Demand{{}, {Waiting: 2, Running: 1}}, demands(), yielding)
		}
	})
}

func TestPollerCountsOnlyItsRepositories(t *testing.T) {
	repositories := []string{"acme/app", "acme/web", "umbrella/api"}
	for name, test := range map[string]struct {
		url          string
		repositories []string
		want         int
	}{
		"Repository":   {"github.com/acme/web", nil, 1},
		"Organization": {"github.com/acme", nil, 2},
		"Chosen":       {"github.com/ACME", []string{"acme/App"}, 1},
		"Enterprise":   {"github.com/enterprises/acme-corp", []string{"acme/*", "umbrella/api"}, 3},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, githubtest.Config{Repositories: repositories}, func(w world) {
				client := w.client(github.Config{URL: test.url})
				p, err := client.NewPoller(github.PollerConfig{Labels: linux, Repositories: test.repositories})
				require.NoError(w, err)
				w.hook(client, githubtest.Webhook{})
				v := w.watch(p, 5)
				for _, repository := range repositories {
					w.server.Queue(githubtest.Job{Repository: repository, Labels: linux})
				}
				assert.Equal(w, test.want, v.news().Demand.Waiting, "by webhook")
				assert.Equal(w, test.want, w.demand(p, owner).Waiting, "by polling")
			})
		})
	}
}

func TestUnchangedPollsSpendNoQuota(t *testing.T) {
	inWorld(t, githubtest.Config{RateLimit: githubtest.RateLimit{PerHour: 10}}, func(w world) {
		p := w.poller(w.client(github.Config{}), "linux")
		w.queue(101, "linux")
		for range 100 {
			require.Equal(w, 101, w.demand(p, owner).Waiting)
			w.list(p)
			w.pass(30 * time.Second)
		}
		assert.Zero(w, w.server.Record().RateLimited)
		assert.GreaterOrEqual(w, w.server.Record().NotModified, 99*5)
	})
}

func TestPollIntervalPacesReadsWhateverTheLooks(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		p := w.poller(w.client(github.Config{PollInterval: 5 * time.Second}), "linux")
		v := w.watch(p, 5)
		w.queue(1, "linux")
		w.pass(5 * time.Second)
		assert.Equal(w, 1, v.news().Demand.Waiting)
		w.demand(p, owner)
		assert.Equal(w, 1, w.calls(githubtest.OpListJobs))

		mend := w.server.Inject(githubtest.Fault{})
		w.pass(5 * time.Second)
		assert.ErrorIs(w, v.news().Problem, runner.ErrTemporary)
		mend()
		w.pass(5 * time.Second)
		assert.NoError(w, v.news().Problem)
	})
}

func TestPollingAloneFindsTheJobAndItsOutcome(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		p := w.poller(w.client(github.Config{}), "linux")
		v := w.watch(p, 5)
		id := w.server.Queue(githubtest.Job{Labels: linux, Name: "test", Workflow: "CI", Hold: true, Fail: true})[0]
		w.connect(p)
		require.Equal(w, runner.Demand{Running: 1}, w.demand(p, owner))
		job := w.list(p)[0].Job
		assert.Equal(w, []string{"acme/app", "CI", "test"}, []string{job.Project, job.Workflow, job.Name})

		w.server.Finish(id)
		assert.Zero(w, w.demand(p, owner))
		require.Len(w, v.news().Outcomes, 1)
		assert.Equal(w, runner.ResultFailed, v.news().Outcomes[0].Result)
	})
}

func TestRepositoryDeletedSinceItWasListedFailsNoPoll(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		w.server.Inject(githubtest.Fault{
			Operation: githubtest.OpListRepositories, Status: http.StatusOK, Times: 1,
			Body: `[{"full_name":"acme/app"},{"full_name":"acme/deleted"},{"full_name":"acme/old","archived":true}]`,
		})
		w.queue(1, "linux")
		assert.Equal(w, 1, w.demand(w.poller(w.client(github.Config{}), "linux"), owner).Waiting)
	})
}
