package github

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	gogithub "github.com/google/go-github/v66/github"

	"github.com/runnerkit/runnerkit/internal/retry"
	"github.com/runnerkit/runnerkit/providers/internal/transport"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
)

const (
	apiVersion    = "6.0-preview"
	scaleSetsPath = "_apis/runtime/runnerscalesets"
	agentsPath    = "_apis/distributedtask/pools/0/agents"
	groupsPath    = "_apis/runtime/runnergroups/"

	// A new registration token can take a moment to work.
	exchangeTries = 3
	exchangePause = 500 * time.Millisecond
)

// service calls the Actions service, which keeps scale sets. It has its own
// address and its own admin token, which an exchange with the REST API yields.
type service struct {
	client *Client
	// bare has no credential of its own.
	bare *restAPI
	// admin holds "ADDRESS TOKEN", since the two are only valid together.
	admin *registration.Cache
}

func newService(c *Client) *service {
	s := &service{client: c, bare: c.newREST(c.transport, c.scope.permissionHint())}
	s.admin = registration.NewCache(registration.FromFunc(func(ctx context.Context) (registration.Credential, error) {
		credential, err := s.exchange(ctx)
		return credential, detached(err)
	}))
	return s
}

func (c *Client) registrationToken(ctx context.Context) (string, *gogithub.Response, error) {
	var token gogithub.RegistrationToken
	call := transport.Call{Operation: "create_registration_token"}
	resp, err := c.rest.do(ctx, call, http.MethodPost, c.scope.path("actions/runners/registration-token"), nil, &token)
	return token.GetToken(), resp, err
}

func (s *service) exchange(ctx context.Context) (registration.Credential, error) {
	token, _, err := s.client.registrationToken(ctx)
	if err != nil {
		return registration.Credential{}, err
	}
	body := struct {
		URL   string `json:"url"`
		Event string `json:"runner_event"`
	}{s.client.scope.web.String(), "register"}
	pauses := retry.New(exchangePause, 2*exchangePause)
	for try := 1; ; try++ {
		req, err := s.bare.client.NewRequest(http.MethodPost, "actions/runner-registration", body)
		if err != nil {
			return registration.Credential{}, err
		}
		req.Header.Set("Authorization", "RemoteAuth "+token)
		var admin struct{ URL, Token string }
		resp, err := s.bare.send(ctx, transport.Call{Operation: "create_admin_token", Budget: budgetRegistration}, req, &admin)
		status := statusOf(err)
		if (status == http.StatusUnauthorized || status == http.StatusForbidden) && try < exchangeTries && pauses.Sleep(ctx) {
			continue
		}
		if err != nil {
			return registration.Credential{}, err
		}
		address := s.address(admin.URL)
		if address == nil || admin.Token == "" {
			return registration.Credential{}, unusable(resp.Response, "it lacks a token or a secure address")
		}
		return registration.Credential{
			Secret:    registration.NewSecret(address.String() + " " + admin.Token),
			ExpiresAt: localExpiry(resp.Response, jwtExpiry(admin.Token)),
		}, nil
	}
}

// address parses a URL to which GitHub wants a token sent. It returns nil for
// one that is less secure than the API's own.
func (s *service) address(text string) *url.URL {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || strings.Contains(text, " ") || u.Scheme != "https" && u.Scheme != s.client.scope.api.Scheme {
		return nil
	}
	return u
}

// request is one call of the service or of a message queue.
type request struct {
	operation, method, path string
	query                   url.Values
	header                  http.Header
	// body is sent, and result receives the answer, where not nil.
	body, result any
	// expect lists the refusals that are routine.
	expect []int
	// token, if not empty, stands in for the admin token.
	token string
}

// do sends r to the service, and renews an admin token that is refused.
func (s *service) do(ctx context.Context, r request) error {
	query := url.Values{"api-version": {apiVersion}}
	maps.Copy(query, r.query)
	r.query = query
	for try := 1; ; try++ {
		admin, err := s.admin.Get(ctx)
		if err != nil {
			return err
		}
		address, token, _ := strings.Cut(admin.Secret.Reveal(), " ")
		if r.token != "" {
			token = r.token
		}
		_, err = s.send(ctx, s.address(address), token, r)
		if statusOf(err) != http.StatusUnauthorized || r.token != "" || try == 2 {
			return err
		}
		s.admin.Reject(admin.Secret)
	}
}

// send sends r below base, whose query it keeps. It follows no redirect.
func (s *service) send(ctx context.Context, base *url.URL, token string, r request) (*http.Response, error) {
	target := *base
	if r.path != "" {
		target = *base.JoinPath(r.path)
	}
	if len(r.query) > 0 {
		target.RawQuery = strings.TrimPrefix(target.RawQuery+"&"+r.query.Encode(), "&")
	}
	var body []byte
	if r.body != nil {
		var err error
		if body, err = json.Marshal(r.body); err != nil {
			return nil, err
		}
	}
	ctx = transport.WithCall(ctx, transport.Call{Operation: r.operation, Budget: budgetScaleSets, Expect: r.expect})
	req, err := http.NewRequestWithContext(ctx, r.method, target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, &runner.Error{Kind: runner.ErrTemporary, Err: errors.New(r.operation + ": GitHub gave an unusable address")}
	}
	maps.Copy(req.Header, r.header)
	req.Header.Set("Authorization", "Bearer "+token)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", userAgent)
	resp, err := s.client.transport.RoundTrip(req)
	switch {
	case err != nil:
		return nil, err
	case resp.StatusCode >= http.StatusMultipleChoices:
		text := readBody(resp)
		var problem struct{ TypeName, Message string }
		if json.Unmarshal(text, &problem) != nil {
			problem.Message = string(text)
		}
		return nil, refused(resp, problem.TypeName, problem.Message)
	case resp.StatusCode == http.StatusNoContent, r.result == nil:
		return resp, confirmDelete(resp)
	}
	return resp, decode(resp, r.result)
}

// serviceList reads one of the service's lists, which have no pages.
func serviceList[T any](ctx context.Context, s *service, operation, path string, query url.Values) ([]T, error) {
	var list struct {
		Count *int
		Value []T
	}
	err := s.do(ctx, request{operation: operation, method: http.MethodGet, path: path, query: query, result: &list})
	if err == nil && list.Count == nil && list.Value == nil {
		err = incomplete(operation, "list")
	}
	return list.Value, err
}

func incomplete(operation, missing string) error {
	return &runner.Error{Kind: runner.ErrTemporary, Err: errors.New(operation + ": GitHub's answer holds no " + missing)}
}
