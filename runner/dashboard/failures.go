package dashboard

import (
	"cmp"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/runner"
)

// failureRow is a failure or, with no time, a problem that a pool or its backend has now.
type failureRow struct {
	Pool string    `json:"pool"`
	Time time.Time `json:"time,omitzero"`
	runner.Failure
	// Explains marks the row that tells why its pool is unwell.
	Explains bool `json:"explains,omitempty"`
	gravity  int
}

// failuresOf returns first the rows that explain a pool, and then the others, newest first.
func failuresOf(pools []runner.PoolStatus, chosen selection) (rows []failureRow) {
	for _, pool := range pools {
		rows = append(rows, failuresOfPool(pool)...)
	}
	rows = slices.DeleteFunc(rows, func(f failureRow) bool { return !chosen.finds(&f.Job, f.Runner, string(f.Cause), f.Message) })
	slices.SortStableFunc(rows, func(a, b failureRow) int { return cmp.Or(cmp.Compare(b.gravity, a.gravity), b.Time.Compare(a.Time)) })
	return rows
}

func failuresOfPool(pool runner.PoolStatus) (rows []failureRow) {
	for _, failure := range pool.Failures {
		rows = append(rows, failureRow{Pool: pool.Name, Time: failure.Time, Failure: failure})
	}
	problems := []*runner.Diagnosis{pool.Problem}
	for _, backend := range pool.Backends {
		problems = append(problems, backend.Problem)
	}
	explaining := -1
	for _, problem := range problems {
		if problem == nil {
			continue
		}
		i := slices.IndexFunc(rows, func(f failureRow) bool { return f.Message == problem.Message })
		if i < 0 {
			i, rows = len(rows), append(rows, failureRow{Pool: pool.Name, Failure: runner.Failure{Diagnosis: *problem}})
		}
		if rows[i].gravity = gravity(pool.Health); explaining < 0 {
			explaining = i
		}
	}
	if explaining < 0 {
		// A job that fails by itself makes no pool unwell.
		explaining = slices.IndexFunc(rows, func(f failureRow) bool { return f.Cause != runner.CauseJobFailed })
	}
	if explaining >= 0 && pool.Health != runner.HealthOK {
		rows[explaining].Explains, rows[explaining].gravity = true, gravity(pool.Health)
	}
	return rows
}

func hasEvidence(pool runner.PoolStatus) bool {
	return pool.Health != runner.HealthOK && slices.ContainsFunc(failuresOfPool(pool), func(f failureRow) bool { return f.Explains })
}
