package standin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/runnerkit/runnerkit/internal/timers"
)

const (
	retryPause = time.Second
	// maxTries keeps an agent from outliving its test's server for long.
	maxTries = 30
	maxReply = 1 << 20
	// killed is the exit code of a process that got SIGKILL.
	killed = 137
)

// Kind says what an [Event] is about.
type Kind int

// The kinds of event.
const (
	// JoinFailed and Failed have an Err, and end the agent with code 1.
	JoinFailed Kind = iota + 1
	Failed
	Joined
	Waiting
	// JobBegan and JobEnded have a Job.
	JobBegan
	JobEnded
	// TaskGone means that the agent's dedicated task needs it no longer.
	TaskGone
	Signalled
	// Aborted ends the agent with code 1, and Left with code 0.
	Aborted
	Left
)

// Event is a moment that an agent's log tells of.
type Event struct {
	Kind Kind
	// Agent and Pool are IDs, set once the agent has joined.
	Agent, Pool string
	Job         Job
	Err         error
}

// Config configures [Run].
type Config struct {
	URL, Token, Name string
	// Task, if not empty, is the only job that the agent takes.
	Task string
	// Single ends the agent after one job.
	Single bool
	// Interrupt makes the first signal abandon a job, as a second one always does.
	Interrupt bool
	// DrainTimeout, if not zero, abandons a job that long after the first signal.
	DrainTimeout time.Duration
	// Linger makes the agent exit without leaving its pool.
	Linger bool
	// Signals may be nil.
	Signals <-chan struct{}
	// Transport may be nil.
	Transport http.RoundTripper
	// Say writes an event in the vendor's words. Calls do not overlap.
	Say func(Event)
}

// Notify returns a channel that yields each time this process gets one of signals.
func Notify(signals ...os.Signal) <-chan struct{} {
	received, relayed := make(chan os.Signal, 2), make(chan struct{})
	signal.Notify(received, signals...)
	go func() {
		for range received {
			relayed <- struct{}{}
		}
	}()
	return relayed
}

type agent struct {
	Config
	id, pool string
	stopping atomic.Bool
	saying   sync.Mutex
}

var errAborted = errors.New("aborted by a signal")

// Run is the life of one agent, and returns its exit code. The end of ctx kills
// it without a word to the server.
func Run(ctx context.Context, config Config) int {
	a := &agent{Config: config}
	joined, err := a.send(ctx, Request{Step: Join, Name: a.Name, Task: a.Task})
	if err != nil {
		return a.exit(ctx, JoinFailed, err)
	}
	a.id, a.pool = joined.Agent, joined.Pool
	a.say(Event{Kind: Joined})

	working, abort := context.WithCancelCause(ctx)
	var listener sync.WaitGroup
	listener.Go(func() { a.obeySignals(working, abort) })
	err = a.serve(working)
	abort(nil)
	listener.Wait()

	switch {
	case err == nil:
		return a.exit(ctx, Left, nil)
	case errors.Is(context.Cause(working), errAborted):
		return a.exit(ctx, Aborted, errAborted)
	default:
		return a.exit(ctx, Failed, err)
	}
}

func (a *agent) exit(ctx context.Context, kind Kind, err error) int {
	if ctx.Err() != nil {
		return killed
	}
	a.say(Event{Kind: kind, Err: err})
	if err != nil {
		return 1
	}
	return 0
}

func (a *agent) say(event Event) {
	a.saying.Lock()
	defer a.saying.Unlock()
	event.Agent, event.Pool = a.id, a.pool
	a.Say(event)
}

func (a *agent) obeySignals(ctx context.Context, abort context.CancelCauseFunc) {
	var overdue <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.Signals:
		case <-overdue:
		}
		if a.stopping.Swap(true) || a.Interrupt {
			abort(errAborted)
			return
		}
		a.say(Event{Kind: Signalled})
		if a.DrainTimeout > 0 {
			overdue = time.After(a.DrainTimeout)
		}
		// Hanging up on the wait for a job could lose one that is on its way. If
		// this fails, that wait ends by itself.
		_, _ = a.send(ctx, Request{Step: Drain, Agent: a.id})
	}
}

func (a *agent) serve(ctx context.Context) error {
	for more := true; more; more = !a.Single && a.Task == "" && !a.stopping.Load() {
		job, err := a.nextJob(ctx)
		if err != nil {
			return err
		}
		if job == nil {
			break
		}
		if err := a.work(ctx, *job); err != nil {
			return err
		}
	}
	if a.Linger {
		return nil
	}
	_, err := a.insist(ctx, Leave)
	return err
}

// nextJob returns nil if no job will come.
func (a *agent) nextJob(ctx context.Context) (*Job, error) {
	a.say(Event{Kind: Waiting})
	// It asks at least once, since the service may already have given it a job.
	for more := true; more; more = !a.stopping.Load() {
		reply, err := a.insist(ctx, Next)
		if reply.Over && !a.stopping.Load() {
			a.say(Event{Kind: TaskGone})
		}
		if err != nil || reply.Job != nil || reply.Over {
			return reply.Job, err
		}
	}
	return nil, nil
}

func (a *agent) work(ctx context.Context, job Job) error {
	a.say(Event{Kind: JobBegan, Job: job})
	for over := false; !over; {
		reply, err := a.insist(ctx, Work)
		if err != nil {
			return err
		}
		over = reply.Over
	}
	a.say(Event{Kind: JobEnded, Job: job})
	_, err := a.insist(ctx, Finish)
	return err
}

// refusal is an answer that no retry will change.
type refusal struct{ error }

// insist takes a step, riding out a short loss of the server.
func (a *agent) insist(ctx context.Context, step Step) (Reply, error) {
	for try := 1; ; try++ {
		reply, err := a.send(ctx, Request{Step: step, Agent: a.id})
		if err == nil || errors.As(err, new(refusal)) || try == maxTries {
			return reply, err
		}
		if !timers.Sleep(ctx, retryPause) {
			return Reply{}, ctx.Err()
		}
	}
}

func (a *agent) send(ctx context.Context, request Request) (Reply, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return Reply{}, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimRight(a.URL, "/")+Path, bytes.NewReader(body))
	if err != nil {
		return Reply{}, err
	}
	req.Header.Set("Authorization", "Bearer "+a.Token)
	resp, err := (&http.Client{Transport: a.Transport}).Do(req)
	if err != nil {
		return Reply{}, err
	}
	defer resp.Body.Close()
	if body, err = io.ReadAll(io.LimitReader(resp.Body, maxReply)); err != nil {
		return Reply{}, err
	}
	if resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("unexpected status code (%s): %s", resp.Status, bytes.TrimSpace(body))
		if resp.StatusCode < http.StatusInternalServerError {
			err = refusal{err}
		}
		return Reply{}, err
	}
	var reply Reply
	err = json.Unmarshal(body, &reply)
	return reply, err
}
