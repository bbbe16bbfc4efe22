package config

import (
	"cmp"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/runnerkit/runnerkit/internal/serviceurl"
	"github.com/runnerkit/runnerkit/providers/github"
	"github.com/runnerkit/runnerkit/providers/scalr"
	"github.com/runnerkit/runnerkit/providers/terraform"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
)

// WebhookPrefix begins the path of every webhook.
const WebhookPrefix = "/webhooks/"

const terraformAddress = "https://app.terraform.io"

// provider returns nil after a mistake.
func (b *builder) provider(key string, p Pool) runner.Provider {
	switch {
	case !b.one(key, p.Provider):
		return nil
	case p.Provider.GitHub != nil:
		return b.github(key+".github", p.Name, *p.Provider.GitHub)
	case p.Provider.Terraform != nil:
		return b.terraform(key+".terraform", p.Name, *p.Provider.Terraform)
	case p.Provider.Scalr != nil:
		return b.scalr(key+".scalr", p.Name, *p.Provider.Scalr)
	default:
		return b.direct(key+".direct", p)
	}
}

// sharedClient returns the one client of a credential, which owns its rate budget
// and routes its jobs. So the pools that share it must agree on its tuning.
func sharedClient[T any](b *builder, key, credential, tuning string, create func() (T, error)) (T, error) {
	if first := b.claim(key, tuning, "client", credential); first.settings != tuning {
		b.addf(key, "shares its credential, and so its client, with %s: give both the same network and intervals", first.key)
	}
	return keep(b, create, credential, tuning)
}

func (b *builder) keepProvider(key string, names renames, create func() (runner.Provider, error), settings ...any) runner.Provider {
	provider, err := keep(b, create, settings...)
	if b.explain(key, err, names); err != nil {
		return nil
	}
	return provider
}

// site is equal for the spellings of one URL.
func site(text string) string {
	if u, err := serviceurl.Parse(text); err == nil {
		return strings.ToLower(u.String())
	}
	return text
}

func (b *builder) warnIfPlain(key, address string) {
	if u, err := serviceurl.Parse(address); err == nil && serviceurl.Insecure(u) {
		b.warnf(key, "is plain http, so credentials travel unencrypted: use https")
	}
}

func (b *builder) github(key, pool string, g GitHub) runner.Provider {
	g = b.resolveARC(key, g)
	b.warnIfPlain(key+".url", g.URL)
	b.warnIfPlain(key+".apiUrl", g.APIURL)
	config := github.Config{
		URL: g.URL, APIURL: g.APIURL, PollInterval: time.Duration(g.PollInterval),
		Network: b.network(key+".network", g.Network), Logger: b.logger,
	}
	if app := g.App; app == nil {
		config.Token = b.token(key, g.Token)
	} else {
		config.App = &github.App{
			ID: app.ID, InstallationID: int64(app.InstallationID),
			KeySource: b.source(key+".app.keyEnv", app.KeyEnv, key+".app.keyFile", app.KeyFile, app.KeySecret),
		}
		if g.Token != (Token{}) {
			b.addf(key+".app", "is set beside a token: keep one")
		}
	}
	if g.Poll == nil && g.Webhook != nil {
		b.addf(key+".webhook", "serves only a pool that polls: add poll and labels, or remove it, since a scale set needs none")
	}
	if g.Poll != nil && g.ScaleSet != "" {
		b.addf(key+".scaleSet", "is set beside poll: keep one")
	}
	credential := identify("github", site(g.URL), site(g.APIURL), g.Token, g.App)
	client, err := sharedClient(b, key, credential, identify(g.PollInterval, networkSettings(config.Network)),
		func() (*github.Client, error) { return github.NewClient(config) })
	if b.explain(key, err, nil); err != nil {
		return nil
	}
	if g.Poll == nil {
		return b.scaleSet(key, pool, g, client)
	}
	b.webhook(key+".webhook", pool, g.Webhook, client, client.WebhookHandler)
	poller := github.PollerConfig{Labels: g.Labels, Group: g.Group, Repositories: g.Poll.Repositories}
	return b.keepProvider(key, renames{"Repositories": "poll.repositories"},
		func() (runner.Provider, error) { return client.NewPoller(poller) }, pool, address(client), poller)
}

