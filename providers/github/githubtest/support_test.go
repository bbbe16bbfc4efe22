package githubtest_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/runnerkit/runnerkit/providers/github/githubtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	api     = "https://github.test/api/v3"
	runners = api + "/orgs/acme/actions/runners"
	runs    = api + "/repos/acme/app/actions/runs"
)

var linux = []string{"linux"}

// client makes bare calls to a Server in memory.
type client struct {
	*githubtest.Server
	t      testing.TB
	header http.Header
}

func newClient(t testing.TB, cfg githubtest.Config) client {
	server := githubtest.NewServer(cfg)
	t.Cleanup(server.Close)
	return client{server, t, http.Header{"Content-Type": {"application/json"}}}.as(githubtest.DefaultToken)
}

func bubble(t *testing.T, cfg githubtest.Config, test func(*testing.T, client)) {
	synctest.Test(t, func(t *testing.T) { test(t, newClient(t, cfg)) })
}

func (c client) with(name, value string) client {
	c.header = c.header.Clone()
	c.header.Set(name, value)
	return c
}

func (c client) as(token string) client { return c.with("Authorization", "Bearer "+token) }

type answer struct {
	status int
	header http.Header
	body   any
}

func (c client) do(method, url, body string, args ...any) answer {
	c.t.Helper()
	req, err := http.NewRequestWithContext(c.t.Context(), method, url, strings.NewReader(fmt.Sprintf(body, args...)))
	require.NoError(c.t, err)
	req.Header = c.header
	resp, err := c.Transport().RoundTrip(req)
	require.NoError(c.t, err)
	defer resp.Body.Close()
	data, _ := io.ReadAll(resp.Body)
	got := answer{status: resp.StatusCode, header: resp.Header}
	if len(data) > 0 {
		decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(data, []byte("\ufeff"))))
		decoder.UseNumber()
		require.NoError(c.t, decoder.Decode(&got.body))
	}
	return got
}

func (c client) get(url string) answer { return c.do("GET", url, "") }

// at follows a path of field names and list indexes.
func (a answer) at(path ...any) any {
	value := a.body
	for _, step := range path {
		if index, ok := step.(int); ok {
			value = value.([]any)[index]
		} else {
			value = value.(map[string]any)[step.(string)]
		}
	}
	return value
}

func (a answer) text(path ...any) string { return fmt.Sprint(a.at(path...)) }

func (c client) register(name string) (id, config string) {
	c.t.Helper()
	made := c.do("POST", runners+"/generate-jitconfig", `{"name":%q,"runner_group_id":1,"labels":["Linux","big"]}`, name)
	require.Equal(c.t, 201, made.status)
	return made.text("runner", "id"), made.text("encoded_jit_config")
}
