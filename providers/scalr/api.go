package scalr

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/jsonapi"
	"golang.org/x/time/rate"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool"
	"github.com/runnerkit/runnerkit/providers/internal/transport"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
)

const basePath = "/api/iacp/v3"

// api sends requests within the client's budget. It follows no redirect, which
// could turn a DELETE into a GET, and repeats no request.
type api struct {
	base    string
	meter   *transport.Transport
	sender  http.RoundTripper
	limiter *rate.Limiter
}

func newAPI(config Config, address *url.URL) *api {
	meter := transport.New(transport.Config{Name: address.Host, Network: config.Network, Base: config.Transport})
	// A burst and a minute's steady rate together stay within the budget.
	burst := config.RequestsPerMinute / 10
	return &api{
		base: address.String() + basePath + "/", meter: meter, sender: meter.Bearer(address, registration.NewCache(config.Token)),
		limiter: rate.NewLimiter(rate.Limit(float64(config.RequestsPerMinute-burst-1)/time.Minute.Seconds()), burst),
	}
}

// request is one call to the API.
type request struct {
	transport.Call
	method, path string
	query        url.Values
	// body, if not nil, points to a model.
	body any
}

func get(operation, path string, query url.Values) request {
	return request{Call: transport.Call{Operation: operation}, method: http.MethodGet, path: path, query: query}
}

func post[T any](operation, path string, body *T) request {
	return request{Call: transport.Call{Operation: operation}, method: http.MethodPost, path: path, body: body}
}

// envelope is what the package jsonapi leaves out of a document.
type envelope struct {
	Data     json.RawMessage
	Included []*struct{}
	Errors   []struct{ Title, Detail string }
	Meta     struct {
		Pagination *struct {
			Next int `json:"next-page"`
		}
	}
}

// reply is a success.
type reply struct {
	envelope
	response *http.Response
	body     []byte
}

// do sends r once.
func (a *api) do(ctx context.Context, r request) (*reply, error) {
	if err := agentpool.Wait(ctx, a.limiter); err != nil {
		return nil, fmt.Errorf("%s %s: %w", r.method, r.path, err)
	}
	ctx, cancel := context.WithTimeout(transport.WithCall(ctx, r.Call), agentpool.RequestTimeout)
	defer cancel()
	req, err := a.newRequest(ctx, r)
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", r.method, r.path, err)
	}
	resp, err := a.sender.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	answer := &reply{response: resp}
	if answer.body, err = io.ReadAll(resp.Body); err != nil {
		return nil, fmt.Errorf("%s %s: %w", r.method, r.path, err)
	}
	_ = json.Unmarshal(answer.body, &answer.envelope) // What cannot be read is left empty.
	if resp.StatusCode >= http.StatusMultipleChoices {
		return nil, answer.refusal()
	}
	if bodiless := r.method == http.MethodDelete && len(answer.body) == 0; !bodiless && (len(answer.Data) == 0 || string(answer.Data) == "null") {
		return nil, answer.foreign("it holds no data")
	}
	if slices.Contains(answer.Included, nil) {
		return nil, answer.foreign("it includes a null") // The package jsonapi would panic.
	}
	return answer, nil
}

func (a *api) newRequest(ctx context.Context, r request) (*http.Request, error) {
	var body bytes.Buffer
	if r.body != nil {
		if err := jsonapi.MarshalPayloadWithoutIncluded(&body, r.body); err != nil {
			return nil, err
		}
	}
	req, err := http.NewRequestWithContext(ctx, r.method, a.base+r.path, &body)
	if err != nil {
		return nil, err
	}
	req.URL.RawQuery = r.query.Encode()
	req.Header.Set("Accept", jsonapi.MediaType)
	req.Header.Set("Content-Type", jsonapi.MediaType)
	req.Header.Set("User-Agent", "runnerkit")
	return req, nil
}

