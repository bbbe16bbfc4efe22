package history

import (
	"context"
	"database/sql"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
)

// rowsPerStatement saves round trips to a server, and keeps SQLite's binding of arguments cheap.
const rowsPerStatement = 10

// change is what one transaction of [store.write] has to store.
type change struct {
	runners map[string]*runnerRow
	jobs    map[jobKey]jobRow
	// dropped rows are deleted before any is written.
	dropped []jobKey
	totals  hourlyTotals
}

type jobKey struct {
	runner string
	seq    int
}

func newChange() *change {
	return &change{runners: map[string]*runnerRow{}, jobs: map[jobKey]jobRow{}, totals: hourlyTotals{}}
}

// note takes in the rows that differ.
func (c *change) note(before, after *storedRunner) {
	for i := range after.jobs {
		j := &after.jobs[i]
		if i < len(before.jobs) {
			if reflect.DeepEqual(&before.jobs[i], j) {
				continue
			}
			c.totals.postJob(&before.jobs[i], -1)
		}
		c.totals.postJob(j, 1)
		c.jobs[jobKey{j.Runner, j.Seq}] = *j
	}
	for i := len(after.jobs); i < len(before.jobs); i++ {
		c.totals.postJob(&before.jobs[i], -1)
		c.dropped = append(c.dropped, jobKey{after.Name, before.jobs[i].Seq})
		delete(c.jobs, jobKey{after.Name, before.jobs[i].Seq})
	}
	r := &after.runnerRow
	if reflect.DeepEqual(&before.runnerRow, r) {
		return
	}
	c.totals.postRunner(&before.runnerRow, -1)
	c.totals.postRunner(r, 1)
	c.runners[r.Name] = r
}

func (c *change) save(ctx context.Context, tx *sql.Tx, manager string) error {
	for _, key := range c.dropped {
		if _, err := tx.ExecContext(ctx, `DELETE FROM runnerkit_jobs WHERE runner = $1 AND seq = $2`, key.runner, key.seq); err != nil {
			return err
		}
	}
	var runners, jobs, usage [][]any
	for _, r := range c.runners {
		record, err := json.Marshal(r)
		if err != nil {
			return err
		}
		runners = append(runners, []any{r.Name, manager, oneIf(r.Ended), r.Jobs, r.at().UnixMilli(), string(record)})
	}
	for _, j := range c.jobs {
		record, err := json.Marshal(&j)
		if err != nil {
			return err
		}
		var cause string
		if j.Diagnosis != nil {
			cause = tidyText(string(j.Diagnosis.Cause))
		}
		jobs = append(jobs, []any{j.Runner, j.Seq, manager, j.Pool, j.ID, j.RunID, j.Project, string(j.Result), cause, j.at().UnixMilli(), string(record)})
	}
	for b, t := range c.totals.withDays() {
		if t != (totals{}) {
			usage = append(usage, []any{
				manager, b.hours, b.at, b.hash(), b.pool, b.backend, b.project, b.metadata,
				t.jobs, t.failed, t.incomplete, t.jobMillis, t.runnerMillis, t.cpuSeconds, t.gibSeconds, t.cost, t.waitMillis,
			})
		}
	}
	err := upsert(ctx, tx, "runnerkit_runners", runners, `(name) DO UPDATE
		SET ended = excluded.ended, jobs = excluded.jobs, at = excluded.at, record = excluded.record`)
	if err != nil {
		return err
	}
	err = upsert(ctx, tx, "runnerkit_jobs", jobs, `(runner, seq) DO UPDATE SET id = excluded.id, run = excluded.run,
		project = excluded.project, result = excluded.result, cause = excluded.cause, at = excluded.at, record = excluded.record`)
	if err != nil {
		return err
	}
	return upsert(ctx, tx, "runnerkit_usage AS u", usage, `(manager, hours, at, account) DO UPDATE
		SET jobs = u.jobs + excluded.jobs, failed = u.failed + excluded.failed, incomplete = u.incomplete + excluded.incomplete,
		job_ms = u.job_ms + excluded.job_ms, runner_ms = u.runner_ms + excluded.runner_ms, wait_ms = u.wait_ms + excluded.wait_ms,
		cpu_seconds = u.cpu_seconds + excluded.cpu_seconds, gib_seconds = u.gib_seconds + excluded.gib_seconds, cost = u.cost + excluded.cost`)
}

// upsert writes rows whose keys all differ.
func upsert(ctx context.Context, tx *sql.Tx, table string, rows [][]any, onConflict string) (err error) {
	var statement *sql.Stmt // The transaction's end closes it.
	for chunk := range slices.Chunk(rows, rowsPerStatement) {
		if statement == nil || len(chunk) < rowsPerStatement {
			var q query
			var values []string
			for _, row := range chunk {
				values = append(values, q.tuple(row))
			}
			if statement, err = tx.PrepareContext(ctx, "INSERT INTO "+table+" VALUES "+strings.Join(values, ", ")+" ON CONFLICT "+onConflict); err != nil {
				return err
			}
		}
		if _, err := statement.ExecContext(ctx, slices.Concat(chunk...)...); err != nil {
			return err
		}
	}
	return nil
}
