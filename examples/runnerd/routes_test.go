package main

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/providers/scalr"
	"github.com/runnerkit/runnerkit/runner"
)

func TestWhoMayReadAndChange(t *testing.T) {
	bearer := []string{"Authorization", "Bearer " + apiToken}
	basic := []string{"Authorization", "Basic " + base64.StdEncoding.EncodeToString([]byte("anyone:"+apiToken))}
	for name, c := range map[string]struct {
		auth, host   string
		offLoopback  bool
		headers      []string
		read, change int
	}{
		"on loopback":          {host: "localhost:8080", read: 200, change: 200},
		"on loopback, by IPv6": {host: "[::1]", read: 200, change: 200},
		"by another name":      {host: "site.example", read: 403, change: 403},
		"from another site":    {host: "localhost", headers: []string{"Sec-Fetch-Site", "cross-site"}, read: 200, change: 403},
		"from another port":    {host: "localhost", headers: []string{"Origin", "http://localhost:3000"}, read: 200, change: 403},
		"with no token":        {auth: withToken, host: "localhost", read: 401, change: 401},
		"with a wrong token":   {auth: withToken, host: "localhost", headers: []string{"Authorization", "Bearer other"}, read: 401, change: 401},
		"with the token":       {auth: withToken, host: "site.example", offLoopback: true, headers: bearer, read: 200, change: 200},
		"with the password":    {auth: withToken, host: "site.example", headers: basic, read: 200, change: 200},
		"with the password, from another site": {
			auth: withToken, host: "site.example", headers: append([]string{"Origin", "https://other.example"}, basic...), read: 200, change: 403,
		},
		"in public":               {auth: "\nauth: {publicStatus: true}", host: "localhost", offLoopback: true, read: 200, change: 403},
		"in public, with a token": {auth: "\nauth: {publicStatus: true, tokenFile: api-token}", host: "localhost", read: 200, change: 401},
	} {
		t.Run(name, func(t *testing.T) {
			d := newSite(t, linuxPool+c.auth).start()
			if c.offLoopback {
				d.fleet.Setup().File.Listen = "0.0.0.0:8080" // The guard goes by this, and the socket stays on loopback.
			}
			code := func(method, path string) int {
				return request(d.server.Main, method, "http://"+c.host+path, "", c.headers...).Code
			}
			assert.Equal(t, c.read, code("GET", "/"))
			assert.Equal(t, c.read, code("GET", "/api/status"))
			assert.Equal(t, c.change, code("POST", "/api/pools/linux/pause"))
			assert.Equal(t, c.change == 200, d.manager.Status().Pool("linux").Mode == runner.ModePaused)
			assert.Equal(t, http.StatusMethodNotAllowed, code("GET", "/api/pools/linux/drain"))
			for _, path := range []string{"/healthz", "/readyz", "/metrics"} {
				assert.Equal(t, http.StatusOK, code("GET", path), path)
			}
			if c.change == 200 {
				return
			}
			for _, path := range []string{"/api/reload", "/api/pools/linux/drain", "/api/pools/linux/resume", "/api/pools/linux/commands", "/api/pools/linux/leases"} {
				assert.Equal(t, c.change, code("POST", path), path)
			}
			assert.Equal(t, c.change, code("DELETE", "/api/leases/a"))
		})
	}
}

func TestAWebhookOnItsOwnListenerStartsARunner(t *testing.T) {
	polling := strings.Replace(linuxPool, "github-token", "github-token, labels: [linux], poll: {}, webhook: {secretFile: api-token}", 1)
	s := newSite(t, polling+"\nwebhookListen: 127.0.0.1:0\nlookInterval: 1h")
	d := s.start()
	main, hooks := d.server.Main, d.server.Webhooks
	assert.Equal(t, http.StatusNotFound, request(main, "POST", "/webhooks/linux", "{}").Code)
	assert.Equal(t, http.StatusNotFound, request(hooks, "GET", "http://localhost/api/status", "").Code)
	assert.Equal(t, http.StatusUnauthorized, request(hooks, "POST", "/webhooks/linux", "{}").Code)

	eventually(t, func(t *assert.CollectT) { assert.Equal(t, "no job waits", d.manager.Status().Pool("linux").Reason) })
	s.github.AddWebhook(githubtest.Webhook{Secret: apiToken, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.URL.Path = "/webhooks/linux"
		hooks.ServeHTTP(w, r)
	})})
	s.github.Queue(githubtest.Job{Labels: []string{"linux"}})
	awaitGitHub(t, s.github, func(r githubtest.Record) bool { return r.Done == 1 })
	assert.Equal(t, 2, s.github.Deliveries()[1].Status/100)
}

func TestAReloadAddsAWebhookToTheMainListener(t *testing.T) {
	s := newSite(t, scalrPool+withToken)
	main := s.start().server.Main
	deliver := func() int {
		return request(main, "POST", "/webhooks/scalr", "no task", scalr.WebhookHeader, apiToken).Code
	}
	assert.Equal(t, http.StatusNotFound, deliver())
	s.configure(strings.Replace(scalrPool, "sharedToken", "webhook: {secretFile: api-token}, sharedToken", 1) + withToken)
	s.ask(0, "reload")
	assert.Equal(t, http.StatusBadRequest, deliver(), "the secret was accepted, and the body read")
}

func TestAFailedJobReachesMetricsAndTheCollector(t *testing.T) {
	// No other test reads these, and t.Setenv would forbid a parallel one.
	require.NoError(t, errors.Join(os.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Bearer%20otlp"), os.Setenv("OTEL_BSP_SCHEDULE_DELAY", "100")))
	s, spans := newSite(t, ""), &output{}
	var busy sync.Once
	collector := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "/v1/traces Bearer otlp", r.URL.Path+" "+r.Header.Get("Authorization"))
		var refused bool
		busy.Do(func() { refused = true })
		if refused {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		var export collectorpb.ExportTraceServiceRequest
		body, err := io.ReadAll(r.Body)
		assert.NoError(t, errors.Join(err, proto.Unmarshal(body, &export)))
		for _, scope := range export.GetResourceSpans()[0].GetScopeSpans() {
			for _, span := range scope.GetSpans() {
				fmt.Fprintln(spans, span.GetStatus().GetCode(), span.GetAttributes())
			}
		}
	}))
	t.Cleanup(collector.Close)
	s.configure(linuxPool + "\ntracing: {endpoint: '" + collector.URL + "'}")
	d := s.start()
	s.github.Queue(githubtest.Job{Labels: []string{"linux"}, Fail: true})
	spans.await(t, `STATUS_CODE_ERROR .*"error.type"\s+value:\{string_value:"job_failed"`)
	require.Regexp(t, `runnerkit_\w+\{cause="job_failed".*\} 1`, request(d.server.Main, "GET", "/metrics", "").Body.String())
}

func TestTheAlertsNameMetricsThatTheDaemonServes(t *testing.T) {
	served := request(newSite(t, " []").start().server.Main, "GET", "/metrics", "").Body.String()
	names := regexp.MustCompile(`runnerd_\w+`).FindAllString(readText(t, "../../runner/metrics/alerts.yaml"), -1)
	require.NotEmpty(t, names)
	for _, name := range names {
		assert.Contains(t, served, "\n"+name+" ")
	}
}
