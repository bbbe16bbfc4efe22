package dashboard

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/history"
)

// audience is what one reader may see.
type audience struct {
	status func() runner.Status
	// pools is nil for the operator, who sees all.
	pools []string
}

func (a audience) isOperator() bool { return a.pools == nil }

func (a audience) sees(pool string) bool { return a.isOperator() || slices.Contains(a.pools, pool) }

// explain keeps the database's own words, which may name its host or its files, from a tenant.
func (a audience) explain(err error) string {
	if a.isOperator() {
		return err.Error()
	}
	return "the history cannot be read now"
}

// selection is what a reader has chosen to see. Each part of the page uses some of it.
type selection struct {
	audience
	pool   string
	search string
	// unfolded names the runners whose rows, or whose jobs' rows, are open.
	unfolded []string
	// state and page are of runners, and span is the chart's.
	state runner.State
	page  int
	span  time.Duration
	// result and before are of past jobs.
	result runner.Result
	before time.Time
	// days and by are of usage.
	days int
	by   history.Grouping
}

const mostDays = 31

// runURL finds the run in the address of a page of GitHub, HCP Terraform or Scalr.
var runURL = regexp.MustCompile(`^https?://.*/runs/([^/?#]+)`)

func parseSelection(query url.Values, reader audience) (selection, error) {
	var mistakes []error
	number := func(key string, usual, most int64) int64 {
		if query.Get(key) == "" {
			return usual
		}
		n, err := strconv.ParseInt(query.Get(key), 10, 64)
		if err != nil || n < 1 || n > most {
			mistakes = append(mistakes, fmt.Errorf("%s is %q: give a number from 1 to %d", key, query.Get(key), most))
		}
		return n
	}
	s := selection{
		audience: reader, pool: query.Get("pool"), search: strings.TrimSpace(query.Get("search")),
		state: runner.State(query.Get("state")), page: int(number("page", 1, math.MaxInt)), unfolded: query["unfolded"],
		span:   time.Duration(number("minutes", 15, int64(samplesKept.Minutes()))) * time.Minute,
		result: runner.Result(query.Get("result")), days: int(number("days", 7, mostDays)), by: history.Grouping(query.Get("by")),
	}
	if before := number("before", 0, math.MaxInt64); before > 0 {
		s.before = time.UnixMilli(before)
	}
	if match := runURL.FindStringSubmatch(s.search); match != nil {
		s.search = match[1]
	}
	if len(mistakes) > 0 {
		return s, &runner.Error{Kind: runner.ErrInvalid, Err: errors.Join(mistakes...)}
	}
	return s, nil
}

func (s selection) includes(pool string) bool {
	return s.sees(pool) && (s.pool == "" || s.pool == pool)
}

// historyPools returns the Pools of a query, in which nil means all.
func (s selection) historyPools() []string {
	switch {
	case s.pool == "":
		return s.pools
	case s.sees(s.pool):
		return []string{s.pool}
	default:
		return []string{}
	}
}

// finds reports whether the search is a part of job, or of one of the other texts, in any case.
func (s selection) finds(job *runner.Job, others ...string) bool {
	if s.search == "" {
		return true
	}
	search := strings.ToLower(s.search)
	has := func(text string) bool { return strings.Contains(strings.ToLower(text), search) }
	return slices.ContainsFunc([]string{job.ID, job.RunID, job.Name, job.Project, job.Workflow}, has) || slices.ContainsFunc(others, has)
}
