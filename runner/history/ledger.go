package history

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"time"

	"github.com/runnerkit/runnerkit/runner"
)

const (
	day = 24 * time.Hour
	// longestSpan bounds the hours to which one record adds, whatever a wrong clock says.
	longestSpan = 400 * day
)

// account is all by which usage can be grouped. Its metadata is JSON.
type account struct{ pool, backend, project, metadata string }

func accountOf(a *Allocation, project string) account {
	metadata, _ := json.Marshal(a.Metadata)
	return account{pool: a.Pool, backend: a.Backend, project: project, metadata: string(metadata)}
}

func (a account) hash() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q%q%q%q", a.pool, a.backend, a.project, a.metadata))
	return base64.RawStdEncoding.EncodeToString(sum[:15])
}

// bucket is an account during one hour or one day of UTC, which begins at a Unix millisecond.
type bucket struct {
	account
	hours int
	at    int64
}

type totals struct {
	jobs, failed, incomplete, jobMillis, runnerMillis, waitMillis int64
	cpuSeconds, gibSeconds, cost                                  float64
}

func (t totals) plus(u totals) totals {
	return totals{
		t.jobs + u.jobs, t.failed + u.failed, t.incomplete + u.incomplete, t.jobMillis + u.jobMillis, t.runnerMillis + u.runnerMillis,
		t.waitMillis + u.waitMillis, t.cpuSeconds + u.cpuSeconds, t.gibSeconds + u.gibSeconds, t.cost + u.cost,
	}
}

// reserved is what a runner takes in so many milliseconds.
func reserved(a *Allocation, millis int64) totals {
	seconds := float64(millis) / 1000
	return totals{runnerMillis: millis, cpuSeconds: a.CPU * seconds, gibSeconds: float64(a.Memory) / (1 << 30) * seconds, cost: a.HourlyPrice * seconds / 3600}
}

// hourlyTotals holds totals by the hour. What a row adds depends on that row alone, so a
// sign of -1 takes back exactly what it added.
type hourlyTotals map[bucket]totals

func (l hourlyTotals) post(a account, at time.Time, t totals) {
	b := bucket{account: a, hours: 1, at: at.Truncate(time.Hour).UnixMilli()}
	l[b] = l[b].plus(t)
}

// spread posts to each hour its share of the time between from and to.
func (l hourlyTotals) spread(a account, from, to time.Time, share func(millis int64) totals) {
	if earliest := to.Add(-longestSpan); from.Before(earliest) {
		from = earliest
	}
	for from.Before(to) {
		next := earliestKnown(from.Truncate(time.Hour).Add(time.Hour), to)
		l.post(a, from, share(next.Sub(from).Milliseconds()))
		from = next
	}
}

// postRunner counts a runner that has ended.
func (l hourlyTotals) postRunner(r *runnerRow, sign int64) {
	if !r.Ended {
		return
	}
	a := accountOf(&r.Allocation, r.Project)
	if r.CreatedAt.IsZero() || r.EndedAt.IsZero() {
		l.post(a, r.at(), totals{incomplete: sign})
		return
	}
	l.spread(a, r.CreatedAt, r.EndedAt, func(millis int64) totals { return reserved(&r.Allocation, sign*millis) })
}

// postJob counts a job that has ended.
func (l hourlyTotals) postJob(j *jobRow, sign int64) {
	if j.Result == "" {
		return
	}
	l.post(accountOf(&j.Allocation, j.Project), firstKnown(j.EndedAt, j.at()),
		totals{jobs: sign, failed: sign * oneIf(j.Result == runner.ResultFailed), incomplete: sign * oneIf(j.Incomplete)})
	if !j.Incomplete {
		l.postWork(&j.Job, j.EndedAt, sign)
	}
}

// postWork counts a job's wait and its time. A reusable runner belongs to no project, but for the time of each job.
func (l hourlyTotals) postWork(j *Job, until time.Time, sign int64) {
	a := accountOf(&j.Allocation, j.Project)
	l.spread(a, j.StartedAt, until, func(millis int64) totals { return totals{jobMillis: sign * millis} })
	if !j.QueuedAt.IsZero() {
		l.spread(a, j.QueuedAt, j.StartedAt, func(millis int64) totals { return totals{waitMillis: sign * millis} })
	}
	if j.Reusable && j.Project != "" {
		l.spread(a, j.StartedAt, until, func(millis int64) totals { return reserved(&j.Allocation, sign*millis) })
		l.spread(accountOf(&j.Allocation, ""), j.StartedAt, until, func(millis int64) totals { return reserved(&j.Allocation, -sign*millis) })
	}
}

// withDays returns the hours, and their sums by the day.
func (l hourlyTotals) withDays() hourlyTotals {
	all := make(hourlyTotals, 2*len(l))
	for b, t := range l {
		whole := bucket{account: b.account, hours: 24, at: time.UnixMilli(b.at).Truncate(day).UnixMilli()}
		all[b], all[whole] = t, all[whole].plus(t)
	}
	return all
}