func (b *builder) scaleSet(key, pool string, g GitHub, client *github.Client) runner.Provider {
	set := github.ScaleSetConfig{Name: cmp.Or(g.ScaleSet, pool), Group: g.Group, Labels: g.Labels}
	if set.Name == "" {
		return nil // The Manager reports the pool's name.
	}
	first := b.claim(key, pool, "scale set", site(g.URL), strings.ToLower(set.Name), strings.ToLower(cmp.Or(set.Group, "default")))
	if first.settings != pool {
		b.addf(key+".scaleSet", "%q is also the scale set of %s: give each pool its own", set.Name, first.key)
	}
	return b.keepProvider(key, renames{"Name": "scaleSet"},
		func() (runner.Provider, error) { return client.NewScaleSet(set) }, pool, address(client), set)
}

func (b *builder) terraform(key, pool string, t Terraform) runner.Provider {
	b.warnIfPlain(key+".address", t.Address)
	config := terraform.Config{
		URL: t.Address, Organization: t.Organization, Token: b.token(key, t.Token),
		PollInterval: time.Duration(t.PollInterval), IdlePollInterval: time.Duration(t.IdlePollInterval),
		Network: b.network(key+".network", t.Network), Logger: b.logger,
	}
	credential := identify("terraform", site(cmp.Or(t.Address, terraformAddress)), t.Organization, t.Token)
	client, err := sharedClient(b, key, credential, identify(t.PollInterval, t.IdlePollInterval, networkSettings(config.Network)),
		func() (*terraform.Client, error) { return terraform.NewClient(config) })
	if b.explain(key, err, renames{"URL": "address"}); err != nil {
		return nil
	}
	b.webhook(key+".webhook", pool, t.Webhook, client, client.WebhookHandler)
	return b.keepProvider(key, renames{"Name": "agentPool"}, func() (runner.Provider, error) {
		return client.NewAgentPool(terraform.AgentPoolConfig{
			Name: t.AgentPool.AgentPool, Create: t.Create, SharedToken: t.SharedToken, RotateAfter: time.Duration(t.RotateAfter),
		})
	}, pool, address(client), t.AgentPool)
}

func (b *builder) scalr(key, pool string, s Scalr) runner.Provider {
	b.warnIfPlain(key+".url", s.URL)
	config := scalr.Config{
		URL: s.URL, Token: b.token(key, s.Token), RequestsPerMinute: s.RequestsPerMinute,
		PollInterval: time.Duration(s.PollInterval), IdlePollInterval: time.Duration(s.IdlePollInterval),
		Network: b.network(key+".network", s.Network), Logger: b.logger,
	}
	tuning := identify(s.PollInterval, s.IdlePollInterval, s.RequestsPerMinute, networkSettings(config.Network))
	client, err := sharedClient(b, key, identify("scalr", site(s.URL), s.Token), tuning,
		func() (*scalr.Client, error) { return scalr.NewClient(config) })
	if b.explain(key, err, nil); err != nil {
		return nil
	}
	provider := b.keepProvider(key, renames{"Name": "agentPool"}, func() (runner.Provider, error) {
		return client.NewAgentPool(scalr.AgentPoolConfig{
			Name: s.AgentPool.AgentPool, Create: s.Create, SharedToken: s.SharedToken, RotateAfter: time.Duration(s.RotateAfter),
		})
	}, pool, address(client), s.AgentPool)
	if p, ok := provider.(*scalr.Provider); ok {
		b.webhook(key+".webhook", pool, s.Webhook, p, p.WebhookHandler)
	}
	return provider
}

func (w *Webhook) route(pool string) string { return cmp.Or(w.Path, WebhookPrefix+pool) }

// webhook adds a route, which the pools of one owner, a client or a provider, may share.
func (b *builder) webhook(key, pool string, w *Webhook, owner any, receiver func(registration.Source) http.Handler) {
	if w == nil {
		return
	}
	route, settings := w.route(pool), identify(address(owner), w.SecretEnv, w.SecretFile, w.SecretSecret)
	secret := b.source(key+".secretEnv", w.SecretEnv, key+".secretFile", w.SecretFile, w.SecretSecret)
	switch first := b.claim(key, settings, "route", route); {
	case !strings.HasPrefix(route, WebhookPrefix) || route != path.Clean(route) || strings.ContainsAny(route, "?#%"):
		b.addf(key+".path", "is %q: give a plain path under %s, such as %sci", clip(route), WebhookPrefix, WebhookPrefix)
	case first.settings != settings:
		b.addf(key+".path", "is also that of %s, which has another receiver or secret: give each its own", first.key)
	case first.key == key:
		b.result.Webhooks[route] = Route{Handler: receiver(secret), Pool: pool, Secret: secret}
	}
}
