package agentpool

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/runner"
)

// Retire implements [runner.Provider]. A live agent can take a job at any
// moment, so only its exit makes it safe to delete anything.
func (p *Provider) Retire(ctx context.Context, r runner.Runner) (runner.Retirement, error) {
	if !r.Ended {
		return p.retireLive(ctx, r)
	}
	p.mu.Lock()
	m := p.remember(r.Ref)
	m.ended, m.askedAt = true, cmp.Or(m.askedAt, time.Now())
	askedAt := m.askedAt
	p.mu.Unlock()

	err := p.deleteRemains(ctx, r, m, askedAt)
	busy := errors.Is(err, runner.ErrBusy)
	if err != nil && !busy && !errors.Is(err, ErrNoPool) {
		return 0, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	m.askedAt = time.Time{}
	if busy {
		return runner.RetireBusy, nil
	}
	m.retired = true
	return runner.RetireRemoved, nil
}

func (p *Provider) retireLive(ctx context.Context, r runner.Runner) (runner.Retirement, error) {
	p.mu.Lock()
	enrolled := p.runners[r.Name] != nil && p.runners[r.Name].token.ID != ""
	p.mu.Unlock()
	if enrolled || r.Instance.Phase != 0 || r.WasOnline || r.WasBusy {
		return runner.RetireStopFirst, nil
	}
	switch _, err := p.Lookup(ctx, r); {
	case errors.Is(err, runner.ErrNotFound), errors.Is(err, ErrNoPool):
		return runner.RetireRemoved, nil
	case err != nil:
		return 0, err
	}
	return runner.RetireStopFirst, nil
}

// deleteRemains deletes an ended runner's own token, and then its records.
//
// Any list that began after askedAt will do. If each retry needed its own, a backlog
// whose lists take most of a call's deadline would never shrink.
func (p *Provider) deleteRemains(ctx context.Context, r runner.Runner, m *memory, askedAt time.Time) error {
	// This list also proves the right to the pool, so that a 404 below means gone.
	agents, _, err := p.agents.Get(ctx, time.Since(askedAt), p.readAgents)
	if err != nil {
		return err
	}
	if r.Instance.Exit == nil && !r.Killed {
		if err := p.checkNoJob(ctx, r, agents); err != nil {
			return err
		}
	}
	if err := p.deleteOwnToken(ctx, r, m, askedAt); err != nil {
		return err
	}
	for _, agent := range agents {
		if agent.Name != r.Name || !r.Owner.Owns(agent.Name) {
			continue
		}
		if agent.Presence == runner.PresenceIdle || agent.Presence == runner.PresenceBusy {
			return runner.ErrBusy // It was killed, and the service has yet to miss it.
		}
		if err := p.config.Service.DeleteAgent(ctx, agent.ID); err != nil {
			return err
		}
	}
	return nil
}

// checkNoJob returns [runner.ErrBusy] if the service shows that r, whose exit nobody
// saw, works on. Its node may only be silent, and the loss of its token would end the job.
func (p *Provider) checkNoJob(ctx context.Context, r runner.Runner, agents []Agent) error {
	presence := presenceOf(r.Name, agents)
	if presence == runner.PresenceBusy {
		return runner.ErrBusy
	}
	if job, err := p.runningJob(ctx, r.Name, agents); err != nil || job.ID != "" {
		return cmp.Or(err, runner.ErrBusy)
	}
	if presence == runner.PresenceOffline || r.Instance.Phase == 0 || !r.WasBusy && !r.Adopted {
		return nil
	}
	// A run that no listed agent accounts for may be r's.
	queue, err := p.config.Service.Queue(ctx, p.config.BusyInterval)
	for _, agent := range agents {
		if agent.Presence == runner.PresenceBusy {
			queue.Running--
		}
	}
	if queue.Running > 0 {
		return runner.ErrBusy
	}
	return err
}

func (p *Provider) deleteOwnToken(ctx context.Context, r runner.Runner, m *memory, askedAt time.Time) error {
	p.mu.Lock()
	tokens, deleted := []Token{m.token}, m.tokenDeleted
	p.mu.Unlock()
	if tokens[0].ID == "" {
		var err error
		if tokens, err = p.listTokens(ctx, r.Owner, time.Since(askedAt)); err != nil {
			return err
		}
		// The list may have skipped it, or it is in the agent pool of an earlier config.
		if id := r.Instance.Labels.Credential; id != "" && !deleted && !slices.ContainsFunc(tokens, func(t Token) bool { return t.ID == id }) {
			token, err := p.config.Service.Token(ctx, id)
			if err != nil {
				return err
			}
			tokens = []Token{token}
		}
	} else if deleted {
		return nil
	}
	for _, token := range tokens {
		if name, ok := agentOf(r.Owner, token); ok && name == r.Name {
			if err := p.config.Service.DeleteToken(ctx, token.ID); err != nil {
				return err
			}
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	m.tokenDeleted = true
	return nil
}
