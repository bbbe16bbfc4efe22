package agentpool

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/runner"
)

const (
	// lateStart is how long an earlier process's shared token is kept although no
	// instance names it: a start that it sent before it died may yet land.
	lateStart = 2 * time.Minute
	// sweepMaxAge lets a sweep use the token list of the look that came before it.
	sweepMaxAge = time.Minute
)

// ring holds one owner's shared tokens. Provider.mu guards all but turn.
type ring struct {
	// turn is held while a token is made.
	turn chan struct{}
	// current is what new agents get. Only the process that made it has its secret.
	current Token
	madeAt  time.Time
	due     bool
	// making is the description of the token whose creation is under way.
	making string
	// free says, by description, from when a token that no runner names may be deleted.
	free map[string]time.Time
	// closed is set by the final sweep, after which only Register makes a token.
	closed bool
}

// ring returns owner's ring. The caller holds p.mu.
func (p *Provider) ring(owner runner.Owner) *ring {
	if p.rings[owner] == nil {
		p.rings[owner] = &ring{turn: make(chan struct{}, 1), free: map[string]time.Time{}}
	}
	return p.rings[owner]
}

// takeTurn returns owner's ring once no one else is making a token for it.
func (p *Provider) takeTurn(ctx context.Context, owner runner.Owner) (*ring, error) {
	p.mu.Lock()
	ring := p.ring(owner)
	p.mu.Unlock()
	select {
	case ring.turn <- struct{}{}:
		return ring, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (r *ring) endTurn() { <-r.turn }

// Rotate asks for the shared token to be replaced, and does not wait.
func (p *Provider) Rotate() {
	p.mu.Lock()
	for _, ring := range p.rings {
		ring.due = true
	}
	p.mu.Unlock()
	p.Wake()
}

// sharedToken returns the current token, and records in the same step that ref
// has it, so that no sweep can come between.
func (p *Provider) sharedToken(ctx context.Context, ref runner.Ref) (Token, error) {
	for {
		p.mu.Lock()
		ring := p.ring(ref.Owner)
		token := ring.current
		ring.closed = false
		p.remember(ref).token = Token{ID: token.ID, Description: token.Description}
		p.mu.Unlock()
		if token.ID != "" {
			return token, nil
		}
		if err := p.replace(ctx, ref.Owner, ""); err != nil {
			return Token{}, err
		}
	}
}

// replace makes a new current token, unless that is no longer the one with the ID old.
func (p *Provider) replace(ctx context.Context, owner runner.Owner, old string) error {
	ring, err := p.takeTurn(ctx, owner)
	if err != nil {
		return err
	}
	defer ring.endTurn()

	description := sharedMark + owner.NewName()
	p.mu.Lock()
	if ring.current.ID != old || ring.closed {
		p.mu.Unlock()
		return nil
	}
	ring.making, ring.free[description] = description, time.Now()
	p.mu.Unlock()

	token, err := p.createToken(ctx, description)

	p.mu.Lock()
	defer p.mu.Unlock()
	ring.making = ""
	if err == nil {
		ring.current, ring.madeAt, ring.due = token, time.Now(), false
		p.config.Logger.Info("made a shared agent token", "pool", owner.Pool, "token", token.ID)
	}
	return err
}

// credential rotates the shared token if that is due, and returns its ID. A pool
// with no agent gets no token, so that an idle or drained one holds none for long.
func (p *Provider) credential(ctx context.Context, owner runner.Owner, hasAgents bool) (string, error) {
	if !p.config.SharedToken {
		return "", nil
	}
	p.mu.Lock()
	ring := p.ring(owner)
	aged := p.config.RotateAfter > 0 && time.Since(ring.madeAt) >= p.config.RotateAfter
	old, due := ring.current.ID, ring.current.ID == "" || ring.due || aged
	if due && !hasAgents {
		ring.current = Token{}
	}
	p.mu.Unlock()

	var err error
	if due && hasAgents {
		err = p.replace(ctx, owner, old)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return ring.current.ID, err
}

// listTokens lists the pool's tokens, and gives up owner's current one if a
// person, or a Manager that had the lead meanwhile, has deleted it.
func (p *Provider) listTokens(ctx context.Context, owner runner.Owner, maxAge time.Duration) ([]Token, error) {
	tokens, at, err := p.tokens.Get(ctx, maxAge, p.config.Service.Tokens)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	ring := p.ring(owner)
	if at.After(ring.madeAt) && !slices.ContainsFunc(tokens, func(t Token) bool { return t.ID == ring.current.ID }) {
		ring.current = Token{}
	}
	return tokens, nil
}

// Sweep implements [runner.Sweeper]. It also runs for a pool with a token for
// each agent, which may have had a shared one before.
func (p *Provider) Sweep(ctx context.Context, req runner.SweepRequest) error {
	p.forgetAllBut(req)
	maxAge := sweepMaxAge
	if req.Final {
		maxAge = 0
		if err := p.close(ctx, req.Owner); err != nil {
			return err
		}
	}
	tokens, err := p.listTokens(ctx, req.Owner, maxAge)
	if errors.Is(err, ErrNoPool) {
		return nil
	} else if err != nil {
		return err
	}
	unused := p.unused(req, tokens)
	if len(unused) > 0 && !req.Final {
		// An old list may show what the last sweep deleted, and proves no right.
		if tokens, err = p.listTokens(ctx, req.Owner, 0); err != nil {
			return err
		}
		unused = p.unused(req, tokens)
	}
	var failures []error
	for _, token := range unused {
		if err := p.config.Service.DeleteToken(ctx, token.ID); err != nil {
			failures = append(failures, err)
			continue
		}
		p.config.Logger.Info("deleted an agent token that nothing uses", "pool", req.Owner.Pool, "token", token.ID)
	}
	return errors.Join(failures...)
}

// close waits for any token that is being made, and lets no rotation make another.
func (p *Provider) close(ctx context.Context, owner runner.Owner) error {
	ring, err := p.takeTurn(ctx, owner)
	if err != nil {
		return err
	}
	defer ring.endTurn()
	p.mu.Lock()
	defer p.mu.Unlock()
	ring.closed, ring.current = true, Token{}
	return nil
}

// unused picks the tokens that no agent has, and that none will get.
func (p *Provider) unused(req runner.SweepRequest, tokens []Token) []Token {
	p.mu.Lock()
	defer p.mu.Unlock()
	ring, now := p.ring(req.Owner), time.Now()
	inUse, uncertain := p.tokensInUse(req)
	var unused []Token
	listed := map[string]bool{ring.making: true, ring.current.Description: true}
	for _, token := range tokens {
		_, own := agentOf(req.Owner, token)
		shared := isSharedBy(req.Owner, token)
		if req.Final && (own || shared) {
			unused = append(unused, token)
		}
		if req.Final || !shared {
			continue
		}
		listed[token.Description] = true
		if _, known := ring.free[token.Description]; !known {
			ring.free[token.Description] = now.Add(lateStart)
		}
		needed := uncertain || inUse[token.ID] || token.ID == ring.current.ID || token.Description == ring.making
		if !needed && !now.Before(ring.free[token.Description]) {
			unused = append(unused, token)
		}
	}
	maps.DeleteFunc(ring.free, func(description string, free time.Time) bool {
		return !listed[description] && now.Sub(free) > lateStart
	})
	return unused
}

// tokensInUse returns the IDs of the tokens of runners that may still run, and
// whether there is such a runner whose token is unknown. The caller holds p.mu.
func (p *Provider) tokensInUse(req runner.SweepRequest) (inUse map[string]bool, uncertain bool) {
	inUse = map[string]bool{}
	for _, r := range req.Runners {
		m := cmp.Or(p.runners[r.Name], &memory{})
		// An instance that ended unseen may work on, until Retire has found otherwise.
		if r.Ended && (r.Instance.Exit != nil || m.retired) {
			continue
		}
		inUse[r.Instance.Labels.Credential] = true
		uncertain = uncertain || r.Instance.Labels.Credential == "" && r.Instance.Phase == 0 && m.token.ID == ""
	}
	for _, m := range p.runners {
		if !m.retired {
			inUse[m.token.ID] = true
		}
	}
	return inUse, uncertain
}

// forgetAllBut drops the memory of the runners that the Manager no longer knows.
// A young one is kept, since it may have been registered after req was made.
func (p *Provider) forgetAllBut(req runner.SweepRequest) {
	known := make(map[string]bool, len(req.Runners))
	for _, r := range req.Runners {
		known[r.Name] = true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.runners, func(name string, m *memory) bool {
		return m.owner == req.Owner && !known[name] && (req.Final || m.retired || time.Since(m.since) > lateStart)
	})
}
