package agentpool

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/runnerkit/runnerkit/internal/shared"
	"github.com/runnerkit/runnerkit/runner"
)

// Provider implements [runner.Provider] on a [Service].
type Provider struct {
	config Config
	agents shared.Value[[]Agent]
	tokens shared.Value[[]Token]

	mu        sync.Mutex
	runners   map[string]*memory
	watchers  map[runner.Owner]*watcher
	rings     map[runner.Owner]*ring
	past      map[runner.Owner]pastJobs
	busySince map[string]time.Time // by agent ID; nil until the first list
	tasks     tasks
	unknown   unknownRuns
	// runs is [Queue.Runs], as last read.
	runs  map[string]runner.Job
	woken chan struct{} // closed and replaced by Wake
	// demandMaxAge lets Demand use the watcher's read of the runs, while that is slow.
	demandMaxAge time.Duration
	// passedOverSince is when runs began to wait beside other people's idle agents.
	passedOverSince time.Time
	// unofferedSince is when runs began to wait for a task that should have been offered.
	unofferedSince time.Time
}

// memory is what this process knows of a runner. Losing it costs only calls.
type memory struct {
	owner runner.Owner
	since time.Time
	// token is what this process gave the runner, without its secret.
	token Token
	// image is what this process started it from.
	task, image string
	// single says that the runner is known to serve one job.
	single, wasOnline bool
	// These are the steps of Retire, in order.
	ended, tokenDeleted, retired bool
	// askedAt is when the Retires of the ended runner began to go unanswered.
	askedAt time.Time
	jobLog
}

// New returns a Provider. It does no I/O.
func New(config Config) *Provider {
	return &Provider{
		config: config, runners: map[string]*memory{}, watchers: map[runner.Owner]*watcher{}, rings: map[runner.Owner]*ring{},
		past: map[runner.Owner]pastJobs{}, unknown: unknownRuns{}, woken: make(chan struct{}),
	}
}

// Describe implements [runner.Provider].
func (p *Provider) Describe() runner.ProviderInfo {
	info := p.config.Info
	info.Reusable = true
	info.Watcher, info.Judge, info.Follower, info.Sweeper, info.Output = p, p, p, p, p
	return info
}

// remember returns the memory of ref, new if need be. The caller holds p.mu.
func (p *Provider) remember(ref runner.Ref) *memory {
	m := p.runners[ref.Name]
	if m == nil {
		m = &memory{owner: ref.Owner, since: time.Now()}
		p.runners[ref.Name] = m
	}
	return m
}

// readAgents lists the agents, and notes which were online and since when they are busy.
func (p *Provider) readAgents(ctx context.Context) ([]Agent, error) {
	agents, err := p.config.Service.Agents(ctx)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	busySince := map[string]time.Time{}
	for _, agent := range agents {
		if m := p.runners[agent.Name]; m != nil {
			m.wasOnline = true
		}
		if agent.Presence != runner.PresenceBusy {
			continue
		}
		since, known := p.busySince[agent.ID]
		if !known && p.busySince != nil {
			since = time.Now()
		}
		busySince[agent.ID] = since
	}
	p.busySince = busySince
	return agents, nil
}

// Register implements [runner.Provider].
func (p *Provider) Register(ctx context.Context, req runner.RegisterRequest) (runner.Enrollment, error) {
	req.Reusable = req.Reusable && req.Job == "" // An agent with a task serves no other.
	p.mu.Lock()
	if req.Image != p.tasks.image {
		p.tasks.image, p.tasks.unbound = req.Image, nil
	}
	if ignores := p.config.IgnoresTask; req.Job != "" && ignores != nil && ignores(req.Image) {
		p.tasks.unbind("the agent in " + req.Image + " is too old to be bound to a task")
	}
	wanted := req.Job == "" || p.tasks.claim(req.Job, req.Name)
	m := p.remember(req.Ref)
	m.task, m.image, m.single = req.Job, req.Image, !req.Reusable
	p.mu.Unlock()
	if !wanted {
		p.Wake() // Its run may need an ordinary agent.
		return runner.Enrollment{}, fmt.Errorf("task %s needs no agent now: %w", req.Job, runner.ErrNotFound)
	}

	obtain := p.ownToken
	if p.config.SharedToken {
		obtain = p.sharedToken
	}
	token, err := obtain(ctx, req.Ref)
	if err != nil {
		return runner.Enrollment{}, err
	}
	return runner.Enrollment{Runner: p.config.Template(req, token.Secret), Credential: token.ID}, nil
}

func (p *Provider) ownToken(ctx context.Context, ref runner.Ref) (Token, error) {
	token, err := p.createToken(ctx, agentMark+ref.Name)
	if err != nil {
		return Token{}, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.remember(ref).token = Token{ID: token.ID, Description: token.Description}
	return token, nil
}

func (p *Provider) createToken(ctx context.Context, description string) (Token, error) {
	token, err := p.config.Service.CreateToken(ctx, description)
	if err == nil && (token.ID == "" || token.Secret.IsZero()) {
		err = errors.New("create an agent token: the reply holds no token")
	}
	token.Description = description
	return token, err
}
