// Package agentfake is what the fake servers of HCP Terraform and Scalr share:
// pools, tokens, agents, runs, the handing out of jobs, and the forms of JSON:API.
// A vendor's fake adds its own API.
package agentfake

import (
	"crypto/rand"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool/standin"
)

// Rules are the ways in which services differ.
type Rules struct {
	// SilentAfter is the time without a call after which an agent is [Silent]. It is required.
	SilentAfter time.Duration
	// ErroredAfter is the further time after which it is [Errored], and loses its job.
	ErroredAfter time.Duration
	// Seats is the most agents that are idle, busy or silent. Zero means no limit.
	Seats int
	// UniqueNames refuses an agent whose name a record in its pool has.
	UniqueNames bool
	// ForgetExited drops the record of an agent that leaves.
	ForgetExited bool
}

// World is the state of a service. It runs no goroutine: what time has changed is
// worked out by [World.Lock]. Hold that lock for every method but ServeHTTP, and
// to read a [Token], an [Agent] or a [Job].
type World struct {
	rules Rules

	mu      sync.Mutex
	lastID  int
	tokens  []*Token
	secrets map[string]*Token
	agents  []*Agent
	queues  map[string][]*Job // by pool
}

// Token is an agent token.
type Token struct {
	ID, Pool, Description, Secret string
	CreatedAt, LastUsedAt         time.Time
}

// State is what a service thinks of an agent.
type State int

// The states. Only the first two are alive.
const (
	Idle State = iota
	Busy
	Silent
	Errored
	Exited
)

// Agent is the record of one start of an agent.
type Agent struct {
	ID, Pool, Name string
	// Token is the ID of the agent's token, which no real service shows.
	Token                 string
	State                 State
	CreatedAt, LastSeenAt time.Time

	task              string
	job               *Job
	waiting, draining bool
	// changed wakes the agent's waiting request.
	changed chan struct{}
}

// Result is how a job ended.
type Result int

// The results. A job that has not ended has none.
const (
	Succeeded Result = iota + 1
	Failed
	Cancelled
	// Lost means that the job's agent died, or lost its token or its record.
	Lost
)

// Job is one stage of a run.
type Job struct {
	standin.Job
	Pool string
	// Duration is how long the job takes, and Held keeps it going until [World.Finish].
	Duration time.Duration
	Held     bool
	// Changed is called, with the lock held, when the job begins and when it ends.
	Changed func()

	// The World sets the rest. Agent is a name.
	Agent                        string
	QueuedAt, StartedAt, EndedAt time.Time
	Result                       Result

	agent     *Agent
	cancelled bool
}

// NewWorld returns an empty World.
func NewWorld(rules Rules) *World {
	return &World{rules: rules, secrets: map[string]*Token{}, queues: map[string][]*Job{}}
}

// Lock takes the lock, brings the World up to date, and returns the unlock.
func (w *World) Lock() (unlock func()) {
	w.mu.Lock()
	now := time.Now()
	for _, a := range w.agents {
		switch quiet := now.Sub(a.LastSeenAt); {
		case a.State > Silent || quiet < w.rules.SilentAfter:
		case quiet < w.rules.SilentAfter+w.rules.ErroredAfter:
			a.State = Silent
		default:
			w.dismiss(a, Errored)
		}
	}
	return w.mu.Unlock
}

// NewID returns an ID that was never used, such as "at-00000001".
func (w *World) NewID(prefix string) string {
	w.lastID++
	return fmt.Sprintf("%s-%08d", prefix, w.lastID)
}

// AddToken makes a token for a pool.
func (w *World) AddToken(pool, description string) *Token {
	token := &Token{ID: w.NewID("at"), Pool: pool, Description: description, Secret: "fake." + rand.Text(), CreatedAt: time.Now()}
	w.tokens, w.secrets[token.Secret] = append(w.tokens, token), token
	return token
}

// Tokens returns a pool's tokens, or all for an empty pool, oldest first.
func (w *World) Tokens(pool string) []*Token {
	return Filter(w.tokens, func(t *Token) bool { return pool == "" || t.Pool == pool })
}

