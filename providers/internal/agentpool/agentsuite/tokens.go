package agentsuite

import (
	_ "embed"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/internal/fakeserver"
	"github.com/runnerkit/runnerkit/runner"
)

//go:embed testdata/token-descriptions-v1.txt
var descriptionsV1 string

func (w *World) sweep(provider runner.Provider, runners ...runner.Runner) {
	w.Helper()
	_, err := provider.List(w.Context(), owner)
	require.NoError(w, err)
	require.NoError(w, provider.Describe().Sweeper.Sweep(w.Context(), runner.SweepRequest{Owner: owner, Runners: runners}))
}

func (w *World) tokenIDs() (ids []string) {
	for _, token := range w.Server.AgentTokens(infra) {
		ids = append(ids, token.ID)
	}
	return ids
}

func (s suite) TestTokensOfFormat1AreRecognisedAndOthersLeftAlone(t *testing.T) {
	s.inWorld(t, ServerConfig{}, func(w *World) {
		for description := range strings.Lines(descriptionsV1) {
			w.Server.AddAgentToken(infra, strings.TrimSpace(description))
		}
		neighbour := runner.Owner{Manager: "acme", Pool: "infra-b"}
		var foreign []string
		for _, description := range []string{"by hand", owner.NewName(), "runnerkit/1 agent " + neighbour.NewName(), "runnerkit/1 shared " + neighbour.NewName()} {
			foreign = append(foreign, w.Server.AddAgentToken(infra, description).ID)
		}
		provider := w.Provider(PoolConfig{})
		found, err := provider.List(w.Context(), owner)
		require.NoError(w, err)
		require.Len(w, found, 1)
		assert.Equal(w, owner.Prefix()+"a1b2c3d4", found[0].Name)

		require.NoError(w, provider.Describe().Sweeper.Sweep(w.Context(), runner.SweepRequest{Owner: owner, Final: true}))
		assert.Equal(w, foreign, w.tokenIDs())
	})
}

func (s suite) TestAnOldSharedTokenIsDeletedOnlyAfterItsLastAgent(t *testing.T) {
	for name, rotate := range map[string]func(Provider){
		"OnRequest": Provider.Rotate,
		"ByAge":     func(Provider) { time.Sleep(time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			s.inWorld(t, ServerConfig{}, func(w *World) {
				provider := w.Provider(PoolConfig{SharedToken: true, RotateAfter: time.Hour})
				first, _ := w.Register(provider)
				second, _ := w.Register(provider)
				old := first.Instance.Labels.Credential
				assert.Equal(w, []string{old}, w.tokenIDs())
				assert.Equal(w, old, w.Demand(provider).Credential)

				rotate(provider)
				current := w.Demand(provider).Credential
				for _, r := range []*runner.Runner{&first, &second} {
					w.sweep(provider, first, second)
					assert.Equal(w, []string{old, current}, w.tokenIDs())
					r.Ended = true
					_, err := provider.Retire(w.Context(), *r)
					require.NoError(w, err)
				}
				w.sweep(provider)
				assert.Equal(w, []string{current}, w.tokenIDs())
			})
		})
	}
}

func (s suite) TestASweepSparesTheTokenOfARunnerThatItWasNotToldOf(t *testing.T) {
	s.inWorld(t, ServerConfig{}, func(w *World) {
		provider := w.Provider(PoolConfig{SharedToken: true})
		r, _ := w.Register(provider)
		provider.Rotate()
		w.Demand(provider)
		w.sweep(provider)
		assert.Contains(w, w.tokenIDs(), r.Instance.Labels.Credential)
	})
}

func (s suite) TestAFailedRotationKeepsTheOldTokenAndItsLostReplyIsSwept(t *testing.T) {
	s.inWorld(t, ServerConfig{}, func(w *World) {
		provider := w.Provider(PoolConfig{SharedToken: true})
		r, _ := w.Register(provider)
		w.Server.Inject(fakeserver.Fault{Operation: "create_token", Effect: fakeserver.DropAfter})
		provider.Rotate()
		assert.Equal(w, r.Instance.Labels.Credential, w.Demand(provider).Credential)
		assert.Len(w, w.tokenIDs(), 2)
		w.sweep(provider, r)
		assert.Equal(w, []string{r.Instance.Labels.Credential}, w.tokenIDs())
	})
}

func (s suite) TestASharedTokenThatAPersonDeletedIsReplaced(t *testing.T) {
	s.inWorld(t, ServerConfig{}, func(w *World) {
		provider := w.Provider(PoolConfig{SharedToken: true})
		r, _ := w.Register(provider)
		w.Server.DeleteAgentToken(r.Instance.Labels.Credential)
		time.Sleep(time.Second)
		w.sweep(provider, r)
		next, _ := w.Register(provider)
		assert.Equal(w, []string{next.Instance.Labels.Credential}, w.tokenIDs())
	})
}

func (s suite) TestATokenWhoseReplyWasLostIsNotMadeTwiceAndIsRetired(t *testing.T) {
	for _, effect := range []fakeserver.Effect{fakeserver.ErrorAfter, fakeserver.DropAfter} {
		s.inWorld(t, ServerConfig{}, func(w *World) {
			w.Server.Inject(fakeserver.Fault{Operation: "create_token", Effect: effect})
			provider, ref := w.Provider(PoolConfig{}), runner.Ref{Owner: owner, Name: owner.NewName()}
			_, err := provider.Register(w.Context(), runner.RegisterRequest{Ref: ref})
			require.ErrorIs(w, err, runner.ErrTemporary)
			assert.Len(w, w.Server.AgentTokens(infra), 1)

			answer, err := provider.Retire(w.Context(), runner.Runner{Ref: ref, Ended: true})
			require.NoError(w, err)
			assert.Equal(w, runner.RetireRemoved, answer)
			assert.Empty(w, w.Server.AgentTokens(infra))
		})
	}
}

func (s suite) TestTokensAreListedPastTheFirstPageWhateverTheirTimestamps(t *testing.T) {
	s.inWorld(t, ServerConfig{}, func(w *World) {
		for range 250 {
			w.Server.AddAgentToken(infra, "runnerkit/1 agent "+owner.NewName())
		}
		utc := regexp.MustCompile(`\.\d{3}Z`)
		w.Rewrite(func(_ *http.Request, _ http.Header, body string) string { return utc.ReplaceAllString(body, "+00:00") })
		found, err := w.Provider(PoolConfig{}).List(w.Context(), owner)
		require.NoError(w, err)
		require.Len(w, found, 250)
		assert.Equal(w, runner.PresencePending, found[249].Presence)
		assert.Contains(w, found[249].Detail, "never used")
	})
}

func (s suite) TestATokenThatCannotBeReadIsNeitherShownNorRequestedAgain(t *testing.T) {
	s.inWorld(t, ServerConfig{}, func(w *World) {
		w.Replace(`-tokens"`, `-other"`)
		_, err := w.Provider(PoolConfig{}).Register(w.Context(), runner.RegisterRequest{Ref: runner.Ref{Owner: owner, Name: owner.NewName()}})
		require.Error(w, err)
		require.Len(w, w.Server.AgentTokens(infra), 1)
		assert.NotContains(w, err.Error(), w.Server.AgentTokens(infra)[0].Secret)
	})
}
