package github

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var pastedURLs = map[string]string{
	"https://github.com/acme":                                        "https://api.github.com orgs/acme/",
	" GitHub.com/acme/ ":                                             "https://api.github.com orgs/acme/",
	"http://www.github.com/acme?tab=repositories":                    "https://api.github.com orgs/acme/",
	"https://github.com:443/orgs/acme/people":                        "https://api.github.com orgs/acme/",
	"https://github.com/organizations/acme/settings/actions/runners": "https://api.github.com orgs/acme/",
	"https://github.com/acme/app.git":                                "https://api.github.com repos/acme/app/",
	"git@github.com:acme/app.git":                                    "https://api.github.com repos/acme/app/",
	"https://github.com/acme/app/settings/actions/runners#new":       "https://api.github.com repos/acme/app/",
	"https://github.com/Enterprises/acme/settings":                   "https://api.github.com enterprises/acme/",
	"https://acme.ghe.com/team":                                      "https://api.acme.ghe.com orgs/team/",
	"https://notghe.com/team":                                        "https://notghe.com/api/v3 orgs/team/",
	"http://127.0.0.1:8080/acme/app":                                 "http://127.0.0.1:8080/api/v3 repos/acme/app/",

	"":                                     "is required",
	"acme":                                 "must name a repository",
	"https://github.com/enterprises":       "must name a repository",
	"https://github.com/a/b/c":             "must name a repository",
	"https://github.com/acme/..":           "must name a repository",
	"https://github.com/acme%3Fx":          "must name a repository",
	"https://api.github.com/orgs/acme":     "is the address of the API",
	"https://git.example.test/api/v3/acme": "is the address of the API",
	"https://kim:hunter2@github.com/acme":  "holds a user name",
}

func TestURLsAreReadAsPeoplePasteThem(t *testing.T) {
	for text, want := range pastedURLs {
		if s, err := parseScope(text); err != nil {
			assert.ErrorContains(t, err, want, text)
		} else {
			assert.Equal(t, want, s.api.String()+" "+s.path(""), text)
		}
	}
}

func FuzzParseScope(f *testing.F) {
	for text := range pastedURLs {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, err := parseScope(text)
		if err != nil {
			return
		}
		assert.Regexp(t, `^(repos/[\w.-]+|orgs|enterprises)/[\w.-]+/$`, s.path(""))
		assert.NotContains(t, s.path(""), "/../")
		assert.Contains(t, []string{s.web.Host, "api." + s.web.Host}, s.api.Host, "tokens go only to the host that was named")
	})
}

