package github

import (
	"crypto/sha256"
	"encoding/json"
	"mime"
	"net/http"
	"net/url"
	"strings"

	gogithub "github.com/google/go-github/v66/github"

	"github.com/runnerkit/runnerkit/providers/internal/transport"
	"github.com/runnerkit/runnerkit/registration"
)

// maxWebhookSize is far above any workflow_job event, and far below the 25 MB
// that anyone could otherwise make the handler hold before the signature is checked.
const maxWebhookSize = 1 << 20

// WebhookHandler returns the receiver of workflow_job webhooks, which passes
// them to the client's pollers. Polling goes on, so a lost delivery only delays a job.
//
// It refuses a body over 1 MiB, and any delivery that secret has not signed with
// SHA-256. While secret is nil or cannot be loaded, it refuses all. It makes no
// call to GitHub, and so answers at once.
func (c *Client) WebhookHandler(secret registration.Source) http.Handler {
	if secret == nil {
		secret = registration.FromValue("")
	}
	return &webhook{client: c, secrets: registration.NewCache(secret)}
}

type webhook struct {
	client  *Client
	secrets *registration.Cache
}

func (h *webhook) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	body, ok := transport.ReadWebhook(w, req, maxWebhookSize)
	if !ok {
		return
	}
	secret, err := h.secrets.Get(req.Context())
	if err != nil {
		h.client.logger.ErrorContext(req.Context(), "a webhook was refused, since its secret could not be loaded", "error", err)
		http.Error(w, "the webhook's secret is not available", http.StatusServiceUnavailable)
		return
	}
	// go-github would take SHA-1 as well.
	signature := req.Header.Get(gogithub.SHA256SignatureHeader)
	digest, isSHA256 := strings.CutPrefix(signature, "sha256=")
	if !isSHA256 || len(digest) != 2*sha256.Size || gogithub.ValidateSignature(signature, body, []byte(secret.Secret.Reveal())) != nil {
		http.Error(w, "X-Hub-Signature-256 is missing or wrong: check the webhook's secret", http.StatusUnauthorized)
		return
	}
	h.client.getsWebhooks.Store(true)
	if gogithub.WebHookType(req) != "workflow_job" {
		w.WriteHeader(http.StatusNoContent)
		return
	}
	switch j, ok := h.client.parseDelivery(req.Header.Get("Content-Type"), body); {
	case !ok:
		http.Error(w, "the body is not a workflow_job event", http.StatusBadRequest)
	case !h.client.board.delivered(j):
		http.Error(w, "too many jobs are open", http.StatusServiceUnavailable)
	default:
		w.WriteHeader(http.StatusNoContent)
	}
}

func (c *Client) parseDelivery(contentType string, body []byte) (j job, ok bool) {
	if kind, _, _ := mime.ParseMediaType(contentType); kind == "application/x-www-form-urlencoded" {
		form, _ := url.ParseQuery(string(body))
		body = []byte(form.Get("payload"))
	}
	var event struct {
		Action     string
		Job        *gogithub.WorkflowJob `json:"workflow_job"`
		Repository struct {
			FullName string `json:"full_name"`
		}
	}
	err := json.Unmarshal(body, &event)
	owner, name, _ := strings.Cut(event.Repository.FullName, "/")
	if err != nil || event.Job.GetID() <= 0 || notName(owner) || notName(name) {
		return job{}, false
	}
	// The status can differ from the action, and whichever is further on is right.
	j = c.jobOf(event.Repository.FullName, event.Action, event.Job)
	if byStatus := c.jobOf(event.Repository.FullName, event.Job.GetStatus(), event.Job); byStatus.stage > max(j.stage, stageQueued) {
		j = byStatus
	}
	return j, true
}
