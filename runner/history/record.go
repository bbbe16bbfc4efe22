package history

import (
	"time"

	"github.com/runnerkit/runnerkit/runner"
)

// Allocation is where a runner ran, and what was set aside for it.
type Allocation struct {
	Pool     string            `json:"pool"`
	Backend  string            `json:"backend,omitempty"`
	Metadata map[string]string `json:"metadata,omitempty"`
	// CPU is in cores, and Memory in bytes. Each is zero if the runner's template names none.
	CPU         float64 `json:"cpu,omitempty"`
	Memory      int64   `json:"memory,omitempty"`
	HourlyPrice float64 `json:"hourlyPrice,omitempty"`
	// Reusable says that the runner may serve many jobs.
	Reusable bool `json:"reusable,omitempty"`
}

// Runner is the record of one runner. What is not known is zero. Its JSON form is stable.
type Runner struct {
	Name string `json:"name"`
	Allocation
	// CreatedAt is when its start began, and OnlineAt when it could first take a job.
	CreatedAt time.Time `json:"createdAt,omitzero"`
	OnlineAt  time.Time `json:"onlineAt,omitzero"`
	EndedAt   time.Time `json:"endedAt,omitzero"`
	// Ended says that it runs no more, even if nothing says since when.
	Ended bool `json:"ended"`
	// Jobs counts those that it took.
	Jobs int `json:"jobs"`
	// MemoryPeak is in bytes.
	MemoryPeak int64 `json:"memoryPeak,omitempty"`
	// Diagnosis is set if the runner failed.
	Diagnosis *runner.Diagnosis `json:"diagnosis,omitempty"`
}

// Job is the record of one job on one runner. What is not known is zero. Its JSON form is stable.
type Job struct {
	runner.Job
	Runner string `json:"runner"`
	Allocation
	// Result is empty while the job runs.
	Result  runner.Result `json:"result,omitempty"`
	EndedAt time.Time     `json:"endedAt,omitzero"`
	// Incomplete marks a job that has ended, and whose start or end is not known.
	Incomplete bool `json:"incomplete,omitempty"`
	// RunnerCreatedAt, RunnerOnlineAt and MemoryPeak are those of its [Runner]. The
	// peak of a reusable one belongs to no single job, and is left out.
	RunnerCreatedAt time.Time `json:"runnerCreatedAt,omitzero"`
	RunnerOnlineAt  time.Time `json:"runnerOnlineAt,omitzero"`
	MemoryPeak      int64     `json:"memoryPeak,omitempty"`
	// Diagnosis is set if the job failed.
	Diagnosis *runner.Diagnosis `json:"diagnosis,omitempty"`
}

// Gap is a time from which records may be missing, because they came faster than
// they could be taken in, or while the database had been down for too long.
type Gap struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
}

// runnerRow is a [Runner] as it is stored.
type runnerRow struct {
	Runner
	// Project is that of the job of a runner which is not reusable.
	Project   string    `json:"project,omitempty"`
	NoticedAt time.Time `json:"noticedAt"`
}

// jobRow is a [Job] as it is stored.
type jobRow struct {
	Job
	// Seq counts the runner's jobs from 1. It is the key, since an ID may come late or never.
	Seq       int       `json:"seq"`
	NoticedAt time.Time `json:"noticedAt"`
	// Past says that it was long over when it was noticed, so that only its ID tells it.
	Past bool `json:"past,omitempty"`
}

// at is the time by which the row is ordered and expired.
func (r *runnerRow) at() time.Time { return firstKnown(r.EndedAt, r.CreatedAt, r.NoticedAt) }

func (j *jobRow) at() time.Time { return firstKnown(j.StartedAt, j.EndedAt, j.NoticedAt) }

func firstKnown(times ...time.Time) time.Time {
	for _, t := range times {
		if !t.IsZero() {
			return t
		}
	}
	return time.Time{}
}

func earliestKnown(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
