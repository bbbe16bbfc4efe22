// Package scalr runs Scalr's self-hosted agents, on any backend.
//
// A [Client] stands for one API token and one account, and hands out a [Provider]
// for each agent pool. Use one Client for all the pools of a token: they then
// share one poll of the run queue, and one budget of requests. For a serverless
// pool, also serve [Provider.WebhookHandler].
//
// An agent is never killed to scale down or to rotate a token. It is signalled
// once, drains, and only then loses its token and its record.
//
// docs/scalr.md lists the rights needed. This package is tested against the fake
// server of package scalrtest, and never was against the live service.
package scalr

import (
	"cmp"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/internal/serviceurl"
	"github.com/runnerkit/runnerkit/internal/shared"
	"github.com/runnerkit/runnerkit/providers/internal/agentpool"
	"github.com/runnerkit/runnerkit/providers/internal/jsonapi"
	"github.com/runnerkit/runnerkit/providers/internal/transport"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
)

const (
	defaultPollInterval = 3 * time.Second
	// Scalr states no limit that this could follow, so it is only a guess at good manners.
	defaultRequestsPerMinute = 500
	minRequestsPerMinute     = 60
)

// Config configures a [Client].
type Config struct {
	// URL is the account's address, such as https://acme.scalr.io. It is required.
	URL string
	// Token is the API token of a service account or a user. It is loaded again each
	// minute, before its expiry and after a 401. It is required.
	Token registration.Source
	// PollInterval is the time between reads of the run queue, for all pools
	// together. Zero means 3 seconds.
	PollInterval time.Duration
	// IdlePollInterval is the time between polls for a pool with no agent and no run.
	// Zero means PollInterval. Raise it if webhooks bring the tasks.
	IdlePollInterval time.Duration
	// RequestsPerMinute is the most that the client sends in any minute. Zero means
	// 500, and the least is 60. A 429 pauses the client whatever this is.
	RequestsPerMinute int
	// Network is a private CA and a proxy, for the client and for agents.
	Network runner.Network
	// Transport, if not nil, sends the client's requests. Network then serves only agents.
	Transport http.RoundTripper
	// Logger gets warnings, and a line for each shared token. Nil means silence.
	Logger *slog.Logger
}

// Client is one API token's access to one account. It is safe for concurrent use.
type Client struct {
	config Config
	url    *url.URL
	meter  *transport.Transport
	api    *jsonapi.Client
	warner *agentpool.Warner
	runs   *agentpool.Runs
	feed   *runFeed
	pools  shared.Value[[]agentPool]
}

// NewClient returns a Client, or every mistake in config. It does no I/O.
func NewClient(config Config) (*Client, error) {
	var mistakes fields.List
	address, err := serviceurl.Parse(config.URL)
	if err != nil {
		mistakes.Addf("URL", "%v", err)
	} else if address.Path = strings.TrimSuffix(address.Path, basePath); strings.HasPrefix(address.Path+"/", "/v2/") {
		mistakes.Addf("URL", "is a page of the web interface: give only %s://%s", address.Scheme, address.Host)
	} else if address.Host == "scalr.io" {
		mistakes.Addf("URL", "names no account: write it like https://acme.scalr.io")
	}
	if config.Token == nil {
		mistakes.Addf("Token", "is required: give a service account's API token, not an agent pool's")
	}
	config.PollInterval = cmp.Or(config.PollInterval, defaultPollInterval)
	config.IdlePollInterval = cmp.Or(config.IdlePollInterval, config.PollInterval)
	agentpool.CheckPolling(&mistakes, config.PollInterval, config.IdlePollInterval)
	config.RequestsPerMinute = cmp.Or(config.RequestsPerMinute, defaultRequestsPerMinute)
	if config.RequestsPerMinute < minRequestsPerMinute {
		mistakes.Addf("RequestsPerMinute", "must be at least %d, or polls would use it all", minRequestsPerMinute)
	}
	mistakes.Nest("Network", config.Network.Validate())
	if err := mistakes.Err(); err != nil {
		return nil, err
	}

	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	serviceurl.WarnIfInsecure(config.Logger, address)
	c := &Client{config: config, url: address, warner: agentpool.NewWarner(config.Logger)}
	c.meter = transport.New(transport.Config{Name: address.Host, Network: config.Network, Base: config.Transport})
	c.api = &jsonapi.Client{
		Service: "Scalr", Base: address.String() + basePath + "/", AlwaysPaged: true, Explain: explain,
		Sender: c.meter.Bearer(address, registration.NewCache(config.Token)), Limiter: newLimiter(config.RequestsPerMinute),
	}
	c.runs = &agentpool.Runs{Needs: needs, URL: c.runURL, Warner: c.warner}
	c.feed = newRunFeed(c)
	return c, nil
}
