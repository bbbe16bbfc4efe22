package github_test

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/github"
	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
)

func serverWithApp() githubtest.Config {
	return githubtest.Config{App: &githubtest.App{ClientID: "Iv1.abc", Key: &appKey().PublicKey}}
}

func asApp() github.Config { return github.Config{App: &github.App{ID: "Iv1.abc", Signer: appKey()}} }

func TestAppSignsInWithEachKindOfKey(t *testing.T) {
	text := string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(appKey())}))
	for _, app := range []github.App{
		{ID: "Iv1.abc", Key: registration.NewSecret(text)},
		{ID: "1", KeySource: registration.FromValue(text)},
		{ID: "1", Signer: appKey(), InstallationID: 77},
	} {
		inWorld(t, serverWithApp(), func(w world) {
			w.register(w.client(github.Config{App: &app}).ScaleSet("linux"))
			assert.Equal(w, app.InstallationID == 0, w.calls(githubtest.OpFindInstallation) == 1)
		})
	}
}

func TestEveryTokenRotatesUnnoticed(t *testing.T) {
	inWorld(t, serverWithApp(), func(w world) {
		client := w.client(asApp())
		set, poller := client.ScaleSet("linux"), w.poller(client, "gpu")
		v := w.watch(set, 100)
		for i := range 18 {
			if w.pass(10 * time.Minute); i == 14 {
				assert.Equal(w, 3, w.calls(githubtest.OpAdminToken), "one in each hour")
				w.server.ExpireTokens()
			}
			w.queue(1, "linux")
			w.register(set)
			w.register(poller)
			require.Equal(w, i+1, v.news().Demand.Waiting)
			require.NoError(w, v.news().Problem)
		}
		assert.Equal(w, 4, w.calls(githubtest.OpInstallationToken))
		assert.Equal(w, 1, w.calls(githubtest.OpCreateSession))
		assert.Positive(w, w.calls(githubtest.OpRefreshSession))
	})
}

func TestAppThatWasInstalledAgainIsFoundAgain(t *testing.T) {
	inWorld(t, serverWithApp(), func(w world) {
		p := w.poller(w.client(asApp()), "linux")
		w.list(p)
		w.server.ExpireTokens()
		w.server.Inject(githubtest.Fault{Operation: githubtest.OpInstallationToken, Status: http.StatusNotFound, Times: 1})
		w.list(p)
		assert.Equal(w, 2, w.calls(githubtest.OpFindInstallation))
	})
}

func TestSwappedTokenIsUsedAtOnce(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		token := githubtest.DefaultToken
		p := w.poller(w.client(github.Config{Token: registration.FromFunc(func(ctx context.Context) (registration.Credential, error) {
			return registration.FromValue(token).Load(ctx)
		})}), "linux")
		w.register(p)
		w.server.RevokeToken(token)
		token = "ghp_second"
		w.server.AddToken(githubtest.Token{Value: token})
		w.register(p)
		assert.Len(w, w.list(p), 2)
	})
}

func TestNewRegistrationTokenGetsAMomentToWork(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		w.server.Inject(githubtest.Fault{Operation: githubtest.OpAdminToken, Status: http.StatusUnauthorized, Times: 2})
		w.register(w.scaleSet())
		assert.Equal(w, 1, w.calls(githubtest.OpRegistrationToken))
	})
}

func TestWrongClockIsNamedWithItsOffsetUntilItIsMended(t *testing.T) {
	for skew, words := range map[time.Duration]string{20 * time.Minute: "20m0s behind", -20 * time.Minute: "20m0s ahead"} {
		inWorld(t, serverWithApp(), func(w world) {
			p := w.client(asApp()).ScaleSet("linux")
			w.server.SetClockSkew(skew)
			_, err := p.Demand(w.Context(), owner)
			require.ErrorContains(w, err, words)
			assert.Equal(w, runner.CauseClockSkew, runner.Diagnose(err).Cause)

			w.server.SetClockSkew(-30 * time.Second)
			w.demand(p, owner)
		})
	}
}

func TestEachProductIsCalledAtItsOwnAPIAndErrorsNameIt(t *testing.T) {
	for api, config := range map[string]github.Config{
		"https://api.github.com/orgs/acme/":                          {URL: "https://www.github.com/acme"},
		"https://api.acme.ghe.com/repos/acme/app/":                   {URL: "https://acme.ghe.com/acme/app"},
		"https://git.example.test:8443/api/v3/orgs/acme/":            {URL: "https://git.example.test:8443/acme"},
		"https://api.example.test/api/v3/enterprises/acme-corp/":     {URL: "https://api.example.test/enterprises/acme-corp"},
		"https://gateway.example.test/api/v3/enterprises/acme-corp/": {URL: "https://github.com/enterprises/acme-corp", APIURL: "https://gateway.example.test/api/v3/"},
	} {
		inWorld(t, githubtest.Config{}, func(w world) {
			p := w.client(config).ScaleSet("linux")
			w.server.RevokeToken(githubtest.DefaultToken)
			_, err := p.Demand(w.Context(), owner)
			require.ErrorIs(w, err, runner.ErrUnauthorized)
			assert.ErrorContains(w, err, "POST "+api+"actions/runners/registration-token: 401")
			assert.NotContains(w, err.Error(), githubtest.DefaultToken)
		})
	}
}

