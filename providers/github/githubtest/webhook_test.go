package githubtest_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/google/go-github/v66/github"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/github/githubtest"
)

// receiver checks deliveries as GitHub's usual client does, and passes on their actions.
func receiver(t *testing.T, actions chan<- string) http.HandlerFunc {
	return func(_ http.ResponseWriter, r *http.Request) {
		payload, err := github.ValidatePayload(r, []byte("secret"))
		assert.NoError(t, err)
		event, err := github.ParseWebHook(github.WebHookType(r), payload)
		assert.NoError(t, err)
		if job, ok := event.(*github.WorkflowJobEvent); ok {
			actions <- job.GetAction() + " " + job.WorkflowJob.GetRunnerName()
		}
	}
}

func drain(actions chan string) (all []string) {
	for len(actions) > 0 {
		all = append(all, <-actions)
	}
	return all
}

func TestWebhooksAreSignedAndCanRepeat(t *testing.T) {
	for _, form := range []bool{false, true} {
		bubble(t, githubtest.Config{}, func(t *testing.T, c client) {
			actions := make(chan string, 20)
			c.AddWebhook(githubtest.Webhook{Handler: receiver(t, actions), Secret: "secret", Form: form, Repeat: 1, MaxDelay: time.Minute})
			c.register("a")
			require.NoError(t, c.Connect("a"))
			c.Queue(githubtest.Job{Labels: linux})
			time.Sleep(time.Minute)
			assert.ElementsMatch(t, []string{"queued ", "queued ", "in_progress a", "in_progress a", "completed a", "completed a"}, drain(actions))
		})
	}
}

func TestLostDeliveriesOfApprovalAndRerunCanBeMadeByHand(t *testing.T) {
	bubble(t, githubtest.Config{}, func(t *testing.T, c client) {
		actions := make(chan string, 20)
		c.AddWebhook(githubtest.Webhook{Handler: receiver(t, actions), Secret: "secret", Loss: 1})
		jobs := c.Queue(githubtest.Job{Labels: linux, NeedsApproval: true}, githubtest.Job{Labels: linux})
		c.Approve(jobs[0])
		c.Cancel(jobs[0])
		c.Cancel(jobs[1])
		assert.Equal(t, "queued", c.Job(c.Rerun(jobs[0])).Status)
		time.Sleep(time.Hour)
		assert.Empty(t, drain(actions))

		for _, delivery := range c.Deliveries() {
			assert.Equal(t, 200, c.Redeliver(delivery.GUID))
		}
		assert.Equal(t, []string{"queued ", "waiting ", "queued ", "queued ", "completed ", "completed ", "queued ", "completed "}, drain(actions))
	})
}
