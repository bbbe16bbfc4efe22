package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

var fixtures = []string{"testdata/v1-fleet.yaml", "testdata/v1.yaml", "testdata/v1-one-host.json", "testdata/three-pools.yaml", "testdata/job-pods.yaml", "testdata/v1-memory.yaml", "testdata/v1-secrets.yaml",
	"testdata/v1-history.yaml", "testdata/v1-history-file.yaml", "testdata/v1-history-secret.yaml"}

// withPool returns a file with one pool, which has these further keys.
func withPool(keys string) string {
	return "name: acme\npools:\n  - {name: linux, provider: {github: {url: https://github.example/acme, tokenEnv: T}}, backend: {process: {}}, " + keys + "}\n"
}

func mustParse(t testing.TB, text string) *File {
	t.Helper()
	file, err := Parse("/etc/runnerd/f.yaml", []byte(text))
	require.NoError(t, err)
	return file
}

func mistakesOf(t *testing.T, text string) Mistakes {
	t.Helper()
	_, err := Parse("f.yaml", []byte(text))
	var mistakes Mistakes
	require.ErrorAs(t, err, &mistakes)
	return mistakes
}

func TestVersion1IsReadAsItWas(t *testing.T) {
	file, err := Load("testdata/v1.yaml")
	require.NoError(t, err)
	golden(t, "testdata/v1.understood.yaml", file.Describe())
}

func TestADescriptionIsAFileThatMeansTheSame(t *testing.T) {
	for _, path := range fixtures {
		described := mustParse(t, read(t, path)).Describe()
		assert.Equal(t, described, mustParse(t, described).Describe(), path)
	}
}

const plain = `name: acme
pools:
  - name: linux
    max: 20
    idleTimeout: 90s
    provider:
      github: {url: "https://github.example/acme", tokenFile: token}
    backend:
      docker: {}
    runner: {cpu: 0.5, memory: 4Gi, env: {GO: "1.20", CI: "no"}}
`

func TestFilesAreReadAsPeopleSaveThem(t *testing.T) {
	want := mustParse(t, plain)
	pool := want.Pools[0]
	assert.Equal(t, Path("/etc/runnerd/token"), pool.Provider.GitHub.TokenFile)
	assert.Equal(t, Duration(90*time.Second), *pool.IdleTimeout)
	assert.Equal(t, Program{CPU: 0.5, Memory: 4 << 30, Env: map[string]string{"GO": "1.20", "CI": "no"}}, pool.Runner.Program)

	respell := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(plain) }
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(plain)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, text := range map[string]string{
		"a byte order mark and CRLF": "\ufeff" + respell("\n", "\r\n"),
		"UTF-16":                     string(wide),
		"comments and markers":       "# ours\n---\n" + respell("max: 20", "max: 20 # enough") + "...\n---\n",
		"quoted numbers":             respell("20\n", "'20'\n", "0.5", `"0.5"`),
		"unquoted texts":             respell(`"1.20"`, "1.20", `"no"`, "no"),
		"other units":                respell("4Gi", "4096 MiB", "0.5", "500m", "90s", "1m 30s"),
		"an empty section":           respell("docker: {}", "docker:"),
		"anchors":                    "x-size: &size {max: 1, idleTimeout: 90s}\n" + respell("idleTimeout: 90s", "<<: *size"),
		"JSON with tabs and comments": `{ // ours
			"name": "acme", "pools": [{"name": "linux", "max": 20, "idleTimeout": "90s", /* docker */ "backend": {"docker": {}},
			"provider": {"github": {"url": "https:\/\/github.example\/acme", "tokenFile": "token"}},
			"runner": {"cpu": 0.5, "memory": 4294967296, "env": {"GO": "1.20", "CI": "no"}},}]}`,
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, want.Describe(), mustParse(t, text).Describe()) })
	}
}

func TestEveryMistakeComesAtOnceWithItsLine(t *testing.T) {
	_, err := Load("testdata/mistakes.yaml")
	require.Error(t, err)
	golden(t, "testdata/mistakes.txt", err.Error()+"\n")
}

