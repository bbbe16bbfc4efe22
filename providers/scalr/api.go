package scalr

import (
	"fmt"
	"net/http"
	"time"

	"golang.org/x/time/rate"

	"github.com/runnerkit/runnerkit/runner"
)

const (
	basePath   = "/api/iacp/v3"
	rightsHint = "Give the token's owner the permissions to read and update agent pools, and to read environments, workspaces and runs."
)

// newLimiter returns a burst and a steady rate that together stay within a minute's budget.
func newLimiter(perMinute int) *rate.Limiter {
	burst := perMinute / 10
	return rate.NewLimiter(rate.Limit(float64(perMinute-burst-1)/time.Minute.Seconds()), burst)
}

func explain(resp *http.Response, failure *runner.Error) {
	switch status := resp.StatusCode; {
	case status == http.StatusUnauthorized:
		failure.Err = fmt.Errorf("%w; the API token is wrong, expired or revoked, or is an agent pool's token", failure.Err)
		failure.Hint = "Give a current token of a service account or a user. A swapped file or variable is read with no restart."
	case status == http.StatusForbidden:
		failure.Hint = rightsHint
	case status == http.StatusNotFound || status == http.StatusGone:
		failure.Hint = "Check the account's URL. " + rightsHint
	case status == http.StatusConflict && resp.Request.Method == http.MethodPost:
		failure.Kind, failure.Cause = runner.ErrNoCapacity, runner.CauseQuota
		failure.Hint = "The account has reached a quota: delete what it does not use, or ask Scalr for more."
	}
}
