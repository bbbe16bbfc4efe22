package transport

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/runnerkit/runnerkit/internal/serviceurl"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
)

// Bearer returns t with a token from tokens on each request to api's scheme,
// host and port. Any other request, such as a redirected one, loses its
// Authorization header. After a 401 the token is loaded again, and if it has
// changed the request is repeated once.
func (t *Transport) Bearer(api *url.URL, tokens *registration.Cache) http.RoundTripper {
	return &bearer{next: t, api: api, tokens: tokens}
}

type bearer struct {
	next   http.RoundTripper
	api    *url.URL
	tokens *registration.Cache
}

func (b *bearer) RoundTrip(original *http.Request) (*http.Response, error) {
	req := original.Clone(original.Context())
	req.Header.Del("Authorization")
	if !serviceurl.SameOrigin(req.URL, b.api) {
		return b.next.RoundTrip(req)
	}
	token, err := b.token(req)
	if err != nil {
		closeBody(req)
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+token.Reveal())
	resp, err := b.next.RoundTrip(req)
	if err != nil || resp.StatusCode != http.StatusUnauthorized {
		return resp, err
	}

	b.tokens.Reject(token)
	fresh, err := b.token(req)
	if err != nil {
		return nil, err
	}
	hasBody := req.Body != nil && req.Body != http.NoBody
	if fresh.Reveal() == token.Reveal() || hasBody && req.GetBody == nil {
		return resp, nil
	}
	req = req.Clone(req.Context())
	if hasBody {
		if req.Body, err = req.GetBody(); err != nil {
			return nil, fmt.Errorf("%s: repeat the request: %w", describe(req), err)
		}
	}
	req.Header.Set("Authorization", "Bearer "+fresh.Reveal())
	return b.next.RoundTrip(req)
}

func (b *bearer) token(req *http.Request) (registration.Secret, error) {
	credential, err := b.tokens.Get(req.Context())
	if err == nil && strings.ContainsFunc(credential.Secret.Reveal(), func(r rune) bool { return r <= ' ' || r > '~' }) {
		b.tokens.Reject(credential.Secret)
		err = errors.New("it holds a space, a line break or a character outside ASCII: give the token alone")
	}
	switch {
	case err == nil:
		return credential.Secret, nil
	case req.Context().Err() != nil:
		return registration.Secret{}, networkError(req, err)
	case errors.As(err, new(*runner.Error)):
		return registration.Secret{}, err
	default:
		return registration.Secret{}, &runner.Error{Kind: runner.ErrUnauthorized, Err: fmt.Errorf("load the token: %w", err)}
	}
}
