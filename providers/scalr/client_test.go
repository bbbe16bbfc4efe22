package scalr_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/providers/scalr"
	"github.com/runnerkit/runnerkit/providers/scalr/scalrtest"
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
	for _, url := range []string{"", "scalr.io", "https://acme.scalr.io/v2/e/env-1/workspaces", "ftp://acme.scalr.io"} {
		_, err := scalr.NewClient(scalr.Config{
			URL: url, PollInterval: -1, IdlePollInterval: -2, RequestsPerMinute: 59, Network: runner.Network{CACerts: "ca.pem"},
		})
		require.ErrorIs(t, err, runner.ErrInvalid)
		assert.Equal(t, []string{"URL", "Token", "PollInterval", "IdlePollInterval", "RequestsPerMinute", "Network.CACerts"}, fieldsOf(err), url)
	}

	client := newWorld(t, scalrtest.Config{}).client()
	for config, want := range map[scalr.AgentPoolConfig][]string{
		{RotateAfter: time.Hour}:           {"Name", "RotateAfter"},
		{Name: "infra\n", RotateAfter: -1}: {"Name", "RotateAfter"},
		{Name: "apool-x1", Create: true}:   {"Create"},
	} {
		_, err := client.NewAgentPool(config)
		assert.Equal(t, want, fieldsOf(err), "%+v", config)
	}
}

func TestTheURLMayBePastedInAnyUsualForm(t *testing.T) {
	for _, url := range []string{"acme.scalr.test", " https://ACME.scalr.test/ ", address + "/api/iacp/v3/"} {
		inWorld(t, scalrtest.Config{}, func(w *world) {
			w.Config.URL = url
			provider := w.provider(scalr.AgentPoolConfig{})
			w.Demand(provider)
			assert.Equal(w, address, provider.Describe().Runner.Env["SCALR_URL"])
		})
	}
}

func TestAnAgentDrainsAndGetsOnlyItsOwnToken(t *testing.T) {
	inWorld(t, scalrtest.Config{}, func(w *world) {
		provider := w.provider(scalr.AgentPoolConfig{})
		r, enrollment := w.Register(provider)
		template, token := provider.Describe().Runner.Merge(enrollment.Runner), w.server.AgentTokens(infra)[0]
		assert.Equal(w, map[string]string{
			"SCALR_URL": address, "SCALR_AGENT_NAME": r.Name, "SCALR_AGENT_DRIVER": "local", "SCALR_AGENT_LOG_FORMAT": "json",
			"SCALR_AGENT_SINGLE": "true", "SCALR_AGENT_CONCURRENCY": "1",
			"SCALR_AGENT_DISCONNECT_ON_STOP": "1", "SCALR_AGENT_STATE_PERSISTENCE_ENABLED": "false",
			"SCALR_AGENT_WORKER_ON_STOP_ACTION": "drain", "SCALR_AGENT_WORKER_DRAIN_TIMEOUT": "43430",
			"SCALR_AGENT_WORKER_GRACE_SHUTDOWN_TIMEOUT": "60",
		}, template.Env)
		assert.Equal(w, []string{token.Secret}, template.SecretValues())
		assert.Equal(w, token.ID, enrollment.Credential)
	})
}

func TestAnAgentsTimeoutsFitInTheStopGrace(t *testing.T) {
	inWorld(t, scalrtest.Config{}, func(w *world) {
		provider := w.provider(scalr.AgentPoolConfig{})
		for grace, want := range map[time.Duration]string{time.Hour: "3530+60", 2 * time.Minute: "50+60", 24 * time.Second: "10+12", 1: "1+1"} {
			enrollment, err := provider.Register(w.Context(), runner.RegisterRequest{Ref: runner.Ref{Owner: owner, Name: owner.NewName()}, StopGrace: grace})
			require.NoError(w, err)
			env := enrollment.Runner.Env
			assert.Equal(w, want, env["SCALR_AGENT_WORKER_DRAIN_TIMEOUT"]+"+"+env["SCALR_AGENT_WORKER_GRACE_SHUTDOWN_TIMEOUT"])
		}
	})
}

