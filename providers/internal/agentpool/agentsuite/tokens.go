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

func (s suite) TestATokenWhoseReplyWasLostIsSweptWhileTheManagerRuns(t *testing.T) {
	for shared, left := range map[bool]int{false: 0, true: 1} {
		s.inWorld(t, ServerConfig{}, func(w *World) {
			w.Server.Inject(fakeserver.Fault{Operation: "create_token", Effect: fakeserver.DropAfter, Times: 2})
			w.Manage(runner.Pool{Provider: w.Provider(PoolConfig{SharedToken: shared}), IdleTimeout: -1})
			w.Queue(1, Run{PlanOnly: true, Duration: time.Minute})
			w.AwaitRuns(5 * time.Minute)
			w.Await("the sweep", 5*time.Minute, func() bool { return len(w.tokenIDs()) == left })
			assert.Equal(w, 3, w.Calls("create_token"))
			assert.Zero(w, w.Server.Record().RunsLost)
		})
	}
}

// Each removal begins with lists. If a retry had to read them again, a backlog
// whose lists take most of a call's deadline would never shrink.
func (s suite) TestABacklogOfTokensIsClearedAlthoughItsListTakesMostOfTheDeadline(t *testing.T) {
	// Six pages of tokens, a read of the agents that is under way, and one more, just fit into a minute.
	s.inWorld(t, ServerConfig{Latency: 7 * time.Second}, func(w *World) {
		crashed := w.Provider(PoolConfig{})
		for range 600 {
			w.Register(crashed)
		}
		w.Manage(runner.Pool{})
		w.Await("the tokens to be deleted", 30*time.Minute, func() bool { return w.Server.Record().Tokens == 0 })
	})
}
