package github

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/runnerkit/runnerkit/internal/timers"
	"github.com/runnerkit/runnerkit/providers/internal/transport"
	"github.com/runnerkit/runnerkit/runner"
)

// The budgets, as status shows them.
const (
	budgetCore         = "core"
	budgetRegistration = "actions_runner_registration"
	budgetApp          = "app"
	// budgetSecondary spans the three above: all of the REST API.
	budgetSecondary = "secondary"
	budgetScaleSets = "scale_sets"
)

const (
	headerLimit     = "X-RateLimit-Limit"
	headerRemaining = "X-RateLimit-Remaining"
	headerReset     = "X-RateLimit-Reset"
)

// GitHub's documented secondary limits.
const (
	maxInFlight     = 100
	pointsPerMinute = 900
	pointsPerWrite  = 5
)

// readLimit reads both kinds of limit, each of which can come as 403 or as 429.
func readLimit(resp *http.Response, body []byte) transport.Limit {
	var limit transport.Limit
	limit.Limit, _ = strconv.Atoi(resp.Header.Get(headerLimit))
	limit.Remaining, _ = strconv.Atoi(resp.Header.Get(headerRemaining))
	if reset, err := strconv.ParseInt(resp.Header.Get(headerReset), 10, 64); err == nil {
		limit.ResetAt = transport.LocalTime(resp, time.Unix(reset, 0))
	}
	spent := resp.Header.Get(headerRemaining) == "0"
	if spent {
		limit.PauseUntil = limit.ResetAt
	}
	if resp.StatusCode != http.StatusForbidden && resp.StatusCode != http.StatusTooManyRequests {
		return limit
	}
	retryAfter := transport.RetryAfter(resp)
	if !retryAfter.IsZero() {
		limit.PauseUntil = retryAfter
	}
	says := func(words string) bool { return bytes.Contains(bytes.ToLower(body), []byte(words)) }
	limit.Refused = spent || !retryAfter.IsZero() || resp.StatusCode == http.StatusTooManyRequests ||
		says("rate limit") || says("rate-limits")
	limit.Shared = limit.Refused && !spent
	return limit
}

// pacer keeps REST calls inside the secondary limits. It delays nothing until one is reached.
type pacer struct {
	inFlight chan struct{}

	mu        sync.Mutex
	endpoints map[string]*window
}

func newPacer() *pacer {
	return &pacer{inFlight: make(chan struct{}, maxInFlight), endpoints: map[string]*window{}}
}

func (p *pacer) admit(req *http.Request, call transport.Call) (done func(), err error) {
	if call.Shared != budgetSecondary {
		return func() {}, nil
	}
	if err := p.endpoint(req.Method, call.Operation).wait(req.Context()); err != nil {
		return nil, err
	}
	select {
	case p.inFlight <- struct{}{}:
		return func() { <-p.inFlight }, nil
	case <-req.Context().Done():
		return nil, req.Context().Err()
	}
}

func (p *pacer) endpoint(method, operation string) *window {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.endpoints[operation] == nil {
		calls := pointsPerMinute
		if method != http.MethodGet {
			calls /= pointsPerWrite
		}
		p.endpoints[operation] = newWindow(fmt.Sprintf("%d calls of %s a minute", calls, operation), calls, time.Minute)
	}
	return p.endpoints[operation]
}

// window admits at most size events in any span of time. A token bucket cannot:
// it would have to split size between its burst and its rate.
type window struct {
	name string
	size int
	span time.Duration

	mu     sync.Mutex
	recent []time.Time
}

func newWindow(name string, size int, span time.Duration) *window {
	// The margin is for calls that reach GitHub closer together than they left.
	return &window{name: name, size: size, span: span + 2*time.Second}
}

// wait returns when the event may happen, or at once if ctx would end before.
func (w *window) wait(ctx context.Context) error {
	for {
		next, admitted := w.take()
		if admitted {
			return nil
		}
		if deadline, ok := ctx.Deadline(); ok && !deadline.After(next) {
			return &runner.Error{
				Kind:    runner.ErrRateLimited,
				RetryAt: next,
				Hint:    "Calls resume unaided. If this recurs with pollers, use a scale set or raise PollInterval.",
				Err:     fmt.Errorf("GitHub allows %s: the next can be at %s", w.name, next.UTC().Format(time.RFC3339)),
			}
		}
		if !timers.Sleep(ctx, time.Until(next)) {
			return ctx.Err()
		}
	}
}

func (w *window) take() (next time.Time, admitted bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.recent) == w.size {
		if next = w.recent[0].Add(w.span); time.Now().Before(next) {
			return next, false
		}
		w.recent = w.recent[1:]
	}
	w.recent = append(w.recent, time.Now())
	return time.Time{}, true
}
