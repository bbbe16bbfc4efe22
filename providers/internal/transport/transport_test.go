package transport_test

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/runnerkit/runnerkit/internal/fakeserver"
	"github.com/runnerkit/runnerkit/providers/internal/transport"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const api = "https://api.example.test"

// service answers each request with the status and headers in its query, and keeps what it got.
type service struct{ tokens, bodies []string }

func (s *service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	s.tokens, s.bodies = append(s.tokens, r.Header.Get("Authorization")), append(s.bodies, string(body))
	status := http.StatusOK
	_, _ = fmt.Sscan(r.URL.Query().Get("status"), &status)
	for name, values := range r.URL.Query() {
		w.Header().Set(name, values[0])
	}
	if r.Header.Get("Authorization") == "Bearer revoked" {
		status = http.StatusUnauthorized
	}
	w.WriteHeader(status)
	_, _ = w.Write(body)
}

func serve(config transport.Config) (*transport.Transport, *service) {
	s := &service{}
	config.Base = fakeserver.Transport(s)
	return transport.New(config), s
}

func send(t *testing.T, via http.RoundTripper, call transport.Call, address string) (*http.Response, error) {
	t.Helper()
	req, err := http.NewRequestWithContext(transport.WithCall(t.Context(), call), http.MethodPost, address, strings.NewReader("hello"))
	require.NoError(t, err)
	return via.RoundTrip(req)
}

func pauseOf(t *testing.T, via http.RoundTripper, call transport.Call, query string) time.Duration {
	t.Helper()
	_, err := send(t, via, call, api+query)
	if err == nil {
		return 0
	}
	require.ErrorIs(t, err, runner.ErrRateLimited)
	failure, _ := errors.AsType[*runner.Error](err)
	return time.Until(failure.RetryAt)
}

func TestRefusalPausesItsBudgetAloneUntilTheStatedTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		via, got := serve(transport.Config{})
		assert.Equal(t, 30*time.Second, pauseOf(t, via, transport.Call{}, "?status=429&Retry-After=30"))
		time.Sleep(29 * time.Second)
		assert.Equal(t, time.Second, pauseOf(t, via, transport.Call{}, ""))
		assert.Len(t, got.bodies, 1, "nothing is sent meanwhile")
		assert.Equal(t, time.Second, time.Until(via.Usage().Limits[0].PausedUntil))
		assert.Zero(t, pauseOf(t, via, transport.Call{Budget: "other"}, ""))

		time.Sleep(time.Second)
		assert.Zero(t, pauseOf(t, via, transport.Call{}, ""))
		assert.Zero(t, via.Usage().Limits[0].PausedUntil)
	})
}

func TestStatedPauseIsKeptWithinBounds(t *testing.T) {
	const serverNow = "&Date=Sat,+01+Jan+2000+05:00:00+GMT"
	for header, want := range map[string]time.Duration{
		"0": time.Second, "1.5": 1500 * time.Millisecond, "1e30": time.Hour, "-1": time.Minute, "NaN": time.Minute, "soon": time.Minute,
		"Sat,+01+Jan+2000+05:02:00+GMT" + serverNow: 2 * time.Minute,
	} {
		synctest.Test(t, func(t *testing.T) {
			via, _ := serve(transport.Config{})
			assert.Equal(t, want, pauseOf(t, via, transport.Call{}, "?status=429&Retry-After="+header), header)
		})
	}
}

func TestUnstatedPauseDoublesUntilACallWorks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		via, _ := serve(transport.Config{})
		for _, minutes := range []int{1, 2, 4, 8, 16, 16} {
			pause := time.Duration(minutes) * time.Minute
			require.Equal(t, pause, pauseOf(t, via, transport.Call{}, "?status=429"))
			time.Sleep(pause)
		}
		require.Zero(t, pauseOf(t, via, transport.Call{}, ""))
		assert.Equal(t, time.Minute, pauseOf(t, via, transport.Call{}, "?status=429"))
	})
}

func TestSharedLimitPausesEveryBudgetThatItSpans(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		via, _ := serve(transport.Config{ReadLimit: func(resp *http.Response, body []byte) transport.Limit {
			limit := transport.ReadRetryAfter(resp, body)
			limit.Shared = limit.Refused
			return limit
		}})
		a, b := transport.Call{Budget: "a", Shared: "all"}, transport.Call{Budget: "b", Shared: "all"}
		for range 2 {
			assert.Equal(t, time.Minute, pauseOf(t, via, a, "?status=429"))
			assert.Equal(t, time.Minute, pauseOf(t, via, b, ""))
			assert.Zero(t, pauseOf(t, via, transport.Call{Budget: "c"}, ""))
			time.Sleep(time.Minute)
			assert.Zero(t, pauseOf(t, via, b, ""))
		}
	})
}

func TestCallThatWaitedForAdmissionHeedsAPauseThatBeganMeanwhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var via *transport.Transport
		held := 0
		via, got := serve(transport.Config{Admit: func(_ *http.Request, call transport.Call) (func(), error) {
			held++
			if call.Operation == "slow" {
				pauseOf(t, via, transport.Call{}, "?status=429")
			}
			return func() { held-- }, nil
		}})
		assert.Equal(t, time.Minute, pauseOf(t, via, transport.Call{Operation: "slow"}, ""))
		assert.Len(t, got.bodies, 1)
		assert.Zero(t, held)
	})
}

