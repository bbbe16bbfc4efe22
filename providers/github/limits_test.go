package github_test

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/github"
	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/runner"
)

var githubLimits = githubtest.RateLimit{PerHour: 5000, RegistrationsPerHour: 10000, PointsPerMinute: 900}

func (w world) retryAt(err error) time.Time {
	w.Helper()
	require.ErrorIs(w, err, runner.ErrRateLimited)
	failure, _ := errors.AsType[*runner.Error](err)
	return failure.RetryAt
}

func pausedUntil(p runner.Provider, budget string) time.Time {
	for _, limit := range p.Describe().Meter.Usage().Limits {
		if limit.Name == budget {
			return limit.PausedUntil
		}
	}
	return time.Time{}
}

func (w world) registerAtOnce(p runner.Provider, n int) time.Duration {
	began := time.Now()
	var all sync.WaitGroup
	for range n {
		all.Go(func() {
			_, err := p.Register(w.Context(), runner.RegisterRequest{Ref: stranger().Ref})
			assert.NoError(w, err)
		})
	}
	all.Wait()
	return time.Since(began)
}

func TestHundredConfigsTakeTheTimeOfOne(t *testing.T) {
	withEachAPI(t, githubtest.Config{Latency: time.Second, RateLimit: githubLimits}, func(w world, a api, p runner.Provider) {
		took := w.registerAtOnce(p, 100)
		setup := w.allCalls() - 100
		assert.Equal(w, 100, w.calls(a.create))
		assert.LessOrEqual(w, setup, 4, "two tokens, and the scale set found and made, once for all")
		assert.Equal(w, time.Duration(setup+1)*time.Second, took)
	})
}

func TestBurstStaysInsideTheSecondaryLimits(t *testing.T) {
	inWorld(t, githubtest.Config{Latency: time.Second, RateLimit: githubLimits}, func(w world) {
		var mu sync.Mutex
		var inFlight, peak int
		count := func(change int) {
			mu.Lock()
			defer mu.Unlock()
			inFlight += change
			peak = max(peak, inFlight)
		}
		p := w.poller(w.client(github.Config{Transport: roundTripper(func(req *http.Request) (*http.Response, error) {
			count(1)
			defer count(-1)
			return w.server.Transport().RoundTrip(req)
		})}), "linux")
		assert.Less(w, w.registerAtOnce(p, 360), 70*time.Second)
		assert.Equal(w, 100, peak)
		assert.Zero(w, w.server.Record().RateLimited)

		ctx, cancel := context.WithTimeout(w.Context(), 10*time.Second)
		defer cancel()
		_, err := p.Register(ctx, runner.RegisterRequest{Ref: stranger().Ref})
		assert.True(w, w.retryAt(err).After(time.Now()), "a call that cannot be in time is refused at once")
		assert.NoError(w, ctx.Err())
	})
}

func TestScaleSetsStayInsideTheLimitOnNewRunners(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		p := w.scaleSet()
		assert.Zero(w, w.registerAtOnce(p, 1500))
		assert.GreaterOrEqual(w, w.registerAtOnce(p, 1), 5*time.Minute)
	})
}

func TestPrimaryLimitPausesItsOwnBudgetUntilTheReset(t *testing.T) {
	for _, status := range []int{http.StatusForbidden, http.StatusTooManyRequests} {
		inWorld(t, githubtest.Config{RateLimit: githubtest.RateLimit{PerHour: 1, Status: status}}, func(w world) {
			w.list(w.poller(w.client(github.Config{}), "linux"))
			client := w.client(github.Config{})
			p, other := w.poller(client, "linux"), w.poller(client, "gpu")
			_, err := p.List(w.Context(), owner)
			reset := w.retryAt(err)
			assert.WithinDuration(w, time.Now().Add(time.Hour), reset, time.Minute)
			assert.Equal(w, reset, pausedUntil(other, "core"))

			w.register(p)
			sent := w.allCalls()
			w.pass(time.Until(reset) - time.Second)
			_, err = other.Demand(w.Context(), owner)
			assert.Equal(w, reset, w.retryAt(err))
			assert.Equal(w, sent, w.allCalls())

			w.pass(time.Second)
			assert.Len(w, w.list(p), 1)
		})
	}
}

