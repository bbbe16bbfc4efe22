package terraform_test

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool/agentsuite"
	"github.com/runnerkit/runnerkit/providers/terraform"
	"github.com/runnerkit/runnerkit/providers/terraform/terraformtest"
	"github.com/runnerkit/runnerkit/runner"
)

func TestConstructorsSendNothingAndAHungPingEnds(t *testing.T) {
	inWorld(t, terraformtest.Config{}, func(w *world) {
		w.server.Inject(terraformtest.Fault{Operation: "ping", Effect: terraformtest.Hang, Times: 1})
		provider := w.provider(terraform.AgentPoolConfig{})
		assert.Empty(w, w.server.Record().Calls)

		_, err := provider.Demand(w.Context(), owner)
		assert.Equal(w, runner.CauseTimedOut, runner.Diagnose(err).Cause)
		w.Demand(provider)
	})
}

func TestAProxysPageAtThePingDoesNotMakeTheCloudLookLikeEnterprise(t *testing.T) {
	for _, status := range []int{http.StatusBadGateway, http.StatusOK} {
		inWorld(t, terraformtest.Config{}, func(w *world) {
			w.server.Inject(terraformtest.Fault{Operation: "ping", Status: status, Body: "<html>proxy</html>", Times: 1})
			w.Queue(1, agentsuite.Run{PlanOnly: true})
			provider := w.provider(terraform.AgentPoolConfig{})
			_, _ = provider.Demand(w.Context(), owner)
			assert.Equal(w, 1, w.Demand(provider).Waiting)
			assert.Zero(w, w.Calls("list_workspaces"))
		})
	}
}

func TestTheEnvironmentIsNeverAFallback(t *testing.T) {
	t.Setenv("TFE_ADDRESS", "https://other.test")
	t.Setenv("TFE_TOKEN", "from-the-environment")
	inWorld(t, terraformtest.Config{}, func(w *world) {
		// The transport is in memory, so the default address is named and never reached.
		w.Config.URL = ""
		w.Rewrite(func(req *http.Request, _ http.Header, body string) string {
			assert.Equal(w, "app.terraform.io", req.URL.Host)
			assert.Equal(w, "Bearer "+terraformtest.DefaultToken, req.Header.Get("Authorization"))
			return body
		})
		w.Demand(w.provider(terraform.AgentPoolConfig{}))
	})
}

func TestAPathInTheURLIsKept(t *testing.T) {
	for _, url := range []string{address + "/tfe", address + "/tfe/api/v2/"} {
		inWorld(t, terraformtest.Config{}, func(w *world) {
			w.Config.URL = url
			w.Config.Transport = agentsuite.RoundTripper(func(req *http.Request) (*http.Response, error) {
				path, ok := strings.CutPrefix(req.URL.Path, "/tfe/api/v2/")
				assert.True(w, ok, req.URL.Path)
				req = req.Clone(req.Context())
				req.URL.Path = "/api/v2/" + path
				return w.server.Transport().RoundTrip(req)
			})
			w.Demand(w.provider(terraform.AgentPoolConfig{}))
		})
	}
}

func TestATinyRateLimitSlowsCallsAndFailsNone(t *testing.T) {
	inWorld(t, terraformtest.Config{RequestsPerSecond: 2}, func(w *world) {
		provider := w.provider(terraform.AgentPoolConfig{})
		for range 10 {
			w.Register(provider)
		}
		assert.Zero(w, w.server.Record().RateLimited)
	})
}

func TestA429IsNotRetriedAndPausesForASaneTimeWhateverItsHeaders(t *testing.T) {
	for reset, pause := range map[string]time.Duration{
		"0.5": time.Second, "7.25": 7250 * time.Millisecond, "86400": time.Minute,
		"soon": 2 * time.Second, "NaN": 2 * time.Second, "1e999": 2 * time.Second, "-3": 2 * time.Second, "": 2 * time.Second,
	} {
		inWorld(t, terraformtest.Config{}, func(w *world) {
			header := http.Header{"X-RateLimit-Reset": {reset}, "X-RateLimit-Limit": {"1e999"}}
			w.server.Inject(terraformtest.Fault{Operation: "ping", Status: http.StatusNoContent, Header: header})
			w.server.Inject(terraformtest.Fault{Operation: "list_tokens", Status: http.StatusTooManyRequests, Header: header, Times: 1})
			provider := w.provider(terraform.AgentPoolConfig{})
			for range 2 {
				_, err := provider.List(w.Context(), owner)
				require.ErrorIs(w, err, runner.ErrRateLimited, reset)
				limited, _ := errors.AsType[*runner.Error](err)
				assert.WithinDuration(w, time.Now().Add(pause), limited.RetryAt, 10*time.Millisecond, reset)
				assert.Equal(w, limited.RetryAt, provider.Describe().Meter.Usage().Limits[0].PausedUntil)
			}
			assert.Equal(w, 1, w.Calls("list_tokens"), "nothing is sent during the pause")
			time.Sleep(pause + time.Millisecond)
			_, err := provider.List(w.Context(), owner)
			assert.NoError(w, err)
		})
	}
}

func TestRetryAfterIsHonouredAndPausesOnlyTheRunList(t *testing.T) {
	inWorld(t, terraformtest.Config{}, func(w *world) {
		w.server.Inject(terraformtest.Fault{Operation: "list_runs", Status: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"90"}}})
		provider := w.provider(terraform.AgentPoolConfig{})
		var reported atomic.Bool
		w.Watch(provider, func(news runner.ProviderNews) {
			reported.Store(true)
			assert.ErrorIs(w, news.Problem, runner.ErrRateLimited)
		})
		time.Sleep(89 * time.Second)
		assert.True(w, reported.Load())
		assert.Equal(w, 1, w.Calls("list_runs"))
		w.Register(provider)
	})
}

func TestAnAgentThatTheServiceTakesForAliveIsBusyNotAnError(t *testing.T) {
	inWorld(t, terraformtest.Config{}, func(w *world) {
		provider := w.provider(terraform.AgentPoolConfig{})
		r, _ := w.Register(provider)
		w.StartAgent(r.Name)
		w.Replace(`"idle"`, `"unknown"`)
		r.Ended = true
		answer, err := w.provider(terraform.AgentPoolConfig{}).Retire(w.Context(), r)
		require.NoError(w, err)
		assert.Equal(w, runner.RetireBusy, answer)
	})
}
