package terraform

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	tfe "github.com/hashicorp/go-tfe"

	"github.com/runnerkit/runnerkit/internal/agentpool"
	"github.com/runnerkit/runnerkit/internal/transport"
	"github.com/runnerkit/runnerkit/runner"
)

func (c *Client) listPools(ctx context.Context) ([]*poolModel, error) {
	// The ping comes first, to tell a wrong URL from a missing right and to learn the rate limit.
	if _, _, err := c.api.edition.Get(ctx, refreshInterval); err != nil {
		return nil, err
	}
	return list[poolModel](ctx, c.api, get("list_pools", c.organizationPath("agent-pools"), url.Values{"sort": {"created-at"}}), nil)
}

// findPool returns the agent pool from a list of at most maxAge. Once found, it
// is followed by its ID, so that a rename strands no token.
func (s *service) findPool(ctx context.Context, maxAge time.Duration) (poolModel, error) {
	pools, _, err := s.client.pools.Get(ctx, maxAge)
	if err != nil {
		return poolModel{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, wanted := range []string{s.poolID, s.config.Name} {
		for _, pool := range pools {
			if wanted != "" && (pool.ID == wanted || pool.Name == wanted) {
				s.poolID = pool.ID
				return *pool, nil
			}
		}
	}
	return poolModel{}, &runner.Error{
		Kind: runner.ErrInvalid,
		Hint: "Check the agent pool's name and the token's permission Manage Agent Pools, or ask for the pool to be created.",
		Err: fmt.Errorf("%w as %q among the %d that the token sees in the organization %s",
			agentpool.ErrNoPool, s.config.Name, len(pools), s.client.config.Organization),
	}
}

// pool returns the agent pool, which it creates if it must and may.
func (s *service) pool(ctx context.Context) (poolModel, error) {
	pool, err := s.findPool(ctx, refreshInterval)
	if errors.Is(err, agentpool.ErrNoPool) {
		pool, err = s.findPool(ctx, 0)
	}
	if !errors.Is(err, agentpool.ErrNoPool) || !s.config.Create {
		return pool, err
	}
	createErr := s.client.api.do(ctx, request{
		Call:   transport.Call{Operation: "create_pool"},
		method: http.MethodPost, path: s.client.organizationPath("agent-pools"),
		body: &tfe.AgentPoolCreateOptions{Name: &s.config.Name, OrganizationScoped: new(true)},
	}, nil)
	if createErr == nil {
		s.client.config.Logger.Info("created an agent pool", "agentPool", s.config.Name)
	}
	// Even after an error it may exist: another caller came first, or the reply was lost.
	if pool, err = s.findPool(ctx, 0); err != nil && createErr != nil {
		return pool, createErr
	}
	return pool, err
}

// inPool calls call with the path of something in the agent pool. After a 404 it
// looks the pool up again, since it may have been deleted, or made anew.
func (s *service) inPool(ctx context.Context, resource string, call func(path string) error) error {
	pathIn := func(pool poolModel) string { return "agent-pools/" + url.PathEscape(pool.ID) + "/" + resource }
	pool, err := s.pool(ctx)
	if err != nil {
		return err
	}
	refusal := call(pathIn(pool))
	if statusOf(refusal) != http.StatusNotFound {
		return refusal
	}
	if _, _, err := s.client.pools.Get(ctx, 0); err != nil {
		return err
	}
	current, err := s.pool(ctx)
	switch {
	case err != nil:
		return err
	case current.ID == pool.ID:
		return refusal
	default:
		return call(pathIn(current))
	}
}
