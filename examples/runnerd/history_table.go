package main

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/runnerkit/runnerkit/runner/history"
)

// historyFlags are those that jobs and usage share.
type historyFlags struct {
	json, csv bool
	pools     []string
	// filters holds the flags that become parameters of the same name.
	filters map[string]*string
	cmd     *cobra.Command
}

func newHistoryFlags(cmd *cobra.Command) *historyFlags {
	f := &historyFlags{filters: map[string]*string{}, cmd: cmd}
	cmd.Flags().BoolVar(&f.json, "json", false, "print JSON")
	cmd.Flags().BoolVar(&f.csv, "csv", false, "print CSV")
	cmd.MarkFlagsMutuallyExclusive("json", "csv")
	cmd.Flags().StringSliceVar(&f.pools, "pool", nil, "only the pool of this `name`; repeat it for several")
	f.filter("since", "", "from this `time`: how long ago (7d), a date in UTC (2026-03-01), or RFC 3339")
	f.filter("until", "", "before this `time`")
	return f
}

func (f *historyFlags) filter(name, value, usage string) {
	f.filters[name] = f.cmd.Flags().String(name, value, usage)
}

func (f *historyFlags) form() url.Values {
	form := url.Values{"pool": f.pools}
	for name, value := range f.filters {
		if *value != "" {
			form.Set(name, *value)
		}
	}
	return form
}

func printTable(w io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = cmp.Or(oneLine(cell), "-")
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}

// printCSV puts an apostrophe before each text that a spreadsheet would take for a formula.
func printCSV(w io.Writer, rows [][]string) error {
	for _, row := range rows {
		for i, cell := range row {
			if row[i] = oneLine(cell); strings.IndexAny(row[i], "=+-@＝＋－＠") == 0 {
				row[i] = "'" + row[i]
			}
		}
	}
	return csv.NewWriter(w).WriteAll(rows)
}

func printGaps(w io.Writer, gaps []history.Gap) {
	for _, gap := range gaps {
		fmt.Fprintf(w, "Records may be missing from %s to %s.\n", timestamp(gap.From), timestamp(gap.To))
	}
}

func timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

func decimal(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) }

// between returns the time from one moment to another, or nothing if either is unknown.
func between(from, to time.Time) string {
	if from.IsZero() || to.IsZero() {
		return ""
	}
	return span(to.Sub(from))
}
