package github

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"

	gogithub "github.com/google/go-github/v66/github"

	"github.com/runnerkit/runnerkit/providers/internal/transport"
	"github.com/runnerkit/runnerkit/runner"
)

const (
	pageSize = 100
	// maxPages ends a list whose links go on for ever.
	maxPages     = 1000
	maxRedirects = 5
)

// restAPI calls GitHub's REST API with one credential.
type restAPI struct {
	client *gogithub.Client
	// hint says what to check when the credential lacks a right.
	hint string
}

func (a *restAPI) withHint(hint string) *restAPI { return &restAPI{client: a.client, hint: hint} }

// do sends body, if not nil, and decodes the answer into result, if not nil.
func (a *restAPI) do(ctx context.Context, call transport.Call, method, path string, body, result any) (*gogithub.Response, error) {
	req, err := a.client.NewRequest(method, path, body)
	if err != nil {
		return nil, &runner.Error{Kind: runner.ErrInvalid, Err: err}
	}
	return a.send(ctx, call, req, result)
}

func (a *restAPI) send(ctx context.Context, call transport.Call, req *http.Request, result any) (*gogithub.Response, error) {
	call.Budget, call.Shared = cmp.Or(call.Budget, budgetCore), budgetSecondary
	resp, err := a.client.BareDo(transport.WithCall(ctx, call), req)
	switch {
	case err != nil && resp != nil:
		return resp, a.explain(resp.Response, err)
	case err != nil:
		return nil, transport.Unwrap(err)
	}
	return resp, cmp.Or(confirmDelete(resp.Response), decode(resp.Response, result))
}

func (a *restAPI) explain(resp *http.Response, err error) error {
	var message string
	if answer, ok := errors.AsType[*gogithub.ErrorResponse](err); ok {
		message = answer.Message
		for _, detail := range answer.Errors {
			message += " " + detail.Message
		}
	}
	failure := refused(resp, "", message)
	if resp.StatusCode == http.StatusForbidden || resp.StatusCode == http.StatusNotFound {
		failure.Kind, failure.Hint = runner.ErrUnauthorized, a.hint
		if scopes := transport.Clean(resp.Header.Get("X-OAuth-Scopes")); scopes != "" {
			failure.Hint += " The token's scopes are: " + scopes + "."
		}
	}
	return failure
}

// confirmDelete takes only GitHub's own 204 as proof of a delete, since a runner
// is killed on the strength of it, and a proxy's page can come with a 200.
func confirmDelete(resp *http.Response) error {
	if resp.Request.Method == http.MethodDelete && resp.StatusCode != http.StatusNoContent {
		return unusable(resp, "it does not confirm the delete")
	}
	return nil
}

// decode reads resp's JSON into result, if not nil. Unlike go-github, it refuses
// an empty body, which would pass for an empty list.
func decode(resp *http.Response, result any) error {
	defer resp.Body.Close()
	if result == nil {
		return nil
	}
	if json.Unmarshal(readBody(resp), result) != nil {
		return unusable(resp, "it is not the JSON that was expected")
	}
	return nil
}

// readBody returns a body that the transport holds in memory, without its byte order mark.
func readBody(resp *http.Response) []byte {
	body, _ := io.ReadAll(resp.Body)
	return bytes.TrimPrefix(body, []byte("\ufeff"))
}

// listAll reads every page at path, and fails if one does. items picks a page's
// items, which must not be nil.
func listAll[Page, Item any](ctx context.Context, api *restAPI, operation, path string, items func(Page) []Item) ([]Item, error) {
	separator := "?"
	if strings.Contains(path, "?") {
		separator = "&"
	}
	path += separator + "per_page=" + strconv.Itoa(pageSize) + "&page="
	var all []Item
	for number := 1; ; number++ {
		var page Page
		resp, err := api.do(ctx, transport.Call{Operation: operation}, http.MethodGet, path+strconv.Itoa(number), nil, &page)
		if err != nil {
			return nil, err
		}
		all = append(all, items(page)...)
		switch {
		case items(page) == nil:
			return nil, unusable(resp.Response, "it holds no list")
		case resp.NextPage == 0:
			return all, nil
		case number == maxPages:
			return nil, unusable(resp.Response, "the list has over 1,000 pages")
		}
	}
}

// checkRedirect follows a renamed repository. It refuses where net/http would
// turn a write into a GET, whose success would pass for that of the write.
func checkRedirect(req *http.Request, via []*http.Request) error {
	if req.Method != via[0].Method || len(via) > maxRedirects {
		return http.ErrUseLastResponse
	}
	return nil
}

// withoutRateHeaders leaves rate limits to the transport. If go-github saw
// them, it would refuse calls by itself, and mix up the budgets.
type withoutRateHeaders struct{ next http.RoundTripper }

func (w withoutRateHeaders) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := w.next.RoundTrip(req)
	if err == nil {
		resp.Header.Del(headerRemaining)
		resp.Header.Del(headerReset)
	}
	return resp, err
}
