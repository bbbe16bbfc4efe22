package terraform_test

import (
	"errors"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/terraform"
	"github.com/runnerkit/runnerkit/providers/terraform/terraformtest"
	"github.com/runnerkit/runnerkit/runner"
)

// Each test here holds this package against one trap in go-tfe.

func TestConstructorsSendNothingAndAHungPingEnds(t *testing.T) {
	inWorld(t, terraformtest.Config{}, func(w *world) {
		w.server.Inject(terraformtest.Fault{Operation: "ping", Effect: terraformtest.Hang, Times: 1})
		provider := w.provider(terraform.AgentPoolConfig{})
		assert.Empty(w, w.server.Record().Calls)

		_, err := provider.Demand(w.Context(), owner)
		assert.Equal(w, runner.CauseTimedOut, runner.Diagnose(err).Cause)
		w.demand(provider)
	})
}

func TestAProxysPageAtThePingDoesNotMakeTheCloudLookLikeEnterprise(t *testing.T) {
	for _, status := range []int{http.StatusBadGateway, http.StatusOK} {
		inWorld(t, terraformtest.Config{}, func(w *world) {
			w.server.Inject(terraformtest.Fault{Operation: "ping", Status: status, Body: "<html>proxy</html>", Times: 1})
			w.queue(1, terraformtest.Run{PlanOnly: true})
			provider := w.provider(terraform.AgentPoolConfig{})
			_, _ = provider.Demand(w.Context(), owner)
			assert.Equal(w, 1, w.demand(provider).Waiting)
			assert.Zero(w, w.calls("list_workspaces"))
		})
	}
}

func TestTheEnvironmentIsNeverAFallback(t *testing.T) {
	t.Setenv("TFE_ADDRESS", "https://other.test")
	t.Setenv("TFE_TOKEN", "from-the-environment")
	inWorld(t, terraformtest.Config{}, func(w *world) {
		// The transport is in memory, so the default address is named and never reached.
		w.config.URL = ""
		w.rewrite(func(req *http.Request, _ http.Header, body string) string {
			assert.Equal(w, "app.terraform.io", req.URL.Host)
			assert.Equal(w, "Bearer "+terraformtest.DefaultToken, req.Header.Get("Authorization"))
			return body
		})
		w.demand(w.provider(terraform.AgentPoolConfig{}))
	})
}

func TestAPathInTheURLIsKept(t *testing.T) {
	for _, url := range []string{address + "/tfe", address + "/tfe/api/v2/"} {
		inWorld(t, terraformtest.Config{}, func(w *world) {
			w.config.URL = url
			w.config.Transport = roundTripper(func(req *http.Request) (*http.Response, error) {
				path, ok := strings.CutPrefix(req.URL.Path, "/tfe/api/v2/")
				assert.True(w, ok, req.URL.Path)
				req = req.Clone(req.Context())
				req.URL.Path = "/api/v2/" + path
				return w.server.Transport().RoundTrip(req)
			})
			w.demand(w.provider(terraform.AgentPoolConfig{}))
		})
	}
}

func TestATinyRateLimitSlowsCallsAndFailsNone(t *testing.T) {
	inWorld(t, terraformtest.Config{RequestsPerSecond: 2}, func(w *world) {
		provider := w.provider(terraform.AgentPoolConfig{})
		for range 10 {
			w.register(provider)
		}
		assert.Zero(w, w.server.Record().RateLimited)
	})
}

