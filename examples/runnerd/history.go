package main

import (
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite" // The driver "sqlite".

	"github.com/runnerkit/runnerkit/runner/history"
)

const (
	// historyReaders is how many requests of the API read the history at once. One more connection is left to write it.
	historyReaders   = 3
	dashboardReaders = 3
)

// historyStore is the daemon's history.
type historyStore struct {
	// History is nil if it could not be opened, for the reason in err.
	*history.History
	err error
	// mend says what to do about an error of the database.
	mend    string
	readers chan struct{}
	close   func()
}

// startHistory records the Manager's runners and jobs. No fault of it stops the daemon.
func (d *daemon) startHistory() *historyStore {
	setup := d.setup.Load()
	c := &historyStore{readers: make(chan struct{}, historyReaders), close: func() {}}
	var db *sql.DB
	switch address, path := setup.Recorder.PostgresURL, filepath.Join(d.stateDir, "history.db"); {
	case !address.IsZero():
		c.mend = "check the server, and the URL that history.postgres names"
		db, c.err = openPostgres(address.Reveal())
	case d.stateDir != "":
		c.mend = "check the disk of " + path + "; if the file is corrupt, move it away and restart"
		db, c.err = openSQLite(path)
	default:
		c.mend, c.err = "set stateDir to one that can be written, or set history.postgres", errors.New("there is no state directory")
	}
	if c.err == nil {
		db.SetMaxOpenConns(historyReaders + dashboardReaders + 1)
		c.History, c.err = history.New(db, history.Config{
			Name: setup.File.Name, Keep: time.Duration(setup.File.History.Keep), Logger: d.logger,
			HourlyPrice: func(pool, backend string) float64 { return d.setup.Load().File.HourlyPrice(pool, backend) },
		})
	}
	if c.err != nil {
		d.logger.Warn("running without a history", "error", c.problem())
		return c
	}
	stop := c.Record(d.manager)
	c.close = func() { stop(); _ = db.Close() }
	setup.Recorder.Store(c.History)
	return c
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

// problem says why nothing is recorded now and what to do, or is empty.
func (c *historyStore) problem() string {
	if c.History == nil {
		return c.explain(c.err)
	}
	return c.explain(c.Err())
}

func (c *historyStore) explain(err error) string {
	if err == nil {
		return ""
	}
	return fmt.Sprintf("%v: %s", err, c.mend)
}

func (c *historyStore) failing() float64 {
	if c.problem() != "" {
		return 1
	}
	return 0
}
