package scalr

import (
	"context"
	"errors"
	"fmt"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool"
	"github.com/runnerkit/runnerkit/runner"
)

// Check implements [runner.ProviderChecker]. It stops at a fault that would fail the rest.
func (s *service) Check(ctx context.Context, _ runner.Owner) []runner.Check {
	var checks agentpool.Checklist
	checks.Encryption(s.client.url)
	if _, err := s.client.agentPools(ctx, 0); !checks.Passed("the API accepts the token", err) {
		return checks
	}

	const exists = "the agent pool exists"
	pool, err := s.pool.Find(ctx, poolsMaxAge)
	if errors.Is(err, agentpool.ErrNoPool) && s.pool.Create != nil {
		checks.Warn(exists, fmt.Sprintf("the agent pool %q will be created", s.pool.Name),
			"Then choose it in a workspace, or as the default of an environment or of the account.")
		return checks
	}
	if !checks.Passed(exists, err) || !checks.Passed("the agent pool is for self-hosted runs", pool.fitness()) {
		return checks
	}
	checks.Lists(ctx, s, 0)

	const agree = "the agent pool and its webhook agree"
	if hasWebhook := s.hasWebhook.Load(); pool.Serverless && !hasWebhook {
		checks.Warn(agree, "the agent pool is serverless, but its webhook is not served here",
			"Serve the webhook, or turn serverless mode off: any other receiver starts a second agent for each task.")
	} else if !pool.Serverless && hasWebhook {
		checks.Warn(agree, "a webhook is served, but the agent pool is not serverless, so only polls find runs",
			"In the agent pool's settings, enable serverless mode with the webhook's URL and the header "+WebhookHeader+".")
	}
	return checks
}

func (p agentPool) fitness() error {
	var fault string
	switch {
	case p.ForVCS:
		fault = "carries VCS traffic, not runs"
	case p.ScalrManaged:
		fault = "is managed by Scalr"
	default:
		return nil
	}
	return &runner.Error{
		Kind: runner.ErrInvalid, Hint: "Name another agent pool.", Err: fmt.Errorf("the agent pool %q %s", p.Name, fault),
	}
}
