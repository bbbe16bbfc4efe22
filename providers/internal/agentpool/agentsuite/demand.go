package agentsuite

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/internal/fakeserver"
	"github.com/runnerkit/runnerkit/providers/internal/agentpool/agentfake"
	"github.com/runnerkit/runnerkit/runner"
)

func (s suite) TestAnUnknownStatusGetsAnAgentAndOneWarning(t *testing.T) {
	for _, parked := range []int{0, 250} {
		s.inWorld(t, ServerConfig{}, func(w *World) {
			w.Queue(parked, Run{Status: "planned"})
			w.Queue(2, Run{Status: "drift_queued"})
			provider := w.Provider(PoolConfig{})
			for range 3 {
				assert.Equal(w, 2, w.Demand(provider).Waiting)
			}
			assert.Equal(w, 1, strings.Count(w.Logged(), "drift_queued"))
		})
	}
}

func (s suite) TestAWorkspaceNeedsOneAgentAndOneForEachSpeculativePlan(t *testing.T) {
	s.inWorld(t, ServerConfig{}, func(w *World) {
		w.Queue(3, Run{Workspace: "net"})
		w.Queue(2, Run{Workspace: "net", PlanOnly: true})
		assert.Equal(w, 3, w.Demand(w.Provider(PoolConfig{})).Waiting)
	})
}

func (s suite) TestDemandReadsEveryPageOrFails(t *testing.T) {
	s.inWorld(t, ServerConfig{}, func(w *World) {
		w.Queue(250, Run{})
		provider := w.Provider(PoolConfig{})
		assert.Equal(w, 250, w.Demand(provider).Waiting)

		w.Server.Inject(fakeserver.Fault{Operation: "list_runs", Skip: 2, Times: 1})
		_, err := provider.Demand(w.Context(), owner)
		assert.ErrorIs(w, err, runner.ErrTemporary)
	})
}

func (s suite) TestOtherPeoplesAgentsServeTheirShare(t *testing.T) {
	s.inWorld(t, ServerConfig{}, func(w *World) {
		w.Queue(1, Run{Hold: true})
		w.StartAgent("busy")
		w.StartAgent("")
		w.Queue(3, Run{Status: "plan_queued"})
		provider := w.Provider(PoolConfig{})
		assert.Equal(w, runner.Demand{Waiting: 2}, w.Demand(provider))

		time.Sleep(3 * time.Minute)
		assert.Equal(w, runner.Demand{Waiting: 3}, w.Demand(provider), "an idle agent that leaves runs waiting does not accept them")
	})
}

func (s suite) TestTenBusyPoolsShareOnePollAndDrawNo429(t *testing.T) {
	s.inWorld(t, ServerConfig{Latency: apiLatency}, func(w *World) {
		client, began := w.Client(), time.Now()
		var pools []runner.Pool
		for i := range 10 {
			name := fmt.Sprint("pool", i)
			w.Server.AddAgentPool(name)
			pools = append(pools, runner.Pool{Name: name, Max: 10, Provider: client(PoolConfig{Name: name})})
			w.Queue(10, Run{AgentPool: name, Duration: 30 * time.Second})
		}
		m := w.Manage(pools...)
		w.AwaitRuns(10 * time.Minute)
		w.DrainsClean(m)
		assert.Zero(w, w.Server.Record().RateLimited)
		assert.Less(w, w.Calls("list_runs"), int(time.Since(began)/(2*time.Second)))
		for _, pool := range m.Status().Pools {
			assert.Empty(w, pool.Failures)
		}
	})
}

func (s suite) TestDemandNamesTheOldestWaitingRunsByThisHostsClock(t *testing.T) {
	s.inWorld(t, ServerConfig{}, func(w *World) {
		w.Server.SetLies(agentfake.Lies{Skew: -2 * time.Hour})
		w.Queue(1, Run{Status: "planned"})
		began, oldest := time.Now(), w.Queue(1, Run{Workspace: "net"})[0]
		time.Sleep(time.Minute)
		apply := w.Queue(1, Run{Status: "apply_queued"})[0]
		later := w.Queue(1100, Run{})
		demand, err := w.Provider(PoolConfig{}).Demand(w.Context(), owner)
		require.NoError(w, err)
		assert.Equal(w, 1102, demand.Waiting)
		require.Len(w, demand.Queue, 1000)

		first := demand.Queue[0]
		assert.Equal(w, []string{oldest, "plan", "net"}, []string{first.RunID, first.Name, first.Project})
		assert.Contains(w, first.URL, "/runs/"+oldest)
		assert.WithinDuration(w, began, first.QueuedAt, time.Second)
		assert.Equal(w, apply+"/apply", demand.Queue[1].ID)
		assert.Zero(w, demand.Queue[1].QueuedAt, "the service does not say since when this apply waits")
		assert.Equal(w, later[997], demand.Queue[999].RunID)
	})
}

func (s suite) TestARunOfUnknownStatusStopsHoldingAnAgentThatStaysIdle(t *testing.T) {
	s.inWorld(t, ServerConfig{}, func(w *World) {
		w.Queue(1, Run{Status: "pondering"})
		m := w.Manage(runner.Pool{})
		w.Await("an idle agent", time.Minute, func() bool { return m.Pool().Count(runner.StateIdle) == 1 })
		time.Sleep(time.Hour)
		assert.Empty(w, m.Pool().Runners)
		assert.Zero(w, m.Pool().Waiting)
		assert.Equal(w, 1, w.Calls("create_token"))
		w.DrainsClean(m)
	})
}
