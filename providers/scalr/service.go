package scalr

import (
	"context"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool"
	"github.com/runnerkit/runnerkit/providers/internal/jsonapi"
)

// poolsMaxAge is how long a change of the account's default pool can go unseen.
const poolsMaxAge = time.Minute

// service implements [agentpool.Service] for one agent pool.
type service struct {
	agentpool.API
	client *Client
	pool   *agentpool.Locator[agentPool]
	// hasWebhook says that the provider has handed out its webhook's handler.
	hasWebhook atomic.Bool
}

type agentPool struct {
	id           string
	Name         string `json:"name"`
	Shared       bool   `json:"is-shared,omitempty"`
	Default      bool   `json:"default,omitempty"`
	ForVCS       bool   `json:"vcs-enabled,omitempty"`
	ScalrManaged bool   `json:"is-scalr-managed,omitempty"`
	Serverless   bool   `json:"webhook-enabled,omitempty"`
}

func (p agentPool) Identity() (id, name string) { return p.id, p.Name }

func newService(c *Client, config AgentPoolConfig) *service {
	pool := &agentpool.Locator[agentPool]{
		Name: config.Name, Pools: c.agentPools, MaxAge: poolsMaxAge, Hides: true, Scope: c.url.Host, Logger: c.config.Logger,
		Hint: "Check the agent pool's name and the token's permission to read agent pools, or ask for the pool to be created.",
	}
	if config.Create {
		pool.Create = func(ctx context.Context) error {
			r := jsonapi.NewRequest("create_pool", "agent-pools", nil)
			_, err := jsonapi.Create(ctx, c.api, "agent-pools", r, agentPool{Name: config.Name, Shared: true})
			return err
		}
	}
	return &service{client: c, pool: pool, API: agentpool.API{
		Client: c.api, InPool: pool.In, Runs: c.runs,
		// Oldest first, so that a token that is made meanwhile shifts no page.
		TokenKind: "access-tokens", TokenOrder: url.Values{"sort": {"created-at"}},
		AgentList: func(pool string) (string, url.Values) {
			return "agents", url.Values{"filter[agent-pool]": {pool}, "sort": {"name"}}
		},
	}}
}

func (c *Client) agentPools(ctx context.Context, maxAge time.Duration) ([]agentPool, error) {
	pools, _, err := c.pools.Get(ctx, maxAge, func(ctx context.Context) (pools []agentPool, err error) {
		r := jsonapi.NewRequest("list_pools", "agent-pools", url.Values{"sort": {"name"}})
		records, err := jsonapi.List[agentPool](ctx, c.api, "agent-pools", r)
		for _, record := range records {
			record.Attributes.id = record.ID
			pools = append(pools, record.Attributes)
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
	feed := s.client.feed
	counts, at, err := feed.queues.Get(ctx, maxAge, feed.read)
	queue := counts[pool.id]
	queue.At, queue.Offered = at, pool.Serverless && s.hasWebhook.Load()
	return queue, err
}
