package history

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"net/url"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	_ "modernc.org/sqlite"

	"github.com/runnerkit/runnerkit/internal/rig/postgres"
	"github.com/runnerkit/runnerkit/providers/fake"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var databases = []string{"sqlite", "pgx"}

// source opens connections to one empty database, unless it is down.
type source struct {
	driver driver.Driver
	name   string
	down   atomic.Bool
	// delay is how long a connection takes.
	delay atomic.Int64
}

func newSource(t testing.TB, kind string) *source {
	name := "file:" + url.PathEscape(filepath.Join(t.TempDir(), "history.db")) + "?_pragma=busy_timeout(10000)&_pragma=journal_mode(wal)&_pragma=synchronous(normal)"
	if kind == "pgx" {
		name = postgres.URL(t)
	}
	db, err := sql.Open(kind, name)
	require.NoError(t, err)
	defer db.Close()
	return &source{driver: db.Driver(), name: name}
}

func (s *source) Driver() driver.Driver { return s.driver }

func (s *source) Connect(context.Context) (driver.Conn, error) {
	if s.down.Load() {
		return nil, errors.New("the database is down")
	}
	time.Sleep(time.Duration(s.delay.Load()))
	return s.driver.Open(s.name)
}

func (s *source) open(t testing.TB, config Config) *History {
	db := sql.OpenDB(s)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	h, err := New(db, config)
	require.NoError(t, err)
	return h
}

// onDatabases runs test on each database, in virtual time, which begins at midnight UTC.
func onDatabases(t *testing.T, test func(*testing.T, *source)) {
	for _, kind := range databases {
		t.Run(kind, func(t *testing.T) {
			s := newSource(t, kind)
			synctest.Test(t, func(t *testing.T) { test(t, s) })
		})
	}
}

// scene is a service, a backend and a database, which outlive their Managers.
type scene struct {
	*source
	t        *testing.T
	provider *fake.Provider
	pool     runner.Pool
	config   Config

	history *History
	manager *runner.Manager
	stop    func()
}

const connectDelay = 7 * time.Second

func newScene(t *testing.T, s *source, service fake.Config) *scene {
	service.ConnectDelay = connectDelay
	provider := fake.New(service)
	return &scene{
		source: s, t: t, provider: provider,
		config: Config{Name: "acme", HourlyPrice: func(string, string) float64 { return 3.6 }},
		pool: runner.Pool{
			Name: "linux", Provider: provider, Max: 4, Metadata: map[string]string{"team": "red"},
			Backend: runnertest.NewBackend(runnertest.BackendConfig{Programs: []runnertest.Program{provider}}),
			Runner:  runner.Template{CPU: 2, Memory: 4 << 30},
		},
	}
}

func (s *scene) start() {
	s.history = s.open(s.t, s.config)
	pool := s.pool
	pool.Finish = s.history.Finish
	manager, err := runner.NewManager(runner.Config{Name: s.config.Name, Pools: []runner.Pool{pool}})
	require.NoError(s.t, err)
	stopRecording := s.history.Record(manager)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = manager.Run(ctx) })
	s.manager, s.stop = manager, func() { cancel(); running.Wait(); stopRecording() }
	s.t.Cleanup(s.stop)
}

// kill ends the Manager, and loses all that it had not written.
func (s *scene) kill() {
	s.history.recording.Load().writer.cancel()
	s.stop()
}

// fail takes the database away from the running Manager, or gives it back.
func (s *scene) fail(down bool) {
	s.history.store.db.SetMaxIdleConns(0)
	s.down.Store(down)
}

// slow has each write of the running Manager take so long.
func (s *scene) slow(delay time.Duration) {
	s.history.store.db.SetMaxIdleConns(0)
	s.delay.Store(int64(delay))
}

func jobsOf(t testing.TB, h *History, q JobQuery) (jobs []Job) {
	t.Helper()
	for job, err := range h.Jobs(t.Context(), q) {
		require.NoError(t, err)
		jobs = append(jobs, job)
	}
	return jobs
}

func usageOf(t testing.TB, h *History, q UsageQuery) []Usage {
	t.Helper()
	rows, err := h.Usage(t.Context(), q)
	require.NoError(t, err)
	return rows
}

// assertTrue checks that each job is recorded once, and as the service has it.
func (s *scene) assertTrue(ids ...string) {
	s.t.Helper()
	assert.Len(s.t, jobsOf(s.t, s.history, JobQuery{}), len(ids))
	for _, id := range ids {
		truth, jobs := s.provider.Job(id), jobsOf(s.t, s.history, JobQuery{ID: id})
		require.Len(s.t, jobs, 1, id)
		assert.Equal(s.t, truth.Runner, jobs[0].Runner, id)
		assert.Equal(s.t, truth.Result, jobs[0].Result, id)
		assert.WithinDuration(s.t, truth.StartedAt, jobs[0].StartedAt, time.Millisecond, id)
		assert.WithinDuration(s.t, truth.EndedAt, jobs[0].EndedAt, time.Millisecond, id)
	}
}

// served is the report of a runner that takes ten seconds to start, and serves one job.
func served(name string, a Allocation, job runner.Job, length time.Duration, result runner.Result) *report {
	end := job.StartedAt.Add(length)
	news := &report{
		time:   job.StartedAt,
		runner: Runner{Name: name, Allocation: a, CreatedAt: job.StartedAt.Add(-10 * time.Second), OnlineAt: job.StartedAt, EndedAt: end, Ended: true},
		jobs:   []sighting{{kind: jobRuns, time: job.StartedAt, job: job}, {kind: jobEnded, time: end, job: job, watched: true, result: result}},
	}
	if result == runner.ResultFailed {
		news.jobs[1].diagnosis = &runner.Diagnosis{Cause: runner.CauseOutOfMemory, Message: "out of memory", LogTail: []string{"Killed"}}
	}
	return news
}

func write(t testing.TB, h *History, reports ...*report) {
	t.Helper()
	require.NoError(t, h.store.prepare(t.Context()))
	require.NoError(t, h.store.write(t.Context(), reports, Gap{}))
}
