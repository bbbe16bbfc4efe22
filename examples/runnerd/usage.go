package main

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/api"
	"github.com/runnerkit/runnerkit/runner/history"
)

func usageCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "usage", Short: "Sum up the time, resources and cost of runners and jobs", Args: cobra.NoArgs}
	c, flags := newClient(cmd), newHistoryFlags(cmd)
	flags.filter("by", string(history.ByPool), "the `grouping`: pool, backend, project, hour, day or metadata.KEY")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		form, out := flags.form(), cmd.OutOrStdout()
		report, _, err := call[api.UsageReport](cmd.Context(), c, http.MethodGet, "/api/usage?"+form.Encode())
		switch {
		case err != nil:
			return err
		case flags.json:
			return printJSON(out, report)
		case flags.csv:
			err = printCSV(out, usageRecords(report.Rows))
		case len(report.Rows) == 0:
			fmt.Fprintln(out, "Nothing was used.")
		default:
			err = printTable(out, usageTable(form.Get("by"), report.Rows))
		}
		printGaps(cmd.ErrOrStderr(), report.Gaps)
		return err
	}
	return cmd
}

func usageTable(by string, usage []history.Usage) [][]string {
	length := func(s float64) string { return span(seconds(s)) }
	amount := func(x float64) string {
		if x == 0 {
			return ""
		}
		return strconv.FormatFloat(x, 'f', 2, 64)
	}
	rows := [][]string{{strings.ToUpper(by), "JOBS", "FAILED", "RUNNER TIME", "JOB TIME", "IDLE", "CORE HOURS", "GIB HOURS", "COST", "INCOMPLETE"}}
	for _, u := range usage {
		rows = append(rows, []string{
			u.Key, strconv.Itoa(u.Jobs), strconv.Itoa(u.Failed), length(u.RunnerSeconds), length(u.JobSeconds), length(u.IdleSeconds),
			amount(u.CPUSeconds / 3600), amount(u.MemoryGiBSeconds / 3600), amount(u.Cost), strconv.Itoa(u.Incomplete),
		})
	}
	return rows
}

func usageRecords(usage []history.Usage) [][]string {
	rows := [][]string{{"key", "jobs", "failed", "jobSeconds", "runnerSeconds", "idleSeconds", "cpuSeconds", "memoryGiBSeconds", "cost", "incomplete"}}
	for _, u := range usage {
		rows = append(rows, []string{
			u.Key, strconv.Itoa(u.Jobs), strconv.Itoa(u.Failed), decimal(u.JobSeconds), decimal(u.RunnerSeconds), decimal(u.IdleSeconds),
			decimal(u.CPUSeconds), decimal(u.MemoryGiBSeconds), decimal(u.Cost), strconv.Itoa(u.Incomplete),
		})
	}
	return rows
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
