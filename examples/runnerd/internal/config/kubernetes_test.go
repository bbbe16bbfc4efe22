package config

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

// inPod returns a file with one pool on Kubernetes, which has these containers and further keys.
func inPod(containers, keys string) string {
	return `name: acme
budgets: [{name: small, cpu: 4, memory: 2Gi}]
pools:
  - {name: linux, max: 1, provider: {github: {url: "https://github.example/acme", tokenEnv: T}},
     backend: {kubernetes: {podTemplate: {spec: {containers: [` + containers + `]}}}}, ` + keys + "}\n"
}

func TestWhatAPodTemplateSaysOverridesADefault(t *testing.T) {
	const own = `{name: runner, image: own, command: [/run.sh], env: [{name: RUNNER_MANUALLY_TRAP_SIG, value: ""}, {name: DOCKER_HOST, value: x}]}`
	described := mustParse(t, inPod(own, "runner: {dockerInDocker: {}}")).Describe()
	assert.NotContains(t, described, "actions-runner")
	mustParse(t, described)
	assert.Contains(t, mistakesOf(t, inPod(own, "runner: {image: other}")).Error(), "runner.image: conflicts")
}

func TestAContainerThatWasMeantToBeTheRunnerIsNamed(t *testing.T) {
	for _, container := range []string{"{name: tfc-agent, image: own}", "{name: main, image: 'mirror.example/actions-runner:2'}", "{name: main}"} {
		assert.Contains(t, mistakesOf(t, inPod(container, "")).Error(), "name it runner")
	}
	assert.Contains(t, mustParse(t, inPod("{name: logs, image: shipper}", "")).Warnings().Error(), "runs beside the runner")
}

func TestABudgetCountsWhatTheWholePodRequests(t *testing.T) {
	const burstable = "{name: runner, resources: {requests: {cpu: 1, memory: 1Gi}, limits: {memory: 4Gi}}}"
	mustParse(t, inPod(burstable, "budget: small"))
	for _, text := range []string{
		inPod(burstable+", {name: db, image: db, resources: {limits: {cpu: 24}}}", "budget: small"),
		inPod(burstable, "budget: small, runner: {sidecars: [{name: db, image: db, cpu: 3.5}]}"),
		inPod(burstable, "budget: small, runner: {dockerInDocker: {memory: 2Gi}}"),
	} {
		assert.Contains(t, mistakesOf(t, text).Error(), "more than all of budget")
	}
}

func TestOtherToolsHabitsGetTheRightKey(t *testing.T) {
	for text, want := range map[string]string{
		withPool("maxRunners: 3"):                   "maxRunners: unknown key: use max",
		withPool("max: 1, runner: {resources: {}}"): "use runner.cpu and runner.memory",
		"name: a\npools: [{name: a, max: 1, provider: {github: {url: 'https://github.example/a', tokenEnv: T}}, " +
			"backend: {kubernetes: {pullSecrets: [{name: x}]}}}]": "give the name alone",
	} {
		mistakes := mistakesOf(t, text)
		assert.Len(t, mistakes, 1)
		assert.Contains(t, mistakes.Error(), want)
	}
	warnings := mustParse(t, inPod("", `runner: {image: "x:${TAG}", args: ["${HOME}"]}`)).Warnings()
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings.Error(), "runner.image: holds ${TAG}, but no variable is expanded")
}

func TestASecretInARCsLayoutGivesItsTokenOrItsApp(t *testing.T) {
	secrets := map[string]map[string][]byte{
		"/api/v1/namespaces/arc/secrets/token": {arcToken: []byte("the-token\n")},
		"/api/v1/namespaces/arc/secrets/app":   {arcApp: []byte("12"), arcInstallation: []byte("34\n"), arcKey: []byte("the-key")},
	}
	cluster := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Connection", "close")
		if data, ok := secrets[r.URL.Path]; ok {
			assert.NoError(t, json.NewEncoder(w).Encode(corev1.Secret{Data: data}))
		} else {
			http.NotFound(w, r)
		}
	}))
	defer cluster.Close()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, fmt.Appendf(nil,
		"{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}", cluster.URL), 0o600))
	resolve := func(name string) (*builder, GitHub) {
		file := mustParse(t, fmt.Sprintf("name: a\npools: [{name: a, max: 1, provider: {github: {url: 'https://github.example/a', "+
			"tokenSecret: {name: %s}}}, backend: {kubernetes: {namespace: arc, kubeconfig: %q}}}]", name, kubeconfig))
		_, err := file.Build(nil, nil)
		require.NoError(t, err)
		b := newBuilder(&report{file: file}, nil, nil)
		return b, b.resolveARC("github", *file.Pools[0].Provider.GitHub)
	}

	b, g := resolve("token")
	credential, err := b.token("github", g.Token).Load(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "the-token", credential.Secret.Reveal())

	_, g = resolve("app")
	assert.Equal(t, App{ID: "12", InstallationID: 34, KeySecret: g.App.KeySecret}, *g.App)
	assert.Equal(t, arcKey, g.App.KeySecret.Key)

	b, g = resolve("missing")
	_, err = b.token("github", g.Token).Load(t.Context())
	assert.ErrorContains(t, err, "read the Secret missing in arc")
}

func TestAHintNamesTheKeyBesideTheField(t *testing.T) {
	assert.Equal(t, "Install it, or raise Max (config key max), StartTimeout (config key startTimeout) or Network.CACerts (config key network.caFile).",
		WithKeys("Install it, or raise Max, StartTimeout or Network.CACerts."))
}
