package github

import (
	"cmp"
	"log/slog"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	gogithub "github.com/google/go-github/v66/github"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/internal/serviceurl"
	"github.com/runnerkit/runnerkit/internal/shared"
	"github.com/runnerkit/runnerkit/providers/internal/transport"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
)

const (
	userAgent = "runnerkit"
	// shareFor is how long a read that one pool made also serves the others.
	shareFor = 10 * time.Second
)

// Config configures a [Client].
type Config struct {
	// URL is the page of the repository, organization or enterprise to which the
	// runners belong, such as "https://github.com/acme". It is required.
	URL string
	// APIURL is the base of the REST API. Empty means api.github.com for
	// github.com, api.NAME.ghe.com for NAME.ghe.com, and HOST/api/v3 otherwise.
	APIURL string
	// Token is a personal access token, or any other that can manage runners.
	// Give either Token or App.
	Token registration.Source
	// App is a GitHub App that is installed on the repository or organization.
	App *App
	// PollInterval is the time between two reads of a repository by the client's
	// pollers. Zero reads it at each of the Manager's looks, and at least each minute.
	// To stay within GitHub's limits, it is lengthened to a minute for every 200 repositories.
	PollInterval time.Duration
	// Network is the CA and the proxy, of both this client and its runners.
	Network runner.Network
	// Transport, if not nil, sends the client's requests. Network then serves only the runners.
	Transport http.RoundTripper
	// Logger gets what is worth knowing but fails no call. Nil means silence.
	Logger *slog.Logger
}

// Client is one credential in one scope. Its pools share its rate limits, tokens
// and listings. It is safe for concurrent use, and needs no closing.
type Client struct {
	scope        scope
	isApp        bool
	network      runner.Network
	pollInterval time.Duration
	logger       *slog.Logger

	transport *transport.Transport
	rest      *restAPI
	service   *service
	// registrations keeps all pools together under GitHub's limit on new runners.
	registrations *window

	cache   *runnerCache
	board   *board
	runners shared.Value[listing]
	agents  shared.Value[listing]
	// readers is keyed by repository, repositories by organization, and queues by group and scale set.
	readers      keyed[repositoryReader]
	repositories keyed[shared.Value[[]string]]
	queues       keyed[messageQueue]
	// getsWebhooks says that a signed delivery has come.
	getsWebhooks atomic.Bool

	// What the API's last answer showed, to explain a runner's failure.
	skew   atomic.Int64
	issuer atomic.Pointer[string]
}

// NewClient returns a Client, or every mistake in config. It does no I/O.
func NewClient(config Config) (*Client, error) {
	var mistakes fields.List
	scope, err := parseScope(config.URL)
	if err != nil {
		mistakes.Addf("URL", "%v", err)
	}
	if config.APIURL != "" {
		if scope.api, err = serviceurl.Parse(config.APIURL); err != nil {
			mistakes.Addf("APIURL", "%v", err)
		}
	}
	var signer *appSigner
	switch {
	case config.Token == nil && config.App == nil:
		mistakes.Addf("Token", "is required, unless App is set")
	case config.Token != nil && config.App != nil:
		mistakes.Addf("App", "excludes Token: give one of them")
	case config.App != nil:
		signer, err = newAppSigner(*config.App)
		mistakes.Nest("App", err)
		if scope.kind == enterpriseScope {
			mistakes.Addf("App", "cannot manage an enterprise's runners: give a classic token with the scope manage_runners:enterprise")
		}
	}
	if config.PollInterval < 0 {
		mistakes.Addf("PollInterval", "is negative: leave it zero to poll at each look")
	}
	mistakes.Nest("Network", config.Network.Validate())
	if err := mistakes.Err(); err != nil {
		return nil, err
	}

	c := &Client{
		scope:         scope,
		isApp:         signer != nil,
		network:       config.Network,
		pollInterval:  config.PollInterval,
		logger:        cmp.Or(config.Logger, slog.New(slog.DiscardHandler)),
		registrations: newWindow("1,500 new runners in 5 minutes", 1500, 5*time.Minute),
		cache:         newRunnerCache(),
	}
	c.board = newBoard(c.cache)
	c.transport = transport.New(transport.Config{
		Name:      "github:" + scope.web.Host + scope.web.Path,
		Network:   config.Network,
		Base:      config.Transport,
		ReadLimit: c.readResponse,
		Admit:     newPacer().admit,
	})
	tokens := config.Token
	if signer != nil {
		tokens = newInstallation(c, signer, config.App.InstallationID)
	}
	c.rest = c.newREST(newRevalidator(c.transport.Bearer(scope.api, registration.NewCache(tokens))), scope.permissionHint())
	c.service = newService(c)
	serviceurl.WarnIfInsecure(c.logger, scope.api)
	return c, nil
}

func (c *Client) newREST(via http.RoundTripper, hint string) *restAPI {
	client := gogithub.NewClient(&http.Client{Transport: withoutRateHeaders{via}, CheckRedirect: checkRedirect})
	client.BaseURL = &url.URL{Scheme: c.scope.api.Scheme, Host: c.scope.api.Host, Path: c.scope.api.Path + "/"}
	client.UserAgent = userAgent
	return &restAPI{client: client, hint: hint}
}

func (c *Client) readResponse(resp *http.Response, body []byte) transport.Limit {
	if serviceurl.SameOrigin(resp.Request.URL, c.scope.api) {
		c.skew.Store(int64(transport.Skew(resp)))
		if resp.TLS != nil && len(resp.TLS.PeerCertificates) > 0 {
			chain := resp.TLS.PeerCertificates
			c.issuer.Store(new(chain[len(chain)-1].Issuer.String()))
		}
	}
	return readLimit(resp, body)
}

// keyed holds a T for each key. The zero value is ready for use.
type keyed[T any] struct {
	all  sync.Map
	size atomic.Int64
}

func (k *keyed[T]) of(key string) *T {
	value, known := k.all.LoadOrStore(key, new(T))
	if !known {
		k.size.Add(1)
	}
	return value.(*T)
}
