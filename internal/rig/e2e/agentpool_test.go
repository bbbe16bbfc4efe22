package e2e

import (
	"fmt"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/runner"
)

// agentService is a fake service whose agents join a pool with a token.
type agentService interface {
	// queue queues runs whose jobs take this long. planOnly leaves out their applies.
	queue(runs int, planOnly bool, duration time.Duration)
	// hold queues a run that goes on until release. started reports whether an agent has it.
	hold() (started func() bool, release func())
	// idleAgents returns the names of the agents that wait for a job.
	idleAgents() []string
	record() agentRecord
}

// agentRecord is a service's own account of its runs, and of what exists.
type agentRecord struct {
	Runs, RunsEnded, RunsLost int
	Tokens, Agents            int
	// TokensMade counts the calls that create one.
	TokensMade int
}

// agentBed is a bed that serves an agentService.
type agentBed struct {
	*bed
	agents agentService
}

func (a agentBed) awaitEnded(runs int) {
	a.t.Helper()
	a.await(fmt.Sprint(runs, " runs have ended"), func() bool {
		record := a.agents.record()
		require.Zero(a.t, record.RunsLost, "runs lost")
		return record.RunsEnded >= runs
	})
}

// awaitScaleDown waits until no agent is idle. No run may be waiting.
//
// A Manager that is killed between marking an agent and signalling it leaves the
// signal to the next, which waits minutes to be sure. This does so in seconds.
func (a agentBed) awaitScaleDown() {
	a.t.Helper()
	markedSince := map[string]time.Time{}
	a.await("no agent is idle", func() bool {
		idle := a.agents.idleAgents()
		for _, name := range idle {
			ref := runner.Ref{Owner: a.owner(), Name: name}
			instance, err := a.backend.Lookup(a.t.Context(), ref)
			if since, seen := markedSince[name]; !seen || err != nil || instance.StoppedAt.IsZero() {
				markedSince[name] = time.Now()
			} else if time.Since(since) > 5*time.Second {
				a.t.Log("the test signals", name, "again")
				delete(markedSince, name)
				require.NoError(a.t, a.backend.Stop(a.t.Context(), ref, runner.StopOptions{Grace: time.Hour, Again: true}))
			}
		}
		return len(idle) == 0
	})
}

// checkClean goes by the service's own record, and the engine's.
func (a agentBed) checkClean() {
	a.t.Helper()
	record := a.agents.record()
	a.t.Logf("the service's record: %+v", record)
	assert.Equal(a.t, record.Runs, record.RunsEnded, "runs ended")
	assert.Zero(a.t, record.RunsLost, "runs lost")
	assert.Zero(a.t, record.Tokens, "tokens left")
	assert.Zero(a.t, record.Agents, "agents left")
	a.awaitNothingLeft()
}

// hold returns once an agent has a run that goes on until release.
func (a agentBed) hold() (release func()) {
	a.t.Helper()
	started, release := a.agents.hold()
	a.await("a long run has started", started)
	return release
}

// serve200 serves 200 runs in four waves, and kills the Manager in the middle of
// each. The pool, which needs no idle timeout, scales down between them.
//
// Long runs are what a mistake would kill: one lasts through it all, and one
// through each wave, while its own Manager deletes tokens and then dies.
func (a agentBed) serve200(r recipe, planOnly bool) {
	const waves, half, duration = 4, 25, 50 * time.Millisecond
	deleted := func() int { record := a.agents.record(); return record.TokensMade - record.Tokens }
	manager := a.spawn(r)
	releaseLongest := a.hold()
	for range waves {
		release, ended, deletedBefore := a.hold(), a.agents.record().RunsEnded, deleted()
		a.agents.queue(half, planOnly, duration)
		a.await("tokens were deleted", func() bool { return deleted() >= deletedBefore+2 })
		a.agents.queue(half, planOnly, duration)
		a.awaitEnded(ended + half + 1)
		assert.Empty(a.t, manager.Status().Pool(poolName).Failures)
		manager.kill()

		manager = a.spawn(r)
		a.awaitEnded(ended + 2*half)
		a.awaitScaleDown()
		release()
		a.awaitEnded(ended + 2*half + 1)
	}
	releaseLongest()
	a.awaitEnded(a.agents.record().Runs)
	a.awaitScaleDown()
	assert.Empty(a.t, manager.Status().Pool(poolName).Failures)
	manager.drain()
	a.checkClean()
}