func TestSpentRegistrationBudgetStopsNoListing(t *testing.T) {
	inWorld(t, githubtest.Config{RateLimit: githubtest.RateLimit{PerHour: 100, RegistrationsPerHour: 1}}, func(w world) {
		p := w.poller(w.client(github.Config{}), "linux")
		r := w.register(p)
		_, err := p.Register(w.Context(), runner.RegisterRequest{Ref: stranger().Ref})
		require.ErrorIs(w, err, runner.ErrRateLimited)
		assert.Zero(w, w.server.Record().RateLimited, "the last call that worked said that none was left")
		assert.Len(w, w.list(p), 1)
		assert.Equal(w, runner.RetireRemoved, w.retire(p, r))
	})
}

func TestSecondaryLimitPausesTheWholeRESTAPI(t *testing.T) {
	const body = `{"message":"You have exceeded a secondary rate limit","documentation_url":"https://docs.github.com/rest#secondary-rate-limits"}`
	farReset := http.Header{"X-Ratelimit-Remaining": {"4000"}, "X-Ratelimit-Reset": {"4102444800"}}
	for name, test := range map[string]struct {
		fault  githubtest.Fault
		pauses []time.Duration
	}{
		"403WithRetryAfter": {githubtest.Fault{Status: 403, Body: body, Header: http.Header{"Retry-After": {"17"}}}, []time.Duration{17 * time.Second}},
		"429WithRetryAfter": {githubtest.Fault{Status: 429, Header: http.Header{"Retry-After": {"17"}}}, []time.Duration{17 * time.Second}},
		"403WithNoTime":     {githubtest.Fault{Status: 403, Body: body, Header: farReset}, []time.Duration{time.Minute, 2 * time.Minute, 4 * time.Minute}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, githubtest.Config{}, func(w world) {
				p := w.poller(w.client(github.Config{}), "linux")
				test.fault.Times = len(test.pauses)
				w.server.Inject(test.fault)
				for i, pause := range test.pauses {
					_, err := p.List(w.Context(), owner)
					assert.Equal(w, pause, time.Until(w.retryAt(err)))
					assert.Equal(w, pause, time.Until(pausedUntil(p, "secondary")))
					_, err = p.Register(w.Context(), runner.RegisterRequest{Ref: stranger().Ref})
					assert.ErrorIs(w, err, runner.ErrRateLimited)
					assert.Equal(w, i+1, w.allCalls())
					w.pass(pause)
				}
				w.register(p)
			})
		})
	}
}

func TestListenerWaitsOutALimit(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		w.server.Inject(githubtest.Fault{Operation: githubtest.OpGetMessage, Status: 429, Header: http.Header{"Retry-After": {"90"}}, Times: 1})
		v := w.watch(w.scaleSet(), 5)
		sent := w.allCalls()
		w.pass(89 * time.Second)
		assert.ErrorIs(w, v.news().Problem, runner.ErrRateLimited)
		assert.Equal(w, sent, w.allCalls())
		w.pass(10 * time.Second)
		assert.NoError(w, v.news().Problem)
	})
}

func TestMeterCountsWhatTheServerSaw(t *testing.T) {
	withEachAPI(t, githubtest.Config{}, func(w world, _ api, p runner.Provider) {
		r := w.connect(p)
		w.queue(1, "linux")
		w.demand(p, owner)
		w.retire(p, r)
		var total, failed int64
		for _, calls := range p.Describe().Meter.Usage().Calls {
			assert.NotEqual(w, "other", calls.Operation)
			total, failed = total+calls.Total, failed+calls.Failed
		}
		assert.EqualValues(w, w.allCalls(), total)
		assert.Zero(w, failed, "busy is an answer, not a failure")
	})
}
