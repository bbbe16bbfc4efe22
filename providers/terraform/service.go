package terraform

import (
	"context"
	"net/url"
	"time"

	"github.com/runnerkit/runnerkit/internal/shared"
	"github.com/runnerkit/runnerkit/providers/internal/agentpool"
	"github.com/runnerkit/runnerkit/providers/internal/jsonapi"
)

// service implements [agentpool.Service] for one agent pool.
type service struct {
	agentpool.API
	client  *Client
	pool    *agentpool.Locator[agentPool]
	ownRuns shared.Value[queues]
	wake    func()
}

type agentPool struct{ id, name string }

func (p agentPool) Identity() (id, name string) { return p.id, p.name }

type poolAttributes struct {
	Name      string `json:"name"`
	OpenToAll bool   `json:"organization-scoped"`
}

func newService(c *Client, config AgentPoolConfig) *service {
	pool := &agentpool.Locator[agentPool]{
		Name: config.Name, Pools: c.agentPools, MaxAge: refreshInterval, Scope: "the organization " + c.config.Organization, Logger: c.config.Logger,
		Hint: "Check the agent pool's name and the token's permission Manage Agent Pools, or ask for the pool to be created.",
	}
	if config.Create {
		pool.Create = func(ctx context.Context) error {
			r := c.inOrganization("create_pool", "agent-pools", nil)
			_, err := jsonapi.Create(ctx, c.api, "agent-pools", r, poolAttributes{Name: config.Name, OpenToAll: true})
			return err
		}
	}
	return &service{client: c, pool: pool, ownRuns: shared.Value[queues]{Pace: c.feed.pace}, API: agentpool.API{
		Client: c.api, InPool: pool.In, Runs: c.runs, TokenKind: "authentication-tokens",
		AgentList: func(pool string) (string, url.Values) {
			return "agent-pools/" + url.PathEscape(pool) + "/agents", oldestFirst
		},
	}}
}

// oldestFirst orders a list so that what is made meanwhile shifts no page.
var oldestFirst = url.Values{"sort": {"created-at"}}

func (c *Client) agentPools(ctx context.Context, maxAge time.Duration) ([]agentPool, error) {
	pools, _, err := c.pools.Get(ctx, maxAge, func(ctx context.Context) (pools []agentPool, err error) {
		// The ping comes first, to tell a wrong URL from a missing right and to learn the rate limit.
		if _, err := c.edition(ctx, refreshInterval); err != nil {
			return nil, err
		}
		records, err := jsonapi.List[poolAttributes](ctx, c.api, "agent-pools", c.inOrganization("list_pools", "agent-pools", oldestFirst))
		for _, record := range records {
			pools = append(pools, agentPool{record.ID, record.Attributes.Name})
		}
		return pools, err
	})
	return pools, err
}

func (s *service) Queue(ctx context.Context, maxAge time.Duration) (agentpool.Queue, error) {
	pool, err := s.pool.Get(ctx)
	if err != nil {
		return agentpool.Queue{}, err
	}
	return s.client.feed.queue(ctx, s, pool, maxAge)
}
