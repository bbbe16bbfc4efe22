package dashboard_test

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite"

	"github.com/runnerkit/runnerkit/internal/rig/viewtest"
	"github.com/runnerkit/runnerkit/providers/fake"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/dashboard"
	"github.com/runnerkit/runnerkit/runner/history"
)

func newDatabase(t *testing.T) string {
	return "file:" + url.PathEscape(filepath.Join(t.TempDir(), "history.db")) + "?_pragma=busy_timeout(10000)&_pragma=journal_mode(wal)&_pragma=synchronous(off)"
}

// site is a running Manager with its history and its page.
type site struct {
	db      *sql.DB
	history *history.History
	manager *runner.Manager
	page    *dashboard.Dashboard
	stop    func()
}

func startWithHistory(t *testing.T, database string, config dashboard.Config, pools ...runner.Pool) site {
	db, err := sql.Open("sqlite", database)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	config.History, err = history.New(db, history.Config{Name: "acme", HourlyPrice: func(string, string) float64 { return 0.6 }})
	require.NoError(t, err)
	s := site{db: db, history: config.History, manager: viewtest.NewManager(t, pools...)}
	stopRecording := s.history.Record(s.manager)
	s.page = dashboard.NewWith(s.manager, config)
	stopManager := viewtest.Run(t, s.manager)
	s.stop = func() { stopManager(); s.page.Close(); stopRecording() }
	t.Cleanup(s.stop)
	return s
}

// recordPast adds n jobs, POOL-0 being the newest, that began so far apart. Each waited a minute, and ran for five. edit may be nil.
func (s site) recordPast(t *testing.T, pool string, n int, apart time.Duration, edit func(int, *runner.Job)) {
	noWait, cancel := context.WithCancel(t.Context())
	cancel()
	newest := time.Now().Add(-10 * time.Minute)
	for i := range n {
		start := newest.Add(-time.Duration(i) * apart)
		job := runner.Job{ID: fmt.Sprint(pool, "-", i), RunID: fmt.Sprint("run-", i), QueuedAt: start.Add(-time.Minute), StartedAt: start}
		if edit != nil {
			edit(i, &job)
		}
		record := runner.Record{Outcome: &runner.Outcome{Job: job, Result: runner.ResultSucceeded}}
		record.Ref = runner.Ref{Owner: runner.Owner{Pool: pool}, Name: "runner-" + job.ID}
		record.Instance = runner.Instance{CreatedAt: job.QueuedAt, EndedAt: job.StartedAt.Add(5 * time.Minute)}
		require.NoError(t, s.history.Finish(noWait, record))
	}
}

func TestTheChartOfADaySurvivesARestart(t *testing.T) {
	database := newDatabase(t)
	synctest.Test(t, func(t *testing.T) {
		world := newWorld()
		before := startWithHistory(t, database, dashboard.Config{}, world.Pool("linux", 1))
		world.Queue("linux", 2, fake.Job{Duration: 15 * time.Minute})
		viewtest.Pass(70 * time.Minute)
		before.stop()

		after := startWithHistory(t, database, dashboard.Config{}, world.Pool("linux", 1))
		world.Queue("linux", 1, fake.Job{Duration: time.Hour})
		viewtest.Pass(10 * time.Minute)
		points := read[[]dashboard.MeanLoad](t, after.page, "part=trend&days=1")
		require.Len(t, points, 26)
		assert.Zero(t, points[22].Busy)
		assert.InDelta(t, 0.5, points[23].Busy, 0.01)
		assert.InDelta(t, 0.25, points[23].Waiting, 0.01)
		assert.InDelta(t, 0.5, points[24].Busy, 0.01, "of the part of this hour that has passed")
	})
}

func TestASearchOfPastJobsIsBoundedAndSkipsNone(t *testing.T) {
	database := newDatabase(t)
	synctest.Test(t, func(t *testing.T) {
		s := startWithHistory(t, database, dashboard.Config{}, newWorld().Pool("linux", 1))
		s.recordPast(t, "linux", dashboard.JobsSearched+20, time.Second, func(i int, job *runner.Job) {
			job.StartedAt = job.StartedAt.Add(time.Duration(i%7) * time.Second) // Seven at a time.
			if i == dashboard.JobsSearched+19 {
				job.Name, job.Project = "Deploy Docs", "acme/site"
			}
		})
		jobs := func(query string) dashboard.JobPage { return read[dashboard.JobPage](t, s.page, "part=jobs&"+query) }
		oldest := strconv.Itoa(dashboard.JobsSearched + 19)
		for _, whole := range []string{"linux-" + oldest, "run-" + oldest, "runner-linux-" + oldest, "acme/site"} {
			assert.Len(t, jobs("search="+whole).Rows, 1, whole)
		}
		near := jobs("search=ploy+do")
		assert.Empty(t, near.Rows)
		far := jobs(fmt.Sprint("search=ploy+do&before=", near.Older))
		assert.Len(t, far.Rows, 1)
		assert.Zero(t, far.Older)

		first := jobs("")
		assert.Len(t, first.Rows, 28)
		assert.Contains(t, jobs(fmt.Sprint("before=", first.Older)).Rows[6].ID, "linux-28")
		assert.Empty(t, jobs("result=failed").Rows)
	})
}

