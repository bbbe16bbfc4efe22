package agentpool

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/runnerkit/runnerkit/providers/internal/jsonapi"
	"github.com/runnerkit/runnerkit/runner"
)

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

// presenceOf returns the liveliest presence among an agent's records, or zero if it has none.
func presenceOf(name string, agents []Agent) (presence runner.Presence) {
	for _, agent := range agents {
		if agent.Name == name {
			presence = max(presence, agent.Presence)
		}
	}
	return presence
}
