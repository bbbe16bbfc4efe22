package history

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/runnerkit/runnerkit/runner"
)

// Grouping is that by which usage is summed.
type Grouping string

// The groupings. The key of an hour or a day is its start in UTC, in the form of RFC 3339.
const (
	ByPool    Grouping = "pool"
	ByBackend Grouping = "backend"
	ByProject Grouping = "project"
	ByHour    Grouping = "hour"
	ByDay     Grouping = "day"
)

const metadataPrefix = "metadata."

// ByMetadata groups by the value of a key of the runners' metadata.
func ByMetadata(key string) Grouping { return Grouping(metadataPrefix + key) }

// UsageQuery selects usage. The zero value selects all that is kept, by pool.
type UsageQuery struct {
	By Grouping
	// Pools limits the query to those. Nil means all, and an empty list none.
	Pools []string
	// Since and Until, if set, bound the time, and are widened to whole hours of UTC.
	Since, Until time.Time
}

// Usage is what one group used, its running jobs and runners included. Its JSON form is stable.
type Usage struct {
	// Key is empty for what has no project, or lacks the metadata.
	Key string `json:"key"`
	// Jobs counts those that ended in the time, and Failed those of them that failed.
	Jobs   int `json:"jobs"`
	Failed int `json:"failed"`
	// IdleSeconds is the runners' time outside jobs, their starts included.
	JobSeconds    float64 `json:"jobSeconds"`
	RunnerSeconds float64 `json:"runnerSeconds"`
	IdleSeconds   float64 `json:"idleSeconds"`
	// WaitSeconds is the time from queuing to starting, of the jobs that have started and for which both are known.
	WaitSeconds float64 `json:"waitSeconds"`
	// These are the runners' time, multiplied by their cores, their memory and their price.
	CPUSeconds       float64 `json:"cpuSeconds"`
	MemoryGiBSeconds float64 `json:"memoryGiBSeconds"`
	Cost             float64 `json:"cost"`
	// Incomplete counts the jobs and runners whose time is left out, since their start or end is not known.
	Incomplete int `json:"incomplete"`
}

// Usage returns a row for each group that used anything, in the order of their keys.
// An unknown grouping is [runner.ErrInvalid].
func (h *History) Usage(ctx context.Context, q UsageQuery) ([]Usage, error) {
	g, err := q.By.resolve()
	if err != nil {
		return nil, err
	}
	if err := h.catchUp(ctx); err != nil {
		return nil, err
	}
	now := time.Now()
	q.Since, q.Until = q.Since.Truncate(time.Hour), ceil(firstKnown(q.Until, now), time.Hour)
	sums := map[string]totals{}
	if err := h.store.sum(ctx, &q, g, stamp(now), sums); err != nil {
		return nil, fmt.Errorf("read the history: %w", err)
	}
	rows := []Usage{}
	for _, key := range slices.Sorted(maps.Keys(sums)) {
		if row := sums[key].usage(key); row != (Usage{Key: key}) {
			rows = append(rows, row)
		}
	}
	return rows, nil
}

func (t totals) usage(key string) Usage {
	// Sums that were moved back and forth are off in their last digits.
	round := func(x float64) float64 { return max(math.Round(x*1e6)/1e6, 0) }
	seconds := func(millis int64) float64 { return float64(max(millis, 0)) / 1000 }
	return Usage{
		Key: key, Jobs: int(t.jobs), Failed: int(t.failed), Incomplete: int(t.incomplete), WaitSeconds: seconds(t.waitMillis),
		JobSeconds: seconds(t.jobMillis), RunnerSeconds: seconds(t.runnerMillis), IdleSeconds: seconds(t.runnerMillis - t.jobMillis),
		CPUSeconds: round(t.cpuSeconds), MemoryGiBSeconds: round(t.gibSeconds), Cost: round(t.cost),
	}
}

// grouper reads one column of the totals into a bucket, and makes a key of that.
type grouper struct {
	column string
	field  func(*bucket) any
	key    func(*bucket) string
}

