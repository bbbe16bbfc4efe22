package terraform

import (
	"context"
	"net/http"
	"net/url"
	"time"

	tfe "github.com/hashicorp/go-tfe"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool"
	"github.com/runnerkit/runnerkit/providers/internal/transport"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
)

// service implements [agentpool.Service] for one agent pool.
type service struct {
	client  *Client
	pool    *agentpool.Locator[*poolModel]
	ownRuns *agentpool.Shared[queues]
	wake    func()
}

func (s *service) Agents(ctx context.Context) (agents []agentpool.Agent, err error) {
	err = s.inPool(ctx, "agents", func(path string) error {
		// Oldest first, so that an agent that joins meanwhile shifts no page.
		records, err := list[agentModel](ctx, s.client.api, get("list_agents", path, url.Values{"sort": {"created-at"}}), nil)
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
	case "unknown", "errored", "exited":
		agent.Presence, agent.Detail = runner.PresenceOffline, "the agent's status is "+record.Status
	default:
		agent.Presence = runner.PresenceOnline
		s.client.warner.Warn("an agent has an unknown status, and is taken to be alive", "status", transport.Clean(record.Status))
	}
	return agent
}

func (s *service) DeleteAgent(ctx context.Context, id string) error {
	return s.client.api.remove(ctx, "delete_agent", "agents", id)
}

func (s *service) Tokens(ctx context.Context) (tokens []agentpool.Token, err error) {
	err = s.inPool(ctx, "authentication-tokens", func(path string) error {
		records, err := list[tokenModel](ctx, s.client.api, get("list_tokens", path, nil), nil)
		for _, record := range records {
			tokens = append(tokens, agentpool.Token{ID: record.ID, Description: record.Description, Used: record.LastUsedAt != ""})
		}
		return err
	})
	return tokens, err
}

func (s *service) CreateToken(ctx context.Context, description string) (agentpool.Token, error) {
	var record tokenModel
	err := s.inPool(ctx, "authentication-tokens", func(path string) error {
		return s.client.api.do(ctx, request{
			Call:   transport.Call{Operation: "create_token"},
			method: http.MethodPost, path: path, body: &tfe.AgentTokenCreateOptions{Description: &description},
		}, &record)
	})
	return agentpool.Token{ID: record.ID, Secret: registration.NewSecret(record.Token)}, err
}

func (s *service) DeleteToken(ctx context.Context, id string) error {
	return s.client.api.remove(ctx, "delete_token", "authentication-tokens", id)
}

func (s *service) Queue(ctx context.Context, maxAge time.Duration) (agentpool.Queue, error) {
	pool, err := s.pool.Get(ctx)
	if err != nil {
		return agentpool.Queue{}, err
	}
	return s.client.runs.queue(ctx, s, *pool, maxAge)
}
