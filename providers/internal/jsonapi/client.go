// Package jsonapi is a client for the JSON:API that HCP Terraform and Scalr both
// speak. It repeats no request, and follows no redirect, which could turn a DELETE
// into a GET. An answer that it cannot read is an error, never an empty list.
package jsonapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/time/rate"

	"github.com/runnerkit/runnerkit/providers/internal/transport"
	"github.com/runnerkit/runnerkit/runner"
)

const (
	mediaType = "application/vnd.api+json"
	// requestTimeout bounds one request, without its wait for a turn.
	requestTimeout = 30 * time.Second
)

// Client sends one credential's requests. It is safe for concurrent use.
type Client struct {
	// Service is the vendor's name, for errors.
	Service string
	// Base is the URL that paths follow. It ends in a slash.
	Base    string
	Sender  http.RoundTripper
	Limiter *rate.Limiter
	// AlwaysPaged says that every list of the service states whether more pages follow.
	AlwaysPaged bool
	// Explain adds the vendor's meaning of a refusal to failure.
	Explain func(resp *http.Response, failure *runner.Error)
}

// Request is one call to the API.
type Request struct {
	transport.Call
	Path  string
	Query url.Values
	// Pace, if not nil, waits before each page of a list but the first.
	Pace func(context.Context) error
}

// NewRequest returns a request that is counted as operation. query may be nil.
func NewRequest(operation, path string, query url.Values) Request {
	return Request{Call: transport.Call{Operation: operation}, Path: path, Query: query}
}

// Wait waits for a turn, or fails at once if that would outlast ctx.
func Wait(ctx context.Context, limiter *rate.Limiter) error {
	switch {
	case limiter.Wait(ctx) == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	default:
		return &runner.Error{Kind: runner.ErrRateLimited, Err: errors.New("the rate limit leaves no turn before the call's deadline")}
	}
}

// Header returns the header of the answer to a GET, whatever its body.
func (c *Client) Header(ctx context.Context, r Request) (http.Header, error) {
	resp, _, err := c.send(ctx, http.MethodGet, r, nil)
	if err != nil {
		return nil, err
	}
	return resp.Header, nil
}

// Delete deletes a resource, and takes a 404 for success, so the caller must have
// just proved its right to it.
func (c *Client) Delete(ctx context.Context, operation, kind, id string) error {
	r := NewRequest(operation, kind+"/"+url.PathEscape(id), nil)
	r.Expect = []int{http.StatusNotFound, http.StatusConflict, http.StatusPreconditionFailed}
	resp, body, err := c.send(ctx, http.MethodDelete, r, nil)
	if StatusOf(err) == http.StatusNotFound {
		return nil
	} else if err == nil && len(body) > 0 {
		_, err = decode[json.RawMessage](c, resp, body)
	}
	return err
}

// send makes one request, and returns a success with its body.
func (c *Client) send(ctx context.Context, method string, r Request, payload []byte) (*http.Response, []byte, error) {
	if err := Wait(ctx, c.Limiter); err != nil {
		return nil, nil, fmt.Errorf("%s %s: %w", method, r.Path, err)
	}
	ctx, cancel := context.WithTimeout(transport.WithCall(ctx, r.Call), requestTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, c.Base+r.Path, bytes.NewReader(payload))
	if err != nil {
		return nil, nil, fmt.Errorf("%s %s: %w", method, r.Path, err)
	}
	req.URL.RawQuery = r.Query.Encode()
	req.Header = http.Header{"Accept": {mediaType}, "Content-Type": {mediaType}, "User-Agent": {"runnerkit"}}
	resp, err := c.Sender.RoundTrip(req)
	if err != nil {
		return nil, nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return nil, nil, fmt.Errorf("%s %s: %w", method, r.Path, err)
	}
	if resp.StatusCode >= http.StatusMultipleChoices {
		return nil, nil, c.refusal(resp, body)
	}
	return resp, body, nil
}
