package dashboard

import (
	"slices"

	"github.com/runnerkit/runnerkit/runner"
)

type waitingRow struct {
	Pool string `json:"pool"`
	*runner.QueuedJob
	// Ahead counts the older jobs in that pool.
	Ahead int `json:"ahead"`
}

// waitingJobs lists those that are named, oldest first, and counts the others.
func waitingJobs(pools []runner.PoolStatus, chosen selection) (named list[waitingRow], unnamed int) {
	var rows []waitingRow
	servable := map[string]bool{}
	for _, pool := range pools {
		ahead := 0
		for i := range pool.Queue {
			job := &pool.Queue[i]
			if chosen.finds(&job.Job, job.Labels) {
				rows = append(rows, waitingRow{Pool: pool.Name, QueuedJob: job, Ahead: ahead})
			}
			if job.Obstacle == "" {
				servable[job.ID] = true
				ahead++
			}
		}
		unnamed += max(0, pool.Waiting-ahead)
	}
	// That one pool cannot take a job does not matter if another can.
	rows = slices.DeleteFunc(rows, func(row waitingRow) bool { return row.Obstacle != "" && servable[row.ID] })
	slices.SortStableFunc(rows, func(a, b waitingRow) int { return a.QueuedAt.Compare(b.QueuedAt) })
	return firstOf(rows), unnamed
}
