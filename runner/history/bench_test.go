package history

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/runner"
)

var benchJobs = flag.Int("history.jobs", 1_000_000, "the jobs with which BenchmarkHistory fills each database")

// BenchmarkHistory records a month of jobs of 200 projects in 10 pools, each job on
// its own runner, and then measures the full database.
func BenchmarkHistory(b *testing.B) {
	const month = 30 * day
	first := stamp(time.Now()).Add(-month)
	idOf := func(i int) string { return strconv.FormatUint(uint64(i+1)*0x9E3779B97F4A7C15, 36) }
	reportOf := func(i int) *report {
		project, id, result := rand.IntN(200), idOf(i), runner.ResultSucceeded
		if i%20 == 0 {
			result = runner.ResultFailed
		}
		pool, start := fmt.Sprint("pool-", project%10), stamp(first.Add(month/time.Duration(*benchJobs)*time.Duration(i)))
		a := Allocation{Pool: pool, Backend: "kubernetes", CPU: 2, Memory: 4 << 30, HourlyPrice: 0.1, Metadata: map[string]string{"team": pool}}
		return served(pool+"-rk1abcdef-"+id, a, runner.Job{
			ID: id, Name: "build and test", Project: fmt.Sprint("acme/project-", project), RunID: strconv.Itoa(i / 4),
			URL: "https://github.example/acme/project/actions/runs/" + strconv.Itoa(i/4), QueuedAt: start.Add(-time.Minute), StartedAt: start,
		}, 5*time.Minute, result)
	}
	for _, kind := range databases {
		b.Run(kind, func(b *testing.B) {
			h, recorded := newSource(b, kind).open(b, Config{Name: "acme"}), 0
			batch := func() (reports []*report) {
				for range batchSize {
					reports, recorded = append(reports, reportOf(recorded)), recorded+1
				}
				return reports
			}
			for recorded < *benchJobs {
				write(b, h, batch()...)
			}
			b.Run("JobByID", func(b *testing.B) {
				for b.Loop() {
					require.Len(b, jobsOf(b, h, JobQuery{ID: idOf(rand.IntN(recorded))}), 1)
				}
			})
			b.Run("LatestFailures", func(b *testing.B) {
				for b.Loop() {
					require.NotEmpty(b, jobsOf(b, h, JobQuery{Pools: []string{"pool-1"}, Result: runner.ResultFailed, Limit: 50}))
				}
			})
			for _, by := range []Grouping{ByPool, ByProject, ByMetadata("team")} {
				b.Run("MonthBy_"+string(by), func(b *testing.B) {
					for b.Loop() {
						require.NotEmpty(b, usageOf(b, h, UsageQuery{By: by, Since: first}))
					}
				})
			}
			// As in life, each job is written at its start and again at its end.
			b.Run("Record", func(b *testing.B) {
				for b.Loop() {
					ends := batch()
					starts := slices.Clone(ends)
					for i, end := range ends {
						starts[i] = &report{runner: end.runner, time: end.time, jobs: end.jobs[:1]}
						starts[i].runner.Ended, starts[i].runner.EndedAt = false, time.Time{}
					}
					write(b, h, starts...)
					write(b, h, ends...)
				}
				b.ReportMetric(float64(b.N*batchSize)/b.Elapsed().Seconds(), "jobs/s")
			})
		})
	}
}
