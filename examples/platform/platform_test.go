package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/providers/terraform/terraformtest"
	"github.com/runnerkit/runnerkit/runner/history"
	"github.com/runnerkit/runnerkit/runner/runnertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const operator = "operator-key"

// world is what outlasts a platform.
type world struct {
	t         *testing.T
	dir       string
	github    *githubtest.Server
	terraform *terraformtest.Server
	backend   *runnertest.Backend
	routes    http.Handler
}

func (w *world) start() (stop func()) {
	db, err := openDatabase(w.dir)
	require.NoError(w.t, err)
	p := &platform{db: db, backend: w.backend, operatorKey: operator, capacity: 5, github: w.github.Transport(), terraform: w.terraform.Transport()}
	ctx, cancel := context.WithCancel(w.t.Context())
	require.NoError(w.t, p.open(ctx))
	w.routes = p.routes()
	stopped := make(chan error, 1)
	go func() { stopped <- p.run(ctx) }()
	return func() {
		cancel()
		assert.NoError(w.t, <-stopped)
		assert.NoError(w.t, db.Close())
	}
}

func (w *world) ask(want int, key, method, path, body string) string {
	w.t.Helper()
	request, response := httptest.NewRequestWithContext(w.t.Context(), method, path, strings.NewReader(body)), httptest.NewRecorder()
	request.SetBasicAuth("", key)
	w.routes.ServeHTTP(response, request)
	assert.Equal(w.t, want, response.Code, "%s %s: %s", method, path, response.Body)
	return response.Body.String()
}

func (w *world) onboard(name string, quota int) (a account) {
	w.github.AddToken(githubtest.Token{Value: "ghp_" + name})
	body := fmt.Sprintf(`{"github": %q, "githubToken": "ghp_%[1]s", "terraform": %[1]q, "terraformToken": %q, "quota": %d}`, name, terraformtest.DefaultToken, quota)
	assert.NoError(w.t, json.Unmarshal([]byte(w.ask(200, operator, "POST", "/tenants", body)), &a))
	return a
}

func (w *world) bill(a account) (rows []history.Usage) {
	assert.NoError(w.t, json.Unmarshal([]byte(w.ask(200, a.Key, "GET", "/tenants/"+a.ID+"/bills/2000-01", "")), &rows))
	return rows
}

func (w *world) runners(a account) (n int) {
	for _, instance := range w.backend.Instances() {
		if strings.HasPrefix(instance.Name, a.ID) {
			n++
		}
	}
	return n
}

func TestTenantsComeAndGoThroughARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{
			t: t, dir: t.TempDir(), github: githubtest.NewServer(githubtest.Config{Repositories: []string{"red/app", "blue/app"}}),
			terraform: terraformtest.NewServer(terraformtest.Config{Organization: "red"}),
		}
		defer w.github.Close()
		w.backend = runnertest.NewBackend(runnertest.BackendConfig{Programs: []runnertest.Program{w.github, w.terraform}})
		defer w.backend.Close()
		stop := w.start()
		defer func() { stop() }()

		red, blue := w.onboard("red", 2), w.onboard("blue", 4)
		w.ask(400, operator, "POST", "/tenants", `{"github": "green", "quota": -1}`)
		w.ask(401, red.Key, "POST", "/tenants", `{}`)
		time.Sleep(time.Minute)
		w.terraform.Queue(terraformtest.Run{AgentPool: "platform", PlanOnly: true, Duration: 10 * time.Minute})
		for range 6 {
			w.github.Queue(githubtest.Job{Repository: "red/app", Labels: []string{"platform"}, Duration: 10 * time.Minute})
			time.Sleep(10 * time.Second)
			w.github.Queue(githubtest.Job{Repository: "blue/app", Labels: []string{"platform"}, Hold: true})
		}
		time.Sleep(5 * time.Minute)
		assert.Equal(t, 2, w.runners(red), "its quota")
		assert.Equal(t, 3, w.runners(blue), "what is left of the capacity")

		stop()
		stop = w.start()
		time.Sleep(2 * time.Hour)
		assert.Equal(t, 6, w.github.Record().Done)
		assert.Zero(t, w.github.Record().Killed+w.terraform.Record().RunsLost)
		bill := w.bill(red)
		require.Len(t, bill, 2)
		assert.Equal(t, []int{6, 1}, []int{bill[0].Jobs, bill[1].Jobs})
		assert.InDelta(t, 0.70, bill[0].Cost+bill[1].Cost, 0.02, "seventy minutes")

		shown := w.ask(200, red.Key, "GET", "/tenants/"+red.ID+"/dashboard?part=data", "")
		assert.Contains(t, shown, red.ID)
		assert.NotContains(t, shown, blue.ID)
		w.ask(401, red.Key, "GET", "/tenants/"+blue.ID+"/dashboard", "")
		w.ask(401, red.Key, "DELETE", "/tenants/"+blue.ID, "")

		w.github.RevokeToken("ghp_blue")
		w.github.ExpireTokens()
		assert.Contains(t, w.ask(200, operator, "DELETE", "/tenants/"+blue.ID, ""), blue.ID+"-github-", "what is left at GitHub")
		assert.Empty(t, w.backend.Instances())
		w.ask(401, blue.Key, "GET", "/tenants/"+blue.ID+"/dashboard", "")
	})
}