func TestUsageCountsCallsAndUnexpectedFailures(t *testing.T) {
	via, _ := serve(transport.Config{Name: "service"})
	for _, status := range []string{"200", "404", "500"} {
		_, err := send(t, via, transport.Call{Operation: "get", Expect: []int{404}}, api+"?status="+status)
		require.NoError(t, err)
	}
	_, err := send(t, via, transport.Call{}, api)
	require.NoError(t, err)
	assert.Equal(t, []runner.CallCount{{Operation: "get", Total: 3, Failed: 1}, {Operation: "other", Total: 1}}, via.Usage().Calls)
	assert.NotEqual(t, via.Usage().Client, transport.New(transport.Config{Name: "service"}).Usage().Client)
}

func TestResponseOverTheLimitIsRefused(t *testing.T) {
	fits, _ := serve(transport.Config{MaxBody: 5})
	_, err := send(t, fits, transport.Call{}, api)
	require.NoError(t, err)
	small, _ := serve(transport.Config{MaxBody: 4})
	_, err = send(t, small, transport.Call{}, api)
	assert.ErrorContains(t, err, "over the limit of 4 bytes")
}

func bearer(tokens ...string) (http.RoundTripper, *service) {
	via, got := serve(transport.Config{})
	address, _ := url.Parse(api)
	return via.Bearer(address, registration.NewCache(registration.FromFunc(func(ctx context.Context) (registration.Credential, error) {
		token := tokens[0]
		tokens = tokens[min(1, len(tokens)-1):]
		return registration.FromValue(token).Load(ctx)
	}))), got
}

func TestTokenGoesOnlyToTheAPIsOrigin(t *testing.T) {
	via, got := bearer("secret")
	for _, address := range []string{api, "https://API.example.test:443/x", "http://api.example.test", api + ":8443", "https://other.example.test"} {
		_, err := send(t, via, transport.Call{}, address)
		require.NoError(t, err)
	}
	assert.Equal(t, []string{"Bearer secret", "Bearer secret", "", "", ""}, got.tokens)
}

func TestRefusedRequestIsRepeatedOnlyWithAnotherToken(t *testing.T) {
	via, got := bearer("revoked", "fresh")
	resp, err := send(t, via, transport.Call{}, api)
	require.NoError(t, err)
	assert.Equal(t, http.StatusOK, resp.StatusCode)
	assert.Equal(t, []string{"hello", "hello"}, got.bodies)

	via, got = bearer("revoked")
	resp, err = send(t, via, transport.Call{}, api)
	require.NoError(t, err)
	assert.Equal(t, http.StatusUnauthorized, resp.StatusCode)
	assert.Len(t, got.bodies, 1)
}

func TestUnusableTokenIsNamedAndNotSent(t *testing.T) {
	for token, want := range map[string]string{"": "is empty", "hunter2\nhunter3": "holds a space, a line break"} {
		via, got := bearer(token)
		_, err := send(t, via, transport.Call{}, api)
		require.ErrorIs(t, err, runner.ErrUnauthorized)
		assert.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter")
		assert.Empty(t, got.bodies)
	}
}

func TestStatusErrorHasAKindAndNoSecret(t *testing.T) {
	via, _ := bearer("hunter2")
	for status, kind := range map[int]error{
		400: runner.ErrInvalid, 403: runner.ErrUnauthorized, 404: runner.ErrNotFound, 408: runner.ErrTemporary,
		409: runner.ErrBusy, 422: runner.ErrInvalid, 502: runner.ErrTemporary,
	} {
		resp, err := send(t, via, transport.Call{}, fmt.Sprintf("%s/runs?status=%d&X-Request-Id=r1&signature=s", api, status))
		require.NoError(t, err)
		failure := transport.StatusError(resp, "bad\ntoken\x1b hunter2")
		assert.ErrorIs(t, failure, kind)
		assert.EqualError(t, failure, fmt.Sprintf("POST %s/runs: %d %s (request r1): bad token [redacted]", api, status, http.StatusText(status)))
		assert.Same(t, failure, transport.Unwrap(&url.Error{Err: failure}))
	}
}

func TestWrongClockExplainsOnlyASignedCredential(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		via, _ := serve(transport.Config{})
		for signed, cause := range map[bool]runner.Cause{true: runner.CauseClockSkew, false: runner.CauseCredentialRejected} {
			resp, err := send(t, via, transport.Call{Signed: signed}, api+"?status=401&Date=Sat,+01+Jan+2000+00:20:00+GMT")
			require.NoError(t, err)
			diagnosis := runner.Diagnose(transport.StatusError(resp, ""))
			assert.Equal(t, cause, diagnosis.Cause)
			assert.Contains(t, diagnosis.Message, "20m0s behind")
		}
	})
}

func TestDroppedConnectionIsTemporaryAndHidesTheQuery(t *testing.T) {
	via := transport.New(transport.Config{Base: fakeserver.Transport(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		panic(http.ErrAbortHandler)
	}))})
	_, err := send(t, via, transport.Call{}, api+"/queue?signature=hunter2")
	require.ErrorIs(t, err, runner.ErrTemporary)
	assert.ErrorContains(t, err, api+"/queue")
	assert.NotContains(t, err.Error(), "hunter2")
}

func loopback(t *testing.T, handler http.Handler) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.Config.SetKeepAlivesEnabled(false)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	t.Cleanup(server.Close)
	return server
}

func TestPrivateCAIsTrustedOnlyWhenGiven(t *testing.T) {
	server := loopback(t, &service{})
	server.StartTLS()
	_, err := send(t, transport.New(transport.Config{}), transport.Call{}, server.URL)
	require.ErrorContains(t, err, `untrusted issuer "O=Acme Co"`)
	assert.Equal(t, runner.CauseTLSTrust, runner.Diagnose(err).Cause)

	ca := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	_, err = send(t, transport.New(transport.Config{Network: runner.Network{CACerts: ca}}), transport.Call{}, server.URL)
	assert.NoError(t, err)
}
