package fake

import (
	"context"
	"crypto/rand"
	"slices"
	"strconv"

	"github.com/runnerkit/runnerkit/internal/rig/fakecore"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
)

type token struct{ id, secret string }

// Rotate replaces each pool's shared credential. The old one works until it is
// swept. It does nothing without [Config.SharedCredential].
func (p *Provider) Rotate() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rotations++
	for _, q := range p.queues {
		p.publishDemand(q)
	}
}

// sharedID returns the ID of the current shared credential, if runners share one.
func (p *Provider) sharedID() string {
	if !p.config.SharedCredential {
		return ""
	}
	return "shared-" + strconv.Itoa(p.rotations+1)
}

// issue returns the token for a new runner.
func (p *Provider) issue(pool *pool, name string) *token {
	id := p.sharedID()
	if id == "" {
		return &token{id: "token-of-" + name, secret: secretPrefix + rand.Text()}
	}
	if n := len(pool.shared); n == 0 || pool.shared[n-1].id != id {
		pool.shared = append(pool.shared, &token{id: id, secret: secretPrefix + rand.Text()})
	}
	return pool.shared[len(pool.shared)-1]
}

// secretPrefix lets a test search any text for a leaked token.
const secretPrefix = "fake-secret-"

// Sweep believes req.Final, as a real provider must: if that is untrue, jobs die.
func (p abilities) Sweep(ctx context.Context, req runner.SweepRequest) error {
	return fakecore.Do(ctx, &p.faults, fault.Sweep, runner.Ref{Owner: req.Owner}, func(fault.Fault) {
		p.mu.Lock()
		defer p.mu.Unlock()
		pool := p.pool(req.Owner)
		if req.Final {
			pool.shared = nil
			for _, a := range slices.Clone(pool.agents) {
				a.token = new(token)
				a.cutOff(fault.ByCredential)
			}
			return
		}
		used := map[string]bool{p.sharedID(): true}
		for _, r := range req.Runners {
			used[r.Instance.Labels.Credential] = true
		}
		// A registration may have overtaken req.
		for _, a := range pool.agents {
			used[a.token.id] = true
		}
		pool.shared = slices.DeleteFunc(pool.shared, func(t *token) bool { return !used[t.id] })
	})
}
