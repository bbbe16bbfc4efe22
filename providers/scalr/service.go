package scalr

import (
	"context"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool"
	"github.com/runnerkit/runnerkit/providers/internal/transport"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
)

// poolsMaxAge is how long a change of the account's default pool can go unseen.
const poolsMaxAge = time.Minute

// service implements [agentpool.Service] for one agent pool.
type service struct {
	client *Client
	pool   *agentpool.Locator[*poolModel]
	// hasWebhook says that the provider has handed out its webhook's handler.
	hasWebhook atomic.Bool
}

func newService(c *Client, config AgentPoolConfig) *service {
	pool := &agentpool.Locator[*poolModel]{
		Name: config.Name, Pools: c.pools, MaxAge: poolsMaxAge, Hides: true, Scope: c.url.Host, Logger: c.config.Logger,
		Hint: "Check the agent pool's name and the token's permission to read agent pools, or ask for the pool to be created.",
	}
	if config.Create {
		pool.Create = func(ctx context.Context) error {
			_, err := c.api.do(ctx, post("create_pool", "agent-pools", &poolModel{Name: config.Name, Shared: true}))
			return err
		}
	}
	return &service{client: c, pool: pool}
}

func (c *Client) listPools(ctx context.Context) ([]*poolModel, error) {
	return list[poolModel](ctx, c.api, get("list_pools", "agent-pools", url.Values{"sort": {"name"}}))
}

func (s *service) Agents(ctx context.Context) (agents []agentpool.Agent, err error) {
	err = s.pool.In(ctx, func(id string) error {
		records, err := list[agentModel](ctx, s.client.api, get("list_agents", "agents", url.Values{"filter[agent-pool]": {id}, "sort": {"name"}}))
		for _, record := range records {
			agents = append(agents, s.agent(record))
		}
		return err
	})
	return agents, err
}

func (s *service) agent(record *agentModel) agentpool.Agent {
	agent := agentpool.Agent{ID: record.ID, Name: record.Name}
	switch record.Status {
	case "idle":
		agent.Presence = runner.PresenceIdle
	case "busy":
		agent.Presence = runner.PresenceBusy
	case "offline", "errored":
		agent.Presence, agent.Detail = runner.PresenceOffline, "the agent's status is "+record.Status
		if record.Error != "" {
			agent.Detail += ": " + transport.Clean(record.Error)
		}
	default:
		agent.Presence = runner.PresenceOnline
		s.client.warner.Warn("an agent has an unknown status, and is taken to be alive", "status", transport.Clean(record.Status))
	}
	return agent
}

func (s *service) DeleteAgent(ctx context.Context, id string) error {
	return s.client.api.remove(ctx, "delete_agent", "agents", id)
}

func tokensPath(pool string) string { return "agent-pools/" + url.PathEscape(pool) + "/access-tokens" }

func (s *service) Tokens(ctx context.Context) (tokens []agentpool.Token, err error) {
	err = s.pool.In(ctx, func(id string) error {
		// Oldest first, so that a token that is made meanwhile shifts no page.
		records, err := list[tokenModel](ctx, s.client.api, get("list_tokens", tokensPath(id), url.Values{"sort": {"created-at"}}))
		for _, record := range records {
			tokens = append(tokens, agentpool.Token{ID: record.ID, Description: record.Description, Used: record.LastUsedAt != ""})
		}
		return err
	})
	return tokens, err
}

func (s *service) CreateToken(ctx context.Context, description string) (token agentpool.Token, err error) {
	err = s.pool.In(ctx, func(id string) error {
		record, err := readOne[tokenModel](ctx, s.client.api, post("create_token", tokensPath(id), &tokenModel{Description: description}))
		if err == nil {
			token = agentpool.Token{ID: record.ID, Secret: registration.NewSecret(record.Token)}
		}
		return err
	})
	return token, err
}

func (s *service) DeleteToken(ctx context.Context, id string) error {
	return s.client.api.remove(ctx, "delete_token", "access-tokens", id)
}

func (s *service) Queue(ctx context.Context, maxAge time.Duration) (agentpool.Queue, error) {
	pool, err := s.pool.Get(ctx)
	if err != nil {
		return agentpool.Queue{}, err
	}
	counts, at, err := s.client.queues.Get(ctx, maxAge)
	queue := counts[pool.ID]
	queue.At, queue.Offered = at, pool.Serverless && s.hasWebhook.Load()
	return queue, err
}
