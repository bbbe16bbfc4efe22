// Package history keeps a record of each runner and each job of a [runner.Manager]
// in SQLite or PostgreSQL, and answers what became of a job and what it cost.
//
// It takes a [sql.DB], and links no driver. The Manager does not depend on it:
// while the database fails, jobs run and their records wait in memory.
// docs/history.md says what survives a crash, and how usage is counted.
package history

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/internal/follow"
)

const (
	defaultKeep = 90 * 24 * time.Hour
	// lookInterval is how often the status is read for what events do not tell.
	lookInterval = 5 * time.Second
	// shortPatience is the longest that a slow database delays a query, or the removal of a runner that holds a slot.
	shortPatience = 2 * time.Second
	// endedPatience is the same for a runner that has ended, for which no job waits.
	endedPatience = 20 * time.Second
)

// Config configures a [History].
type Config struct {
	// Name is the Manager's. Managers of different names can share a database, and each sees only its own records.
	Name string
	// Keep is how long records last. Zero means 90 days.
	Keep time.Duration
	// HourlyPrice gives the price of an hour of one runner, in any currency, and must
	// not block. A runner keeps the price at which it was first recorded. Nil means no cost.
	HourlyPrice func(pool, backend string) float64
	// Logger is told when the database is slow or fails, and when it works again. Nil means silence.
	Logger *slog.Logger
}

// History is the record of one Manager, or of its replicas. It is safe for concurrent use.
type History struct {
	config    Config
	store     *store
	recording atomic.Pointer[recording]
}

// recording is one call of [History.Record].
type recording struct {
	follower *follow.Follower
	tracker  *tracker
	writer   *writer
}

// New returns the history in db, which the caller closes. It does no I/O: its tables,
// whose names begin with runnerkit_, are made or migrated when they are first needed.
// Open SQLite in WAL mode and with a busy timeout, so that a query holds up no write.
func New(db *sql.DB, config Config) (*History, error) {
	var mistakes []error
	refuse := func(wrong bool, field, problem string) {
		if wrong {
			mistakes = append(mistakes, &runner.FieldError{Field: field, Problem: problem})
		}
	}
	refuse(db == nil, "db", "is required: open SQLite or PostgreSQL with database/sql")
	refuse(config.Name == "", "Name", "is required: give the Manager's name")
	refuse(config.Keep < 0, "Keep", "is negative: give how long records last, or zero for 90 days")
	if err := errors.Join(mistakes...); err != nil {
		return nil, err
	}
	config.Keep, config.Logger = cmp.Or(config.Keep, defaultKeep), cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	if config.HourlyPrice == nil {
		config.HourlyPrice = func(string, string) float64 { return 0 }
	}
	return &History{config: config, store: &store{db: db, manager: config.Name}}, nil
}

// Record records manager's runners and jobs, and expires old records, until stop is
// called. Call it before the Manager's Run, and stop after. stop waits up to five
// seconds for the last writes, and is safe to repeat.
func (h *History) Record(manager *runner.Manager) (stop func()) {
	r := &recording{writer: startWriter(h.store, h.config)}
	r.tracker = newTracker(r.writer, h.config.HourlyPrice)
	r.follower = follow.Start(manager, follow.View{
		Kinds: []runner.EventKind{runner.EventRunnerChanged, runner.EventRunnerFailed, runner.EventJobStarted, runner.EventJobEnded, runner.EventPastJobs},
		Event: r.tracker.event, Look: r.tracker.look, Interval: lookInterval,
	})
	h.recording.Store(r)
	return func() {
		r.follower.Close()
		r.writer.close()
	}
}

// Finish is for [runner.Pool.Finish]. It has a runner's record written before its
// instance is removed, so that a Manager which is killed leaves either the record or
// the instance for the next. It waits 20 seconds at most, two for a runner that still
// lives, and not at all for a database that is failing. It always returns nil.
func (h *History) Finish(ctx context.Context, record runner.Record) error {
	patience := shortPatience
	if record.Ended {
		patience = endedPatience
	}
	finish := func(r *recording) { r.follower.Do(func() { r.tracker.finish(&record, time.Now()) }) }
	if late := h.flush(ctx, patience, finish); late {
		h.config.Logger.Warn("history is slow: a runner is removed while its record waits in memory", "runner", record.Name)
	}
	return nil
}

// flush has gather bring the recording up to date, if there is one, and waits until that is written.
// It reports whether the time ran out first.
func (h *History) flush(ctx context.Context, patience time.Duration, gather func(*recording)) (late bool) {
	r := h.recording.Load()
	if r == nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	gather(r)
	r.writer.await(ctx)
	return errors.Is(ctx.Err(), context.DeadlineExceeded)
}

// Err says why records cannot be written now, or is nil.
func (h *History) Err() error {
	if r := h.recording.Load(); r != nil {
		return r.writer.failure()
	}
	return nil
}
