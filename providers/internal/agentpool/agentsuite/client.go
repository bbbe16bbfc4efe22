package agentsuite

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/internal/fakeserver"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
)

func (s suite) TestTheAgentPoolIsFoundByNameOrIDOnAnyPage(t *testing.T) {
	s.inWorld(t, ServerConfig{}, func(w *World) {
		w.Server.DeleteAgentPool(infra)
		w.Server.AddAgentPool("infra-old")
		for range 150 {
			w.Server.AddAgentPool("a" + owner.NewName())
		}
		id := w.Server.AddAgentPool(infra)
		w.Queue(2, Run{})
		w.Queue(1, Run{AgentPool: "infra-old"})
		assert.Equal(w, 2, w.Demand(w.Provider(PoolConfig{Name: infra})).Waiting)
		assert.Equal(w, 2, w.Demand(w.Provider(PoolConfig{Name: id})).Waiting)
	})
}

func (s suite) TestTheAgentPoolIsCreatedOnlyIfAsked(t *testing.T) {
	s.inWorld(t, ServerConfig{}, func(w *World) {
		w.Server.DeleteAgentPool(infra)
		_, err := w.Provider(PoolConfig{}).Demand(w.Context(), owner)
		require.ErrorIs(w, err, runner.ErrInvalid)
		assert.ErrorContains(w, err, `no such agent pool as "infra"`)

		provider := w.Provider(PoolConfig{Create: true})
		assert.Contains(w, w.Problems(provider)[0], "will be created")
		assert.Empty(w, w.Server.AgentPools(), "a preflight changes nothing")

		w.Server.Inject(fakeserver.Fault{Operation: "create_pool", Effect: fakeserver.DropAfter})
		w.Demand(provider)
		assert.Equal(w, []string{infra}, w.Server.AgentPools())
	})
}

func (s suite) TestAnAgentPoolThatIsMadeAnewIsFollowed(t *testing.T) {
	s.inWorld(t, ServerConfig{}, func(w *World) {
		provider := w.Provider(PoolConfig{})
		w.Demand(provider)
		w.Server.DeleteAgentPool(infra)
		w.Server.AddAgentPool(infra)
		w.Register(provider)
		assert.Len(w, w.Server.AgentTokens(infra), 1)
	})
}

func (s suite) TestTheAPITokenCanBeSwappedWithNoRestart(t *testing.T) {
	s.inWorld(t, ServerConfig{}, func(w *World) {
		path := filepath.Join(w.TempDir(), "token")
		_, token := w.Server.Defaults()
		require.NoError(w, os.WriteFile(path, []byte(token), 0o600))
		w.Config.Token = registration.FromFile(path)
		provider := w.Provider(PoolConfig{})
		w.Demand(provider)
		time.Sleep(10 * time.Second)
		w.Server.SwapAPIToken("next")
		require.NoError(w, os.WriteFile(path, []byte("next\n"), 0o600))
		w.Register(provider)
		assert.Len(w, w.Server.AgentTokens(infra), 1)
	})
}

func (s suite) TestAnAnswerThatIsNotTheServicesIsNeverAnEmptyList(t *testing.T) {
	const pages = `,"meta":{"pagination":{"next-page":null}}}`
	for name, fault := range map[string]fakeserver.Fault{
		"Empty":        {Status: http.StatusOK},
		"HTML":         {Status: http.StatusOK, Body: "<html>Sign in</html>"},
		"OtherJSON":    {Status: http.StatusOK, Body: `{"ok":true}`},
		"NullData":     {Status: http.StatusOK, Body: `{"data":null` + pages},
		"NullEntry":    {Status: http.StatusOK, Body: `{"data":[null]` + pages},
		"NullIncluded": {Status: http.StatusOK, Body: `{"data":[],"included":[null]` + pages},
		"OtherType":    {Status: http.StatusOK, Body: `{"data":[{"type":"users","id":"u"}]` + pages},
		"EndlessPages": {Status: http.StatusOK, Body: `{"data":[],"meta":{"pagination":{"next-page":1}}}`},
		"DeepNesting":  {Status: http.StatusOK, Body: `{"data":` + strings.Repeat("[", 1<<20)},
		"Redirect":     {Status: http.StatusFound, Header: http.Header{"Location": {"/elsewhere"}}},
		"Gateway":      {Status: http.StatusBadGateway, Body: "bad gateway"},
	} {
		t.Run(name, func(t *testing.T) {
			s.inWorld(t, ServerConfig{}, func(w *World) {
				fault.Operation = "list_agents"
				w.Server.Inject(fault)
				_, err := w.Provider(PoolConfig{}).List(w.Context(), owner)
				require.ErrorAs(w, err, new(*runner.Error))
				assert.NotErrorIs(w, err, runner.ErrNotFound)
				assert.Equal(w, 1, w.Calls("list_agents"))
			})
		})
	}
}

func (s suite) TestACallThatHangsEnds(t *testing.T) {
	s.inWorld(t, ServerConfig{}, func(w *World) {
		w.Server.Inject(fakeserver.Fault{Effect: fakeserver.Hang})
		_, err := w.Provider(PoolConfig{}).Demand(w.Context(), owner)
		assert.Equal(w, runner.CauseTimedOut, runner.Diagnose(err).Cause)
	})
}

func (s suite) TestErrorsKeepTheirStatusAndKind(t *testing.T) {
	for status, kind := range map[int]error{
		http.StatusFound: runner.ErrInvalid, http.StatusUnauthorized: runner.ErrUnauthorized, http.StatusNotFound: runner.ErrUnauthorized,
		http.StatusConflict: runner.ErrBusy, http.StatusUnprocessableEntity: runner.ErrInvalid, http.StatusBadGateway: runner.ErrTemporary,
	} {
		s.inWorld(t, ServerConfig{}, func(w *World) {
			w.Server.Inject(fakeserver.Fault{
				Operation: "list_agents", Status: status, Header: http.Header{"Location": {"/elsewhere"}},
				Body: `{"errors":[{"status":7,"title":"no","detail":"its own words"}]}`,
			})
			_, err := w.Provider(PoolConfig{}).List(w.Context(), owner)
			assert.ErrorIs(w, err, kind, status)
			assert.ErrorContains(w, err, http.StatusText(status)+": no its own words")
		})
	}
}
