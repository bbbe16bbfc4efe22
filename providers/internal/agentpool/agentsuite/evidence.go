package agentsuite

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool/agentfake"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
)

// lies are those about one agent that could get its job killed.
func lies(agent string) map[string]agentfake.Lies {
	return map[string]agentfake.Lies{
		"None": {}, "EmptyList": {EmptyAgentList: true}, "Omitted": {OmitAgent: agent}, "BusyAsIdle": {BusyAsIdle: true},
	}
}

// inEachLie runs test for each lie and each kind of token. tell begins the lie.
func (s suite) inEachLie(t *testing.T, test func(w *World, config PoolConfig, tell func(agent string))) {
	for lie := range lies("") {
		for _, config := range []PoolConfig{{}, {SharedToken: true}} {
			t.Run(fmt.Sprint(lie, "/shared=", config.SharedToken), func(t *testing.T) {
				s.inWorld(t, ServerConfig{}, func(w *World) {
					w.Config.PollInterval = 10 * time.Second
					test(w, config, func(agent string) { w.Server.SetLies(lies(agent)[lie]) })
				})
			})
		}
	}
}

// busyAgent starts an agent, with no Manager, on a run that is held.
func (w *World) busyAgent(ctx context.Context, provider runner.Provider) (r runner.Runner, run string) {
	r, enrollment := w.Register(provider)
	run = w.Queue(1, Run{PlanOnly: true, Hold: true})[0]
	env := w.Server.AgentEnv(r.Name, enrollment.Runner.SecretValues()[0])
	go w.Server.RunAgent(ctx, func(name string) string { return env[name] }, nil, nil)
	synctest.Wait()
	r.Instance.Phase, r.WasOnline, r.WasBusy = runner.PhaseRunning, true, true
	return r, run
}

type fixedLog string

func (l fixedLog) Log(context.Context, runner.Ref, runner.LogOptions) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader(string(l))), nil
}

func (s suite) TestALookupReportsABusyAgentAsBusyWhateverTheListSays(t *testing.T) {
	s.inEachLie(t, func(w *World, config PoolConfig, tell func(string)) {
		provider := w.Provider(config)
		r, run := w.busyAgent(w.Context(), provider)
		r.Logs = fixedLog(w.Server.JobLine(run))
		go provider.Describe().Follower.Follow(w.Context(), r)
		tell(r.Name)
		w.Watch(provider, func(news runner.ProviderNews) { assert.Empty(w, news.Outcomes, "the job has not ended") })
		time.Sleep(3 * time.Minute)

		found, err := provider.Lookup(w.Context(), r)
		require.NoError(w, err)
		assert.Equal(w, runner.PresenceBusy, found.Presence)
		assert.Equal(w, run, found.Job.RunID)
	})
}

func (s suite) TestAnAgentWhoseExitNobodySawKeepsItsTokenUntilItsRunEnds(t *testing.T) {
	s.inEachLie(t, func(w *World, config PoolConfig, tell func(string)) {
		life, kill := context.WithCancel(w.Context())
		defer kill()
		r, run := w.busyAgent(life, w.Provider(config))
		tell(r.Name)
		provider := w.Provider(config)
		retire := func() runner.Retirement {
			w.sweep(provider, r)
			answer, err := provider.Retire(w.Context(), r)
			require.NoError(w, err)
			return answer
		}
		assert.Equal(w, runner.RetireStopFirst, retire())
		r.Ended, r.Instance.Phase = true, runner.PhaseEnded
		for range 3 {
			time.Sleep(2 * time.Minute)
			assert.Equal(w, runner.RetireBusy, retire())
		}
		assert.Equal(w, "planning", w.Server.RunState(run).Status)

		w.Server.Finish(run)
		synctest.Wait()
		kill()
		time.Sleep(2 * time.Minute)
		assert.Equal(w, runner.RetireRemoved, retire())
		w.sweep(provider, r)
		assert.Empty(w, w.tokenIDs())
		assert.Zero(w, w.Server.Record().RunsLost)
	})
}