func armoured(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

// keyForms returns a key, the forms of it that must be read, and what others must be called.
func keyForms(t testing.TB) (key *rsa.PrivateKey, good []string, bad map[string]string) {
	key, err := rsa.GenerateKey(rand.Reader, 1024)
	require.NoError(t, err)
	pkcs8, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	edwards, err := x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed(make([]byte, 32)))
	require.NoError(t, err)
	text := armoured("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key))
	for _, form := range []string{text, armoured("PRIVATE KEY", pkcs8)} {
		for _, lineBreak := range []string{"\n", "\r\n", `\n`, `\r\n`, `\\n`, " ", "", "\n    "} {
			flat := strings.ReplaceAll(form, "\n", lineBreak)
			good = append(good, flat, `"`+flat+`"`, base64.StdEncoding.EncodeToString([]byte(flat))+"\n")
		}
	}
	return key, good, map[string]string{
		armoured("PUBLIC KEY", pkcs8):                                                "is a public key",
		armoured("CERTIFICATE", pkcs8):                                               "is a certificate",
		armoured("OPENSSH PRIVATE KEY", pkcs8):                                       "is an OpenSSH key",
		armoured("ENCRYPTED PRIVATE KEY", pkcs8):                                     "is encrypted",
		strings.Replace(text, "KEY-----\n", "KEY-----\nProc-Type: 4,ENCRYPTED\n", 1): "is encrypted",
		armoured("PRIVATE KEY", edwards):                                             "is not an RSA key",
		armoured("PRIVATE KEY", pkcs8[:200]):                                         "is damaged",
		text[:300]:                                                                   "is cut short",
		"ssh-rsa AAAAB3NzaC1yc2E":                                                    "is an SSH public key",
		"/run/secrets/app.pem":                                                       "is the name of a file",
		"0123456789abcdef0123456789abcdef01234567":                                   "is not PEM text",
		strings.Repeat("A", maxKeySize+1):                                            "is over 64 KiB",
	}
}

func TestKeySurvivesASecretStoreOrIsNamedForWhatItIs(t *testing.T) {
	key, good, bad := keyForms(t)
	for _, text := range good {
		parsed, err := parseKey(text)
		require.NoError(t, err, text)
		assert.True(t, key.Equal(parsed))
	}
	for text, want := range bad {
		_, err := parseKey(text)
		assert.ErrorContains(t, err, want)
	}
}

func FuzzParseKey(f *testing.F) {
	_, good, bad := keyForms(f)
	for _, text := range good[:6] {
		f.Add(text)
	}
	for text := range bad {
		f.Add(text[:min(len(text), 2000)])
	}
	f.Fuzz(func(t *testing.T, text string) {
		if key, err := parseKey(text); err == nil {
			assert.NoError(t, key.Validate())
		} else {
			assert.NotRegexp(t, `[A-Za-z0-9+/]{12}`, err.Error(), "an error quotes nothing")
		}
	})
}

const startedMessage = `{"messageId":170000000017,"messageType":"RunnerScaleSetJobMessages","statistics":{"totalAssignedJobs":3,"totalRunningJobs":1},` +
	`"body":"[{\"messageType\":\"JobPaused\"},{\"messageType\":\"JobStarted\",\"runnerRequestId\":801,\"runnerName\":\"ci-7f3a\",` +
	`\"jobDisplayName\":\"a\\nb\",\"queueTime\":\"0001-01-01T00:00:00\",\"ownerName\":\"acme\",\"repositoryName\":\"app\",\"workflowRunId\":9}]"}`

func TestMessageKeepsTheItemsThatItKnows(t *testing.T) {
	m, err := parseMessage([]byte(startedMessage))
	require.NoError(t, err)
	assert.EqualValues(t, 170000000017, m.id)
	assert.Equal(t, statistics{Assigned: 3, Running: 1}, *m.totals)
	require.Len(t, m.items, 1)
	s, _ := parseScope("github.com/acme")
	job := m.items[0].job(s)
	assert.Equal(t, []string{"801", "a b", "https://github.com/acme/app/actions/runs/9"}, []string{job.ID, job.Name, job.URL})
	assert.Zero(t, job.QueuedAt)
}

func FuzzParseMessage(f *testing.F) {
	for _, seed := range []string{startedMessage, "", "null", `{"messageId":1,"messageType":"RunnerScaleSetJobMessages","body":"[null,7]"}`} {
		f.Add([]byte(seed))
	}
	s, _ := parseScope("github.com/acme")
	f.Fuzz(func(t *testing.T, data []byte) {
		m, _ := parseMessage(data)
		assert.False(t, m.contradicted() && len(m.items) == 0)
		for _, it := range m.items {
			job := it.job(s)
			assert.NotRegexp(t, `[\x00-\x1f]`, job.ID+job.Name+job.Project+job.Workflow)
			assert.Regexp(t, `^(https://github\.com/[\w.-]+/[\w.-]+/actions/runs/\d+)?$`, job.URL)
		}
	})
}

func FuzzParseDelivery(f *testing.F) {
	f.Add("application/json", []byte(`{"action":"queued","workflow_job":{"id":5,"labels":["a"]},"repository":{"full_name":"acme/app"}}`))
	f.Add("application/x-www-form-urlencoded", []byte(`payload=%7B%7D`))
	s, _ := parseScope("github.com/acme")
	client := &Client{scope: s}
	f.Fuzz(func(t *testing.T, contentType string, body []byte) {
		if j, ok := client.parseDelivery(contentType, body); ok {
			assert.Positive(t, j.id)
			assert.Regexp(t, `^[\w.-]+/[\w.-]+$`, j.repository, "it becomes part of a path")
		}
	})
}