func TestUsageTotalsTheGroupsThatAreLeftOut(t *testing.T) {
	database := newDatabase(t)
	synctest.Test(t, func(t *testing.T) {
		s := startWithHistory(t, database, dashboard.Config{}, newWorld().Pool("linux", 1))
		s.recordPast(t, "linux", 60, time.Minute, func(i int, job *runner.Job) { job.Project = strconv.Itoa(min(i, 57)) })
		report := read[dashboard.UsageReport](t, s.page, "part=usage&by=project")
		assert.Equal(t, []int{50, 58, 60}, []int{len(report.Rows), report.Groups, report.Total.Jobs})
		assert.Equal(t, "57", report.Rows[0].Key)
		assert.InDelta(t, 3.6, report.Total.Cost, 0.001)
		assert.Equal(t, http.StatusBadRequest, get(s.page, "/?part=usage&by=colour").Code)
	})
}

func TestAPoolIsReplayedInTheBackgroundAndOnlyNowAndThen(t *testing.T) {
	database := newDatabase(t)
	synctest.Test(t, func(t *testing.T) {
		world := newWorld()
		s := startWithHistory(t, database, dashboard.Config{}, world.Pool("linux", 4), world.Pool("arm", 1))
		s.recordPast(t, "linux", 10, time.Hour, nil)
		ask := func(pool string) dashboard.Comparison {
			defer viewtest.Pass(time.Second)
			return read[dashboard.Comparison](t, s.page, "part=advice&pool="+pool)
		}
		assert.Empty(t, ask("linux").Options)
		assert.Equal(t, 10, ask("linux").Options[0].Jobs)
		ask("arm")
		assert.True(t, ask("arm").NoJobs)

		s.recordPast(t, "linux", 12, time.Hour, nil)
		ask("linux")
		assert.Equal(t, 10, ask("linux").Options[0].Jobs)
		viewtest.Pass(10 * time.Minute)
		ask("linux")
		assert.Equal(t, 12, ask("linux").Options[0].Jobs)
	})
}

func TestATenantsPageShowsNothingOfAnother(t *testing.T) {
	database := newDatabase(t)
	synctest.Test(t, func(t *testing.T) {
		world := newWorld()
		notices := func() []runner.Diagnosis { return []runner.Diagnosis{{Message: "theirs is misspelt"}} }
		s := startWithHistory(t, database, dashboard.Config{Notices: notices}, world.Pool("mine", 1), world.Pool("theirs", 1))
		world.Provider.Queue("theirs", fake.Job{ID: "theirs-1", Duration: time.Minute, Fail: true}, fake.Job{ID: "theirs-2", Hold: true}, fake.Job{ID: "theirs-3"})
		viewtest.Pass(2 * time.Minute)
		get(s.page, "/?part=advice&pool=theirs")
		viewtest.Pass(time.Second)

		ended, running := world.Provider.Job("theirs-1").Runner, world.Provider.Job("theirs-2").Runner
		asked := strings.NewReplacer(`{"pool":"","name":"`+ended+`"}`, "", `{"pool":"","name":"`+running+`"}`, "") // An unknown name comes back bare.
		const trace = `theirs|"(waiting|busy|jobs|runnerSeconds|matches)":(0\.\d|[1-9])|"ending"`
		for _, query := range []string{
			"data", "data&search=theirs", "data&unfolded=" + ended + "&unfolded=" + running,
			"jobs", "jobs&search=theirs-1", "jobs&search=" + ended, "jobs&search=heirs", "jobs&result=failed", "jobs&search=nothing&unfolded=" + ended,
			"usage", "usage&by=project", "usage&by=backend", "usage&by=day", "trend", "advice&pool=theirs",
		} {
			assert.Regexp(t, trace, get(s.page.View("theirs"), "/?part="+query).Body.String(), query)
			for _, tenant := range []http.Handler{s.page.View("mine"), s.page.View()} {
				for _, pool := range []string{"", "&pool=theirs"} {
					assert.NotRegexp(t, trace, asked.Replace(get(tenant, "/?part="+query+pool).Body.String()), query+pool)
				}
			}
		}

		require.NoError(t, s.db.Close())
		assert.Contains(t, get(s.page, "/?part=jobs").Body.String(), "database is closed")
		assert.Equal(t, "the history cannot be read now\n", get(s.page.View("mine"), "/?part=jobs").Body.String())
	})
}

func TestHintsAreRewordedEverywhere(t *testing.T) {
	database := newDatabase(t)
	synctest.Test(t, func(t *testing.T) {
		world := newWorld()
		s := startWithHistory(t, database, dashboard.Config{Hint: func(hint string) string { return "! " + hint }}, world.Pool("linux", 1))
		world.Provider.Queue("linux", fake.Job{ID: "bad", Fail: true}, fake.Job{Hold: true}, fake.Job{})
		viewtest.Pass(time.Minute)
		for range 2 {
			now := data(t, s.page, "unfolded="+world.Provider.Job("bad").Runner)
			past := read[dashboard.JobPage](t, s.page, "part=jobs&search=bad")
			for _, hint := range []string{now.Pools[0].Hint, now.Failures.Rows[0].Hint, now.Unfolded[0].Ending.Diagnosis.Hint, past.Rows[0].Diagnosis.Hint} {
				assert.Regexp(t, `^! R`, hint)
			}
		}
	})
}
