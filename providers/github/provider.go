package github

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
)

const (
	longestJob     = 5 * 24 * time.Hour
	defaultGroupID = 1
	maxLabels      = 100
	maxLabelLength = 256
)

// registry is one of GitHub's two APIs for runners' records.
type registry interface {
	list(ctx context.Context, owner runner.Owner) (listing, error)
	// named returns at least the record of that name, if there is one.
	named(ctx context.Context, name string) ([]record, error)
	get(ctx context.Context, id int64) (record, error)
	create(ctx context.Context, name string) (id int64, config string, err error)
	remove(ctx context.Context, id int64) error
}

// provider is the life of a runner, which is the same in a scale set and outside one.
type provider struct {
	client   *Client
	registry registry
	// recount has the watcher report the demand anew. It does not block.
	recount func()
}

func (p *provider) describe(settings ...string) runner.ProviderInfo {
	revision := sha256.Sum256(fmt.Appendf(nil, "%q", settings))
	return runner.ProviderInfo{
		Kind:       "github",
		Location:   strings.ToLower(p.client.scope.web.String()),
		Revision:   fmt.Sprintf("%x", revision[:8]),
		Runner:     defaultTemplate(p.client.network),
		LongestJob: longestJob,
		Judge:      p,
		Output:     p,
		Meter:      p.client.transport,
	}
}

// List implements [runner.Provider].
func (p *provider) List(ctx context.Context, owner runner.Owner) ([]runner.Registration, error) {
	all, err := p.registry.list(ctx, owner)
	if err != nil {
		return nil, err
	}
	return p.client.cache.list(owner, all), nil
}

// Lookup implements [runner.Provider].
func (p *provider) Lookup(ctx context.Context, r runner.Runner) (runner.Registration, error) {
	if !r.Owner.Owns(r.Name) {
		return runner.Registration{}, noSuchRunner(r.Name)
	}
	if id := p.client.cache.get(r.Name).id; id != 0 {
		switch found, err := p.registry.get(ctx, id); {
		case err == nil && found.name == r.Name:
			return p.client.cache.observe(found), nil
		case isGone(err):
			return runner.Registration{}, noSuchRunner(r.Name)
		case err != nil && statusOf(err) != http.StatusNotFound:
			return runner.Registration{}, err
		}
	}
	found, err := p.find(ctx, r.Name)
	if err != nil {
		return runner.Registration{}, err
	}
	return p.client.cache.observe(found), nil
}

// find returns the record of name, or [runner.ErrNotFound]. Unlike a bare 404,
// a list without the name proves that it is absent and not merely hidden.
func (p *provider) find(ctx context.Context, name string) (record, error) {
	records, err := p.registry.named(ctx, name)
	if err != nil {
		return record{}, err
	}
	i := slices.IndexFunc(records, func(r record) bool { return r.name == name })
	if i < 0 {
		return record{}, noSuchRunner(name)
	}
	return records[i], nil
}

func noSuchRunner(name string) error {
	return &runner.Error{Kind: runner.ErrNotFound, Err: fmt.Errorf("GitHub has no runner %s", name)}
}

func isGone(err error) bool { return isException(err, "AgentNotFoundException") }

func isBusy(err error) bool {
	r := refusalOf(err)
	return isException(err, "JobStillRunningException") ||
		r.status == http.StatusUnprocessableEntity && strings.Contains(r.message, "running a job")
}

// Register implements [runner.Provider].
func (p *provider) Register(ctx context.Context, req runner.RegisterRequest) (runner.Enrollment, error) {
	if req.Reusable {
		return runner.Enrollment{}, &runner.Error{
			Kind: runner.ErrInvalid,
			Err:  errors.New("a GitHub runner cannot be drained, so it cannot be reusable"),
		}
	}
	if err := p.client.registrations.wait(ctx); err != nil {
		return runner.Enrollment{}, err
	}
	id, config, err := p.registry.create(ctx, req.Name)
	if statusOf(err) == http.StatusConflict && req.Owner.Owns(req.Name) {
		// Something on the way repeated the call, and the first config is lost for good.
		if leftover, findErr := p.find(ctx, req.Name); findErr == nil && p.registry.remove(ctx, leftover.id) == nil {
			id, config, err = p.registry.create(ctx, req.Name)
		}
	}
	if err != nil {
		return runner.Enrollment{}, err
	}
	if id == 0 || config == "" {
		return runner.Enrollment{}, incomplete("create_runner", "runner's config")
	}
	p.client.cache.registered(req.Name, id)
	secrets := map[string]registration.Secret{envConfig: registration.NewSecret(config)}
	return runner.Enrollment{Runner: runner.Template{Secrets: secrets}}, nil
}

