package terraformtest_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	tfe "github.com/hashicorp/go-tfe"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/runnerkit/runnerkit/providers/terraform/terraformtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const infra = "infra"

func newServer() *terraformtest.Server {
	return terraformtest.NewServer(terraformtest.Config{AgentPools: []string{infra}})
}

func call(server http.Handler, token, method, path, body string) *httptest.ResponseRecorder {
	req := httptest.NewRequest(method, "/api/v2/"+path, strings.NewReader(body))
	req.Header.Set("Authorization", "Bearer "+token)
	req.Header.Set("Content-Type", "application/vnd.api+json")
	answer := httptest.NewRecorder()
	server.ServeHTTP(answer, req)
	return answer
}

type agent struct {
	token   terraformtest.AgentToken
	signals chan struct{}
	exit    chan int
	kill    context.CancelFunc
}

func startAgent(t *testing.T, server *terraformtest.Server, single string) agent {
	a := agent{token: server.AddAgentToken(infra, "test"), signals: make(chan struct{}, 2), exit: make(chan int, 1)}
	env := map[string]string{"TFC_ADDRESS": "https://terraform.test", "TFC_AGENT_TOKEN": a.token.Secret, "TFC_AGENT_SINGLE": single}
	var ctx context.Context
	ctx, a.kill = context.WithCancel(t.Context())
	go func() {
		a.exit <- terraformtest.StandIn{
			Getenv: func(name string) string { return env[name] }, Output: io.Discard, Signals: a.signals, Transport: server.Transport(),
		}.Run(ctx)
	}()
	synctest.Wait()
	return a
}

func TestGoTFEsOwnMethodsUnderstandTheServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, ctx := newServer(), t.Context()
		client, err := tfe.NewClient(&tfe.Config{
			Address: "https://terraform.test", Token: terraformtest.DefaultToken, HTTPClient: &http.Client{Transport: server.Transport()},
		})
		require.NoError(t, err)
		assert.True(t, client.IsCloud())
		id := server.Queue(terraformtest.Run{AgentPool: infra, Hold: true})
		startAgent(t, server, "")

		pools, err := client.AgentPools.List(ctx, "acme", nil)
		require.NoError(t, err)
		pool := pools.Items[0]
		assert.Equal(t, 1, pool.AgentCount)
		for range 25 {
			token, err := client.AgentTokens.Create(ctx, pool.ID, tfe.AgentTokenCreateOptions{Description: new("test")})
			require.NoError(t, err)
			assert.NotEmpty(t, token.Token)
		}
		tokens, err := client.AgentTokens.List(ctx, pool.ID)
		require.NoError(t, err)
		assert.Len(t, tokens.Items, 20)
		assert.Empty(t, tokens.Items[0].Token, "a secret is shown once")
		agents, err := client.Agents.List(ctx, pool.ID, nil)
		require.NoError(t, err)
		assert.Equal(t, "busy", agents.Items[0].Status)
		runs, err := client.Runs.ListForOrganization(ctx, "acme", &tfe.RunListForOrganizationOptions{
			AgentPoolNames: infra, StatusGroup: "non_final", Include: []tfe.RunIncludeOpt{tfe.RunWorkspace},
		})
		require.NoError(t, err)
		assert.Equal(t, id, runs.Items[0].ID)
		assert.Equal(t, pool.ID, runs.Items[0].Workspace.AgentPool.ID)
	})
}

func TestTheServerRefusesWhatTheServiceWould(t *testing.T) {
	server := newServer()
	server.SetAPIToken("reader", terraformtest.ReadWorkspaces)
	const admin, pools = terraformtest.DefaultToken, "organizations/acme/agent-pools"
	for _, test := range []struct {
		token, method, path, body string
		want                      int
	}{
		{"", "GET", pools, "", 401},
		{server.AddAgentToken(infra, "test").Secret, "GET", pools, "", 401},
		{"reader", "GET", pools, "", 404},
		{admin, "GET", "organizations/other/agent-pools", "", 404},
		{admin, "GET", pools + "?colour=red", "", 400},
		{admin, "GET", pools + "?page[number]=0", "", 400},
		{admin, "GET", "organizations/acme/runs?include=everything", "", 400},
		{admin, "GET", "organizations/acme/runs?filter[status]=pondering", "", 400},
		{admin, "POST", pools, `{"data":{"type":"teams","attributes":{"name":"new"}}}`, 422},
		{admin, "POST", pools, `{"data":{"type":"agent-pools","attributes":{"name":"infra"}}}`, 422},
		{admin, "POST", "agent-pools/" + server.AddAgentPool("other") + "/authentication-tokens", `{"data":{"type":"agent-tokens"}}`, 422},
		{admin, "DELETE", "authentication-tokens/at-none", "", 404},
	} {
		assert.Equal(t, test.want, call(server, test.token, test.method, test.path, test.body).Code, "%+v", test)
	}
}

