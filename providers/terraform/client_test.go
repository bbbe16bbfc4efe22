package terraform_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/providers/internal/agentpool/agentsuite"
	"github.com/runnerkit/runnerkit/providers/terraform"
	"github.com/runnerkit/runnerkit/providers/terraform/terraformtest"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
)

func fieldsOf(err error) (names []string) {
	for _, mistake := range fields.Split(err) {
		names = append(names, mistake.Field)
	}
	return names
}

func TestEveryMistakeInAConfigIsReportedByField(t *testing.T) {
	_, err := terraform.NewClient(terraform.Config{
		URL: "https://app.terraform.io/app/acme/workspaces", Organization: "a/b", PollInterval: -1, IdlePollInterval: -2,
		Network: runner.Network{CACerts: "ca.pem"},
	})
	require.ErrorIs(t, err, runner.ErrInvalid)
	assert.Equal(t, []string{"URL", "Organization", "Token", "PollInterval", "IdlePollInterval", "Network.CACerts"}, fieldsOf(err))

	client := newWorld(t, terraformtest.Config{}).client()
	for config, want := range map[terraform.AgentPoolConfig][]string{
		{RotateAfter: time.Hour}:         {"Name", "RotateAfter"},
		{Name: "a,b", RotateAfter: -1}:   {"Name", "RotateAfter"},
		{Name: "a b", Create: true}:      {"Name"},
		{Name: "apool-x1", Create: true}: {"Create"},
	} {
		_, err := client.NewAgentPool(config)
		assert.Equal(t, want, fieldsOf(err), "%+v", config)
	}
}

func TestAnAgentGetsItsNameAndOnlyItsOwnToken(t *testing.T) {
	inWorld(t, terraformtest.Config{}, func(w *world) {
		provider := w.provider(terraform.AgentPoolConfig{})
		r, enrollment := w.Register(provider)
		template, token := provider.Describe().Runner.Merge(enrollment.Runner), w.server.AgentTokens(infra)[0]
		assert.Equal(w, map[string]string{
			"TFC_ADDRESS": address, "TFC_AGENT_AUTO_UPDATE": "disabled", "TFC_AGENT_NAME": r.Name, "TFC_AGENT_SINGLE": "true",
		}, template.Env)
		assert.Equal(w, []string{token.Secret}, template.SecretValues())
		assert.Equal(w, token.ID, enrollment.Credential)
	})
}

func TestAnAgentPoolThatIsRenamedIsFollowed(t *testing.T) {
	inWorld(t, terraformtest.Config{}, func(w *world) {
		provider := w.provider(terraform.AgentPoolConfig{})
		w.Demand(provider)
		w.Queue(1, agentsuite.Run{})
		w.server.RenameAgentPool(infra, "platform")
		time.Sleep(5 * time.Minute)
		assert.Equal(w, 1, w.Demand(provider).Waiting)
	})
}

func TestA404NamesTokenKindPermissionAndPlan(t *testing.T) {
	inWorld(t, terraformtest.Config{}, func(w *world) {
		provider := w.provider(terraform.AgentPoolConfig{})
		r, _ := w.Register(provider)
		w.server.SetAPIToken(terraformtest.DefaultToken, terraformtest.ReadWorkspaces)

		_, lookupErr := provider.Lookup(w.Context(), r)
		r.Ended = true
		_, retireErr := provider.Retire(w.Context(), r)
		_, demandErr := provider.Demand(w.Context(), owner)
		checks := provider.Describe().Checker.Check(w.Context(), owner)
		for _, err := range []error{lookupErr, retireErr, demandErr, checks[len(checks)-1].Problem} {
			assert.NotErrorIs(w, err, runner.ErrNotFound, "a 404 proves no absence")
			assert.Equal(w, runner.CauseCredentialRejected, runner.Diagnose(err).Cause)
			assert.Regexp(w, "404.*kind of token.*permission.*plan", err.Error())
		}
	})
}

func TestThePreflightNamesTheFirstFault(t *testing.T) {
	for want, test := range map[string]struct {
		server terraformtest.Config
		url    string
	}{
		"wrong, expired or revoked":          {server: terraformtest.Config{Token: "another"}},
		"does not include agents":            {server: terraformtest.Config{NoAgents: true}},
		"Check the organization's name":      {server: terraformtest.Config{Organization: "another"}},
		"no Terraform API answers there":     {url: address + "/wrong"},
		"speculative plans start no agent":   {server: terraformtest.Config{EnterpriseVersion: "v202408-1"}},
		"cross the network unencrypted":      {url: "http://terraform.test"},
		`"infra" among the 1 that the token`: {server: terraformtest.Config{AgentPools: []string{"other"}}},
	} {
		inWorld(t, test.server, func(w *world) {
			if test.url != "" {
				w.Config.URL = test.url
			}
			problems := w.Problems(w.provider(terraform.AgentPoolConfig{}))
			require.Len(w, problems, 1, want)
			assert.Contains(w, problems[0], want)
			assert.NotContains(w, problems[0], terraformtest.DefaultToken)
		})
	}
}

func TestNotificationsWakeThePollOnlyIfSigned(t *testing.T) {
	inWorld(t, terraformtest.Config{}, func(w *world) {
		w.Config.IdlePollInterval = time.Hour
		client := w.client()
		heard := make(chan time.Time, 1000)
		provider, err := client.NewAgentPool(terraform.AgentPoolConfig{Name: infra})
		require.NoError(w, err)
		w.Watch(provider, func(news runner.ProviderNews) {
			if news.Demand != nil && news.Demand.Waiting > 0 {
				heard <- time.Now()
			}
		})
		time.Sleep(time.Minute)
		run, handler := w.Queue(1, agentsuite.Run{})[0], client.WebhookHandler(registration.FromValue("key"))

		assert.Equal(w, http.StatusUnauthorized, w.notify(handler, run, "wrong"))
		assert.Equal(w, http.StatusServiceUnavailable, w.notify(client.WebhookHandler(nil), run, ""))
		time.Sleep(time.Minute)
		assert.Empty(w, heard)

		assert.Equal(w, http.StatusOK, w.notify(handler, run, "key"))
		assert.Equal(w, time.Now(), <-heard)
		for range 1200 {
			w.notify(handler, run, "key")
			time.Sleep(100 * time.Millisecond)
		}
		assert.Zero(w, w.server.Record().RateLimited, "a flood of notifications stays within the budget")
	})
}

func TestABurstOfStartsStaysWithinTheGeneralLimit(t *testing.T) {
	inWorld(t, terraformtest.Config{}, func(w *world) {
		provider, done := w.provider(terraform.AgentPoolConfig{}), make(chan error)
		ctx, cancel := context.WithTimeout(w.Context(), time.Minute)
		defer cancel()
		for range 200 {
			go func() {
				_, err := provider.Register(ctx, runner.RegisterRequest{Ref: runner.Ref{Owner: owner, Name: owner.NewName()}})
				done <- err
			}()
		}
		for range 200 {
			require.NoError(w, <-done)
		}
		assert.Zero(w, w.server.Record().RateLimited)
		assert.Equal(w, 1, w.Calls("list_pools"))
	})
}

// notify tells handler of a run, and returns the status of its answer.
func (w *world) notify(handler http.Handler, run, key string) int {
	req, err := w.server.Notification(run, "https://manager.test/terraform", key)
	require.NoError(w, err)
	answer := httptest.NewRecorder()
	handler.ServeHTTP(answer, req)
	return answer.Code
}