// Token returns the token with this ID, or nil.
func (w *World) Token(id string) *Token {
	return Find(w.tokens, func(t *Token) bool { return t.ID == id })
}

// DeleteToken deletes a token. Its agents lose their jobs, and are refused from then on.
func (w *World) DeleteToken(token *Token) {
	w.tokens = slices.DeleteFunc(w.tokens, func(t *Token) bool { return t == token })
	delete(w.secrets, token.Secret)
	for _, a := range w.agents {
		if a.Token == token.ID {
			w.dismiss(a, a.State)
		}
	}
}

// Agents returns a pool's agents, or all for an empty pool, oldest first.
func (w *World) Agents(pool string) []*Agent {
	return Filter(w.agents, func(a *Agent) bool { return pool == "" || a.Pool == pool })
}

// Agent returns the agent with this ID, or nil.
func (w *World) Agent(id string) *Agent {
	return Find(w.agents, func(a *Agent) bool { return a.ID == id })
}

// DeleteAgent deletes a record, whatever its state. Its job, if any, is lost.
func (w *World) DeleteAgent(agent *Agent) {
	w.agents = slices.DeleteFunc(w.agents, func(a *Agent) bool { return a == agent })
	w.dismiss(agent, Errored)
}

// EmptyPool deletes a pool's tokens and agents.
func (w *World) EmptyPool(pool string) {
	for _, token := range w.Tokens(pool) {
		w.DeleteToken(token)
	}
	for _, agent := range w.Agents(pool) {
		w.DeleteAgent(agent)
	}
}

// Seats counts the agents of a pool, or of all for an empty pool, that hold a seat.
func (w *World) Seats(pool string) int {
	return len(Filter(w.Agents(pool), func(a *Agent) bool { return a.State <= Silent }))
}

// Enqueue gives job to the first agent that waits for one, now or later.
func (w *World) Enqueue(job *Job) {
	job.QueuedAt = time.Now()
	w.queues[job.Pool] = append(w.queues[job.Pool], job)
	for _, a := range w.agents {
		if a.waiting && a.Pool == job.Pool && job.agent == nil {
			w.assign(a)
		}
	}
}

// Finish ends a job now, or as soon as it begins.
func (w *World) Finish(job *Job) {
	job.Held, job.Duration = false, 0
	if job.agent != nil {
		job.agent.wake()
	}
}

// Cancel ends a job: at once if it is queued, and else when its agent has heard.
func (w *World) Cancel(job *Job) {
	if job.Result != 0 {
		return
	}
	job.cancelled = true
	w.Finish(job)
	if job.agent == nil {
		w.queues[job.Pool] = slices.DeleteFunc(w.queues[job.Pool], func(j *Job) bool { return j == job })
		job.end(Cancelled)
	}
}

// assign gives a the oldest job that it may take, if it is free.
func (w *World) assign(a *Agent) {
	queue := w.queues[a.Pool]
	i := slices.IndexFunc(queue, func(j *Job) bool { return a.task == "" || j.Task == a.task })
	if i < 0 || a.job != nil || a.draining {
		return
	}
	job := queue[i]
	w.queues[a.Pool] = slices.Delete(queue, i, i+1)
	job.agent, job.Agent, job.StartedAt = a, a.Name, time.Now()
	a.job, a.State = job, Busy
	a.wake()
	job.Changed()
}

// dismiss puts an end to a's work.
func (w *World) dismiss(a *Agent, state State) {
	job := a.job
	a.State, a.job, a.draining = state, nil, true
	a.wake()
	if job != nil {
		job.end(Lost)
	}
}

func (j *Job) end(result Result) {
	j.Result, j.EndedAt, j.agent = result, time.Now(), nil
	j.Changed()
}

func (a *Agent) wake() {
	select {
	case a.changed <- struct{}{}:
	default:
	}
}

// Filter returns a new slice of the items that keep accepts.
func Filter[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// Find returns the first item that match accepts, or nil.
func Find[T any](items []*T, match func(*T) bool) *T {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return items[i]
	}
	return nil
}

// Map returns each of items as convert makes it.
func Map[T, U any](items []T, convert func(T) U) []U {
	var converted []U
	for _, item := range items {
		converted = append(converted, convert(item))
	}
	return converted
}
