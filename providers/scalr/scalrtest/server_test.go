package scalrtest_test

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"go.uber.org/goleak"

	"github.com/runnerkit/runnerkit/internal/fakeserver"
	"github.com/runnerkit/runnerkit/providers/scalr/scalrtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const infra = "infra"

// inServer runs test in virtual time, with the ID of the agent pool infra.
func inServer(t *testing.T, config scalrtest.Config, test func(t *testing.T, s *scalrtest.Server, pool string)) {
	synctest.Test(t, func(t *testing.T) {
		s := scalrtest.NewServer(config)
		test(t, s, s.AddAgentPool(infra))
	})
}

// call makes a request, given like "GET agents", with a token that defaults to the server's.
func call(s *scalrtest.Server, token, request, body string) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(request, " ")
	req, answer := httptest.NewRequest(method, "/api/iacp/v3/"+path, strings.NewReader(body)), httptest.NewRecorder()
	req.Header.Set("Authorization", "Bearer "+cmp.Or(token, scalrtest.DefaultToken))
	req.Header.Set("Content-Type", "application/vnd.api+json")
	s.ServeHTTP(answer, req)
	return answer
}

type agent struct {
	token   scalrtest.AgentToken
	signals chan struct{}
	kill    func()
	exit    chan int
}

// startAgent takes settings like "NAME=a", each of which follows SCALR_AGENT_.
func startAgent(t *testing.T, s *scalrtest.Server, settings ...string) agent {
	ctx, kill := context.WithCancel(t.Context())
	a := agent{token: s.AddAgentToken(infra, ""), signals: make(chan struct{}, 2), kill: kill, exit: make(chan int, 1)}
	env := map[string]string{"SCALR_URL": "https://acme.scalr.test", "SCALR_AGENT_TOKEN": a.token.Secret}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		env["SCALR_AGENT_"+name] = value
	}
	go func() {
		a.exit <- scalrtest.StandIn{
			Getenv: func(name string) string { return env[name] }, Signals: a.signals, Transport: s.Transport(),
		}.Run(ctx)
	}()
	synctest.Wait()
	return a
}

func TestTheAPIIsStrict(t *testing.T) {
	inServer(t, scalrtest.Config{}, func(t *testing.T, s *scalrtest.Server, pool string) {
		s.SetAPIToken("reader", scalrtest.ReadAgentPools)
		s.SetAPIToken("blind", scalrtest.ReadRuns)
		token, tokens := s.AddAgentToken(infra, ""), "agent-pools/"+pool+"/access-tokens"
		const newPool, newToken = `{"data":{"type":"agent-pools","attributes":{"name":"infra"}}}`, `{"data":{"type":"access-tokens"}}`
		for _, test := range []struct {
			token, request, body string
			want                 int
		}{
			{"wrong", "GET agents", "", 401},
			{token.Secret, "GET agents", "", 401},
			{"blind", "GET " + tokens, "", 404},
			{"reader", "POST " + tokens, newToken, 404},
			{"reader", "DELETE access-tokens/" + token.ID, "", 404},
			{"reader", "POST agent-pools", newPool, 403},
			{"", "POST agent-pools", newPool, 422},
			{"", "POST " + tokens, newPool, 422},
			{"", "POST " + tokens, `{"data":{"type":"access-tokens","attributes":{"token":""}}}`, 422},
			{"", "GET agents?filter[status]=idle", "", 400},
			{"", "GET agents?sort=created-at", "", 400},
			{"", "GET runs-queue?filter[agent-pool]=" + pool, "", 400},
			{"", "GET runs-queue?include=agent-pool", "", 400},
			{"", "GET runs-queue?filter[status]=planning,applying", "", 422},
			{"", "GET runs-queue?filter[status]=in:planning,applying", "", 200},
			{"", "DELETE " + tokens + "/" + token.ID, "", 404},
			{"", "POST " + tokens, newToken, 201},
		} {
			assert.Equal(t, test.want, call(s, test.token, test.request, test.body).Code, "%+v", test)
		}
		assert.NotContains(t, call(s, "", "GET "+tokens, "").Body.String(), token.Secret)
		assert.Contains(t, call(s, "blind", "GET agent-pools", "").Body.String(), `"data":[]`)
	})
}

func TestTheRateLimitSaysWhenItEnds(t *testing.T) {
	inServer(t, scalrtest.Config{RequestsPerMinute: 1}, func(t *testing.T, s *scalrtest.Server, _ string) {
		call(s, "", "GET agents", "")
		time.Sleep(20 * time.Second)
		answer := call(s, "", "GET agents", "")
		assert.Equal(t, http.StatusTooManyRequests, answer.Code)
		assert.Equal(t, "40", answer.Header().Get("Retry-After"))
		time.Sleep(40 * time.Second)
		assert.Equal(t, http.StatusOK, call(s, "", "GET agents", "").Code)
		assert.Equal(t, 1, s.Record().RateLimited)
	})
}