func TestA429IsNotRetriedAndNoHeaderEndsTheProcess(t *testing.T) {
	for reset, pause := range map[string]time.Duration{
		"0.5": time.Second, "7.25": 7250 * time.Millisecond, "86400": time.Minute,
		"soon": 2 * time.Second, "NaN": 2 * time.Second, "1e999": 2 * time.Second, "-3": 2 * time.Second, "": 2 * time.Second,
	} {
		inWorld(t, terraformtest.Config{}, func(w *world) {
			// go-tfe also exits for a limit that is out of a float's range.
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
			assert.Equal(w, 1, w.calls("list_tokens"), "nothing is sent during the pause")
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
		w.watch(provider, func(news runner.ProviderNews) { assert.ErrorIs(w, news.Problem, runner.ErrRateLimited) })
		time.Sleep(89 * time.Second)
		assert.Equal(w, 1, w.calls("list_runs"))
		w.register(provider)
	})
}

func TestATokenWhoseReplyWasLostIsNotMadeTwiceAndIsRetired(t *testing.T) {
	for _, effect := range []terraformtest.Effect{terraformtest.ErrorAfter, terraformtest.DropAfter} {
		inWorld(t, terraformtest.Config{}, func(w *world) {
			w.server.Inject(terraformtest.Fault{Operation: "create_token", Effect: effect})
			provider, ref := w.provider(terraform.AgentPoolConfig{}), runner.Ref{Owner: owner, Name: owner.NewName()}
			_, err := provider.Register(w.Context(), runner.RegisterRequest{Ref: ref})
			require.ErrorIs(w, err, runner.ErrTemporary)
			assert.Len(w, w.server.AgentTokens(infra), 1)

			answer, err := provider.Retire(w.Context(), runner.Runner{Ref: ref, Ended: true})
			require.NoError(w, err)
			assert.Equal(w, runner.RetireRemoved, answer)
			assert.Empty(w, w.server.AgentTokens(infra))
		})
	}
}

func TestErrorsKeepTheirStatusAndKind(t *testing.T) {
	for status, kind := range map[int]error{
		http.StatusFound: runner.ErrInvalid, http.StatusUnauthorized: runner.ErrUnauthorized, http.StatusNotFound: runner.ErrUnauthorized,
		http.StatusPreconditionFailed: runner.ErrBusy, http.StatusUnprocessableEntity: runner.ErrInvalid, http.StatusBadGateway: runner.ErrTemporary,
	} {
		inWorld(t, terraformtest.Config{}, func(w *world) {
			w.server.Inject(terraformtest.Fault{
				Operation: "list_agents", Status: status, Header: http.Header{"Location": {"/api/v2/ping"}},
				Body: `{"errors":[{"status":7,"title":"no","detail":"its own words"}]}`,
			})
			_, err := w.provider(terraform.AgentPoolConfig{}).List(w.Context(), owner)
			assert.ErrorIs(w, err, kind, status)
			assert.ErrorContains(w, err, http.StatusText(status)+": no its own words")
		})
	}
}

func TestAnAnswerThatIsNoListIsNotAnEmptyList(t *testing.T) {
	for _, body := range []string{
		"", "{}", `{"data":null}`, "<html>", `{"data":[null]}`, `{"data":[{"id":"x","type":"teams"}]}`,
		`{"data":[],"meta":{"pagination":{"next-page":1}}}`, `{"data":[],"included":[null]}`,
	} {
		inWorld(t, terraformtest.Config{}, func(w *world) {
			w.server.Inject(terraformtest.Fault{Operation: "list_agents", Status: http.StatusOK, Body: body})
			_, err := w.provider(terraform.AgentPoolConfig{}).List(w.Context(), owner)
			assert.ErrorIs(w, err, runner.ErrTemporary, body)
		})
	}
}

func TestTokensAreListedPastTheFirstPageWhateverTheirTimestamps(t *testing.T) {
	inWorld(t, terraformtest.Config{}, func(w *world) {
		for range 250 {
			w.server.AddAgentToken(infra, "runnerkit/1 agent "+owner.NewName())
		}
		utc := regexp.MustCompile(`\.\d{3}Z`)
		w.rewrite(func(_ *http.Request, _ http.Header, body string) string { return utc.ReplaceAllString(body, "+00:00") })
		found, err := w.provider(terraform.AgentPoolConfig{}).List(w.Context(), owner)
		require.NoError(w, err)
		require.Len(w, found, 250)
		assert.Equal(w, runner.PresencePending, found[249].Presence)
		assert.Contains(w, found[249].Detail, "never used")
	})
}
