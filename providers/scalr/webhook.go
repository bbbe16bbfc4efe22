package scalr

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"net/http"
	"regexp"

	"github.com/runnerkit/runnerkit/providers/internal/transport"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
)

// WebhookHeader must carry the secret of [Provider.WebhookHandler]. Scalr signs no
// delivery, so add this header, as a sensitive one, to the agent pool's webhook.
const WebhookHeader = "X-Webhook-Secret"

// maxDelivery is far above the few hundred bytes of a task.
const maxDelivery = 64 << 10

// identifier is the form of Scalr's IDs, and of the actions of its tasks.
var identifier = regexp.MustCompile(`^\w[\w.-]{0,79}$`)

// WebhookHandler returns the receiver of a serverless agent pool's webhook. A
// delivery does not name its pool, so serve each provider's at a URL of its own.
//
// Each task gets one agent, which is given the task's ID and nothing else from the
// delivery, and repeats are dropped. The IDs of the run, the workspace and the
// environment, and the action, become the runner's metadata "scalr.run",
// "scalr.workspace", "scalr.environment" and "scalr.action". Polling goes on, so a
// task that is lost, here or in a restart, gets an ordinary agent some seconds later.
//
// It makes no call to Scalr, and answers 202 at once. It answers 401 unless
// [WebhookHeader] holds secret, 400 to a body that is no task, 413 to one over
// 64 KiB, and 503 if 10,000 tasks wait, or if secret is nil or cannot be loaded.
func (p *Provider) WebhookHandler(secret registration.Source) http.Handler {
	if secret == nil {
		secret = registration.FromValue("")
	}
	p.service.hasWebhook.Store(true)
	secrets, warner := registration.NewCache(secret), p.service.client.warner
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, ok := transport.ReadWebhook(w, req, maxDelivery)
		if !ok {
			return
		}
		want, err := secrets.Get(req.Context())
		if err != nil {
			warner.Warn("cannot load the secret of a webhook", "error", err.Error())
			http.Error(w, "the webhook's secret cannot be loaded", http.StatusServiceUnavailable)
			return
		}
		if !sameSecret(req.Header.Get(WebhookHeader), want.Secret) {
			warner.Warn("a webhook was refused, since its secret is missing or wrong", "header", WebhookHeader)
			http.Error(w, WebhookHeader+" is missing or wrong", http.StatusUnauthorized)
			return
		}
		task, ok := parseTask(body)
		if !ok {
			http.Error(w, "the body is not an agent task: it needs a task_id", http.StatusBadRequest)
			return
		}
		if err := p.core.Offer(task); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Scalr-Launcher-Type", "runnerkit")
		w.WriteHeader(http.StatusAccepted)
	})
}

// sameSecret compares digests, so that its time tells nothing of the secret's length either.
func sameSecret(got string, want registration.Secret) bool {
	a, b := sha256.Sum256([]byte(got)), sha256.Sum256([]byte(want.Reveal()))
	return subtle.ConstantTimeCompare(a[:], b[:]) == 1 && got != ""
}

func parseTask(body []byte) (runner.BoundJob, bool) {
	var delivery struct {
		Task        string `json:"task_id"`
		Action      string `json:"action"`
		Run         string `json:"run_id"`
		Workspace   string `json:"workspace_id"`
		Environment string `json:"environment_id"`
		Variables   struct {
			Task string `json:"SCALR_AGENT_DEDICATED_TASK_ID"`
		} `json:"agent_environment"`
	}
	if json.Unmarshal(body, &delivery) != nil {
		return runner.BoundJob{}, false
	}
	task := runner.BoundJob{ID: cmp.Or(delivery.Variables.Task, delivery.Task), Metadata: map[string]string{}}
	for key, value := range map[string]string{
		"scalr.run": delivery.Run, "scalr.workspace": delivery.Workspace,
		"scalr.environment": delivery.Environment, "scalr.action": delivery.Action,
	} {
		if identifier.MatchString(value) {
			task.Metadata[key] = value
		}
	}
	return task, identifier.MatchString(task.ID)
}
