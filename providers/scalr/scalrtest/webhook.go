package scalrtest

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"github.com/runnerkit/runnerkit/internal/timers"
	"github.com/runnerkit/runnerkit/providers/internal/agentpool/agentfake"
)

const (
	deliveryTimeout  = 15 * time.Second
	deliveryAttempts = 3
	// deliveryPause is a guess: Scalr does not state it.
	deliveryPause = time.Second
)

// Webhook says where a serverless pool's tasks are delivered.
type Webhook struct {
	// URL is the receiver's. It is required.
	URL string
	// Header is sent with each delivery, as a pool's webhook headers are.
	Header http.Header
	// Repeat makes all three attempts even after a success, as when replies are lost.
	Repeat bool
	// Transport reaches the receiver. Nil means [http.DefaultTransport].
	Transport http.RoundTripper
}

type webhook struct {
	Webhook
	ctx        context.Context
	deliveries sync.WaitGroup
}

// Serverless makes an agent pool serverless until stop is called, which ends the
// deliveries under way. Each task that is queued meanwhile is sent to hook, in up
// to three attempts of 15 seconds. It stays queued even if all of them fail.
func (s *Server) Serverless(agentPool string, hook Webhook) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	h := &webhook{Webhook: hook, ctx: ctx}
	var pool string
	s.fake.WithPool(agentPool, func(p *agentfake.Pool) { pool, s.webhooks[p.ID] = p.ID, h })
	return func() {
		unlock := s.fake.World.Lock()
		if s.webhooks[pool] == h {
			delete(s.webhooks, pool)
		}
		unlock()
		cancel()
		h.deliveries.Wait()
	}
}

// announce makes job a task, and tells its pool's webhook.
func (s *Server) announce(run *agentfake.Run, job *agentfake.Job) {
	task := s.fake.World.NewID("atask")
	job.Task, job.Workspace = task, run.Workspace.ID
	h := s.webhooks[job.Pool]
	if h == nil {
		return
	}
	body, _ := json.Marshal(agentfake.Object{ // Text always encodes.
		"task_id": task, "action": job.Stage, "run_id": run.ID, "workspace_id": run.Workspace.ID,
		"environment_id": environmentOf(run.Workspace), "created_at": s.fake.ShownTime(time.Now()).Format("2006-01-02T15:04:05-0700"),
		"agent_environment": agentfake.Object{"SCALR_AGENT_DEDICATED_TASK_ID": task},
	})
	h.deliveries.Go(func() {
		for attempt := 1; (!h.send(task, body) || h.Repeat) && attempt < deliveryAttempts; attempt++ {
			if !timers.Sleep(h.ctx, deliveryPause) {
				return
			}
		}
	})
}

// send makes one attempt, and reports whether it was accepted.
func (h *webhook) send(task string, body []byte) bool {
	ctx, cancel := context.WithTimeout(h.ctx, deliveryTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, h.URL, bytes.NewReader(body))
	if err != nil {
		return false
	}
	if h.Header != nil {
		req.Header = h.Header.Clone()
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Idempotency-Key", task)
	resp, err := (&http.Client{Transport: h.Transport}).Do(req)
	if err != nil {
		return false
	}
	resp.Body.Close()
	return resp.StatusCode/100 == 2
}
