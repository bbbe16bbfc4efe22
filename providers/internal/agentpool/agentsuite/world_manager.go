package agentsuite

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/runner"
)

// Running is a Manager whose Run is under way.
type Running struct {
	*runner.Manager
	// Stop cancels Run, and waits for it.
	Stop func()
}

// Manage runs a Manager until the test ends. A pool's zero fields mean infra, with
// a new provider and at most 20 agents.
func (w *World) Manage(pools ...runner.Pool) Running { return w.manageUntil(w.Context(), pools...) }

func (w *World) manageUntil(ctx context.Context, pools ...runner.Pool) Running {
	w.Helper()
	for i := range pools {
		pool := &pools[i]
		pool.Name, pool.Max, pool.Backend = cmp.Or(pool.Name, infra), cmp.Or(pool.Max, 20), cmp.Or[runner.Backend](pool.Backend, w.Backend)
		if pool.Provider == nil {
			pool.Provider = w.Provider(PoolConfig{})
		}
	}
	manager, err := runner.NewManager(runner.Config{Name: owner.Manager, Pools: pools})
	require.NoError(w, err)
	ctx, cancel := context.WithCancel(ctx)
	var run sync.WaitGroup
	run.Go(func() { assert.NoError(w, manager.Run(ctx)) })
	m := Running{Manager: manager, Stop: func() { cancel(); run.Wait() }}
	w.Cleanup(m.Stop)
	return m
}

// Pool returns the status of infra.
func (m Running) Pool() runner.PoolStatus { return m.Status().Pool(infra) }

// AwaitRuns waits for every run to end.
func (w *World) AwaitRuns(limit time.Duration) {
	w.Helper()
	w.Await("every run to end", limit, func() bool {
		record := w.Server.Record()
		return record.RunsEnded == record.Runs
	})
}

// AwaitStatus waits a minute for a run to have a status.
func (w *World) AwaitStatus(run, status string) {
	w.Helper()
	w.Await(run+" to be "+status, time.Minute, func() bool { return w.Server.RunState(run).Status == status })
}

// AwaitFailure waits for the pool's first failure.
func (w *World) AwaitFailure(m Running, limit time.Duration) runner.Failure {
	w.Helper()
	w.Await("a failure", limit, func() bool { return len(m.Pool().Failures) > 0 })
	return m.Pool().Failures[0]
}

// DrainsClean drains m, and checks that no run was lost and that nothing is left.
func (w *World) DrainsClean(m Running) {
	w.Helper()
	ctx, cancel := context.WithTimeout(w.Context(), time.Hour)
	defer cancel()
	require.NoError(w, m.Drain(ctx))
	record := w.Server.Record()
	assert.Zero(w, record.RunsLost, "runs lost")
	assert.Zero(w, record.Tokens, "tokens left")
	assert.Zero(w, record.Agents, "agents left")
	assert.Empty(w, w.Backend.Instances())
}

// holdRuns returns count runs, once each has an agent that m knows to be busy.
func (w *World) holdRuns(m Running, count int) []string {
	runs := w.Queue(count, Run{PlanOnly: true, Hold: true})
	w.Await("busy agents", time.Minute, func() bool { return m.Pool().Count(runner.StateBusy) == count })
	return runs
}

// finishes ends runs, and checks that each was still under way.
func (w *World) finishes(runs []string) {
	w.Helper()
	for _, run := range runs {
		w.Server.Finish(run)
		w.AwaitStatus(run, "planned_and_finished")
	}
}
