package history

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
)

// query gathers a statement's conditions and arguments.
type query struct {
	conditions []string
	args       []any
}

// arg returns the placeholder of value.
func (q *query) arg(value any) string {
	q.args = append(q.args, value)
	return "$" + strconv.Itoa(len(q.args))
}

// list returns what follows IN. An empty one matches nothing.
func (q *query) list(values []string) string {
	if len(values) == 0 {
		return "(NULL)"
	}
	tidied := make([]any, len(values))
	for i, value := range values {
		tidied[i] = tidyText(value)
	}
	return q.tuple(tidied)
}

func (q *query) tuple(values []any) string {
	marks := make([]string, len(values))
	for i, value := range values {
		marks[i] = q.arg(value)
	}
	return "(" + strings.Join(marks, ", ") + ")"
}

func (q *query) require(condition string) { q.conditions = append(q.conditions, condition) }

// match requires that column is value, unless that is empty.
func (q *query) match(column, value string) {
	if value != "" {
		q.require(column + " = " + q.arg(tidyText(value)))
	}
}

// within requires one of pools, unless that is nil.
func (q *query) within(pools []string) {
	if pools != nil {
		q.require("pool IN " + q.list(pools))
	}
}

func (q *query) where() string { return " WHERE " + strings.Join(q.conditions, " AND ") }

// querier is a database or a transaction.
type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

func eachRow(ctx context.Context, db querier, text string, args []any, scan func(*sql.Rows) error) error {
	rows, err := db.QueryContext(ctx, text, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// records decodes the one column that a query selects.
func records[T runnerRow | jobRow](ctx context.Context, db querier, text string, args ...any) (all []T, err error) {
	err = eachRow(ctx, db, text, args, func(rows *sql.Rows) error {
		var data sql.RawBytes
		if err := rows.Scan(&data); err != nil {
			return err
		}
		all = append(all, *new(T))
		if err := json.Unmarshal(data, &all[len(all)-1]); err != nil {
			return fmt.Errorf("a record is corrupt: %w", err)
		}
		return nil
	})
	return all, err
}
