package github_test

import (
	"crypto/hmac"
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"hash"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/runnerkit/runnerkit/providers/github"
	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
)

func sign(algorithm func() hash.Hash, secret, body string) string {
	mac := hmac.New(algorithm, []byte(secret))
	mac.Write([]byte(body))
	return fmt.Sprintf("%x", mac.Sum(nil))
}

func event(id int, action, runnerName string) string {
	return fmt.Sprintf(`{"action":%q,"repository":{"full_name":"acme/app"},`+
		`"workflow_job":{"id":%d,"run_id":900,"status":%[1]q,"labels":["linux"],"runner_name":%[3]q}}`, action, id, runnerName)
}

func signed(body string) *http.Request {
	req := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
	req.Header.Set("X-GitHub-Event", "workflow_job")
	req.Header.Set("X-Hub-Signature-256", "sha256="+sign(sha256.New, hookSecret, body))
	return req
}

func deliver(handler http.Handler, req *http.Request) int {
	answer := httptest.NewRecorder()
	handler.ServeHTTP(answer, req)
	return answer.Code
}

func TestWebhookRefusesWhatIsNotASignedEvent(t *testing.T) {
	body := event(1, "queued", "")
	with := func(header, value string) *http.Request {
		req := signed(body)
		req.Header.Set(header, value)
		return req
	}
	inWorld(t, githubtest.Config{}, func(w world) {
		client := w.client(github.Config{})
		v := w.watch(w.poller(client, "linux"), 5)
		handler := client.WebhookHandler(registration.FromValue(hookSecret))
		const signature = "X-Hub-Signature-256"
		for name, test := range map[string]struct {
			req  *http.Request
			want int
		}{
			"unsigned":     {with(signature, ""), http.StatusUnauthorized},
			"wrong secret": {with(signature, "sha256="+sign(sha256.New, "other", body)), http.StatusUnauthorized},
			"SHA-1":        {with(signature, "sha1="+sign(sha1.New, hookSecret, body)), http.StatusUnauthorized},
			"GET":          {httptest.NewRequest(http.MethodGet, "/", nil), http.StatusMethodNotAllowed},
			"too large":    {signed(body + strings.Repeat(" ", 1<<20)), http.StatusRequestEntityTooLarge},
			"not JSON":     {signed("{"), http.StatusBadRequest},
			"no job":       {signed(`{"action":"queued"}`), http.StatusBadRequest},
			"not a name":   {signed(strings.Replace(body, "acme/app", "acme/..", 1)), http.StatusBadRequest},
			"ping":         {with("X-GitHub-Event", "ping"), http.StatusNoContent},
		} {
			assert.Equal(w, test.want, deliver(handler, test.req), name)
		}
		for _, secret := range []registration.Source{nil, registration.FromValue("")} {
			req := with(signature, "sha256="+sign(sha256.New, "", body))
			assert.Equal(w, http.StatusServiceUnavailable, deliver(client.WebhookHandler(secret), req))
		}
		assert.Zero(w, *v.news().Demand)

		assert.Equal(w, http.StatusNoContent, deliver(handler, signed(body)))
		assert.Equal(w, 1, v.news().Demand.Waiting)
	})
}

func TestWebhookReportsAJobWithNoCall(t *testing.T) {
	for _, form := range []bool{false, true} {
		inWorld(t, githubtest.Config{}, func(w world) {
			client := w.client(github.Config{})
			v := w.watch(w.poller(client, "linux"), 5)
			w.hook(client, githubtest.Webhook{Form: form})
			w.queue(2, "linux")
			assert.Equal(w, 2, v.news().Demand.Waiting)
			assert.Zero(w, w.allCalls())
		})
	}
}

func TestDemandIsTheSameInAnyOrderOrRepetitionOfEvents(t *testing.T) {
	ours := owner.NewName()
	// A re-run of one job, beside five that had passed; and one job at each later stage.
	events := []string{event(1, "queued", "")}
	for id := 2; id <= 6; id++ {
		events = append(events, event(id, "completed", "gone"))
	}
	events = append(events,
		event(7, "queued", ""), event(7, "in_progress", ours),
		event(8, "queued", ""), event(8, "in_progress", "foreign"),
		event(9, "queued", ""), event(9, "waiting", ""), event(9, "in_progress", ours+"x"), event(9, "completed", ours+"x"))

	for seed := range 50 {
		order := rapid.Custom(func(t *rapid.T) []string {
			repeats := rapid.SliceOfN(rapid.SampledFrom(events), 0, 10).Draw(t, "repeats")
			return rapid.Permutation(slices.Concat(events, repeats)).Draw(t, "order")
		}).Example(seed)
		inWorld(t, githubtest.Config{}, func(w world) {
			client := w.client(github.Config{})
			v := w.watch(w.poller(client, "linux"), 5)
			handler := client.WebhookHandler(registration.FromValue(hookSecret))
			for _, body := range order {
				require.Equal(w, http.StatusNoContent, deliver(handler, signed(body)))
			}
			assert.Equal(w, runner.Demand{Waiting: 1, Running: 1}, *v.news().Demand, "seed %d", seed)
		})
	}
}

func TestPollingRepairsALostCompletion(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		client := w.client(github.Config{})
		p := w.poller(client, "linux")
		v := w.watch(p, 5)
		w.hook(client, githubtest.Webhook{Loss: 1})
		w.server.Cancel(w.queue(1, "linux")[0])
		redeliverQueued := func() {
			for _, delivery := range w.server.Deliveries() {
				if delivery.Action == "queued" {
					w.server.Redeliver(delivery.GUID)
				}
			}
		}
		redeliverQueued()
		require.Equal(w, 1, v.news().Demand.Waiting)
		assert.Zero(w, w.demand(p, owner))
		redeliverQueued()
		assert.Zero(w, *v.news().Demand, "a finished job is not revived")
	})
}

func TestJobThatGitHubNoLongerKnowsIsDropped(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		client := w.client(github.Config{})
		p := w.poller(client, "linux")
		w.demand(p, owner)
		deliver(client.WebhookHandler(registration.FromValue(hookSecret)), signed(event(404404, "queued", "")))
		assert.Equal(w, 1, w.demand(p, owner).Waiting, "the API may lag behind a webhook")
		w.pass(2 * time.Minute)
		assert.Zero(w, w.demand(p, owner))
	})
}

func TestSlowPollDoesNotUndoAWebhook(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		id := w.queue(1, "linux")[0]
		client := w.client(github.Config{Transport: w.rewriting(func(req *http.Request, body string) string {
			if strings.HasSuffix(req.URL.Path, "/jobs") {
				w.server.Cancel(id)
				time.Sleep(time.Second)
			}
			return body
		})})
		w.hook(client, githubtest.Webhook{})
		assert.Zero(w, w.demand(w.poller(client, "linux"), owner))
	})
}
