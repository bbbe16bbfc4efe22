// Package terraform runs the agents of HCP Terraform and Terraform Enterprise,
// on any backend.
//
// A [Client] stands for one API token and one organization, and hands out a
// [Provider] for each agent pool. Use one Client for all the pools of a token:
// they then share one poll of the run list, which allows 30 requests a minute.
//
// An agent is never killed to scale down or to rotate a token. It is signalled
// once, finishes any job, and only then loses its token and its record.
//
// docs/terraform.md lists the rights needed. This package is tested against the
// fake server of package terraformtest, and never was against the live service.
package terraform

import (
	"cmp"
	"log/slog"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"golang.org/x/time/rate"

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
	defaultURL = "https://app.terraform.io"
	// defaultPollInterval spends 28 of a minute's 30 run lists, and leaves two for
	// a preflight or a restart.
	defaultPollInterval = 2200 * time.Millisecond
)

// Config configures a [Client].
type Config struct {
	// URL is the service's address. Empty means https://app.terraform.io. No
	// environment variable is read in its place.
	URL string
	// Organization is the organization's name. It is required.
	Organization string
	// Token is a team or user token with the permission Manage Agent Pools. It is
	// loaded again each minute and after a 401. It is required.
	Token registration.Source
	// PollInterval is the least time between two requests for the run list, for all
	// pools together. Zero means 2.2 seconds. Raise it if anything else lists runs as
	// the same user. Under 2 seconds, HCP Terraform answers 429.
	PollInterval time.Duration
	// IdlePollInterval is the time between polls for a pool with no agent and no run.
	// Zero means PollInterval. Raise it if [Client.WebhookHandler] wakes the poll.
	IdlePollInterval time.Duration
	// Network is a private CA and a proxy, for the client and for agents.
	Network runner.Network
	// Transport, if not nil, sends the client's requests. Network then serves only agents.
	Transport http.RoundTripper
	// Logger gets warnings, and a line for each shared token. Nil means silence.
	Logger *slog.Logger
}

// Client is one API token's access to one organization. It is safe for concurrent use.
type Client struct {
	config Config
	url    *url.URL
	meter  *transport.Transport
	api    *jsonapi.Client
	warner *agentpool.Warner
	runs   *agentpool.Runs
	feed   *runFeed
	pings  shared.Value[edition]
	pools  shared.Value[[]agentPool]
}

// identifier is the form of the names of organizations and agent pools, and of IDs.
var identifier = regexp.MustCompile(`^[\w-]{1,255}$`)

// NewClient returns a Client, or every mistake in config. It does no I/O.
func NewClient(config Config) (*Client, error) {
	var mistakes fields.List
	address, err := serviceurl.Parse(cmp.Or(strings.TrimSpace(config.URL), defaultURL))
	if err != nil {
		mistakes.Addf("URL", "%v", err)
	} else if address.Path = strings.TrimSuffix(address.Path, basePath); strings.HasPrefix(address.Path+"/", "/app/") {
		mistakes.Addf("URL", "is a page of the web interface: give only %s://%s", address.Scheme, address.Host)
	}
	if config.Organization == "" {
		mistakes.Addf("Organization", "is required")
	} else if !identifier.MatchString(config.Organization) {
		mistakes.Addf("Organization", "must be the organization's name, of letters, digits, - and _")
	}
	if config.Token == nil {
		mistakes.Addf("Token", "is required: give a team token with the permission Manage Agent Pools")
	}
	config.PollInterval = cmp.Or(config.PollInterval, defaultPollInterval)
	config.IdlePollInterval = cmp.Or(config.IdlePollInterval, config.PollInterval)
	agentpool.CheckPolling(&mistakes, config.PollInterval, config.IdlePollInterval)
	mistakes.Nest("Network", config.Network.Validate())
	if err := mistakes.Err(); err != nil {
		return nil, err
	}

	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	serviceurl.WarnIfInsecure(config.Logger, address)
	c := &Client{config: config, url: address, warner: agentpool.NewWarner(config.Logger)}
	c.meter = transport.New(transport.Config{Name: address.Host, Network: config.Network, Base: config.Transport, ReadLimit: readLimit})
	c.api = &jsonapi.Client{
		Service: "Terraform", Base: address.String() + basePath + "/", Explain: explain,
		Sender: c.meter.Bearer(address, registration.NewCache(config.Token)), Limiter: rate.NewLimiter(pace(defaultRateLimit)),
	}
	c.runs = &agentpool.Runs{Needs: needs, URL: c.runURL, Warner: c.warner}
	c.feed = newRunFeed(c)
	return c, nil
}

// inOrganization returns a request for something in the organization.
func (c *Client) inOrganization(operation, resource string, query url.Values) jsonapi.Request {
	return jsonapi.NewRequest(operation, "organizations/"+c.config.Organization+"/"+resource, query)
}
