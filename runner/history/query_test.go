package history

import (
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/runner"
)

// past is a midnight before virtual time begins.
var past = time.Date(1999, 12, 1, 0, 0, 0, 0, time.UTC)

// threeJobs has one that spans a midnight, and one on a reusable runner.
func threeJobs() []*report {
	linux := Allocation{Pool: "linux", Backend: "spot", HourlyPrice: 3600, Metadata: map[string]string{"team": "red"}}
	infra := Allocation{Pool: "infra", Backend: "host", HourlyPrice: 3600, Reusable: true}
	return []*report{
		served("r1", linux, runner.Job{ID: "a", RunID: "7", Project: "web", StartedAt: past.Add(23 * time.Hour)}, 2*time.Hour, runner.ResultSucceeded),
		served("r2", linux, runner.Job{ID: "b", RunID: "7", Project: "api", StartedAt: past.Add(50*time.Hour + time.Minute)}, time.Minute, runner.ResultFailed),
		served("r3", infra, runner.Job{ID: "c", Project: "web", StartedAt: past.Add(73*time.Hour + time.Minute)}, time.Minute, runner.ResultSucceeded),
	}
}

func assertThreeJobs(t *testing.T, h *History) {
	for _, c := range []struct {
		q    JobQuery
		want string
	}{
		{JobQuery{}, "cba"}, {JobQuery{OldestFirst: true, Limit: 2}, "ab"}, {JobQuery{Pools: []string{"linux", "mac"}}, "ba"}, {JobQuery{Pools: []string{}}, ""},
		{JobQuery{ID: "c", Pools: []string{"linux"}}, ""}, {JobQuery{RunID: "7"}, "ba"}, {JobQuery{Runner: "r1"}, "a"}, {JobQuery{Project: "web"}, "ca"},
		{JobQuery{Result: runner.ResultFailed}, "b"}, {JobQuery{Cause: runner.CauseOutOfMemory}, "b"},
		{JobQuery{Since: past.Add(day), Until: past.Add(3 * day)}, "b"},
	} {
		var got string
		for _, job := range jobsOf(t, h, c.q) {
			got += job.ID
		}
		assert.Equal(t, c.want, got, "%+v", c.q)
	}
	for _, c := range []struct {
		q UsageQuery
		// want has each row's key, jobs, job seconds and cost.
		want string
	}{
		{UsageQuery{}, "infra 1 60 70; linux 2 7260 7280; "},
		{UsageQuery{By: ByBackend, Pools: []string{"infra"}}, "host 1 60 70; "},
		{UsageQuery{Pools: []string{}}, ""},
		{UsageQuery{By: ByProject}, " 0 0 10; api 1 60 70; web 2 7260 7270; "},
		{UsageQuery{By: ByMetadata("team")}, " 1 60 70; red 2 7260 7280; "},
		{UsageQuery{By: ByDay, Until: past.Add(2 * day)}, "1999-12-01T00:00:00Z 0 3600 3610; 1999-12-02T00:00:00Z 1 3600 3600; "},
		{UsageQuery{By: ByHour, Since: past.Add(3 * day)}, "1999-12-04T01:00:00Z 1 60 70; "},
		{UsageQuery{Since: past.Add(23*time.Hour + time.Minute), Until: past.Add(50*time.Hour + time.Second)}, "linux 2 7260 7270; "},
		{UsageQuery{Since: past.Add(23 * time.Hour), Until: past.Add(25 * time.Hour)}, "linux 0 7200 7200; "},
	} {
		var got string
		for _, row := range usageOf(t, h, c.q) {
			got += fmt.Sprint(row.Key, " ", row.Jobs, row.JobSeconds, row.Cost, "; ")
		}
		assert.Equal(t, c.want, got, "%+v", c.q)
	}
}

func TestQueriesSelectAndSumWhatWasWrittenTwice(t *testing.T) {
	onDatabases(t, func(t *testing.T, db *source) {
		h := db.open(t, Config{Name: "acme"})
		write(t, h, threeJobs()...)
		write(t, h, threeJobs()...)
		write(t, db.open(t, Config{Name: "other"}), served("r4", Allocation{Pool: "linux"}, runner.Job{ID: "a", StartedAt: past}, time.Hour, runner.ResultFailed))
		assertThreeJobs(t, h)
		_, err := h.Usage(t.Context(), UsageQuery{By: "colour"})
		assert.ErrorIs(t, err, runner.ErrInvalid)
	})
}

func TestReplicasThatWriteAtOnceCountEachJobOnce(t *testing.T) {
	for _, kind := range databases {
		t.Run(kind, func(t *testing.T) {
			db, done := newSource(t, kind), make(chan error)
			h := db.open(t, Config{Name: "acme"})
			write(t, h)
			for range 4 {
				go func() { done <- h.store.write(t.Context(), threeJobs(), Gap{}) }()
			}
			for range 4 {
				assert.NoError(t, <-done)
			}
			assertThreeJobs(t, h)
		})
	}
}