func TestOnlyOneSignalToADrainingAgentSparesItsTask(t *testing.T) {
	const drain = "WORKER_ON_STOP_ACTION=drain"
	for name, test := range map[string]struct {
		settings    []string
		signals     int
		deleteToken bool
		want        string
	}{
		"Drain":         {settings: []string{drain}, signals: 1, want: "planned_and_finished"},
		"DefaultAction": {signals: 1, want: "errored"},
		"SecondSignal":  {settings: []string{drain}, signals: 2, want: "errored"},
		"DrainTimeout":  {settings: []string{drain, "WORKER_DRAIN_TIMEOUT=59"}, signals: 1, want: "errored"},
		"DeletedToken":  {settings: []string{drain}, deleteToken: true, want: "errored"},
	} {
		t.Run(name, func(t *testing.T) {
			inServer(t, scalrtest.Config{}, func(t *testing.T, s *scalrtest.Server, _ string) {
				run := s.Queue(scalrtest.Run{AgentPool: infra, PlanOnly: true, Duration: time.Minute})
				a := startAgent(t, s, test.settings...)
				for range test.signals {
					a.signals <- struct{}{}
				}
				if test.deleteToken {
					s.DeleteAgentToken(a.token.ID)
				}
				code := <-a.exit
				time.Sleep(6 * time.Minute)
				assert.Equal(t, test.want, s.RunState(run).Status)
				assert.Equal(t, code, s.Record().RunsLost)
			})
		})
	}
}

func TestARecordHoldsItsNameUntilItIsDeletedOrExpires(t *testing.T) {
	inServer(t, scalrtest.Config{}, func(t *testing.T, s *scalrtest.Server, _ string) {
		first, second := startAgent(t, s, "NAME=a"), startAgent(t, s, "NAME=b")
		remove := "DELETE agents/" + s.Agents(infra)[0].ID
		first.kill()
		second.kill()
		assert.Equal(t, http.StatusConflict, call(s, "", remove, "").Code)
		time.Sleep(30 * time.Second)
		assert.Equal(t, "offline", s.Agents(infra)[0].Status)
		assert.Equal(t, 1, <-startAgent(t, s, "NAME=a").exit)
		assert.Equal(t, http.StatusNoContent, call(s, "", remove, "").Code)
		time.Sleep(4 * time.Hour)
		assert.Contains(t, call(s, "", "GET agents", "").Body.String(), `"data":[]`)
	})
}

func TestADedicatedAgentTakesOnlyItsTaskAndOnlyOneThatDisconnectsLeavesNoRecord(t *testing.T) {
	inServer(t, scalrtest.Config{}, func(t *testing.T, s *scalrtest.Server, _ string) {
		older, run := s.Queue(scalrtest.Run{AgentPool: infra}), s.Queue(scalrtest.Run{AgentPool: infra, PlanOnly: true})
		task := "DEDICATED_TASK_ID=" + s.RunState(run).Jobs[0].Task
		assert.Zero(t, <-startAgent(t, s, task, "NAME=a", "DISCONNECT_ON_STOP=1").exit)
		assert.Empty(t, s.Agents(infra))
		assert.Zero(t, <-startAgent(t, s, task, "NAME=late").exit)
		assert.Len(t, s.Agents(infra), 1)
		assert.Equal(t, "a", s.RunState(run).Jobs[0].Agent)
		assert.Equal(t, "plan_queued", s.RunState(older).Status)
	})
}

func TestATaskIsDeliveredInUpToThreeAttempts(t *testing.T) {
	for status, attempts := range map[int]int{http.StatusAccepted: 1, http.StatusBadGateway: 3, 0: 3} {
		inServer(t, scalrtest.Config{}, func(t *testing.T, s *scalrtest.Server, _ string) {
			var mu sync.Mutex
			var got []string
			stop := s.Serverless(infra, scalrtest.Webhook{
				URL: "https://manager.test", Header: http.Header{"X-Key": {"key"}},
				Transport: fakeserver.Transport(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					body, _ := io.ReadAll(r.Body)
					mu.Lock()
					got = append(got, r.Header.Get("X-Key")+" "+r.Header.Get("Idempotency-Key")+" "+string(body))
					mu.Unlock()
					if status == 0 {
						<-r.Context().Done()
					}
					w.WriteHeader(cmp.Or(status, http.StatusGatewayTimeout))
				})),
			})
			task := s.RunState(s.Queue(scalrtest.Run{AgentPool: infra})).Jobs[0].Task
			time.Sleep(time.Minute)
			stop()
			s.Queue(scalrtest.Run{AgentPool: infra})
			synctest.Wait()
			assert.Len(t, got, attempts)
			for _, delivery := range got {
				assert.Regexp(t, "^key "+task+` .*"SCALR_AGENT_DEDICATED_TASK_ID":"`+task+`".*"created_at":"[^"]*\+0000"`, delivery)
			}
		})
	}
}
