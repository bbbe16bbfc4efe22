package dashboard

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/runnerkit/runnerkit/runner"
)

const (
	runnersPerPage = 25
	failuresSent   = 20
)

// selection is what the reader has chosen to see.
type selection struct {
	pool   string
	state  runner.State
	search string
	page   int
	span   time.Duration
}

func parseSelection(query url.Values) (selection, error) {
	s := selection{pool: query.Get("pool"), state: runner.State(query.Get("state")), search: strings.ToLower(strings.TrimSpace(query.Get("search")))}
	var err error
	if s.page, err = strconv.Atoi(cmp.Or(query.Get("page"), "1")); err != nil || s.page < 1 {
		return s, fmt.Errorf("page is %q: give a number from 1", query.Get("page"))
	}
	minutes, err := strconv.Atoi(cmp.Or(query.Get("minutes"), "15"))
	if most := int(historyKept.Minutes()); err != nil || minutes < 1 || minutes > most {
		return s, fmt.Errorf("minutes is %q: give a number from 1 to %d", query.Get("minutes"), most)
	}
	s.span = time.Duration(minutes) * time.Minute
	return s, nil
}

func (s selection) matches(r *runner.RunnerStatus) bool {
	if s.state != "" && s.state != r.State {
		return false
	}
	return s.search == "" || slices.ContainsFunc([]string{r.Name, r.Backend, r.Job.ID, r.Job.Name, r.Job.Project, r.Job.Workflow},
		func(text string) bool { return strings.Contains(strings.ToLower(text), s.search) })
}

// snapshot is all that the page shows. Its size does not grow with the number of runners.
type snapshot struct {
	Name    string            `json:"name"`
	Time    time.Time         `json:"time"`
	Mode    runner.Mode       `json:"mode"`
	Problem *runner.Diagnosis `json:"problem,omitempty"`
	Pools   []poolCard        `json:"pools"`

	// The rest is of the selection. Chart ends with the present.
	Chart    series       `json:"chart"`
	Runners  runnerPage   `json:"runners"`
	Failures []failureRow `json:"failures"`
}

// poolCard is a pool's status without its runners and failures.
type poolCard struct {
	runner.PoolStatus
	Load load `json:"load"`
}

type runnerPage struct {
	Rows    []runnerRow `json:"rows"`
	Matches int         `json:"matches"`
	Page    int         `json:"page"`
	Pages   int         `json:"pages"`
}

type runnerRow struct {
	Pool string `json:"pool"`
	*runner.RunnerStatus
}

type failureRow struct {
	Pool string `json:"pool"`
	*runner.Failure
}

func (d *Dashboard) serveData(w http.ResponseWriter, query url.Values, status func() runner.Status) {
	chosen, err := parseSelection(query)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	body, err := json.Marshal(d.snapshot(chosen, status()))
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	serve(w, "application/json", body)
}

func (d *Dashboard) snapshot(chosen selection, status runner.Status) snapshot {
	s := snapshot{
		Name: status.Name, Time: status.Time, Mode: status.Mode, Problem: status.Problem,
		Pools: make([]poolCard, 0, len(status.Pools)), Failures: []failureRow{},
	}
	var present load
	var charted []string
	rows := []runnerRow{}
	for _, pool := range status.Pools {
		card := poolCard{PoolStatus: pool, Load: loadOf(pool)}
		card.Runners, card.Failures, card.Queue = nil, nil, nil
		s.Pools = append(s.Pools, card)
		if chosen.pool != "" && chosen.pool != pool.Name {
			continue
		}
		present, charted = present.plus(card.Load), append(charted, pool.Name)
		for i := range pool.Runners {
			if chosen.matches(&pool.Runners[i]) {
				rows = append(rows, runnerRow{pool.Name, &pool.Runners[i]})
			}
		}
		for i := range pool.Failures {
			s.Failures = append(s.Failures, failureRow{pool.Name, &pool.Failures[i]})
		}
	}
	slices.SortStableFunc(s.Failures, func(a, b failureRow) int { return b.Time.Compare(a.Time) })
	s.Failures = s.Failures[:min(len(s.Failures), failuresSent)]
	s.Chart = append(d.history.chart(charted, status.Time, chosen.span), point{status.Time.UnixMilli(), present})
	s.Runners = pageOf(rows, chosen.page)
	return s
}

// pageOf returns the given page, or the last if runners have left since it was chosen.
func pageOf(rows []runnerRow, page int) runnerPage {
	pages := max(1, (len(rows)+runnersPerPage-1)/runnersPerPage)
	page = min(page, pages)
	first := (page - 1) * runnersPerPage
	return runnerPage{Rows: rows[first:min(first+runnersPerPage, len(rows))], Matches: len(rows), Page: page, Pages: pages}
}
