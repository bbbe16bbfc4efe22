package agentfake

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool/standin"
)

// refusal is an answer other than 200.
type refusal struct {
	status int
	text   string
}

// ServeHTTP answers stand-in agents. Serve it at [standin.Path].
func (w *World) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	var request standin.Request
	if err := json.NewDecoder(http.MaxBytesReader(out, r.Body, maxBody)).Decode(&request); err != nil {
		http.Error(out, "the body is not a request", http.StatusBadRequest)
		return
	}
	secret, _ := Bearer(r)
	reply, refused := w.answer(r.Context(), secret, request)
	if refused != nil {
		http.Error(out, refused.text, refused.status)
		return
	}
	_ = json.NewEncoder(out).Encode(reply)
}

// Bearer returns the token that r presents.
func Bearer(r *http.Request) (string, bool) {
	return strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
}

// answer takes a step, and takes it again at each change for as long as it would wait.
func (w *World) answer(ctx context.Context, secret string, request standin.Request) (standin.Reply, *refusal) {
	// A waiting agent calls again well before it would be missed.
	deadline := time.Now().Add(w.rules.SilentAfter / 3)
	for {
		unlock := w.Lock()
		a, refused := w.admit(secret, request)
		if refused != nil {
			unlock()
			return standin.Reply{}, refused
		}
		reply, wait := w.step(a, request.Step, time.Until(deadline))
		unlock()
		if wait <= 0 {
			return reply, nil
		}
		select {
		case <-a.changed:
		case <-time.After(wait):
		case <-ctx.Done():
			defer w.Lock()()
			a.waiting = false
			return standin.Reply{}, nil
		}
	}
}

// admit finds or makes the record of the agent that calls.
func (w *World) admit(secret string, request standin.Request) (*Agent, *refusal) {
	token := w.secrets[secret]
	if token == nil {
		return nil, &refusal{http.StatusUnauthorized, "Agent token invalid"}
	}
	token.LastUsedAt = time.Now()
	if request.Step == standin.Join {
		return w.join(token, request)
	}
	a := w.Agent(request.Agent)
	if a == nil || a.Token != token.ID || a.State > Silent {
		return nil, &refusal{http.StatusNotFound, "the agent is not in the pool"}
	}
	a.LastSeenAt, a.State = time.Now(), Idle
	if a.job != nil {
		a.State = Busy
	}
	return a, nil
}

func (w *World) join(token *Token, request standin.Request) (*Agent, *refusal) {
	if w.rules.Seats > 0 && w.Seats("") >= w.rules.Seats {
		return nil, &refusal{http.StatusUnprocessableEntity, "the organization has reached its agent limit"}
	}
	if w.rules.UniqueNames && Find(w.Agents(token.Pool), func(a *Agent) bool { return a.Name == request.Name }) != nil {
		return nil, &refusal{http.StatusConflict, "an agent of this name is in the pool already"}
	}
	a := &Agent{
		ID: w.NewID("agent"), Pool: token.Pool, Name: request.Name, Token: token.ID,
		CreatedAt: time.Now(), LastSeenAt: time.Now(), task: request.Task, changed: make(chan struct{}, 1),
	}
	w.agents = append(w.agents, a)
	return a, nil
}

// step returns the reply, and how long to wait for a better one, which is at most patience.
func (w *World) step(a *Agent, step standin.Step, patience time.Duration) (reply standin.Reply, wait time.Duration) {
	switch step {
	case standin.Join:
		reply.Agent, reply.Pool = a.ID, a.Pool
		w.assign(a) // So a job can be on its way while the agent's log still says that it waits.
	case standin.Next:
		switch w.assign(a); {
		case a.job != nil:
			reply.Job = &a.job.Job
		case a.draining || a.task != "":
			reply.Over = true
		default:
			wait = patience
		}
		a.waiting = wait > 0
	case standin.Work:
		if a.job != nil && a.job.Held {
			return reply, patience
		}
		if a.job != nil {
			wait = time.Until(a.job.StartedAt.Add(a.job.Duration))
		}
		return standin.Reply{Over: wait <= 0}, min(wait, patience)
	case standin.Finish:
		if job := a.job; job != nil {
			a.job, a.State = nil, Idle
			job.end(job.verdict())
		}
	case standin.Drain:
		a.draining = true
		a.wake()
	case standin.Leave:
		w.dismiss(a, Exited)
		if w.rules.ForgetExited {
			w.DeleteAgent(a)
		}
	}
	return reply, wait
}

func (j *Job) verdict() Result {
	switch {
	case j.cancelled:
		return Cancelled
	case j.Fail:
		return Failed
	default:
		return Succeeded
	}
}
