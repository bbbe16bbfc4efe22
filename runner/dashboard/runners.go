package dashboard

import (
	"slices"

	"github.com/runnerkit/runnerkit/runner"
)

type runnerPage struct {
	list[runnerRow]
	Page  int `json:"page"`
	Pages int `json:"pages"`
}

// runnerRow has no status once the runner has gone, and an ending only if it is unfolded.
type runnerRow struct {
	Pool string `json:"pool"`
	Name string `json:"name"`
	*runner.RunnerStatus
	Ending *ending `json:"ending,omitempty"`
}

// runnersOf returns the chosen page, or the last if runners have left since it was chosen.
func runnersOf(pools []runner.PoolStatus, chosen selection) runnerPage {
	var rows []runnerRow
	for _, pool := range pools {
		for i := range pool.Runners {
			r := &pool.Runners[i]
			inState := chosen.state == "" || chosen.state == r.State || chosen.state == runner.StateBusy && isBusy(r)
			if inState && chosen.finds(&r.Job, r.Name, r.Backend) {
				rows = append(rows, runnerRow{Pool: pool.Name, Name: r.Name, RunnerStatus: r})
			}
		}
	}
	pages := max(1, (len(rows)+rowsSent-1)/rowsSent)
	page := runnerPage{Page: min(chosen.page, pages), Pages: pages}
	page.list = firstOf(rows[(page.Page-1)*rowsSent:])
	page.Matches = len(rows)
	return page
}

// unfolded returns what is known of the runners that the reader follows.
func (d *Dashboard) unfolded(pools []runner.PoolStatus, chosen selection) (rows []runnerRow) {
	for _, name := range chosen.unfolded[:min(len(chosen.unfolded), rowsSent)] {
		row := runnerRow{Name: name}
		for _, pool := range pools {
			if i := slices.IndexFunc(pool.Runners, func(r runner.RunnerStatus) bool { return r.Name == name }); i >= 0 {
				row.Pool, row.RunnerStatus = pool.Name, &pool.Runners[i]
			}
		}
		if end, ok := d.endings.of(name); ok && chosen.includes(end.pool) {
			end.Diagnosis = d.reworded(end.Diagnosis)
			row.Pool, row.Ending = end.pool, &end
		}
		rows = append(rows, row)
	}
	return rows
}