func (r *reply) refusal() error {
	var words []string
	for _, entry := range r.Errors {
		words = append(words, entry.Title, entry.Detail)
	}
	failure := transport.StatusError(r.response, strings.Join(words, " "))
	switch status := r.response.StatusCode; {
	case status == http.StatusUnauthorized:
		failure.Err = fmt.Errorf("%w; the API token is wrong, expired or revoked, or is an agent pool's token", failure.Err)
		failure.Hint = "Give a current token of a service account or a user. A swapped file or variable is read with no restart."
	case status == http.StatusForbidden:
		failure.Hint = rightsHint
	case status == http.StatusNotFound || status == http.StatusGone:
		// A 404 never proves that a thing is gone.
		failure.Kind, failure.Hint = runner.ErrUnauthorized, "Check the account's URL. "+rightsHint
		failure.Err = fmt.Errorf("%w; besides a wrong URL or name, this can mean the wrong kind of token, "+
			"a missing permission, or a plan without agents", failure.Err)
	case status == http.StatusConflict && r.response.Request.Method == http.MethodPost:
		failure.Kind, failure.Cause = runner.ErrNoCapacity, runner.CauseQuota
		failure.Hint = "The account has reached a quota: delete what it does not use, or ask Scalr for more."
	case status < http.StatusBadRequest:
		failure.Kind, failure.Hint = runner.ErrInvalid, "Set the URL to the address to which the service redirects."
	}
	failure.Err = agentpool.WithStatus(failure.Err, r.response.StatusCode)
	return failure
}

const rightsHint = "Give the token's owner the permissions to read and update agent pools, and to read environments, workspaces and runs."

// foreign explains a success that cannot be read. why must not quote the body, which may hold a token.
func (r *reply) foreign(why string) error {
	failure := transport.StatusError(r.response, "the answer is not from the Scalr API: "+why)
	failure.Hint = "Check the URL, and any proxy between here and the service."
	return failure
}

// readOne sends r, and decodes the resource in the answer.
func readOne[T any](ctx context.Context, a *api, r request) (*T, error) {
	answer, err := a.do(ctx, r)
	if err != nil {
		return nil, err
	}
	model := new(T)
	if jsonapi.UnmarshalPayload(bytes.NewReader(answer.body), model) != nil {
		return nil, answer.foreign("it holds another kind of resource")
	}
	return model, nil
}

// readPage returns one page of a list and the number of the next, or zero.
func readPage[T any](ctx context.Context, a *api, r request, number int) (models []*T, next int, err error) {
	r.query = agentpool.PageQuery(r.query, number)
	answer, err := a.do(ctx, r)
	if err != nil {
		return nil, 0, err
	}
	items, err := jsonapi.UnmarshalManyPayload(bytes.NewReader(answer.body), reflect.TypeFor[*T]())
	if err != nil {
		return nil, 0, answer.foreign("it holds another kind of list")
	}
	if answer.Meta.Pagination == nil {
		return nil, 0, answer.foreign("it does not say whether more pages follow")
	}
	for _, item := range items {
		models = append(models, item.(*T))
	}
	return models, answer.Meta.Pagination.Next, nil
}

// list returns every page of a list, or fails.
func list[T any](ctx context.Context, a *api, r request) ([]*T, error) {
	return agentpool.ReadPages(r.path, func(number int) ([]*T, int, error) { return readPage[T](ctx, a, r, number) })
}

// remove deletes an object, and takes a 404 for success: the caller has just
// listed it, or made it.
func (a *api) remove(ctx context.Context, operation, collection, id string) error {
	call := transport.Call{Operation: operation, Expect: []int{http.StatusNotFound, http.StatusConflict}}
	_, err := a.do(ctx, request{Call: call, method: http.MethodDelete, path: collection + "/" + url.PathEscape(id)})
	if agentpool.StatusOf(err) == http.StatusNotFound {
		return nil
	}
	return err
}
