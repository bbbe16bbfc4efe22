package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/api"
	"github.com/runnerkit/runnerkit/internal/timers"
	"github.com/runnerkit/runnerkit/runner"
)

// runnerPoll is how often a command asks whether a runner is gone.
const runnerPoll = 500 * time.Millisecond

func abortCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "abort RUNNER", Short: "Remove one runner now, and kill any job that it has"}
	cmd.Long = `Remove one runner now, and kill any job that it has.

It does not wait: a service may keep the registration for minutes, until it
notices that the job is lost.`
	c := newClient(cmd)
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) != 1 || args[0] == "" {
			return errors.New("name one runner: runnerd status --json lists them")
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return orderRunner(cmd, c, args[0], "abort", false) }
	return cmd
}

// orderRunner has a runner drained or aborted and, if told to wait, follows it until it is gone.
func orderRunner(cmd *cobra.Command, c *client, name, action string, wait bool) error {
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	if _, _, err := call[runner.PoolStatus](ctx, c, http.MethodPost, "/api/runners/"+url.PathEscape(name)+"/"+action); err != nil {
		return err
	}
	fmt.Fprintf(out, "%s was told to %s.\n", oneLine(name), action)
	for said := ""; wait; {
		if !timers.Sleep(ctx, runnerPoll) {
			return ctx.Err()
		}
		status, err := c.status(ctx)
		if err != nil {
			return err
		}
		_, r := api.FindRunner(status.Status, name)
		switch {
		case status.Mode != runner.ModeActive && status.Mode != runner.ModeDraining:
			return fmt.Errorf("the daemon is now %s: ask the one that has the lead whether %s is gone", describeMode(status.Mode), name)
		case r == nil:
			fmt.Fprintf(out, "%s is gone.\n", oneLine(name))
			return nil
		}
		if news := cmp.Or(r.Reason, string(r.State)); news != said {
			fmt.Fprintf(out, "%s: %s\n", oneLine(name), oneLine(news))
			said = news
		}
	}
	return nil
}
