// Package historydb opens the daemon's history, in SQLite or PostgreSQL.
package historydb

import (
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite" // The driver "sqlite".

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/fleet"
	"github.com/runnerkit/runnerkit/runner/history"
)

const (
	// Readers is how many requests of the API may read at once. The dashboard has its own, and one more connection writes.
	Readers          = 3
	dashboardReaders = 3
	// QueryTimeout leaves time to say so, before a standby that passed the request on gives up.
	QueryTimeout = 4 * time.Second
)

// DB is the daemon's history.
type DB struct {
	// History is nil if it could not be opened, for the reason in err.
	*history.History
	err    error
	logger *slog.Logger
	// Mend says what to do about an error of the database.
	Mend string
	// Close writes the last records.
	Close func()
}

// Start records the fleet's runners and jobs. No fault of it stops the daemon.
func Start(f *fleet.Fleet, logger *slog.Logger) *DB {
	setup := f.Setup()
	h := &DB{logger: logger, Close: func() {}}
	var db *sql.DB
	switch address, path := setup.Recorder.PostgresURL, filepath.Join(f.StateDir(), "history.db"); {
	case !address.IsZero():
		h.Mend = "check the server, and the URL that history.postgres names"
		db, h.err = openPostgres(address.Reveal())
	case f.StateDir() != "":
		h.Mend = "check the disk of " + path + "; if the file is corrupt, move it away and restart"
		db, h.err = openSQLite(path)
	default:
		h.Mend, h.err = "set stateDir to one that can be written, or set history.postgres", errors.New("there is no state directory")
	}
	if h.err == nil {
		db.SetMaxOpenConns(Readers + dashboardReaders + 1)
		h.History, h.err = history.New(db, history.Config{
			Name: setup.File.Name, Keep: time.Duration(setup.File.History.Keep), Logger: logger,
			HourlyPrice: func(pool, backend string) float64 { return f.Setup().File.HourlyPrice(pool, backend) },
		})
	}
	if h.err != nil {
		logger.Warn("running without a history", "error", h.Problem())
		return h
	}
	stop := h.Record(f.Manager())
	h.Close = func() { stop(); _ = db.Close() }
	setup.Recorder.Store(h.History)
	return h
}

func openPostgres(address string) (*sql.DB, error) {
	config, err := pgx.ParseConfig(address)
	if err != nil { // Its text may show the password.
		return nil, errors.New("the database's URL is not like postgres://user:password@host/name, or names a file that cannot be read")
	}
	return stdlib.OpenDB(*config), nil
}

func openSQLite(path string) (*sql.DB, error) {
	// SQLite would let anyone read a new file. Its other files take the mode of this one.
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		err = file.Close()
	}
	if err != nil && !errors.Is(err, os.ErrExist) {
		return nil, err
	}
	options := url.Values{"_pragma": {"busy_timeout(10000)", "journal_mode(wal)", "synchronous(normal)"}}
	return sql.Open("sqlite", "file:"+(&url.URL{Path: filepath.ToSlash(path)}).EscapedPath()+"?"+options.Encode())
}

// Problem says why nothing is recorded now and what to do, or is empty.
func (h *DB) Problem() string {
	if h.History == nil {
		return h.Explain(h.err)
	}
	return h.Explain(h.Err())
}

// Explain adds what to do to an error of the database.
func (h *DB) Explain(err error) string {
	if err == nil {
		return ""
	}
	return fmt.Sprintf("%v: %s", err, h.Mend)
}
