package agentpool

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/runnerkit/runnerkit/internal/shared"
	"github.com/runnerkit/runnerkit/providers/internal/jsonapi"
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
		unknown: unknownRuns{}, woken: make(chan struct{}),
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

// List implements [runner.Provider].
func (p *Provider) List(ctx context.Context, owner runner.Owner) ([]runner.Registration, error) {
	agents, tokens, err := p.look(ctx, owner)
	if errors.Is(err, ErrNoPool) {
		return nil, nil // Demand reports this, and a pool that cannot list could not drain.
	} else if err != nil {
		return nil, err
	}
	return p.registrations(owner, agents, tokens), nil
}

// Lookup implements [runner.Provider].
func (p *Provider) Lookup(ctx context.Context, r runner.Runner) (runner.Registration, error) {
	found, err := p.find(ctx, r)
	if r.Ended || found.Presence == runner.PresenceBusy || err != nil && !errors.Is(err, runner.ErrNotFound) {
		return found, err
	}
	// The list may lag or skip an entry, so the job's own run is asked too.
	agents, _ := p.agents.Last()
	switch job, jobErr := p.runningJob(ctx, r.Name, agents); {
	case jobErr != nil:
		return runner.Registration{}, jobErr
	case job.ID != "":
		return runner.Registration{Name: r.Name, Presence: runner.PresenceBusy, Job: job}, nil
	}
	return found, err
}

// find returns r's registration as the lists have it.
func (p *Provider) find(ctx context.Context, r runner.Runner) (runner.Registration, error) {
	// Neither service finds a token by its description, so this lists too. An
	// entry that shifts between pages is missed, hence the second look.
	for range 2 {
		agents, tokens, err := p.look(ctx, r.Owner)
		// A pool that the token no longer sees may still give work to a live agent.
		// If it was deleted, the agent exits by itself.
		if errors.Is(err, ErrNoPool) && (r.Ended || r.Instance.Phase == 0) {
			break
		} else if err != nil {
			return runner.Registration{}, err
		}
		for _, found := range p.registrations(r.Owner, agents, tokens) {
			if found.Name == r.Name {
				return found, nil
			}
		}
		// An adopted runner with a shared token has nothing of its own until it connects.
		i := slices.IndexFunc(tokens, func(t Token) bool { return t.ID == r.Instance.Labels.Credential })
		if i >= 0 && !r.Ended {
			return withoutAgent(r.Name, tokens[i], r.WasOnline), nil
		}
		if len(agents) < jsonapi.PageSize && len(tokens) < jsonapi.PageSize {
			break
		}
	}
	return runner.Registration{}, fmt.Errorf("agent %s: %w", r.Name, runner.ErrNotFound)
}

func (p *Provider) look(ctx context.Context, owner runner.Owner) ([]Agent, []Token, error) {
	tokens, err := p.listTokens(ctx, owner, 0)
	if err != nil {
		return nil, nil, err
	}
	agents, _, err := p.agents.Get(ctx, 0, p.readAgents)
	return agents, tokens, err
}

// registrations joins owner's agents and tokens by runner name.
func (p *Provider) registrations(owner runner.Owner, agents []Agent, tokens []Token) []runner.Registration {
	p.mu.Lock()
	defer p.mu.Unlock()
	var all []runner.Registration
	index := map[string]int{}
	add := func(found runner.Registration) {
		i, listed := index[found.Name]
		switch {
		case !listed:
			index[found.Name], all = len(all), append(all, found)
		case found.Presence > all[i].Presence:
			all[i] = found // An agent that registered twice has two records.
		}
	}
	for _, agent := range agents {
		if !owner.Owns(agent.Name) {
			continue
		}
		found := runner.Registration{Name: agent.Name, Presence: agent.Presence, Detail: agent.Detail}
		if m := p.runners[agent.Name]; m != nil && agent.Presence == runner.PresenceBusy {
			found.Job = m.current()
		}
		add(found)
	}
	sharedTokens := map[string]Token{}
	for _, token := range tokens {
		if name, ok := agentOf(owner, token); ok {
			add(withoutAgent(name, token, p.runners[name] != nil && p.runners[name].wasOnline))
		} else if isSharedBy(owner, token) {
			sharedTokens[token.ID] = token
		}
	}
	for name, m := range p.runners {
		if token, ok := sharedTokens[m.token.ID]; ok && !m.retired {
			add(withoutAgent(name, token, m.wasOnline))
		}
	}
	return all
}

const neverUsed = "the agent's token was never used"

func withoutAgent(name string, token Token, wasOnline bool) runner.Registration {
	switch {
	case wasOnline:
		return runner.Registration{Name: name, Presence: runner.PresenceOffline, Detail: "the agent is no longer listed in the pool"}
	case token.Used:
		return runner.Registration{
			Name: name, Presence: runner.PresencePending, Detail: "the agent's token was used, but no agent of this name is in the pool",
		}
	default:
		return runner.Registration{Name: name, Presence: runner.PresencePending, Detail: neverUsed}
	}
}
