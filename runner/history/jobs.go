package history

import (
	"context"
	"database/sql"
	"fmt"
	"iter"
	"time"

	"github.com/runnerkit/runnerkit/runner"
)

// pageSize is how many jobs are read at a time.
const pageSize = 500

// JobQuery selects jobs. The zero value selects all, newest first.
type JobQuery struct {
	// Pools limits the query to those. Nil means all, and an empty list none.
	Pools []string
	// Each of these, if set, must be equal to the job's.
	ID, RunID, Runner, Project string
	Result                     runner.Result
	Cause                      runner.Cause
	// Since and Until, if set, bound the job's start, and Until is exclusive. A job
	// whose start is not known goes by its end, or else by when it was first seen.
	Since, Until time.Time
	// OldestFirst reverses the order, which is by that same time.
	OldestFirst bool
	// Limit, if positive, is the most jobs to give.
	Limit int
}

// Jobs yields the jobs that q selects, running ones too, or an error as its last
// value. It reads them in pages, and holds no connection while the loop's body runs.
func (h *History) Jobs(ctx context.Context, q JobQuery) iter.Seq2[Job, error] {
	return func(yield func(Job, error) bool) {
		if err := h.catchUp(ctx); err != nil {
			yield(Job{}, err)
			return
		}
		var last *jobRow
		for given := 0; q.Limit <= 0 || given < q.Limit; given += pageSize {
			size := pageSize
			if q.Limit > 0 {
				size = min(size, q.Limit-given)
			}
			text, args := q.page(h.store.manager, last, size)
			page, err := records[jobRow](ctx, h.store.db, text, args...)
			if err != nil {
				yield(Job{}, fmt.Errorf("read the history: %w", err))
				return
			}
			for i := range page {
				if last = &page[i]; !yield(last.Job, nil) {
					return
				}
			}
			if len(page) < size {
				return
			}
		}
	}
}

// page returns the statement for the jobs that follow last, which is nil at first.
func (f *JobQuery) page(manager string, last *jobRow, size int) (text string, args []any) {
	var q query
	if f.ID != "" || f.RunID != "" || f.Runner != "" {
		// Hidden from the planner, which might else walk the index of times to save a sort.
		q.match("manager || ''", manager)
	} else {
		q.match("manager", manager)
	}
	q.within(f.Pools)
	q.match("id", f.ID)
	q.match("run", f.RunID)
	q.match("runner", f.Runner)
	q.match("project", f.Project)
	q.match("result", string(f.Result))
	q.match("cause", string(f.Cause))
	since, until, order, beyond := f.Since, f.Until, "DESC", "<"
	if f.OldestFirst {
		order, beyond = "ASC", ">"
	}
	if last != nil {
		at := last.at()
		if f.OldestFirst {
			since = at
		} else {
			until = at.Add(time.Millisecond)
		}
		q.require(fmt.Sprintf("(at <> %s OR (runner, seq) %s (%s, %s))", q.arg(at.UnixMilli()), beyond, q.arg(last.Runner), q.arg(last.Seq)))
	}
	if !since.IsZero() {
		q.require("at >= " + q.arg(since.UnixMilli()))
	}
	if !until.IsZero() {
		q.require("at < " + q.arg(until.UnixMilli()))
	}
	return fmt.Sprintf("SELECT record FROM runnerkit_jobs%s ORDER BY at %[2]s, runner %[2]s, seq %[2]s LIMIT %d", q.where(), order, size), q.args
}

// Runner returns the named runner's record, or [runner.ErrNotFound].
func (h *History) Runner(ctx context.Context, name string) (Runner, error) {
	if err := h.catchUp(ctx); err != nil {
		return Runner{}, err
	}
	found, err := records[runnerRow](ctx, h.store.db, `SELECT record FROM runnerkit_runners WHERE name = $1 AND manager || '' = $2`, tidyText(name), h.store.manager)
	switch {
	case err != nil:
		return Runner{}, fmt.Errorf("read the history: %w", err)
	case len(found) == 0:
		return Runner{}, fmt.Errorf("the history has no runner %q: %w", name, runner.ErrNotFound)
	default:
		return found[0].Runner, nil
	}
}

// Gaps returns those that touch the given time, oldest first. A zero bound is open.
func (h *History) Gaps(ctx context.Context, since, until time.Time) (gaps []Gap, err error) {
	if err := h.catchUp(ctx); err != nil {
		return nil, err
	}
	var q query
	q.match("manager", h.store.manager)
	q.require("ended >= " + q.arg(since.UnixMilli()))
	if !until.IsZero() {
		q.require("began < " + q.arg(until.UnixMilli()))
	}
	err = eachRow(ctx, h.store.db, "SELECT began, ended FROM runnerkit_gaps"+q.where()+" ORDER BY began", q.args, func(rows *sql.Rows) error {
		var from, to int64
		err := rows.Scan(&from, &to)
		gaps = append(gaps, Gap{From: time.UnixMilli(from).UTC(), To: time.UnixMilli(to).UTC()})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read the history: %w", err)
	}
	return gaps, nil
}

// catchUp lets a query see what the Manager has reported so far.
func (h *History) catchUp(ctx context.Context) error {
	h.flush(ctx, shortPatience, func(r *recording) { r.follower.Look() })
	return h.store.prepare(ctx)
}