func TestTokenDoesNotFollowARedirectToAnotherHost(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		w.server.Inject(githubtest.Fault{Status: http.StatusFound, Times: 1, Header: http.Header{"Location": {"https://other.example.test/api/v3/orgs/acme/actions/runners"}}})
		tokens := map[string]string{}
		p := w.poller(w.client(github.Config{Transport: w.rewriting(func(req *http.Request, body string) string {
			tokens[req.URL.Host] = req.Header.Get("Authorization")
			return body
		})}), "linux")
		_, err := p.List(w.Context(), owner)
		require.Error(w, err)
		assert.Equal(w, map[string]string{"api.github.com": "Bearer " + githubtest.DefaultToken, "other.example.test": ""}, tokens)
	})
}

func TestOneCASettingServesTheClientAndItsRunners(t *testing.T) {
	fake := githubtest.NewServer(githubtest.Config{})
	server := httptest.NewUnstartedServer(fake)
	server.Config.SetKeepAlivesEnabled(false)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	defer fake.Close()
	config := github.Config{URL: server.URL + "/acme", Token: registration.FromValue(githubtest.DefaultToken)}
	provider := func() runner.Provider {
		client, err := github.NewClient(config)
		require.NoError(t, err)
		return client.ScaleSet("linux")
	}

	_, err := provider().Demand(t.Context(), owner)
	require.ErrorContains(t, err, `the certificate of 127.0.0.1 is from the untrusted issuer "O=Acme Co"`)
	assert.Equal(t, runner.CauseTLSTrust, runner.Diagnose(err).Cause)

	config.Network.CACerts = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	p := provider()
	_, err = p.Demand(t.Context(), owner)
	require.NoError(t, err)
	assert.Equal(t, config.Network.CACerts, p.Describe().Runner.Network.CACerts)

	verdict := judge(t, p, ended(2), "The SSL connection could not be established, see inner exception.")
	assert.Equal(t, `the runner does not trust the certificate of 127.0.0.1, from the issuer "O=Acme Co"`, verdict.Diagnosis.Message)
}

func problems(checks []runner.Check) string {
	var all []string
	for _, check := range checks {
		if check.Problem != nil {
			level := map[bool]string{false: "fault", true: "warning"}[check.Warning]
			all = append(all, level+": "+check.Problem.Message+" "+check.Problem.Hint)
		}
	}
	return strings.Join(all, "\n")
}

func TestPreflightNamesWhatIsWrongAndChangesNothing(t *testing.T) {
	for name, test := range map[string]struct {
		token        githubtest.Token
		lasts        time.Duration
		group        string
		set, polling string
	}{
		"Nothing":           {lasts: 8 * 24 * time.Hour, group: "big", set: "^$", polling: "^$"},
		"MissingScope":      {token: githubtest.Token{Lacks: githubtest.ManageRunners}, set: "^fault: .*admin:org", polling: "^fault: .*Self-hosted runners: write"},
		"MissingPermission": {token: githubtest.Token{Lacks: githubtest.ReadActions}, set: "^$", polling: "^fault: .*Actions: read"},
		"UnknownGroup":      {group: "huge", set: `^fault: .*no runner group "huge"`, polling: `^fault: .*no runner group "huge"`},
		"TokenNearExpiry":   {lasts: 48 * time.Hour, set: "^warning: the token expires at 2000-01-03", polling: "^warning: the token expires"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, githubtest.Config{Groups: []string{"big"}}, func(w world) {
				if test.token.Value = "github_pat_1"; test.lasts > 0 {
					test.token.ExpiresAt = time.Now().Add(test.lasts)
				}
				w.server.AddToken(test.token)
				client := w.client(github.Config{Token: registration.FromValue(test.token.Value)})
				set, err := client.NewScaleSet(github.ScaleSetConfig{Name: "linux", Group: test.group})
				require.NoError(w, err)
				poller, err := client.NewPoller(github.PollerConfig{Labels: linux, Group: test.group})
				require.NoError(w, err)

				assert.Regexp(w, test.set, problems(set.Describe().Checker.Check(w.Context(), owner)))
				assert.Regexp(w, test.polling, problems(poller.Describe().Checker.Check(w.Context(), owner)))
				assert.Empty(w, w.server.Record().ScaleSets)
				assert.Empty(w, w.server.Record().Runners)
			})
		})
	}
}
