package dashboard

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/runner/history"
)

// groupsSent bounds the rows of usage.
const groupsSent = 50

// usageReport has the groups with the most runner time or, by day, the latest.
type usageReport struct {
	Rows   []history.Usage `json:"rows"`
	Groups int             `json:"groups"`
	// Total includes the groups that were left out.
	Total history.Usage `json:"total"`
	Since time.Time     `json:"since"`
	Gaps  int           `json:"gaps"`
}

func (s selection) usageQuery(by history.Grouping, now time.Time) history.UsageQuery {
	return history.UsageQuery{By: by, Pools: s.historyPools(), Since: now.Add(-time.Duration(s.days) * 24 * time.Hour).Truncate(time.Hour)}
}

func (d *Dashboard) usage(ctx context.Context, chosen selection) (usageReport, error) {
	q := chosen.usageQuery(chosen.by, time.Now())
	rows, err := d.config.History.Usage(ctx, q)
	if err != nil {
		return usageReport{}, err
	}
	report := usageReport{Groups: len(rows), Since: q.Since}
	for _, row := range rows {
		t := &report.Total
		t.Jobs, t.Failed, t.Incomplete, t.Cost = t.Jobs+row.Jobs, t.Failed+row.Failed, t.Incomplete+row.Incomplete, t.Cost+row.Cost
		t.JobSeconds, t.IdleSeconds, t.RunnerSeconds = t.JobSeconds+row.JobSeconds, t.IdleSeconds+row.IdleSeconds, t.RunnerSeconds+row.RunnerSeconds
		t.WaitSeconds, t.CPUSeconds, t.MemoryGiBSeconds = t.WaitSeconds+row.WaitSeconds, t.CPUSeconds+row.CPUSeconds, t.MemoryGiBSeconds+row.MemoryGiBSeconds
	}
	if q.By == history.ByDay {
		slices.Reverse(rows)
	} else {
		slices.SortStableFunc(rows, func(a, b history.Usage) int { return cmp.Compare(b.RunnerSeconds, a.RunnerSeconds) })
	}
	gaps, err := d.config.History.Gaps(ctx, q.Since, time.Time{})
	report.Rows, report.Gaps = rows[:min(len(rows), groupsSent)], len(gaps)
	return report, err
}

// meanLoad is the mean number of waiting jobs and of runners, from Time in Unix milliseconds until the next.
type meanLoad struct {
	Time    int64   `json:"time"`
	Waiting float64 `json:"waiting"`
	Busy    float64 `json:"busy"`
	// Idle includes the runners that start or leave.
	Idle float64 `json:"idle"`
}

// trend returns a point for each hour, and the last again at the present.
func (d *Dashboard) trend(ctx context.Context, chosen selection) ([]meanLoad, error) {
	q := chosen.usageQuery(history.ByHour, time.Now())
	rows, err := d.config.History.Usage(ctx, q)
	if err != nil {
		return nil, err
	}
	hours := map[string]history.Usage{}
	for _, row := range rows {
		hours[row.Key] = row
	}
	var points []meanLoad
	var last meanLoad
	now := time.Now()
	for hour := q.Since.UTC(); hour.Before(now); hour = hour.Add(time.Hour) {
		used, seconds := hours[hour.Format(time.RFC3339)], min(time.Hour, now.Sub(hour)).Seconds()
		last = meanLoad{Time: hour.UnixMilli(), Waiting: used.WaitSeconds / seconds, Busy: used.JobSeconds / seconds, Idle: used.IdleSeconds / seconds}
		points = append(points, last)
	}
	last.Time = now.UnixMilli()
	return append(points, last), nil
}
