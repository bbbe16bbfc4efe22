package terraform

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool"
	"github.com/runnerkit/runnerkit/providers/internal/transport"
	"github.com/runnerkit/runnerkit/runner"
)

// gate stands between go-tfe and the network, and lets only successes through.
//
// Shown a 429, go-tfe would repeat the request 30 times, or end the process if a
// header is malformed. It would also drop the status of most errors, and follow a
// redirect that turns a DELETE into a GET.
type gate struct {
	next http.RoundTripper
	// open is false while go-tfe's constructor sends its ping, which has no
	// deadline, and whose answer would set a limiter that can fail every call.
	open bool
}

func (g *gate) RoundTrip(req *http.Request) (*http.Response, error) {
	if !g.open {
		return &http.Response{StatusCode: http.StatusNoContent, Header: http.Header{}, Body: http.NoBody, Request: req}, nil
	}
	resp, err := g.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(resp.Body)
	resp.Body.Close()
	if err != nil {
		return nil, err
	}
	// What cannot be read leaves the document empty.
	var document struct {
		Data     json.RawMessage
		Included []*struct{}
		Errors   []struct{ Title, Detail string }
	}
	_ = json.Unmarshal(body, &document)

	if resp.StatusCode >= http.StatusMultipleChoices {
		var words []string
		for _, entry := range document.Errors {
			words = append(words, entry.Title, entry.Detail)
		}
		return nil, explain(resp, strings.Join(words, " "))
	}
	// go-tfe takes any JSON, such as a proxy's, for an empty list, and panics on an included null.
	bodiless := req.Method == http.MethodDelete && len(body) == 0 || strings.HasSuffix(req.URL.Path, "/v2/ping")
	if !bodiless && (len(document.Data) == 0 || string(document.Data) == "null") || slices.Contains(document.Included, nil) {
		failure := transport.StatusError(resp, "the answer is not from the Terraform API")
		failure.Hint = "Check the URL, and any proxy between here and the service."
		return nil, failure
	}
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return resp, nil
}

func explain(resp *http.Response, message string) *runner.Error {
	failure := transport.StatusError(resp, message)
	switch status := resp.StatusCode; {
	case status == http.StatusUnauthorized:
		failure.Err = fmt.Errorf("%w; the API token is wrong, expired or revoked, or is an agent token", failure.Err)
		failure.Hint = "Give a current team or user token. A swapped file or variable is read with no restart."
	case status == http.StatusNotFound || status == http.StatusGone:
		// A 404 never proves that a thing is gone.
		failure.Kind = runner.ErrUnauthorized
		failure.Err = fmt.Errorf("%w; besides a wrong name, this can mean the wrong kind of token, "+
			"a missing permission, or a plan without agents", failure.Err)
		failure.Hint = "Check the organization's name. Use a team or user token, not an organization token, " +
			"with the permission Manage Agent Pools, on a plan that includes agents."
	case status == http.StatusPreconditionFailed:
		failure.Kind = runner.ErrBusy
	case status < http.StatusBadRequest:
		failure.Kind = runner.ErrInvalid
		failure.Hint = "Set the URL to the address to which the service redirects."
	}
	failure.Err = agentpool.WithStatus(failure.Err, resp.StatusCode)
	return failure
}

// readLimit reads the service's rate headers, trusting none to be a number.
func readLimit(resp *http.Response, body []byte) transport.Limit {
	limit := transport.ReadRetryAfter(resp, body)
	limit.Limit = int(headerNumber(resp.Header, "X-RateLimit-Limit"))
	limit.Remaining = int(headerNumber(resp.Header, "X-RateLimit-Remaining"))
	if seconds := headerNumber(resp.Header, "X-RateLimit-Reset"); seconds > 0 {
		// The header is rounded to a millisecond, and no window is over a minute.
		limit.ResetAt = time.Now().Add(time.Duration(min(seconds, 60)*float64(time.Second)) + time.Millisecond)
	}
	if limit.Refused && limit.ResetAt.After(limit.PauseUntil) {
		limit.PauseUntil = limit.ResetAt
	}
	if limit.Refused && limit.PauseUntil.IsZero() && !strings.HasSuffix(resp.Request.URL.Path, "/runs") {
		limit.PauseUntil = time.Now().Add(2 * time.Second) // This limit's window is one second.
	}
	return limit
}

// headerNumber returns zero for anything but a positive number of a sane size.
func headerNumber(header http.Header, name string) float64 {
	if number, err := strconv.ParseFloat(header.Get(name), 64); err == nil && number > 0 && number <= math.MaxInt32 {
		return number
	}
	return 0
}
