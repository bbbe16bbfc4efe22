package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/registration/mtls"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/scaling"
)

// buildFixture builds the file that has every key, with its secrets in a directory of the test's.
func buildFixture(t *testing.T, previous *Setup, dir string, changes ...string) (*Setup, error) {
	if previous == nil {
		ca, err := mtls.NewCA()
		require.NoError(t, err)
		issued, err := ca.Issue(t.Context(), mtls.Request{Name: "a"})
		require.NoError(t, err)
		for name, text := range map[string]string{
			"api": "\ufeffapi-token\r\n", "ssh": "a private key\n", "acme.pem": issued.CA, "proxy": "http://user:password@proxy.example\n",
		} {
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		}
		t.Setenv("NPM_TOKEN", "npm-secret")
		t.Setenv("PROXY", "http://proxy.example")
		t.Setenv("DOCKER_HOST", "tcp://docker.example:2375")
	}
	text := strings.NewReplacer(append(changes, "/run/secrets", dir, "/etc/ssl", dir)...).Replace(read(t, "testdata/v1.yaml"))
	return mustParse(t, text).Build(previous, nil)
}

func TestKeysReachTheLibrary(t *testing.T) {
	setup, err := buildFixture(t, nil, t.TempDir())
	require.NoError(t, err)
	c := setup.Manager
	assert.Equal(t, []runner.Budget{{Name: "cluster", Runners: 50, CPU: 64, Memory: 256 << 30}}, c.Budgets)
	assert.Equal(t, []time.Duration{20 * time.Second, 45 * time.Second}, []time.Duration{c.LookInterval, c.CallTimeout})
	assert.NotNil(t, c.Elector)
	token, err := setup.Token.Get(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "api-token", token.Secret.Reveal())
	for _, path := range []string{"/webhooks/github", "/webhooks/infra", "/webhooks/scalr"} {
		assert.Contains(t, setup.Webhooks, path)
	}
	var kinds []string
	for _, pool := range c.Pools {
		kinds = append(kinds, pool.Provider.Describe().Kind+" on "+pool.Backend.Describe().Kind)
	}
	assert.Equal(t, []string{
		"github on kubernetes", "github on docker", "github on kubernetes", "terraform on process",
		"scalr on docker", "direct on process", "direct on docker", "direct on kubernetes",
	}, kinds)

	linux := c.Pools[0]
	assert.NotNil(t, linux.Finish, "the history's")
	linux.Finish = nil
	assert.Equal(t, runner.Pool{
		Name: "linux", Min: 1, Max: 20, StartTimeout: 3 * time.Minute, IdleTimeout: -1, JobTimeout: 6 * time.Hour, MaxAge: 24 * time.Hour,
		StopGrace: 2 * time.Hour, KeepFailed: 15 * time.Minute, Budget: "cluster", Priority: 5, Weight: 3,
		Metadata: map[string]string{"team": "platform"},
	}, func(p runner.Pool) runner.Pool {
		p.Provider, p.Backend, p.Scaler, p.Rules, p.Runner = nil, nil, nil, nil, runner.Template{}
		return p
	}(linux))
	assert.Equal(t, int64(4e9), linux.Runner.Memory)
	assert.True(t, linux.Rules[0].Pattern.MatchString("licence 7 expired"))
	for when, want := range map[string]int{"2026-12-20T12:00:00Z": 6, "2026-07-01T08:00:00Z": 9, "2026-12-24T12:00:00Z": 0} {
		now, err := time.Parse(time.RFC3339, when)
		require.NoError(t, err)
		assert.Equal(t, want, linux.Scaler.Scale(scaling.Snapshot{Time: now, Busy: 2}).Want, when)
	}

	polled := c.Pools[1].Runner
	assert.Equal(t, "npm-secret", polled.Secrets["NPM_TOKEN"].Reveal())
	assert.Equal(t, "a private key\n", string(polled.Files[1].Data()))
	require.Len(t, polled.Sidecars, 2)
	assert.Equal(t, []string{"docker:28-dind", "postgres:17"}, []string{polled.Sidecars[0].Image, polled.Sidecars[1].Image})
	assert.Contains(t, polled.Sidecars[0].Args, "--mtu=1400")
	assert.Contains(t, c.Pools[3].Provider.Describe().Runner.Network.CACerts, "BEGIN CERTIFICATE")
}

func TestAReloadKeepsWhatDidNotChange(t *testing.T) {
	dir := t.TempDir()
	before, err := buildFixture(t, nil, dir)
	require.NoError(t, err)
	after, err := buildFixture(t, before, dir, "max: 20", "max: 30", "scaleSet: ubuntu", "scaleSet: debian", "user: agent", "user: other")
	require.NoError(t, err)
	for i, pool := range after.Manager.Pools {
		old := before.Manager.Pools[i]
		assert.Equal(t, pool.Name != "linux", pool.Provider == old.Provider, "the provider of %s", pool.Name)
		assert.Equal(t, pool.Name != "infra", pool.Backend == old.Backend, "the backend of %s", pool.Name)
	}
	meter := func(s *Setup, pool int) runner.Meter { return s.Manager.Pools[pool].Provider.Describe().Meter }
	assert.Same(t, meter(before, 0), meter(after, 0), "a new provider keeps its client")
	assert.Same(t, meter(after, 0), meter(after, 1), "pools of one credential share a client")
	assert.NotSame(t, meter(after, 0), meter(after, 2))
	assert.Same(t, before.Dispatcher, after.Dispatcher)
}

func TestAReloadRefusesWhatNeedsARestartOrCannotBeRead(t *testing.T) {
	dir := t.TempDir()
	before, err := buildFixture(t, nil, dir)
	require.NoError(t, err)
	require.NoError(t, os.Remove(filepath.Join(dir, "ssh")))
	_, err = buildFixture(t, before, dir, "name: acme", "name: other")
	assert.ErrorContains(t, err, ":3: name: cannot change in a reload")
	assert.ErrorContains(t, err, "pools[1].runner.files[1].secret: ")
}

func TestTheDispatcherOutlastsAReloadWithNoDirectPool(t *testing.T) {
	t.Setenv("TOKEN", "secret")
	const head = "name: acme\nauth: {tokenEnv: TOKEN}\npools: "
	direct := mustParse(t, head+"[{name: jobs, max: 1, provider: {direct: {}}, backend: {process: {}}}]")
	first, err := direct.Build(nil, nil)
	require.NoError(t, err)
	without, err := mustParse(t, head+"[]").Build(first, nil)
	require.NoError(t, err)
	again, err := direct.Build(without, nil)
	require.NoError(t, err)
	assert.Same(t, first.Dispatcher, again.Dispatcher, "only it knows the commands that still run")
}