func TestA404NamesTokenKindPermissionAndPlan(t *testing.T) {
	inWorld(t, scalrtest.Config{}, func(w *world) {
		w.server.SetAPIToken(scalrtest.DefaultToken, scalrtest.ReadAgentPools)
		_, err := w.provider(scalr.AgentPoolConfig{}).Register(w.Context(), runner.RegisterRequest{Ref: runner.Ref{Owner: owner, Name: owner.NewName()}})
		assert.NotErrorIs(w, err, runner.ErrNotFound, "a 404 proves no absence")
		assert.Equal(w, runner.CauseCredentialRejected, runner.Diagnose(err).Cause)
		assert.Regexp(w, "404.*user unauthorized.*kind of token.*permission.*plan", err.Error())
	})
}

func TestAnAgentPoolThatIsHiddenIsNotTakenForDeleted(t *testing.T) {
	inWorld(t, scalrtest.Config{}, func(w *world) {
		provider := w.provider(scalr.AgentPoolConfig{})
		r, _ := w.Register(provider)
		w.server.SetAPIToken(scalrtest.DefaultToken, scalrtest.ReadRuns)
		r.Ended = true
		_, listErr := provider.List(w.Context(), owner)
		_, lookupErr := provider.Lookup(w.Context(), r)
		_, retireErr := provider.Retire(w.Context(), r)
		sweepErr := provider.Describe().Sweeper.Sweep(w.Context(), runner.SweepRequest{Owner: owner, Final: true})
		for _, err := range []error{listErr, lookupErr, retireErr, sweepErr} {
			assert.ErrorIs(w, err, runner.ErrUnauthorized)
			assert.ErrorContains(w, err, "lost the permission")
		}
	})
}

func TestThePreflightNamesTheFault(t *testing.T) {
	flag := func(name string) func(*world) {
		return func(w *world) { w.Replace(`"`+name+`":false`, `"`+name+`":true`) }
	}
	for want, spoil := range map[string]func(*world){
		"wrong, expired or revoked":     func(w *world) { w.server.SetAPIToken(scalrtest.DefaultToken, scalrtest.Revoked) },
		"is an agent pool's token":      func(w *world) { w.Config.Token = registration.FromValue(w.server.AddAgentToken(infra, "").Secret) },
		"Check the account's URL":       func(w *world) { w.Config.URL += "/wrong" },
		"cross the network unencrypted": func(w *world) { w.Config.URL = "http://acme.scalr.test" },
		"permission to read agent":      func(w *world) { w.server.SetAPIToken(scalrtest.DefaultToken, scalrtest.ReadRuns) },
		"workspaces and runs":           func(w *world) { w.server.Inject(scalrtest.Fault{Operation: "list_runs", Status: http.StatusForbidden}) },
		"carries VCS traffic":           flag("vcs-enabled"),
		"is managed by Scalr":           flag("is-scalr-managed"),
		"webhook is not served here":    flag("webhook-enabled"),
	} {
		inWorld(t, scalrtest.Config{}, func(w *world) {
			require.Empty(w, w.Problems(w.provider(scalr.AgentPoolConfig{})))
			spoil(w)
			problems := w.Problems(w.provider(scalr.AgentPoolConfig{}))
			require.Len(w, problems, 1, want)
			assert.Contains(w, problems[0], want)
		})
	}
}

func TestANameThatTwoEnvironmentsUseIsNotGuessedAt(t *testing.T) {
	inWorld(t, scalrtest.Config{AgentPools: []string{}}, func(w *world) {
		id, twin := w.server.AddAgentPool(infra), w.server.AddAgentPool(infra)
		_, err := w.provider(scalr.AgentPoolConfig{Name: infra, Create: true}).Demand(w.Context(), owner)
		require.ErrorIs(w, err, runner.ErrInvalid)
		assert.ErrorContains(w, err, id+", "+twin)
		w.Demand(w.provider(scalr.AgentPoolConfig{Name: id}))
	})
}

func TestAConflictAtCreationIsAQuotaAndAListMustSayWhetherMoreFollows(t *testing.T) {
	for want, fault := range map[error]scalrtest.Fault{
		runner.ErrNoCapacity: {Operation: "create_pool", Status: http.StatusConflict},
		runner.ErrTemporary:  {Operation: "list_agents", Status: http.StatusOK, Body: `{"data":[]}`},
	} {
		inWorld(t, scalrtest.Config{AgentPools: []string{}}, func(w *world) {
			w.server.Inject(fault)
			_, err := w.provider(scalr.AgentPoolConfig{Create: true}).Demand(w.Context(), owner)
			assert.ErrorIs(w, err, want)
		})
	}
}