func TestPagesSkipNoJobOfOneMoment(t *testing.T) {
	onDatabases(t, func(t *testing.T, db *source) {
		h := db.open(t, Config{Name: "acme"})
		var reports []*report
		for i := range pageSize + 20 {
			reports = append(reports, served(fmt.Sprintf("r%04d", i), Allocation{Pool: "linux"}, runner.Job{StartedAt: past.Add(time.Duration(i/50) * time.Second)}, 0, runner.ResultSucceeded))
		}
		write(t, h, reports...)
		forward, backward := jobsOf(t, h, JobQuery{OldestFirst: true}), jobsOf(t, h, JobQuery{})
		slices.Reverse(backward)
		require.Len(t, forward, len(reports))
		assert.Equal(t, forward, backward)
	})
}

func TestAnyTextOfAJobIsStored(t *testing.T) {
	onDatabases(t, func(t *testing.T, db *source) {
		h, text := db.open(t, Config{Name: "acme"}), "it's \x00\xff $1"
		for len(text) < 10_000 {
			text += rand.Text()
		}
		job := tidy(runner.Job{ID: text, Name: text, Project: text, RunID: text, StartedAt: past})
		write(t, h, served("r1", Allocation{Pool: "linux", Metadata: map[string]string{"k": text}}, job, time.Minute, runner.ResultFailed))
		assert.Len(t, jobsOf(t, h, JobQuery{ID: text, Project: text}), 1)
	})
}

func TestAWaitCountsInTheHoursInWhichItPassed(t *testing.T) {
	onDatabases(t, func(t *testing.T, db *source) {
		h := db.open(t, Config{Name: "acme"})
		job := runner.Job{ID: "a", QueuedAt: past.Add(50 * time.Minute), StartedAt: past.Add(65 * time.Minute)}
		for range 2 {
			write(t, h, served("r1", Allocation{Pool: "linux"}, job, time.Minute, runner.ResultSucceeded))
		}
		rows := usageOf(t, h, UsageQuery{By: ByHour})
		require.Len(t, rows, 2)
		assert.Equal(t, []float64{600, 300}, []float64{rows[0].WaitSeconds, rows[1].WaitSeconds})
	})
}

func TestEachVersionIsRead(t *testing.T) {
	for version := range len(migrations) {
		dump, err := os.ReadFile(fmt.Sprintf("testdata/v%d.sql", version+1))
		require.NoError(t, err)
		onDatabases(t, func(t *testing.T, db *source) {
			h := db.open(t, Config{Name: "acme"})
			for statement := range strings.SplitSeq(strings.TrimSuffix(string(dump), ";\n"), ";\n") {
				_, err := h.store.db.Exec(statement)
				require.NoError(t, err, statement)
			}
			assertThreeJobs(t, h)
			write(t, h, threeJobs()...)
			assertThreeJobs(t, h)
		})
	}
}

func TestANewerSchemaIsLeftAlone(t *testing.T) {
	onDatabases(t, func(t *testing.T, db *source) {
		h := db.open(t, Config{Name: "acme"})
		write(t, h)
		_, err := h.store.db.Exec(`UPDATE runnerkit_schema SET version = 99`)
		require.NoError(t, err)
		_, err = db.open(t, Config{Name: "acme"}).Usage(t.Context(), UsageQuery{})
		assert.ErrorContains(t, err, "version 99")
	})
}

func TestAnEndThatWasSeenLateOverlapsNoLaterJob(t *testing.T) {
	onDatabases(t, func(t *testing.T, db *source) {
		h, infra := db.open(t, Config{Name: "acme"}), Allocation{Pool: "infra", Reusable: true}
		write(t, h, served("r", infra, runner.Job{ID: "a", StartedAt: past}, time.Minute, runner.ResultSucceeded))
		write(t, h, served("r", infra, runner.Job{ID: "b", StartedAt: past.Add(time.Second)}, time.Second, runner.ResultSucceeded))
		assert.Equal(t, past.Add(time.Second), jobsOf(t, h, JobQuery{ID: "a"})[0].EndedAt)
	})
}

func TestAJobThatIsFoundAgainGetsNoLaterStart(t *testing.T) {
	onDatabases(t, func(t *testing.T, db *source) {
		h := db.open(t, Config{Name: "acme"})
		seen := func(at, start time.Time) *report {
			return &report{
				time: at, runner: Runner{Name: "r", CreatedAt: past},
				jobs: []sighting{{kind: jobRuns, time: at, job: runner.Job{ID: "a", StartedAt: start}}},
			}
		}
		write(t, h, seen(past.Add(time.Minute), time.Time{}))
		// The next Manager was told that the runner is idle, and so takes the job for a new one.
		write(t, h, seen(past.Add(time.Hour), past.Add(time.Hour)))
		assert.Zero(t, jobsOf(t, h, JobQuery{ID: "a"})[0].StartedAt)
	})
}
