package history

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// jobsLoaded is how many of a runner's latest jobs are read along with it.
	jobsLoaded = 8
	// idsPerStatement is the most jobs that one statement looks up.
	idsPerStatement = 200
	// expiryChunk is the most rows of a table that one transaction expires.
	expiryChunk = 1000
)

// store is one Manager's part of the database.
type store struct {
	db       *sql.DB
	manager  string
	prepared atomic.Bool
}

// exclusively runs f in a transaction that holds the lock which all writers take, since each reads what it then changes.
func (s *store) exclusively(ctx context.Context, f func(*sql.Tx) error) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // It fails after a commit.
	if _, err := tx.ExecContext(ctx, `UPDATE runnerkit_schema SET version = version`); err != nil {
		return err
	}
	if err := f(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// write merges reports into their records, and moves the totals by as much as those changed.
func (s *store) write(ctx context.Context, reports []*report, gap Gap) error {
	err := s.exclusively(ctx, func(tx *sql.Tx) error {
		if !gap.From.IsZero() {
			_, err := tx.ExecContext(ctx, `INSERT INTO runnerkit_gaps VALUES ($1, $2, $3) ON CONFLICT (manager, began) DO UPDATE SET ended = excluded.ended`,
				s.manager, gap.From.UnixMilli(), gap.To.UnixMilli())
			if err != nil {
				return err
			}
		}
		stored, err := load(ctx, tx, reports)
		if err != nil {
			return err
		}
		c := newChange()
		for _, news := range reports {
			d := stored[news.runner.Name]
			before := storedRunner{runnerRow: d.runnerRow, jobs: slices.Clone(d.jobs)}
			d.apply(news)
			c.note(&before, d)
		}
		return c.save(ctx, tx, s.manager)
	})
	if err != nil {
		return fmt.Errorf("write the history: %w", err)
	}
	return nil
}

// load returns a storedRunner for each report, with every stored job of which that may tell.
func load(ctx context.Context, tx *sql.Tx, reports []*report) (map[string]*storedRunner, error) {
	stored := map[string]*storedRunner{}
	var names []string
	for _, news := range reports {
		stored[news.runner.Name], names = new(storedRunner), append(names, news.runner.Name)
	}
	var q query
	list := q.list(names)
	runners, err := records[runnerRow](ctx, tx, `SELECT record FROM runnerkit_runners WHERE name IN `+list, q.args...)
	if err != nil || len(runners) == 0 {
		return stored, err
	}
	for _, r := range runners {
		stored[r.Name].runnerRow = r
	}
	jobs, err := records[jobRow](ctx, tx, fmt.Sprintf(`SELECT j.record FROM runnerkit_runners r
		JOIN runnerkit_jobs j ON j.runner = r.name AND j.seq > r.jobs - %d WHERE r.name IN %s`, jobsLoaded, list), q.args...)
	if err != nil {
		return nil, err
	}
	for _, news := range reports {
		if stored[news.runner.Name].Jobs > jobsLoaded {
			named, err := loadNamed(ctx, tx, news)
			if err != nil {
				return nil, err
			}
			jobs = append(jobs, named...)
		}
	}
	slices.SortFunc(jobs, func(a, b jobRow) int { return a.Seq - b.Seq })
	for _, j := range jobs {
		if d := stored[j.Runner]; len(d.jobs) == 0 || d.jobs[len(d.jobs)-1].Seq != j.Seq {
			d.jobs = append(d.jobs, j)
		}
	}
	return stored, nil
}

// loadNamed returns the stored jobs whose IDs news has.
func loadNamed(ctx context.Context, tx *sql.Tx, news *report) (jobs []jobRow, err error) {
	var ids []string
	for i := range news.jobs {
		if id := news.jobs[i].job.ID; id != "" {
			ids = append(ids, id)
		}
	}
	for chunk := range slices.Chunk(ids, idsPerStatement) {
		var q query
		q.require("id IN " + q.list(chunk))
		q.match("runner", news.runner.Name)
		named, err := records[jobRow](ctx, tx, "SELECT record FROM runnerkit_jobs"+q.where(), q.args...)
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, named...)
	}
	return jobs, nil
}

const selectLiveRunners = `SELECT record FROM runnerkit_runners WHERE manager = $1 AND ended = 0`

// closeMissing ends, at no known time, the runners that went while no Manager watched.
func (s *store) closeMissing(ctx context.Context, c *census) error {
	live, err := records[runnerRow](ctx, s.db, selectLiveRunners, s.manager)
	if err != nil {
		return fmt.Errorf("read the history: %w", err)
	}
	var reports []*report
	for i := range live {
		if c.lacks(&live[i]) && len(reports) < batchSize {
			reports = append(reports, &report{runner: Runner{Name: live[i].Name, Ended: true}, time: c.time})
		}
	}
	if len(reports) == 0 {
		return nil
	}
	return s.write(ctx, reports, Gap{})
}

// expire deletes some of what is older than the given day, and reports whether more may be left.
func (s *store) expire(ctx context.Context, before time.Time) (more bool, err error) {
	err = s.exclusively(ctx, func(tx *sql.Tx) error {
		for _, table := range []struct{ name, key, old string }{
			{"runnerkit_jobs", "runner, seq", "at < $2 AND result <> ''"},
			{"runnerkit_runners", "name", "ended = 1 AND at < $2"},
			{"runnerkit_usage", "manager, hours, at, account", "hours IN (1, 24) AND at < $2"},
			{"runnerkit_gaps", "manager, began", "ended < $2"},
		} {
			result, err := tx.ExecContext(ctx, fmt.Sprintf(`DELETE FROM %[1]s WHERE (%[2]s) IN (SELECT %[2]s FROM %[1]s WHERE manager = $1 AND %[3]s LIMIT %[4]d)`,
				table.name, table.key, table.old, expiryChunk), s.manager, before.Truncate(day).UnixMilli())
			if err != nil {
				return err
			}
			deleted, _ := result.RowsAffected()
			more = more || deleted == expiryChunk
		}
		return nil
	})
	if err != nil {
		return false, fmt.Errorf("expire the history: %w", err)
	}
	return more, nil
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
