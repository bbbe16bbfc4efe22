package githubtest

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/internal/fakeserver"
	"github.com/runnerkit/runnerkit/internal/timers"
)

// deliveryTimeout is how long GitHub waits for a receiver.
const deliveryTimeout = 10 * time.Second

// Webhook receives the workflow_job events of every repository. Deliveries are
// concurrent, so their order is never certain, and a failed one is not retried.
type Webhook struct {
	// Handler is called in memory. To reach a socket, use a reverse proxy.
	Handler http.Handler
	// Secret signs deliveries. With none they are unsigned.
	Secret string
	// Form sends the payload as a form field instead of as the body.
	Form bool
	// Loss is the chance that a delivery is never made, and Repeat that it is made twice.
	Loss, Repeat float64
	// MaxDelay holds each delivery back for a random time, up to this.
	MaxDelay time.Duration
}

// Delivery is one event for one webhook.
type Delivery struct {
	GUID string
	// Action is the job's new status, or "ping".
	Action string
	// Job is the job's ID, or 0 for a ping.
	Job int64
	// Status is that of the receiver's latest answer, or 0 if there was none.
	Status int
}

type delivery struct {
	Delivery
	hook    *Webhook
	event   string
	payload []byte
}

// AddWebhook adds a webhook, and sends it a ping.
func (s *Server) AddWebhook(hook Webhook) {
	s.update(func() {
		s.webhooks = append(s.webhooks, &hook)
		ping := object{"zen": "Keep it simple.", "hook_id": len(s.webhooks)}
		s.schedule(&delivery{Delivery: Delivery{Action: "ping"}, hook: &hook, event: "ping", payload: encode(ping)})
	})
}

// Deliveries returns every delivery so far, lost ones included, oldest first.
func (s *Server) Deliveries() []Delivery {
	s.mu.Lock()
	defer s.mu.Unlock()
	deliveries := make([]Delivery, len(s.deliveries))
	for i, d := range s.deliveries {
		deliveries[i] = d.Delivery
	}
	return deliveries
}

// Redeliver makes a delivery now, even a lost one, and returns the status of the
// answer, or 0 if there was none or the GUID is unknown. With a [Webhook.Loss] of
// 1, it lets a test choose the order of events.
func (s *Server) Redeliver(guid string) int {
	s.mu.Lock()
	deliveries := s.deliveries
	s.mu.Unlock()
	if i := slices.IndexFunc(deliveries, func(d *delivery) bool { return d.GUID == guid }); i >= 0 {
		return s.deliver(deliveries[i])
	}
	return 0
}

// announce tells the webhooks of a job's new status.
func (s *Server) announce(j *job) {
	if len(s.webhooks) == 0 {
		return
	}
	repo := j.run.repo
	payload := encode(object{
		"action": j.Status, "workflow_job": s.jobJSON(j), "repository": repo.repositoryJSON(),
		"organization": object{"login": repo.parent.name}, "enterprise": object{"slug": s.cfg.Enterprise},
		"sender": object{"login": "githubtest"},
	})
	for _, hook := range s.webhooks {
		s.schedule(&delivery{Delivery: Delivery{Action: j.Status, Job: j.ID}, hook: hook, event: "workflow_job", payload: payload})
	}
}

func (s *Server) schedule(d *delivery) {
	d.GUID = newUUID()
	s.deliveries = append(s.deliveries, d)
	if s.closed.Err() != nil || s.random.Float64() < d.hook.Loss {
		return
	}
	copies := 1
	if s.random.Float64() < d.hook.Repeat {
		copies++
	}
	for range copies {
		delay := time.Duration(s.random.Float64() * float64(d.hook.MaxDelay))
		s.delivering.Go(func() {
			if timers.Sleep(s.closed, delay) {
				s.deliver(d)
			}
		})
	}
}

func (s *Server) deliver(d *delivery) (status int) {
	body, media := d.payload, "application/json"
	if d.hook.Form {
		body, media = []byte(url.Values{"payload": {string(body)}}.Encode()), "application/x-www-form-urlencoded"
	}
	ctx, cancel := context.WithTimeout(s.closed, deliveryTimeout)
	defer cancel()
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, "https://receiver.invalid/", bytes.NewReader(body))
	req.Header.Set("Content-Type", media)
	req.Header.Set("User-Agent", "GitHub-Hookshot/githubtest")
	req.Header.Set("X-GitHub-Event", d.event)
	req.Header.Set("X-GitHub-Delivery", d.GUID)
	if d.hook.Secret != "" {
		mac := hmac.New(sha256.New, []byte(d.hook.Secret))
		mac.Write(body)
		req.Header.Set("X-Hub-Signature-256", "sha256="+hex.EncodeToString(mac.Sum(nil)))
	}
	if resp, err := fakeserver.Transport(d.hook.Handler).RoundTrip(req); err == nil {
		status = resp.StatusCode
		_ = resp.Body.Close()
	}
	s.update(func() { d.Status = status })
	return status
}
