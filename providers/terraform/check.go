package terraform

import (
	"context"
	"errors"
	"fmt"

	"github.com/runnerkit/runnerkit/internal/agentpool"
	"github.com/runnerkit/runnerkit/internal/transport"
	"github.com/runnerkit/runnerkit/runner"
)

// Check implements [runner.ProviderChecker]. It stops at a fault that would fail the rest.
func (s *service) Check(ctx context.Context, _ runner.Owner) []runner.Check {
	var checks []runner.Check
	passed := func(name string, err error) bool {
		checks = append(checks, runner.Check{Name: name, Problem: runner.Diagnose(err)})
		return err == nil
	}
	warn := func(name, message, hint string) {
		problem := &runner.Diagnosis{Cause: runner.CauseInvalidSpec, Message: message, Hint: hint}
		checks = append(checks, runner.Check{Name: name, Problem: problem, Warning: true})
	}
	c := s.client
	if transport.Insecure(c.url) {
		warn("the connection is encrypted", "tokens cross the network unencrypted to "+c.url.Host, "Use an https URL.")
	}
	edition, _, err := c.api.edition.Get(ctx, 0)
	if !passed("the API answers", err) || !passed("the organization's plan has agents", c.checkPlan(ctx)) {
		return checks
	}

	const exists = "the agent pool exists"
	_, err = s.findPool(ctx, 0)
	if errors.Is(err, agentpool.ErrNoPool) && s.config.Create {
		warn(exists, fmt.Sprintf("the agent pool %q will be created", s.config.Name), "Then choose it in each workspace's execution settings.")
		return checks
	}
	if !passed(exists, err) {
		return checks
	}
	_, err = s.Tokens(ctx)
	passed("the token can list agent tokens", err)
	_, err = s.Agents(ctx)
	passed("the token can list agents", err)
	_, err = s.Queue(ctx, refreshInterval)
	passed("the token can list runs", err)
	if edition.lacksRunList() {
		warn("speculative plans are seen", "Terraform Enterprise "+edition.version+" has no run list, so speculative plans start no agent",
			"Keep a spare agent, or upgrade to v202409-1 or later.")
	}
	return checks
}

func (c *Client) checkPlan(ctx context.Context) error {
	var entitlements entitlementsModel
	if err := c.api.do(ctx, get("read_entitlements", c.organizationPath("entitlement-set"), nil), &entitlements); err != nil {
		return err
	}
	if !entitlements.Agents {
		return &runner.Error{
			Kind: runner.ErrInvalid, Hint: "Move the organization to a plan with agents.",
			Err: fmt.Errorf("the plan of the organization %s does not include agents", c.config.Organization),
		}
	}
	return nil
}
