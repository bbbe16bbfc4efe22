package terraform

import (
	"context"
	"errors"
	"fmt"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool"
	"github.com/runnerkit/runnerkit/providers/internal/jsonapi"
	"github.com/runnerkit/runnerkit/runner"
)

// Check implements [runner.ProviderChecker]. It stops at a fault that would fail the rest.
func (s *service) Check(ctx context.Context, _ runner.Owner) []runner.Check {
	var checks agentpool.Checklist
	c := s.client
	checks.Encryption(c.url)
	edition, err := c.edition(ctx, 0)
	if !checks.Passed("the API answers", err) || !checks.Passed("the organization's plan has agents", c.checkPlan(ctx)) {
		return checks
	}

	const exists = "the agent pool exists"
	_, err = s.pool.Find(ctx, 0)
	if errors.Is(err, agentpool.ErrNoPool) && s.pool.Create != nil {
		checks.Warn(exists, fmt.Sprintf("the agent pool %q will be created", s.pool.Name), "Then choose it in each workspace's execution settings.")
		return checks
	}
	if !checks.Passed(exists, err) {
		return checks
	}
	checks.Lists(ctx, s, refreshInterval)
	if edition.lacksRunList() {
		checks.Warn("speculative plans are seen", "Terraform Enterprise "+edition.version+" has no run list, so speculative plans start no agent",
			"Keep a spare agent, or upgrade to v202409-1 or later.")
	}
	return checks
}

func (c *Client) checkPlan(ctx context.Context) error {
	r := c.inOrganization("read_entitlements", "entitlement-set", nil)
	entitlements, err := jsonapi.Read[struct{ Agents bool }](ctx, c.api, "entitlement-sets", r)
	if err != nil {
		return err
	}
	if !entitlements.Attributes.Agents {
		return &runner.Error{
			Kind: runner.ErrInvalid, Hint: "Move the organization to a plan with agents.",
			Err: fmt.Errorf("the plan of the organization %s does not include agents", c.config.Organization),
		}
	}
	return nil
}
