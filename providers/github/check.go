package github

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/internal/serviceurl"
	"github.com/runnerkit/runnerkit/providers/internal/transport"
	"github.com/runnerkit/runnerkit/runner"
)

const (
	expiryNotice = 7 * 24 * time.Hour
	// checkedRepositories bounds the calls of a preflight in a large organization.
	checkedRepositories = 20

	labelsHint = "Several labels need github.com or Enterprise Server 3.21, or a feature flag from 3.18."
)

func check(name string, err error) runner.Check {
	return runner.Check{Name: name, Problem: runner.Diagnose(err)}
}

// checkCredential asks for a registration token, which takes the same right as a
// runner's config but leaves no runner behind.
func (c *Client) checkCredential(ctx context.Context) (checks []runner.Check, ok bool) {
	_, resp, err := c.registrationToken(ctx)
	checks = append(checks, check("the credential can manage the runners of "+c.scope.web.String(), err))
	if serviceurl.Insecure(c.scope.api) {
		checks = append(checks, runner.Check{Name: "the connection is encrypted", Warning: true, Problem: &runner.Diagnosis{
			Cause: runner.CauseInvalidSpec, Message: "credentials go to " + c.scope.api.Host + " over plain HTTP", Hint: "Use an https URL.",
		}})
	}
	if err != nil {
		return checks, false
	}
	if expiry := resp.TokenExpiration.Time; !expiry.IsZero() && !c.isApp {
		lasts := runner.Check{Name: "the token lasts another week"}
		if time.Until(expiry) < expiryNotice {
			lasts.Warning, lasts.Problem = true, &runner.Diagnosis{
				Cause:   runner.CauseCredentialRejected,
				Message: "the token expires at " + expiry.UTC().Format(time.RFC3339),
				Hint:    "Replace the token before then, or use a GitHub App.",
			}
		}
		checks = append(checks, lasts)
	}
	if skew := describeSkew(transport.Skew(resp.Response)); skew != "" {
		checks = append(checks, runner.Check{Name: "the clock agrees with GitHub's", Warning: true, Problem: &runner.Diagnosis{
			Cause: runner.CauseClockSkew, Message: "runners on this host would be refused" + skew, Hint: "Synchronise the host's clock.",
		}})
	}
	return checks, true
}

func groupCheck(group string, err error) runner.Check {
	return check(fmt.Sprintf("the runner group %q exists", group), err)
}

// Check implements [runner.ProviderChecker]. It opens no session and creates no scale set.
func (s *scaleSet) Check(ctx context.Context, _ runner.Owner) []runner.Check {
	checks, ok := s.client.checkCredential(ctx)
	if !ok {
		return checks
	}
	var set remoteSet
	group, err := s.groupID(ctx)
	if !isDefaultGroup(s.group) {
		if checks = append(checks, groupCheck(s.group, err)); err != nil {
			return checks
		}
	}
	if err == nil {
		set, err = s.findSet(ctx, group)
	}
	checks = append(checks, check(fmt.Sprintf("the scale set %q can be looked up", s.name), err))
	if set.ID != 0 && s.labelsDiffer(set) {
		checks = append(checks, runner.Check{Name: "the scale set has the labels", Warning: true, Problem: &runner.Diagnosis{
			Cause:   runner.CauseInvalidSpec,
			Message: fmt.Sprintf("the labels of the scale set %q are not %q", s.name, s.labels),
			Hint:    "They are updated when the pool starts. " + labelsHint,
		}})
	}
	return checks
}

// Check implements [runner.ProviderChecker].
func (p *poller) Check(ctx context.Context, _ runner.Owner) []runner.Check {
	checks, ok := p.client.checkCredential(ctx)
	if !ok {
		return checks
	}
	if group := p.runners.group; !isDefaultGroup(group) {
		_, err := p.runners.groupID(ctx)
		checks = append(checks, groupCheck(group, err))
	}
	return append(checks, check("the credential can read the repositories' jobs", p.checkRepositories(ctx)))
}

func (p *poller) checkRepositories(ctx context.Context) error {
	repositories, failed := p.expand(ctx)
	if err := failed.err(); err != nil {
		return err
	}
	if len(repositories) == 0 {
		return &runner.Error{Kind: runner.ErrUnauthorized, Hint: actionsHint, Err: fmt.Errorf("the credential sees no repository in %q", p.repositories)}
	}
	api := p.client.rest.withHint(actionsHint)
	for i, repository := range repositories {
		if i >= checkedRepositories && !slices.Contains(p.repositories, repository) {
			continue
		}
		path := "repos/" + repository + "/actions/runs?per_page=1"
		if _, err := api.do(ctx, transport.Call{Operation: "list_runs"}, http.MethodGet, path, nil, nil); err != nil {
			failed[repository] = err
		}
	}
	return failed.err()
}
