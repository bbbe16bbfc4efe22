package dashboard

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/runner"
)

// rowsSent bounds each list of the page.
const rowsSent = 25

// snapshot is the present, as the page shows it. Its size does not grow with the number of runners or jobs.
type snapshot struct {
	Name       string             `json:"name"`
	Time       time.Time          `json:"time"`
	Mode       runner.Mode        `json:"mode"`
	Notices    []runner.Diagnosis `json:"notices,omitempty"`
	HasHistory bool               `json:"hasHistory"`
	// Pools has the worst health first.
	Pools []poolCard `json:"pools"`

	// The rest is of the selection. Chart ends with the present.
	Chart    series           `json:"chart"`
	Waiting  list[waitingRow] `json:"waiting"`
	Runners  runnerPage       `json:"runners"`
	Failures list[failureRow] `json:"failures"`
	// Unnamed counts the waiting jobs of which their service gives only the number.
	Unnamed int `json:"unnamed"`
	// Unfolded has the runners that the reader follows, even if they have left the page or have gone.
	Unfolded []runnerRow `json:"unfolded,omitempty"`
}

// list is the first rows of so many.
type list[T any] struct {
	Rows    []T `json:"rows"`
	Matches int `json:"matches"`
}

func firstOf[T any](rows []T) list[T] {
	return list[T]{Rows: append([]T{}, rows[:min(len(rows), rowsSent)]...), Matches: len(rows)}
}

// poolCard is a pool's status without its lists.
type poolCard struct {
	runner.PoolStatus
	Load load `json:"load"`
	// HasEvidence says that the pool is unwell, and that one of the failures tells why.
	HasEvidence bool `json:"hasEvidence,omitempty"`
}

func (d *Dashboard) snapshot(_ context.Context, chosen selection) (snapshot, error) {
	status := chosen.status()
	s := snapshot{
		Name: status.Name, Time: status.Time, Mode: status.Mode, Notices: d.notices(chosen.audience, status.Problem),
		HasHistory: d.config.History != nil, Pools: make([]poolCard, 0, len(status.Pools)),
	}
	var present load
	var pools []runner.PoolStatus
	var names []string
	for _, pool := range status.Pools {
		card := poolCard{PoolStatus: pool, Load: loadOf(pool), HasEvidence: hasEvidence(pool)}
		card.Runners, card.Failures, card.Queue, card.Hint = nil, nil, nil, d.hint(pool.Hint)
		if s.Pools = append(s.Pools, card); chosen.includes(pool.Name) {
			present, pools, names = present.plus(card.Load), append(pools, pool), append(names, pool.Name)
		}
	}
	slices.SortStableFunc(s.Pools, func(a, b poolCard) int { return cmp.Compare(gravity(b.Health), gravity(a.Health)) })
	s.Chart = append(d.samples.chart(names, status.Time, chosen.span), point{Time: status.Time.UnixMilli(), load: present})
	s.Waiting, s.Unnamed = waitingJobs(pools, chosen)
	s.Runners, s.Unfolded = runnersOf(pools, chosen), d.unfolded(pools, chosen)
	s.Failures = firstOf(failuresOf(pools, chosen))
	for i := range s.Failures.Rows {
		s.Failures.Rows[i].Hint = d.hint(s.Failures.Rows[i].Hint)
	}
	return s, nil
}

func gravity(health runner.Health) int {
	return slices.Index([]runner.Health{runner.HealthOK, runner.HealthDegraded, runner.HealthFailing}, health)
}

// notices returns what is wrong beyond any one pool, which is no tenant's business.
func (d *Dashboard) notices(reader audience, election *runner.Diagnosis) (notices []runner.Diagnosis) {
	if !reader.isOperator() {
		return nil
	}
	if election != nil {
		notices = append(notices, runner.Diagnosis{Message: "no leader can be elected: " + election.Message, Hint: d.hint(election.Hint)})
	}
	if d.config.Notices != nil {
		notices = append(notices, d.config.Notices()...)
	}
	return notices
}

func (d *Dashboard) hint(hint string) string {
	if d.config.Hint == nil || hint == "" {
		return hint
	}
	return d.config.Hint(hint)
}

// reworded leaves diagnosis as it is, since others may share it.
func (d *Dashboard) reworded(diagnosis *runner.Diagnosis) *runner.Diagnosis {
	if diagnosis == nil {
		return nil
	}
	own := *diagnosis
	own.Hint = d.hint(own.Hint)
	return &own
}
