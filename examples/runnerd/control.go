package main

import (
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/api"
	"github.com/runnerkit/runnerkit/runner"
)

func drainCommand() *cobra.Command {
	cmd, c := poolCommand("drain", "Let the jobs of a pool or of one runner finish, and remove the runners")
	cmd.Use = "drain POOL|RUNNER"
	cmd.Long = `Let the jobs of a pool or of one runner finish, and remove the runners.

A pool stays empty until runnerd resume, or until the daemon starts again. One
runner is replaced if its pool needs it. The draining goes on if this command is
interrupted.`
	noWait := cmd.Flags().Bool("no-wait", false, "do not wait until the runners are gone")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		// If there is no status, the drain of the pool says why.
		status, _ := c.status(cmd.Context())
		if _, r := api.FindRunner(status.Status, args[0]); r != nil {
			return orderRunner(cmd, c, args[0], "drain", !*noWait)
		}
		said := ""
		for action := "drain"; ; action = "drain?wait" {
			pool, code, err := call[runner.PoolStatus](cmd.Context(), c, http.MethodPost, poolPath(args[0], action))
			if err != nil {
				return err
			}
			if code == http.StatusOK {
				fmt.Fprintf(cmd.OutOrStdout(), "%s has drained. It stays empty until runnerd resume.\n", oneLine(args[0]))
				if left := pool.Problem; left != nil && left.Cause == runner.CauseLeftBehind {
					printDiagnosis(cmd.OutOrStdout(), left)
				}
				return nil
			}
			if pool.Reason != said {
				fmt.Fprintf(cmd.OutOrStdout(), "%s: %s\n", oneLine(pool.Name), oneLine(pool.Reason))
			}
			if said = pool.Reason; *noWait {
				return nil
			}
		}
	}
	return cmd
}

func pauseCommand() *cobra.Command {
	return modeCommand("pause", "Have a pool start no runner, and keep those it has")
}

func resumeCommand() *cobra.Command { return modeCommand("resume", "End a pool's pause or drain") }

func modeCommand(action, short string) *cobra.Command {
	cmd, c := poolCommand(action, short)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		pool, _, err := call[runner.PoolStatus](cmd.Context(), c, http.MethodPost, poolPath(args[0], action))
		if err == nil {
			fmt.Fprintf(cmd.OutOrStdout(), "%s is %s.\n", oneLine(pool.Name), pool.Mode)
		}
		return err
	}
	return cmd
}

func reloadCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "reload", Short: "Have the daemon read its config file again, as SIGHUP does", Args: cobra.NoArgs}
	c := newClient(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		status, _, err := call[api.Status](cmd.Context(), c, http.MethodPost, "/api/reload")
		if err != nil {
			return err
		}
		return printStatus(cmd.OutOrStdout(), status)
	}
	return cmd
}
