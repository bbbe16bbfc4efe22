package terraform

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	tfe "github.com/hashicorp/go-tfe"
	"golang.org/x/time/rate"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool"
	"github.com/runnerkit/runnerkit/providers/internal/transport"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
)

const (
	// defaultRateLimit is the number of requests a second until a ping says otherwise.
	defaultRateLimit = 30
	// refreshInterval is how long facts that seldom change are kept: the service's
	// version, and the names of its agent pools.
	refreshInterval = 5 * time.Minute
)

// api sends requests through go-tfe, within the general rate limit.
type api struct {
	tfe     *tfe.Client
	meter   *transport.Transport
	limiter *rate.Limiter
	edition *agentpool.Shared[edition]
}

func newAPI(config Config, address *url.URL) (*api, error) {
	a := &api{
		meter:   transport.New(transport.Config{Name: address.Host, Network: config.Network, Base: config.Transport, ReadLimit: readLimit}),
		limiter: rate.NewLimiter(pace(defaultRateLimit)),
	}
	a.edition = agentpool.NewShared(nil, a.ping)
	gate := &gate{next: a.meter.Bearer(address, registration.NewCache(config.Token))}
	// With no address or token, go-tfe would take them from the environment.
	client, err := tfe.NewClient(&tfe.Config{
		Address: address.String(), BasePath: address.Path + tfe.DefaultBasePath,
		Token: "set-by-the-transport", HTTPClient: &http.Client{Transport: gate},
	})
	if err != nil {
		return nil, fmt.Errorf("make the API client: %w", err)
	}
	a.tfe, gate.open = client, true
	return a, nil
}

// pace returns a rate and a burst that together stay under limit in any second.
func pace(limit float64) (rate.Limit, int) { return rate.Limit(limit * 0.66), max(1, int(limit*0.3)) }

// request is one call to the API.
type request struct {
	transport.Call
	method, path string
	query        url.Values
	// body is one of go-tfe's option types.
	body any
}

func get(operation, path string, query url.Values) request {
	return request{Call: transport.Call{Operation: operation}, method: http.MethodGet, path: path, query: query}
}

// do sends r once, and decodes the answer into model, unless that is nil.
func (a *api) do(ctx context.Context, r request, model any) error {
	if err := agentpool.Wait(ctx, a.limiter); err != nil {
		return fmt.Errorf("%s %s: %w", r.method, r.path, err)
	}
	ctx, cancel := context.WithTimeout(transport.WithCall(ctx, r.Call), agentpool.RequestTimeout)
	defer cancel()
	req, err := a.tfe.NewRequestWithAdditionalQueryParams(r.method, r.path, r.body, r.query)
	if err == nil {
		err = req.Do(ctx, model)
	}
	if explained, ok := errors.AsType[*runner.Error](err); ok {
		return explained
	} else if err != nil {
		return &runner.Error{Kind: runner.ErrTemporary, Err: fmt.Errorf("%s %s: %w", r.method, r.path, err)}
	}
	return nil
}

// remove deletes an object, and takes a 404 for success: the caller has just
// proved its right to the object's pool.
func (a *api) remove(ctx context.Context, operation, collection, id string) error {
	call := transport.Call{Operation: operation, Expect: []int{http.StatusNotFound, http.StatusPreconditionFailed}}
	err := a.do(ctx, request{Call: call, method: http.MethodDelete, path: collection + "/" + url.PathEscape(id)}, nil)
	if agentpool.StatusOf(err) == http.StatusNotFound {
		return nil
	}
	return err
}

// list returns every page of a list, or fails. beforeNext, if not nil, is called
// before each page but the first.
func list[T any](ctx context.Context, a *api, r request, beforeNext func() error) ([]*T, error) {
	query := r.query
	return agentpool.ReadPages(r.path, func(number int) ([]*T, int, error) {
		if number > 1 && beforeNext != nil {
			if err := beforeNext(); err != nil {
				return nil, 0, err
			}
		}
		var page struct {
			*tfe.PaginationNextPrev
			Items []*T
		}
		r.query = agentpool.PageQuery(query, number)
		if err := a.do(ctx, r, &page); err != nil {
			return nil, 0, err
		}
		return page.Items, page.NextPage, nil
	})
}

// edition is what a ping tells of the service.
type edition struct {
	enterprise bool
	// version is empty for HCP Terraform, and for some releases of Terraform Enterprise.
	version string
}

func (a *api) ping(ctx context.Context) (edition, error) {
	var header http.Header
	ctx = tfe.ContextWithResponseHeaderHook(ctx, func(_ int, h http.Header) { header = h })
	if err := a.do(ctx, get("ping", tfe.PingEndpoint, nil), nil); err != nil {
		if explained, ok := errors.AsType[*runner.Error](err); ok && agentpool.StatusOf(err) == http.StatusNotFound {
			explained.Kind, explained.Hint = runner.ErrInvalid, "Check the URL: no Terraform API answers there."
		}
		return edition{}, err
	}
	if limit := headerNumber(header, "X-RateLimit-Limit"); limit >= 1 {
		if perSecond, burst := pace(limit); perSecond != a.limiter.Limit() {
			a.limiter.SetLimit(perSecond)
			a.limiter.SetBurst(burst)
			a.limiter.Reserve() // The ping itself counts against the new limit.
		}
	}
	return edition{
		// Releases from before the header TFP-AppName have only the API's version.
		enterprise: header.Get("TFP-API-Version") != "" && header.Get("TFP-AppName") != "HCP Terraform",
		version:    header.Get("X-TFE-Version"),
	}, nil
}