func TestRateLimitsAreThirtyASecondAndThirtyRunListsAMinute(t *testing.T) {
	for path, gap := range map[string]time.Duration{"ping": 0, "organizations/acme/runs": time.Second} {
		synctest.Test(t, func(t *testing.T) {
			server := newServer()
			for range 30 {
				require.Less(t, call(server, terraformtest.DefaultToken, "GET", path, "").Code, 300)
				time.Sleep(gap)
			}
			answer := call(server, terraformtest.DefaultToken, "GET", path, "")
			assert.Equal(t, http.StatusTooManyRequests, answer.Code)
			assert.Contains(t, answer.Body.String(), `"status":429`)
			assert.Equal(t, 1, server.Record().RateLimited)
		})
	}
}

func TestWhatKillsAJob(t *testing.T) {
	for name, test := range map[string]struct {
		act        func(*terraformtest.Server, agent)
		code, lost int
	}{
		"OneSignalDoesNot": {func(_ *terraformtest.Server, a agent) { a.signals <- struct{}{} }, 0, 0},
		"ASecondSignal":    {func(_ *terraformtest.Server, a agent) { a.signals <- struct{}{}; a.signals <- struct{}{} }, 1, 1},
		"ADeletedToken":    {func(s *terraformtest.Server, a agent) { s.DeleteAgentToken(a.token.ID) }, 1, 1},
		"AKill":            {func(_ *terraformtest.Server, a agent) { a.kill() }, 137, 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server := newServer()
				server.Queue(terraformtest.Run{AgentPool: infra, PlanOnly: true, Duration: time.Hour})
				a := startAgent(t, server, "")
				test.act(server, a)
				assert.Equal(t, test.code, <-a.exit)
				time.Sleep(6 * time.Minute)
				assert.Equal(t, 1, server.Record().RunsEnded)
				assert.Equal(t, test.lost, server.Record().RunsLost)
			})
		})
	}
}

func TestFinishEndsARunWhateverItsHoldAndDuration(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := newServer()
		run := server.Queue(terraformtest.Run{AgentPool: infra, Hold: true, Duration: time.Hour})
		startAgent(t, server, "")
		require.Equal(t, "planning", server.RunState(run).Status)
		server.Finish(run)
		synctest.Wait()
		assert.Equal(t, "applied", server.RunState(run).Status)
	})
}

func TestAKilledAgentHoldsItsSeatUntilItsRecordIsDeleted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := terraformtest.NewServer(terraformtest.Config{AgentPools: []string{infra}, Seats: 1})
		startAgent(t, server, "").kill()
		remove := func() int {
			return call(server, terraformtest.DefaultToken, "DELETE", "agents/"+server.Agents(infra)[0].ID, "").Code
		}
		assert.Equal(t, http.StatusPreconditionFailed, remove())
		time.Sleep(time.Minute)
		assert.Equal(t, "unknown", server.Agents(infra)[0].Status)
		assert.Equal(t, 1, <-startAgent(t, server, "").exit)
		assert.Equal(t, http.StatusNoContent, remove())
		assert.Empty(t, startAgent(t, server, "").exit)
	})
}

func TestAWorkspaceTakesItsRunsInTurnAndEachStageIsAJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := newServer()
		first := server.Queue(terraformtest.Run{AgentPool: infra, Workspace: "net", NeedsApproval: true, FailApply: true})
		second := server.Queue(terraformtest.Run{AgentPool: infra, Workspace: "net"})
		statuses := func() string { return server.RunState(first).Status + " " + server.RunState(second).Status }
		assert.Zero(t, <-startAgent(t, server, "true").exit)
		assert.Equal(t, "planned pending", statuses())
		server.Approve(first)
		assert.Zero(t, <-startAgent(t, server, "true").exit, "the agent exits 0 after a failed job")
		assert.Equal(t, "errored plan_queued", statuses())
		server.Cancel(second)
		assert.Equal(t, "errored canceled", statuses())
	})
}
