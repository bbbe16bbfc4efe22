package history

import (
	"context"
	"database/sql"
	"fmt"
)

// migrations holds the statements that lead to each version of the schema, from 1.
// A released one never changes. All SQL here is common to SQLite and PostgreSQL.
//
// A row's record is its JSON, and the other columns are there to find it. Times are Unix milliseconds.
var migrations = [][]string{{
	`CREATE TABLE runnerkit_runners (
		name TEXT PRIMARY KEY, manager TEXT NOT NULL, ended INTEGER NOT NULL, jobs BIGINT NOT NULL, at BIGINT NOT NULL, record TEXT NOT NULL)`,
	`CREATE INDEX runnerkit_runners_at ON runnerkit_runners (manager, ended, at)`,
	`CREATE TABLE runnerkit_jobs (
		runner TEXT NOT NULL, seq BIGINT NOT NULL, manager TEXT NOT NULL, pool TEXT NOT NULL, id TEXT NOT NULL, run TEXT NOT NULL,
		project TEXT NOT NULL, result TEXT NOT NULL, cause TEXT NOT NULL, at BIGINT NOT NULL, record TEXT NOT NULL, PRIMARY KEY (runner, seq))`,
	`CREATE INDEX runnerkit_jobs_at ON runnerkit_jobs (manager, at, pool, result, cause, project)`,
	`CREATE INDEX runnerkit_jobs_id ON runnerkit_jobs (id)`,
	`CREATE INDEX runnerkit_jobs_run ON runnerkit_jobs (run)`,
	// Totals for each hour and each day. The account is a hash of the four columns that follow it.
	`CREATE TABLE runnerkit_usage (
		manager TEXT NOT NULL, hours INTEGER NOT NULL, at BIGINT NOT NULL, account TEXT NOT NULL,
		pool TEXT NOT NULL, backend TEXT NOT NULL, project TEXT NOT NULL, metadata TEXT NOT NULL,
		jobs BIGINT NOT NULL, failed BIGINT NOT NULL, incomplete BIGINT NOT NULL, job_ms BIGINT NOT NULL, runner_ms BIGINT NOT NULL,
		cpu_seconds DOUBLE PRECISION NOT NULL, gib_seconds DOUBLE PRECISION NOT NULL, cost DOUBLE PRECISION NOT NULL,
		PRIMARY KEY (manager, hours, at, account))`,
	`CREATE TABLE runnerkit_gaps (manager TEXT NOT NULL, began BIGINT NOT NULL, ended BIGINT NOT NULL, PRIMARY KEY (manager, began))`,
}, {
	`ALTER TABLE runnerkit_usage ADD COLUMN wait_ms BIGINT NOT NULL DEFAULT 0`,
}}

// prepare brings the schema to this release's version, once.
func (s *store) prepare(ctx context.Context) error {
	if s.prepared.Load() {
		return nil
	}
	err := s.migrate(ctx)
	if err != nil && ctx.Err() == nil {
		err = s.migrate(ctx) // Of two that create the first table at once, PostgreSQL fails one.
	}
	if err != nil {
		return fmt.Errorf("open the history: %w", err)
	}
	s.prepared.Store(true)
	return nil
}

func (s *store) migrate(ctx context.Context) error {
	const readVersion = `SELECT version FROM runnerkit_schema`
	var version int
	if s.db.QueryRowContext(ctx, readVersion).Scan(&version) == nil && version == len(migrations) {
		return nil // A reader needs no right to write, and no room on the disk.
	}
	for _, statement := range []string{
		`CREATE TABLE IF NOT EXISTS runnerkit_schema (id INTEGER PRIMARY KEY, version INTEGER NOT NULL)`,
		`INSERT INTO runnerkit_schema VALUES (1, 0) ON CONFLICT DO NOTHING`,
	} {
		if _, err := s.db.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return s.exclusively(ctx, func(tx *sql.Tx) error {
		if err := tx.QueryRowContext(ctx, readVersion).Scan(&version); err != nil {
			return err
		}
		if version < 0 || version > len(migrations) {
			return fmt.Errorf("its schema has version %d, and this release knows up to %d: upgrade, or use another database", version, len(migrations))
		}
		for _, migration := range migrations[version:] {
			for _, statement := range migration {
				if _, err := tx.ExecContext(ctx, statement); err != nil {
					return err
				}
			}
		}
		_, err := tx.ExecContext(ctx, `UPDATE runnerkit_schema SET version = $1`, len(migrations))
		return err
	})
}