func (by Grouping) resolve() (grouper, error) {
	text := func(column string, field func(*bucket) *string) grouper {
		return grouper{column, func(b *bucket) any { return field(b) }, func(b *bucket) string { return *field(b) }}
	}
	period := func(length time.Duration) grouper {
		return grouper{"at", func(b *bucket) any { return &b.at }, func(b *bucket) string {
			return time.UnixMilli(b.at).UTC().Truncate(length).Format(time.RFC3339)
		}}
	}
	switch key, isMetadata := strings.CutPrefix(string(by), metadataPrefix); {
	case by == ByPool, by == "":
		return text("pool", func(b *bucket) *string { return &b.pool }), nil
	case by == ByBackend:
		return text("backend", func(b *bucket) *string { return &b.backend }), nil
	case by == ByProject:
		return text("project", func(b *bucket) *string { return &b.project }), nil
	case by == ByHour:
		return period(time.Hour), nil
	case by == ByDay:
		return period(day), nil
	case isMetadata && key != "":
		return grouper{"metadata", func(b *bucket) any { return &b.metadata }, func(b *bucket) string {
			var metadata map[string]string
			_ = json.Unmarshal([]byte(b.metadata), &metadata)
			return metadata[key]
		}}, nil
	default:
		return grouper{}, fmt.Errorf("%w: usage cannot be grouped by %q: give pool, backend, project, hour, day or metadata.KEY", runner.ErrInvalid, tidyText(string(by)))
	}
}

// sum adds up whole days, the hours at either end, and what still runs, all as of one moment.
func (s *store) sum(ctx context.Context, q *UsageQuery, g grouper, now time.Time, sums map[string]totals) error {
	tx, err := s.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelSerializable, ReadOnly: true})
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // Nothing was written.
	firstDay, lastDay := ceil(q.Since, day), q.Until.Truncate(day)
	if q.By == ByHour || lastDay.Before(firstDay) {
		firstDay, lastDay = q.Until, q.Until
	}
	for _, part := range []struct {
		hours    int
		from, to time.Time
	}{{1, q.Since, firstDay}, {24, firstDay, lastDay}, {1, lastDay, q.Until}} {
		var where query
		where.match("manager", s.manager)
		where.require(fmt.Sprintf("hours = %d AND at >= %s AND at < %s", part.hours, where.arg(part.from.UnixMilli()), where.arg(part.to.UnixMilli())))
		where.within(q.Pools)
		text := `SELECT ` + g.column + `, CAST(SUM(jobs) AS BIGINT), CAST(SUM(failed) AS BIGINT), CAST(SUM(incomplete) AS BIGINT),
			CAST(SUM(job_ms) AS BIGINT), CAST(SUM(runner_ms) AS BIGINT), CAST(SUM(wait_ms) AS BIGINT), SUM(cpu_seconds), SUM(gib_seconds), SUM(cost)
			FROM runnerkit_usage` + where.where() + ` GROUP BY 1`
		err := eachRow(ctx, tx, text, where.args, func(rows *sql.Rows) error {
			var b bucket
			var t totals
			err := rows.Scan(g.field(&b), &t.jobs, &t.failed, &t.incomplete, &t.jobMillis, &t.runnerMillis, &t.waitMillis, &t.cpuSeconds, &t.gibSeconds, &t.cost)
			key := g.key(&b)
			sums[key] = sums[key].plus(t)
			return err
		})
		if err != nil {
			return err
		}
	}
	running, err := s.running(ctx, tx, now)
	for b, t := range running {
		if at := time.UnixMilli(b.at); !at.Before(q.Since) && at.Before(q.Until) && (q.Pools == nil || slices.Contains(q.Pools, b.pool)) {
			key := g.key(&b)
			sums[key] = sums[key].plus(t)
		}
	}
	return err
}

// running returns what live runners and their jobs have used so far.
func (s *store) running(ctx context.Context, tx *sql.Tx, now time.Time) (hourlyTotals, error) {
	runners, err := records[runnerRow](ctx, tx, selectLiveRunners, s.manager)
	if err != nil {
		return nil, err
	}
	// CROSS JOIN has SQLite begin with the runners, which are few.
	jobs, err := records[jobRow](ctx, tx, `SELECT j.record FROM runnerkit_runners r CROSS JOIN runnerkit_jobs j
		WHERE r.manager = $1 AND r.ended = 0 AND j.runner = r.name AND j.seq = r.jobs AND j.result = ''`, s.manager)
	l := hourlyTotals{}
	for _, r := range runners {
		if r.Ended, r.EndedAt = true, now; !r.CreatedAt.IsZero() {
			l.postRunner(&r, 1)
		}
	}
	for _, j := range jobs {
		if !j.StartedAt.IsZero() {
			l.postWork(&j.Job, now, 1)
		}
	}
	return l, err
}

func ceil(t time.Time, unit time.Duration) time.Time { return t.Add(unit - 1).Truncate(unit) }
