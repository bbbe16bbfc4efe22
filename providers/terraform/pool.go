package terraform

import (
	"context"
	"net/http"
	"net/url"

	tfe "github.com/hashicorp/go-tfe"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool"
	"github.com/runnerkit/runnerkit/providers/internal/transport"
)

func (c *Client) listPools(ctx context.Context) ([]*poolModel, error) {
	// The ping comes first, to tell a wrong URL from a missing right and to learn the rate limit.
	if _, _, err := c.api.edition.Get(ctx, refreshInterval); err != nil {
		return nil, err
	}
	return list[poolModel](ctx, c.api, get("list_pools", c.organizationPath("agent-pools"), url.Values{"sort": {"created-at"}}), nil)
}

func (c *Client) locate(config AgentPoolConfig) *agentpool.Locator[*poolModel] {
	pool := &agentpool.Locator[*poolModel]{
		Name: config.Name, Pools: c.pools, MaxAge: refreshInterval, Scope: "the organization " + c.config.Organization, Logger: c.config.Logger,
		Hint: "Check the agent pool's name and the token's permission Manage Agent Pools, or ask for the pool to be created.",
	}
	if config.Create {
		pool.Create = func(ctx context.Context) error {
			return c.api.do(ctx, request{
				Call:   transport.Call{Operation: "create_pool"},
				method: http.MethodPost, path: c.organizationPath("agent-pools"),
				body: &tfe.AgentPoolCreateOptions{Name: &config.Name, OrganizationScoped: new(true)},
			}, nil)
		}
	}
	return pool
}

// inPool calls call with the path of something in the agent pool.
func (s *service) inPool(ctx context.Context, resource string, call func(path string) error) error {
	return s.pool.In(ctx, func(id string) error { return call("agent-pools/" + url.PathEscape(id) + "/" + resource) })
}
