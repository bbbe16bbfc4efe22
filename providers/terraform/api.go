package terraform

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/runnerkit/runnerkit/providers/internal/jsonapi"
	"github.com/runnerkit/runnerkit/providers/internal/transport"
	"github.com/runnerkit/runnerkit/runner"
)

const (
	basePath = "/api/v2"
	// defaultRateLimit is the number of requests a second until a ping says otherwise.
	defaultRateLimit = 30
	// refreshInterval is how long facts that seldom change are kept: the service's
	// version, and the names of its agent pools.
	refreshInterval = 5 * time.Minute
)

// pace returns a rate and a burst that together stay under limit in any second.
func pace(limit float64) (rate.Limit, int) { return rate.Limit(limit * 0.66), max(1, int(limit*0.3)) }

// edition is what a ping tells of the service.
type edition struct {
	enterprise bool
	// version is empty for HCP Terraform, and for some releases of Terraform Enterprise.
	version string
}

func (c *Client) edition(ctx context.Context, maxAge time.Duration) (edition, error) {
	edition, _, err := c.pings.Get(ctx, maxAge, c.ping)
	return edition, err
}

func (c *Client) ping(ctx context.Context) (edition, error) {
	header, err := c.api.Header(ctx, jsonapi.NewRequest("ping", "ping", nil))
	if err != nil {
		if explained, ok := errors.AsType[*runner.Error](err); ok && jsonapi.StatusOf(err) == http.StatusNotFound {
			explained.Kind, explained.Hint = runner.ErrInvalid, "Check the URL: no Terraform API answers there."
		}
		return edition{}, err
	}
	if limit, limiter := headerNumber(header, "X-RateLimit-Limit"), c.api.Limiter; limit >= 1 {
		if perSecond, burst := pace(limit); perSecond != limiter.Limit() {
			limiter.SetLimit(perSecond)
			limiter.SetBurst(burst)
			limiter.Reserve() // The ping itself counts against the new limit.
		}
	}
	return edition{
		// Releases from before the header TFP-AppName have only the API's version.
		enterprise: header.Get("TFP-API-Version") != "" && header.Get("TFP-AppName") != "HCP Terraform",
		version:    header.Get("X-TFE-Version"),
	}, nil
}

func explain(resp *http.Response, failure *runner.Error) {
	switch resp.StatusCode {
	case http.StatusUnauthorized:
		failure.Err = fmt.Errorf("%w; the API token is wrong, expired or revoked, or is an agent token", failure.Err)
		failure.Hint = "Give a current team or user token. A swapped file or variable is read with no restart."
	case http.StatusNotFound, http.StatusGone:
		failure.Hint = "Check the organization's name. Use a team or user token, not an organization token, " +
			"with the permission Manage Agent Pools, on a plan that includes agents."
	case http.StatusPreconditionFailed:
		failure.Kind = runner.ErrBusy
	}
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