func TestAFaultyFileGetsOneClearMistake(t *testing.T) {
	for text, want := range map[string]string{
		"":                            "f.yaml:1: the file is empty",
		"```yaml\n" + plain + "```\n": "remove the ``` lines",
		strings.Replace(plain, ": ", ":\u00a0", 1):   "line 1 has a no-break space",
		strings.Replace(plain, "acme", "' acme'", 1): "f.yaml:1: name: begins or ends with a space",
		"- a\n":                          "is a list",
		"name: a\npools:\n":              "f.yaml:2: pools: is empty",
		"name: a\npools:\n\t- name: b\n": "indent with spaces",
		plain + "---\n" + plain:          "f.yaml:11: a second document",
		"version: 2\nfleets: []\n":       "f.yaml:1: version: is 2, but this runnerd reads up to version 1",
		plain + "listen: ':8080'\n":      "f.yaml:11: listen: is not on loopback",
		plain + "listen: 8080\n":         "give a host and a port",
		plain + "auth: {token: abc}\n":   "use tokenEnv, tokenFile or tokenSecret",

		withPool("max: 1, runner: {memory: 512m}"):                                              "write 512Mi or 512MB",
		withPool("max: 1, runner: {memory: 4}"):                                                 "give at least 1Mi",
		withPool("max: 1, runner: {command: make test}"):                                        "give a list",
		withPool("max: 99999999999999999999"):                                                   "out of range",
		withPool("max: 1, reusable: true"):                                                      "pools[0].reusable",
		withPool("max: 1, budget: none"):                                                        "pools[0].budget",
		strings.Replace(plain, "token}", "~/token}", 1):                                         "no shell expands it",
		strings.Replace(plain, "docker: {}", "{}", 1):                                           "give one of process, docker, kubernetes",
		strings.NewReplacer("github: {url", "direct: {} #", "docker", "process").Replace(plain): "it needs a token",
	} {
		if mistakes := mistakesOf(t, text); assert.Len(t, mistakes, 1, text) {
			assert.Contains(t, mistakes[0].String(), want)
		}
	}
}

func TestAPastedSecretIsNeverShown(t *testing.T) {
	secret := "ghp_" + strings.Repeat("a1", 18)
	for _, key := range []string{"token", "tokenEnv", "tokenFile", "app"} {
		err := mistakesOf(t, strings.Replace(plain, "tokenFile: token", key+": "+secret, 1))
		assert.NotContains(t, err.Error(), secret[:12], key)
	}
	for _, text := range []string{
		strings.Replace(plain, "https://", "https://user:"+secret+"@", 1),
		plain + "tracing: {endpoint: 'https://user:" + secret + "@collector.example'}\n",
		withPool("max: 1, runner: {network: {proxy: 'http://user:" + secret + "@proxy.example'}}"),
		withPool("max: 1, runner: {network: {proxy: 'user:" + secret + "@proxy.example:3128'}}"),
		withPool("max: 1, runner: {secrets: {A: " + secret + "}}"),
	} {
		assert.NotContains(t, mistakesOf(t, text).Error(), secret[:12])
	}
}

func TestPlainHTTPIsAWarningOffLoopback(t *testing.T) {
	assert.Empty(t, mustParse(t, strings.Replace(plain, "https://github.example", "http://127.0.0.1:9", 1)).Warnings())
	assert.ErrorContains(t, mustParse(t, strings.Replace(plain, "https:", "http:", 1)).Warnings(), ":7: pools[0].provider.github.url: is plain http")
}

func TestInputPastALimitIsRefused(t *testing.T) {
	bomb := "x-0: &a0 {}\n"
	for i := range 40 {
		bomb += fmt.Sprintf("x-%d: &a%[1]d {<<: [*a%d, *a%[2]d]}\n", i+1, i)
	}
	assert.ErrorContains(t, mistakesOf(t, bomb+withPool("max: 1, metadata: *a40")), "too large or too deep")
	assert.ErrorContains(t, mistakesOf(t, withPool("max: 1, metadata: &self {<<: *self}")), "too large or too deep")
	assert.Len(t, mistakesOf(t, "name: a\npools:\n"+strings.Repeat("- {nome: a}\n", 50_000)), maxMistakes+1)

	path := filepath.Join(t.TempDir(), "large.yaml")
	require.NoError(t, os.WriteFile(path, []byte(plain+strings.Repeat("#", maxFileSize)), 0o600))
	_, err := Load(path)
	assert.ErrorContains(t, err, "over the limit of 1 MiB")
}

func TestSizesAndDurationsReadWhatTheyPrint(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := Size(rapid.Int64Range(0, 4000).Draw(t, "n") * rapid.SampledFrom([]int64{1, 1e3, 1 << 20, 1e9, 1 << 40}).Draw(t, "unit"))
		duration := Duration(rapid.Int64Range(0, 1e9).Draw(t, "ms") * int64(time.Millisecond))
		var gotSize Size
		var gotDuration Duration
		require.NoError(t, gotSize.UnmarshalText([]byte(size.String())))
		require.NoError(t, gotDuration.UnmarshalText([]byte(duration.String())))
		assert.Equal(t, size, gotSize)
		assert.Equal(t, duration, gotDuration)
	})
}

func FuzzParse(f *testing.F) {
	for _, path := range append(fixtures, "testdata/mistakes.yaml") {
		f.Add([]byte(read(f, path)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := Parse("f.yaml", data)
		if err != nil {
			require.IsType(t, Mistakes{}, err)
			return
		}
		require.Contains(t, file.Describe(), "pools:")
	})
}
