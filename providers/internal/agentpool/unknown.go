package agentpool

import (
	"maps"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/runner"
)

// unknownPatience is how long a run whose status is not known may wait beside an idle agent.
const unknownPatience = 2 * time.Minute

// UnknownRun is a run that counts as waiting only because its status is not known.
type UnknownRun struct{ ID, Status string }

// unknownRuns holds since when each has waited beside an idle agent. Provider.mu guards it.
type unknownRuns map[UnknownRun]time.Time

// discount returns queue without the runs that have shown that they need no agent.
// Such a run counts again when its status changes.
func (u unknownRuns) discount(queue Queue, agentIsIdle bool) Queue {
	listed, parked := map[UnknownRun]bool{}, map[string]bool{}
	for _, run := range queue.Unknown {
		listed[run] = true
		switch since, timed := u[run]; {
		case timed && time.Since(since) >= unknownPatience:
			parked[run.ID] = true
		case !agentIsIdle:
			delete(u, run)
		case !timed:
			u[run] = time.Now()
		}
	}
	maps.DeleteFunc(u, func(run UnknownRun, _ time.Time) bool { return !listed[run] })
	queue.Waiting -= len(parked)
	queue.Jobs = slices.DeleteFunc(slices.Clone(queue.Jobs), func(job runner.QueuedJob) bool { return parked[job.RunID] })
	return queue
}
