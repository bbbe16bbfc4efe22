package transport

import (
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/runnerkit/runnerkit/runner"
)

const (
	// minPause keeps a stated time that has already passed from causing a tight loop.
	minPause = time.Second
	// maxPause keeps a wild header from stopping a client for good. No service has a longer window.
	maxPause = time.Hour
	// blindPause is the first pause after a refusal that states no time. It doubles while refusals go on.
	blindPause    = time.Minute
	maxBlindPause = 16 * time.Minute
)

// Limit is what one response says of its rate limit. Times are by this host's
// clock: see [LocalTime].
type Limit struct {
	// Limit is zero if the response gives no figures.
	Limit, Remaining int
	ResetAt          time.Time
	// Refused says that the limit made this call fail.
	Refused bool
	// Shared says that the pause is that of [Call.Shared], not of [Call.Budget].
	Shared bool
	// PauseUntil is the time before which nothing may be sent. It may be set on
	// the last call that succeeded. If it is zero on a refusal, the pause is a
	// minute, and doubles with each further refusal.
	PauseUntil time.Time
}

// ReadRetryAfter reads a limit by HTTP's own rules: status 429, and a
// Retry-After header of seconds or a date.
func ReadRetryAfter(resp *http.Response, _ []byte) Limit {
	if resp.StatusCode != http.StatusTooManyRequests {
		return Limit{}
	}
	return Limit{Refused: true, PauseUntil: RetryAfter(resp)}
}

// RetryAfter returns the time in resp's Retry-After header, or zero.
func RetryAfter(resp *http.Response) time.Time {
	text := resp.Header.Get("Retry-After")
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds >= 0 {
		return time.Now().Add(time.Duration(min(seconds, maxPause.Seconds()) * float64(time.Second)))
	}
	if date, err := http.ParseTime(text); err == nil {
		return LocalTime(resp, date)
	}
	return time.Time{}
}

type budget struct {
	last        Limit
	pausedUntil time.Time
	blindPause  time.Duration
}

func (b *budget) snapshot(name string) runner.RateLimit {
	limit := runner.RateLimit{Name: name, Limit: b.last.Limit, Remaining: b.last.Remaining, ResetAt: b.last.ResetAt}
	if time.Now().Before(b.pausedUntil) {
		limit.PausedUntil = b.pausedUntil
	}
	return limit
}

func (t *Transport) pausedUntil(name string) (until time.Time, paused bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if b := t.budgets[name]; b != nil {
		until = b.pausedUntil
	}
	return until, time.Now().Before(until)
}

// record applies limit to the named budget, and returns the end of its pause.
func (t *Transport) record(name string, limit Limit) time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	b := t.budgets[name]
	if b == nil {
		if limit == (Limit{}) {
			return time.Time{}
		}
		b = &budget{}
		t.budgets[name] = b
	}
	if limit.Limit > 0 {
		b.last = limit
	}
	now := time.Now()
	var pause time.Duration
	switch {
	case !limit.PauseUntil.IsZero() && limit.Refused:
		pause = max(limit.PauseUntil.Sub(now), minPause)
	case !limit.PauseUntil.IsZero():
		pause = limit.PauseUntil.Sub(now)
	case now.Before(b.pausedUntil):
		// The call was in flight when the pause began, so it says nothing new.
	case limit.Refused:
		b.blindPause = min(max(2*b.blindPause, blindPause), maxBlindPause)
		pause = b.blindPause
	default:
		b.blindPause = 0
	}
	if until := now.Add(min(pause, maxPause)); until.After(b.pausedUntil) {
		b.pausedUntil = until
	}
	return b.pausedUntil
}

func limitedError(call, budget string, until time.Time) error {
	return &runner.Error{
		Kind:    runner.ErrRateLimited,
		RetryAt: until,
		Err:     fmt.Errorf("%s: the rate limit %q pauses calls until %s", call, budget, until.UTC().Format(time.RFC3339)),
	}
}
