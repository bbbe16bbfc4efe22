package jsonapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/runnerkit/runnerkit/providers/internal/transport"
	"github.com/runnerkit/runnerkit/runner"
)

type statusError struct {
	error
	status int
}

// StatusOf returns the status with which err's call was refused, or zero.
func StatusOf(err error) int {
	refused, _ := errors.AsType[statusError](err)
	return refused.status
}

// Malformed reports whether err says that the service did not understand a request's parameters.
func Malformed(err error) bool {
	return StatusOf(err) == http.StatusBadRequest || StatusOf(err) == http.StatusUnprocessableEntity
}

// refusal is never a [runner.ErrNotFound], since both services also answer 404 for a missing right.
func (c *Client) refusal(resp *http.Response, body []byte) error {
	var document struct {
		Errors []struct{ Title, Detail string }
	}
	_ = json.Unmarshal(body, &document) // A proxy's page has no words to add.
	var words []string
	for _, entry := range document.Errors {
		words = append(words, entry.Title, entry.Detail)
	}
	failure := transport.StatusError(resp, strings.Join(words, " "))
	switch status := resp.StatusCode; {
	case status == http.StatusNotFound || status == http.StatusGone:
		failure.Kind = runner.ErrUnauthorized
		failure.Err = fmt.Errorf("%w; besides a wrong URL or name, this can mean the wrong kind of token, "+
			"a missing permission, or a plan without agents", failure.Err)
	case status < http.StatusBadRequest:
		failure.Kind, failure.Hint = runner.ErrInvalid, "Set the URL to the address to which the service redirects."
	}
	c.Explain(resp, failure)
	failure.Err = statusError{failure.Err, resp.StatusCode}
	return failure
}

// foreign explains a success that cannot be read. why must not quote the body, which may hold a token.
func (c *Client) foreign(resp *http.Response, why string) error {
	failure := transport.StatusError(resp, "the answer is not from the "+c.Service+" API: "+why)
	failure.Hint = "Check the URL, and any proxy between here and the service."
	return failure
}