func (s suite) TestAnEndedAgentsTokenIsDeletedFromTheAgentPoolOfAnEarlierConfig(t *testing.T) {
	s.inWorld(t, ServerConfig{}, func(w *World) {
		w.Server.AddAgentPool("next")
		ours, _ := w.Register(w.Provider(PoolConfig{}))
		other, _ := w.Register(w.Provider(PoolConfig{SharedToken: true}))
		for _, r := range []runner.Runner{ours, other} {
			r.Ended, r.Instance.Exit = true, &runner.Exit{}
			_, err := w.Provider(PoolConfig{Name: "next"}).Retire(w.Context(), r)
			require.NoError(w, err)
		}
		assert.Equal(w, []string{other.Instance.Labels.Credential}, w.tokenIDs(), "a shared token may have other agents")
	})
}

func (s suite) TestAnAgentsOutputShowsWhatItDoes(t *testing.T) {
	s.inWorld(t, ServerConfig{}, func(w *World) {
		provider := w.Provider(PoolConfig{})
		signsOf := func(enrollment runner.Enrollment, token string) (signs []runner.Sign) {
			env := provider.Describe().Runner.Merge(enrollment.Runner).Env
			maps.Copy(env, w.Server.AgentEnv(owner.NewName(), token))
			var output strings.Builder
			w.Server.RunAgent(w.Context(), func(name string) string { return env[name] }, &output, nil)
			for line := range strings.Lines(output.String()) {
				if sign := provider.Describe().Output.ParseOutput(strings.TrimSpace(line)); sign != (runner.Sign{}) {
					signs = append(signs, sign)
				}
			}
			return slices.Compact(signs)
		}
		_, enrollment := w.Register(provider)
		run := w.Queue(1, Run{PlanOnly: true})[0]
		signs := signsOf(enrollment, enrollment.Runner.SecretValues()[0])
		require.Len(w, signs, 2)
		assert.Equal(w, runner.Sign{Presence: runner.PresenceIdle}, signs[0])
		assert.Equal(w, runner.PresenceBusy, signs[1].Presence)
		assert.Equal(w, []string{run, "plan"}, []string{signs[1].Job.RunID, signs[1].Job.Name})

		signs = signsOf(enrollment, "wrong")
		require.Len(w, signs, 1)
		assert.Equal(w, runner.CauseCredentialRejected, signs[0].Trouble.Cause)
	})
}

// silentNode is a backend that can report one instance as evicted, with no exit, while it works on.
type silentNode struct {
	runner.Backend
	lost atomic.Pointer[string]
}

func (n *silentNode) report(instance runner.Instance) runner.Instance {
	if lost := n.lost.Load(); lost != nil && *lost == instance.Name {
		instance.Phase, instance.Exit = runner.PhaseEnded, nil
		instance.Problem = &runner.Diagnosis{Cause: runner.CauseEvicted, Message: "its node is unreachable"}
	}
	return instance
}

func (n *silentNode) List(ctx context.Context, owner runner.Owner) ([]runner.Instance, error) {
	instances, err := n.Backend.List(ctx, owner)
	return agentfake.Map(instances, n.report), err
}

func (n *silentNode) Lookup(ctx context.Context, ref runner.Ref) (runner.Instance, error) {
	instance, err := n.Backend.Lookup(ctx, ref)
	return n.report(instance), err
}

func (s suite) TestAnAgentOnASilentNodeIsReplacedAndFinishesItsRun(t *testing.T) {
	s.inEachLie(t, func(w *World, config PoolConfig, tell func(string)) {
		w.UseBackend(runnertest.BackendConfig{NoWatcher: true})
		node, provider := &silentNode{Backend: w.Backend}, w.Provider(config)
		m := w.Manage(runner.Pool{Provider: provider, Backend: node, Max: 1})
		runs := w.holdRuns(m, 1)
		name := m.Pool().Runners[0].Name
		node.lost.Store(&name)
		tell(name)
		provider.Rotate()
		time.Sleep(6 * time.Minute)
		w.Server.SetLies(agentfake.Lies{})
		w.AwaitStatus(w.Queue(1, Run{PlanOnly: true})[0], "planned_and_finished")
		w.finishes(runs)
		w.DrainsClean(m)
	})
}
