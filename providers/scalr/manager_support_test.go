package scalr_test

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/scalr"
	"github.com/runnerkit/runnerkit/runner"
)

// running is a Manager whose Run is under way.
type running struct {
	*runner.Manager
	// stop cancels Run, and waits for it.
	stop func()
}

// manage runs a Manager until the test ends. A pool's zero fields mean infra, with
// a new provider and at most 20 agents.
func (w *world) manage(pools ...runner.Pool) running { return w.manageUntil(w.Context(), pools...) }

func (w *world) manageUntil(ctx context.Context, pools ...runner.Pool) running {
	w.Helper()
	for i := range pools {
		pool := &pools[i]
		pool.Name, pool.Max, pool.Backend = cmp.Or(pool.Name, infra), cmp.Or(pool.Max, 20), w.backend
		if pool.Provider == nil {
			pool.Provider = w.provider(scalr.AgentPoolConfig{})
		}
	}
	manager, err := runner.NewManager(runner.Config{Name: owner.Manager, Pools: pools})
	require.NoError(w, err)
	ctx, cancel := context.WithCancel(ctx)
	var run sync.WaitGroup
	run.Go(func() { assert.NoError(w, manager.Run(ctx)) })
	m := running{Manager: manager, stop: func() { cancel(); run.Wait() }}
	w.Cleanup(m.stop)
	return m
}

func (m running) pool() runner.PoolStatus { return m.Status().Pool(infra) }

func (w *world) awaitRuns(limit time.Duration) {
	w.Helper()
	w.await("every run to end", limit, func() bool {
		record := w.server.Record()
		return record.RunsEnded == record.Runs
	})
}

func (w *world) awaitStatus(run, status string) {
	w.Helper()
	w.await(run+" to be "+status, time.Minute, func() bool { return w.server.RunState(run).Status == status })
}

func (w *world) awaitFailure(m running, limit time.Duration) runner.Failure {
	w.Helper()
	w.await("a failure", limit, func() bool { return len(m.pool().Failures) > 0 })
	return m.pool().Failures[0]
}

// drainsClean drains m, and checks that no run was lost and that nothing is left.
func (w *world) drainsClean(m running) {
	w.Helper()
	ctx, cancel := context.WithTimeout(w.Context(), time.Hour)
	defer cancel()
	require.NoError(w, m.Drain(ctx))
	record := w.server.Record()
	assert.Zero(w, record.RunsLost, "runs lost")
	assert.Zero(w, record.Tokens, "tokens left")
	assert.Zero(w, record.Agents, "agents left")
	assert.Empty(w, w.backend.Instances())
}
