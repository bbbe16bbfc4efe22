package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/api"
	"github.com/runnerkit/runnerkit/runner/history"
)

func jobsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "jobs", Short: "List running and past jobs, newest first", Args: cobra.NoArgs}
	c, flags := newClient(cmd), newHistoryFlags(cmd)
	flags.filter("project", "", "only the repository or workspace of this `name`")
	flags.filter("result", "", "only this `result`: succeeded, failed, cancelled or unknown")
	flags.filter("cause", "", "only failures of this `cause`, such as out_of_memory")
	flags.filter("limit", "", "the most jobs to list (default 50, or 10000 as JSON or CSV, which is the highest `number`)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		form, out := flags.form(), cmd.OutOrStdout()
		if !flags.json && !flags.csv && !form.Has("limit") {
			form.Set("limit", "50")
		}
		list, err := c.jobs(cmd.Context(), form)
		switch {
		case err != nil:
			return err
		case flags.json:
			return printJSON(out, list)
		case flags.csv:
			err = printCSV(out, jobRecords(list.Jobs))
		case len(list.Jobs) == 0:
			fmt.Fprintln(out, "No job matches.")
		default:
			err = printTable(out, jobTable(list.Jobs))
		}
		if printGaps(cmd.ErrOrStderr(), list.Gaps); list.More {
			cmd.PrintErrln("There are older jobs: raise --limit, or give --until.")
		}
		return err
	}
	return cmd
}

func (c *client) jobs(ctx context.Context, form url.Values) (api.JobList, error) {
	list, _, err := call[api.JobList](ctx, c, http.MethodGet, "/api/jobs?"+form.Encode())
	return list, err
}

func jobTable(jobs []history.Job) [][]string {
	rows := [][]string{{"STARTED", "POOL", "PROJECT", "NAME", "ID", "WAITED", "RAN", "RESULT", "CAUSE"}}
	for i := range jobs {
		j := &jobs[i]
		rows = append(rows, []string{
			timestamp(j.StartedAt), j.Pool, j.Project, j.Name, j.ID, between(j.QueuedAt, j.StartedAt), between(j.StartedAt, j.EndedAt),
			cmp.Or(string(j.Result), "running"), causeOf(j),
		})
	}
	return rows
}

func jobRecords(jobs []history.Job) [][]string {
	rows := [][]string{{"id", "name", "project", "pool", "backend", "runner", "result", "cause", "queuedAt", "startedAt", "endedAt", "seconds", "url"}}
	for i := range jobs {
		j, seconds := &jobs[i], ""
		if j.Result != "" && !j.Incomplete {
			seconds = decimal(float64(j.EndedAt.Sub(j.StartedAt).Milliseconds()) / 1000)
		}
		rows = append(rows, []string{
			j.ID, j.Name, j.Project, j.Pool, j.Backend, j.Runner, string(j.Result), causeOf(j),
			timestamp(j.QueuedAt), timestamp(j.StartedAt), timestamp(j.EndedAt), seconds, j.URL,
		})
	}
	return rows
}

func causeOf(j *history.Job) string {
	if j.Diagnosis == nil {
		return ""
	}
	return string(j.Diagnosis.Cause)
}
