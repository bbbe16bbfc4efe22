package agentsuite

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/internal/fakeserver"
	"github.com/runnerkit/runnerkit/runner"
)

func (s suite) TestARotationMovesAgentsOverAsTheyComeFree(t *testing.T) {
	s.inWorld(t, ServerConfig{}, func(w *World) {
		provider := w.Provider(PoolConfig{SharedToken: true})
		m := w.Manage(runner.Pool{Provider: provider, Reusable: true, Min: 2})
		run := w.Queue(1, Run{PlanOnly: true, Hold: true})[0]
		w.Await("a busy and an idle agent", time.Minute, func() bool {
			return m.Pool().Count(runner.StateBusy) == 1 && m.Pool().Count(runner.StateIdle) == 1
		})
		require.Len(w, w.Server.AgentTokens(infra), 1)
		old := w.Server.AgentTokens(infra)[0].ID

		provider.Rotate()
		time.Sleep(5 * time.Minute)
		assert.Len(w, w.Server.AgentTokens(infra), 2)
		for _, agent := range w.Server.Agents(infra) {
			assert.Equal(w, agent.Status == "busy", agent.Token == old)
		}
		w.Server.Finish(run)
		w.Await("the old token to go", 2*time.Minute, func() bool { return w.Server.AgentTokens(infra)[0].ID != old })
		w.DrainsClean(m)
	})
}

func (s suite) TestAPausedPoolKeepsItsAgentsThroughARotation(t *testing.T) {
	s.inWorld(t, ServerConfig{}, func(w *World) {
		provider := w.Provider(PoolConfig{SharedToken: true})
		m := w.Manage(runner.Pool{Provider: provider, Reusable: true, Min: 3})
		w.Await("three idle agents", time.Minute, func() bool { return m.Pool().Count(runner.StateIdle) == 3 })
		agents, old := w.Server.Agents(infra), w.tokenIDs()[0]
		require.NoError(w, m.PausePool(infra))
		provider.Rotate()
		time.Sleep(10 * time.Minute)
		assert.Equal(w, agents, w.Server.Agents(infra))

		require.NoError(w, m.ResumePool(infra))
		w.Await("the rotation", 10*time.Minute, func() bool { return !slices.Contains(w.tokenIDs(), old) })
		w.DrainsClean(m)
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
