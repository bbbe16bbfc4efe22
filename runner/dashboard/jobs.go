package dashboard

import (
	"cmp"
	"context"
	"time"

	"github.com/runnerkit/runnerkit/runner/history"
)

const (
	// jobsSearched is how many jobs one request reads in search of a part of a name, which no index has.
	jobsSearched = 2000
	// jobsFollowed bounds the unfolded runners that are looked up, and the jobs of each.
	jobsFollowed = 10
)

// jobPage is running and past jobs, newest first.
type jobPage struct {
	Rows []history.Job `json:"rows"`
	// Older, in Unix milliseconds, is the time before which jobs were not looked at. It is zero if all were.
	Older int64 `json:"older,omitempty"`
	// Unfolded has the latest jobs of the runners that the reader follows, which newer ones may push off the page.
	Unfolded []history.Job `json:"unfolded,omitempty"`
}

func (d *Dashboard) pastJobs(ctx context.Context, chosen selection) (jobPage, error) {
	page, err := d.searchJobs(ctx, chosen)
	if err != nil {
		return page, err
	}
	for _, name := range chosen.unfolded[:min(len(chosen.unfolded), jobsFollowed)] {
		for job, err := range d.config.History.Jobs(ctx, history.JobQuery{Pools: chosen.historyPools(), Runner: name, Limit: jobsFollowed}) {
			if err != nil {
				return page, err
			}
			job.Diagnosis = d.reworded(job.Diagnosis)
			page.Unfolded = append(page.Unfolded, job)
		}
	}
	return page, nil
}

// searchJobs takes the search for a whole ID, run, runner or project, and else for a part of a name.
func (d *Dashboard) searchJobs(ctx context.Context, chosen selection) (jobPage, error) {
	if text := chosen.search; text != "" {
		for _, exact := range []history.JobQuery{{ID: text}, {RunID: text}, {Runner: text}, {Project: text}} {
			if page, err := d.findJobs(ctx, exact, chosen); err != nil || len(page.Rows) > 0 {
				return page, err
			}
		}
	}
	return d.findJobs(ctx, history.JobQuery{}, chosen)
}

func (d *Dashboard) findJobs(ctx context.Context, q history.JobQuery, chosen selection) (jobPage, error) {
	q.Pools, q.Result, q.Until = chosen.historyPools(), chosen.result, chosen.before
	page, read := jobPage{Rows: []history.Job{}}, 0
	var reached time.Time
	for job, err := range d.config.History.Jobs(ctx, q) {
		if err != nil {
			return page, err
		}
		// The next page is asked for by a time, so jobs of one moment stay together.
		if at := cmp.Or(job.StartedAt, job.EndedAt); !at.IsZero() {
			if at.Before(reached) && (len(page.Rows) >= rowsSent || read >= jobsSearched) {
				page.Older = reached.UnixMilli()
				break
			}
			reached = at
		}
		var cause string
		if read++; job.Diagnosis != nil {
			cause = string(job.Diagnosis.Cause)
		}
		if chosen.finds(&job.Job, job.Runner, job.Backend, cause) {
			job.Diagnosis = d.reworded(job.Diagnosis)
			page.Rows = append(page.Rows, job)
		}
	}
	return page, nil
}
