package terraform_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/terraform"
	"github.com/runnerkit/runnerkit/providers/terraform/terraformtest"
	"github.com/runnerkit/runnerkit/runner"
)

func (w *world) sweep(provider runner.Provider, runners ...runner.Runner) {
	w.Helper()
	_, err := provider.List(w.Context(), owner)
	require.NoError(w, err)
	require.NoError(w, provider.Describe().Sweeper.Sweep(w.Context(), runner.SweepRequest{Owner: owner, Runners: runners}))
}

func (w *world) tokenIDs() (ids []string) {
	for _, token := range w.server.AgentTokens(infra) {
		ids = append(ids, token.ID)
	}
	return ids
}

func TestTokensOfFormat1AreRecognisedAndOthersLeftAlone(t *testing.T) {
	fixture, err := os.ReadFile("testdata/token-descriptions-v1.txt")
	require.NoError(t, err)
	inWorld(t, terraformtest.Config{}, func(w *world) {
		for description := range strings.Lines(string(fixture)) {
			w.server.AddAgentToken(infra, strings.TrimSpace(description))
		}
		neighbour := runner.Owner{Manager: "acme", Pool: "infra-b"}
		var foreign []string
		for _, description := range []string{"by hand", owner.NewName(), "runnerkit/1 agent " + neighbour.NewName(), "runnerkit/1 shared " + neighbour.NewName()} {
			foreign = append(foreign, w.server.AddAgentToken(infra, description).ID)
		}
		provider := w.provider(terraform.AgentPoolConfig{})
		found, err := provider.List(w.Context(), owner)
		require.NoError(w, err)
		require.Len(w, found, 1)
		assert.Equal(w, owner.Prefix()+"a1b2c3d4", found[0].Name)

		require.NoError(w, provider.Describe().Sweeper.Sweep(w.Context(), runner.SweepRequest{Owner: owner, Final: true}))
		assert.Equal(w, foreign, w.tokenIDs())
	})
}

func TestAnOldSharedTokenIsDeletedOnlyAfterItsLastAgent(t *testing.T) {
	for name, rotate := range map[string]func(*terraform.Provider){
		"OnRequest": (*terraform.Provider).Rotate,
		"ByAge":     func(*terraform.Provider) { time.Sleep(time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, terraformtest.Config{}, func(w *world) {
				provider := w.provider(terraform.AgentPoolConfig{SharedToken: true, RotateAfter: time.Hour})
				first, _ := w.register(provider)
				second, _ := w.register(provider)
				old := first.Instance.Labels.Credential
				assert.Equal(w, []string{old}, w.tokenIDs())
				assert.Equal(w, old, w.demand(provider).Credential)

				rotate(provider)
				current := w.demand(provider).Credential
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

func TestASweepSparesTheTokenOfARunnerThatItWasNotToldOf(t *testing.T) {
	inWorld(t, terraformtest.Config{}, func(w *world) {
		provider := w.provider(terraform.AgentPoolConfig{SharedToken: true})
		r, _ := w.register(provider)
		provider.Rotate()
		w.demand(provider)
		w.sweep(provider)
		assert.Contains(w, w.tokenIDs(), r.Instance.Labels.Credential)
	})
}

func TestAFailedRotationKeepsTheOldTokenAndItsLostReplyIsSwept(t *testing.T) {
	inWorld(t, terraformtest.Config{}, func(w *world) {
		provider := w.provider(terraform.AgentPoolConfig{SharedToken: true})
		r, _ := w.register(provider)
		w.server.Inject(terraformtest.Fault{Operation: "create_token", Effect: terraformtest.DropAfter})
		provider.Rotate()
		assert.Equal(w, r.Instance.Labels.Credential, w.demand(provider).Credential)
		assert.Len(w, w.tokenIDs(), 2)
		w.sweep(provider, r)
		assert.Equal(w, []string{r.Instance.Labels.Credential}, w.tokenIDs())
	})
}

func TestASharedTokenThatAPersonDeletedIsReplaced(t *testing.T) {
	inWorld(t, terraformtest.Config{}, func(w *world) {
		provider := w.provider(terraform.AgentPoolConfig{SharedToken: true})
		r, _ := w.register(provider)
		w.server.DeleteAgentToken(r.Instance.Labels.Credential)
		time.Sleep(time.Second)
		w.sweep(provider, r)
		next, _ := w.register(provider)
		assert.Equal(w, []string{next.Instance.Labels.Credential}, w.tokenIDs())
	})
}
