package advice

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/runner/history"
)

// span is as far back as a forecast looks.
const span = 28 * 24 * time.Hour

// Traffic is a pool's recent jobs. Its JSON form is that of runnerd's API.
type Traffic struct {
	// QueuedAt and Seconds have an entry for each job, newest first. Seconds is zero if its length is unknown.
	QueuedAt []time.Time `json:"queuedAt"`
	Seconds  []float64   `json:"seconds"`
	// StartSeconds is the median time that their runners took to come online, or zero.
	StartSeconds float64 `json:"startSeconds"`
	// MemoryPeak is the most that one of them used, in bytes, or zero.
	MemoryPeak int64 `json:"memoryPeak"`
	// HourlyPrice is the mean of their runners' prices.
	HourlyPrice float64 `json:"hourlyPrice"`
	// Max is the pool's, which the history does not know.
	Max      int  `json:"max"`
	Reusable bool `json:"reusable"`
}

// Read returns a pool's newest jobs of the last four weeks, up to limit. It returns what it has read, even with an error.
func Read(ctx context.Context, h *history.History, pool string, limit int) (t Traffic, err error) {
	var starts []float64
	since := time.Now().Add(-span)
	for job, readErr := range h.Jobs(ctx, history.JobQuery{Pools: []string{pool}, Since: since, Limit: limit}) {
		// A replay takes longer the more time it covers, so a wrong clock must not stretch that.
		queued := job.QueuedAt
		if queued.Before(since) || queued.After(job.StartedAt) && !job.StartedAt.IsZero() {
			queued = job.StartedAt
		}
		if err = readErr; err != nil || queued.IsZero() || queued.After(time.Now()) {
			continue
		}
		if len(t.QueuedAt) == 0 {
			t.Reusable = job.Reusable
		}
		var length time.Duration
		if !job.StartedAt.IsZero() && !job.EndedAt.IsZero() {
			length = max(job.EndedAt.Sub(job.StartedAt), 0)
		}
		t.QueuedAt, t.Seconds, t.MemoryPeak = append(t.QueuedAt, queued), append(t.Seconds, length.Seconds()), max(t.MemoryPeak, job.MemoryPeak)
		t.HourlyPrice += (job.HourlyPrice - t.HourlyPrice) / float64(len(t.QueuedAt))
		if !job.RunnerCreatedAt.IsZero() && job.RunnerOnlineAt.After(job.RunnerCreatedAt) {
			starts = append(starts, job.RunnerOnlineAt.Sub(job.RunnerCreatedAt).Seconds())
		}
	}
	if slices.Sort(starts); len(starts) > 0 {
		t.StartSeconds = starts[len(starts)/2]
	}
	return t, err
}

// Since returns when the oldest job was queued. There must be one.
func (t Traffic) Since() time.Time { return slices.MinFunc(t.QueuedAt, time.Time.Compare) }

// StartTime returns how long a runner takes to come online, or zero if that is unknown.
func (t Traffic) StartTime() time.Duration { return seconds(t.StartSeconds) }

// AssumedStartTime is [Traffic.StartTime], or else a minute.
func (t Traffic) AssumedStartTime() time.Duration { return cmp.Or(t.StartTime(), time.Minute) }

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
