package agentpool

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/runner"
)

const (
	// othersPatience is how long runs may wait beside other people's idle agents
	// before those are taken not to accept them.
	othersPatience = 2 * time.Minute
	// offerPatience is how long a run waits for its task to be offered before it gets
	// an ordinary agent. Without it, a poll that came first would start a second agent.
	offerPatience = 10 * time.Second
)

// Demand implements [runner.Provider].
func (p *Provider) Demand(ctx context.Context, owner runner.Owner) (runner.Demand, error) {
	p.mu.Lock()
	maxAge := p.demandMaxAge
	p.mu.Unlock()
	queue, err := p.config.Service.Queue(ctx, maxAge)
	if err != nil {
		return runner.Demand{}, err
	}
	p.learn(queue)
	agents, _, err := p.agents.Get(ctx, 0, p.readAgents)
	if err != nil {
		return runner.Demand{}, err
	}
	demand := p.demand(owner, queue, agents)
	// A rotation that fails leaves the old token in use. The watcher shows why.
	demand.Credential, _ = p.credential(ctx, owner, p.hasAgents(owner))
	return demand, nil
}

// demand works out owner's share of the pool's runs.
func (p *Provider) demand(owner runner.Owner, queue Queue, agents []Agent) runner.Demand {
	p.mu.Lock()
	defer p.mu.Unlock()
	bound := p.tasks.list()
	queue = p.unknown.discount(queue, slices.ContainsFunc(agents, func(a Agent) bool { return a.Presence == runner.PresenceIdle && owner.Owns(a.Name) }))
	var ours, onTasks, others, othersIdle, dead, justTaken int
	for _, agent := range agents {
		m := p.runners[agent.Name]
		if agent.Presence != runner.PresenceBusy {
			if agent.Presence == runner.PresenceIdle && !owner.Owns(agent.Name) {
				othersIdle++
			}
			continue
		}
		switch {
		case !owner.Owns(agent.Name):
			others++
		case m != nil && m.ended:
			dead++
		case m != nil && p.tasks.has(m.task):
			onTasks++
		default:
			ours++
		}
		if !p.busySince[agent.ID].Before(queue.At) {
			justTaken++
		}
	}
	if queue.Waiting == 0 || othersIdle == 0 {
		p.passedOverSince = time.Time{}
	} else if p.passedOverSince.IsZero() {
		p.passedOverSince = time.Now()
	} else if time.Since(p.passedOverSince) > othersPatience {
		othersIdle = 0
	}
	// An agent that turned busy after the runs were read has one that they show as waiting.
	justTaken = min(justTaken, max(0, ours+onTasks+others+dead-queue.Running))
	waiting := max(0, queue.Waiting-justTaken-othersIdle-(len(bound)-onTasks))
	if waiting == 0 || !queue.Offered || p.tasks.unbound != nil {
		p.unofferedSince = time.Time{}
	} else if p.unofferedSince = cmp.Or(p.unofferedSince, time.Now()); time.Since(p.unofferedSince) < offerPatience {
		waiting = 0
	}
	return runner.Demand{
		Waiting: waiting, Running: max(ours, queue.Running-onTasks-others-dead), Bound: bound, Queue: queue.Jobs, Problem: p.tasks.unbound,
	}
}

// awaitsOffer reports whether runs wait whose tasks have not come.
func (p *Provider) awaitsOffer() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.unofferedSince.IsZero()
}

// hasAgents reports whether owner has an agent that is starting or was last seen alive.
func (p *Provider) hasAgents(owner runner.Owner) bool {
	agents, _ := p.agents.Last()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, m := range p.runners {
		if m.owner == owner && !m.ended {
			return true
		}
	}
	return slices.ContainsFunc(agents, func(a Agent) bool { return a.Presence >= runner.PresenceOnline && owner.Owns(a.Name) })
}