// Retire implements [runner.Provider]. The delete is GitHub's only atomic test
// of whether a runner has a job.
func (p *provider) Retire(ctx context.Context, r runner.Runner) (runner.Retirement, error) {
	known := p.client.cache.get(r.Name)
	if known.removed || !r.Owner.Owns(r.Name) {
		return runner.RetireRemoved, nil
	}
	if known.id == 0 {
		found, err := p.find(ctx, r.Name)
		if errors.Is(err, runner.ErrNotFound) {
			return runner.RetireRemoved, nil
		} else if err != nil {
			return 0, err
		}
		p.client.cache.observe(found)
		known.id = found.id
	}
	switch err := p.registry.remove(ctx, known.id); {
	case isBusy(err):
		if r.Ended {
			p.lose(r)
		}
		return runner.RetireBusy, nil
	case err == nil, isGone(err):
	case statusOf(err) != http.StatusNotFound:
		return 0, err
	case r.Ended:
		// Nothing can be killed. If the record was only hidden, a later List shows it.
		return runner.RetireRemoved, nil
	default:
		// A credential that lost its rights gets a 404 too, and the runner may have a job.
		if _, findErr := p.find(ctx, r.Name); findErr == nil {
			return 0, err
		} else if !errors.Is(findErr, runner.ErrNotFound) {
			return 0, findErr
		}
	}
	p.client.cache.removed(r)
	return runner.RetireRemoved, nil
}

// lose stops counting the job of a runner that has ended. The Manager would
// otherwise take one of its idle runners to be the one that has it.
func (p *provider) lose(r runner.Runner) {
	if p.client.cache.lose(r.Name) {
		p.recount()
	}
}

// checkLabel reports a name that a workflow's runs-on could not hold.
func checkLabel(mistakes *fields.List, field, label string) {
	switch {
	case label == "":
		mistakes.Addf(field, "is empty: give what workflows put in runs-on")
	case len(label) > maxLabelLength:
		mistakes.Addf(field, "is over %d bytes: shorten it", maxLabelLength)
	case strings.Contains(label, ","):
		mistakes.Addf(field, "holds a comma: give each label by itself, in Labels")
	case label != strings.TrimSpace(label), !utf8.ValidString(label), strings.ContainsFunc(label, unicode.IsControl):
		mistakes.Addf(field, "has surrounding space or a control character: remove it")
	}
}

func (c *Client) checkPlacement(mistakes *fields.List, group string, labels []string) {
	if !isDefaultGroup(group) && c.scope.kind == repositoryScope {
		mistakes.Addf("Group", "is set, but a repository has no runner groups: leave it empty, or use the organization's URL")
	}
	if len(labels) > maxLabels {
		mistakes.Addf("Labels", "has %d labels: GitHub takes at most %d", len(labels), maxLabels)
		return
	}
	for i, label := range labels {
		checkLabel(mistakes, fmt.Sprintf("Labels[%d]", i), label)
	}
}

func isDefaultGroup(group string) bool { return group == "" || strings.EqualFold(group, "default") }

// distinct drops repeated labels. GitHub ignores their case.
func distinct(labels []string) []string {
	var kept []string
	for _, label := range labels {
		if !hasLabel(kept, label) {
			kept = append(kept, label)
		}
	}
	return kept
}

func hasLabel(labels []string, label string) bool {
	return slices.ContainsFunc(labels, func(l string) bool { return strings.EqualFold(l, label) })
}

// hasAll reports whether labels holds each of wanted.
func hasAll(labels, wanted []string) bool {
	return !slices.ContainsFunc(wanted, func(label string) bool { return !hasLabel(labels, label) })
}

// canonical writes labels in a way that their order and case do not change.
func canonical(labels []string) string {
	lower := strings.Split(strings.ToLower(strings.Join(labels, ",")), ",")
	slices.Sort(lower)
	return strings.Join(lower, ",")
}
