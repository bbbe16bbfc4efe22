package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/api"
	"github.com/runnerkit/runnerkit/runner"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "Show each pool's health", Args: cobra.NoArgs}
	c, asJSON := newClient(cmd), cmd.Flags().Bool("json", false, "print the whole status as JSON")
	check := cmd.Flags().Bool("check", false, "exit with status 1 if a pool is failing or stalled, or if no daemon leads")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		status, err := c.status(cmd.Context())
		switch {
		case err != nil:
			return err
		case *asJSON:
			err = printJSON(cmd.OutOrStdout(), status)
		default:
			err = printStatus(cmd.OutOrStdout(), status)
		}
		failing := func(p runner.PoolStatus) bool { return p.Health == runner.HealthFailing || p.Stalled }
		if err == nil && *check && (status.Mode == runner.ModeStandby || slices.ContainsFunc(status.Pools, failing)) {
			return exitStatus(1)
		}
		return err
	}
	return cmd
}

func printStatus(w io.Writer, status api.Status) error {
	fmt.Fprintf(w, "%s is %s, with %s.\n", oneLine(status.Name), describeMode(status.Mode), count(len(status.Pools), "pool"))
	printNotices(w, status)
	if len(status.Pools) == 0 || status.Mode == runner.ModeStandby {
		return nil
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nPOOL\tHEALTH\tWAITING\tBUSY\tIDLE\tSTARTING\tWANTS\tMAX\tWHY")
	for _, p := range status.Pools {
		fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%d\t%d\t%d\t%d\t%s\n", oneLine(p.Name), describeHealth(p), p.Waiting,
			p.Count(runner.StateBusy), p.Count(runner.StateIdle), p.Count(runner.StateRegistering)+p.Count(runner.StateStarting),
			p.Desired, p.Max, oneLine(p.Reason))
	}
	printBackends(table, status.Pools)
	return table.Flush()
}

// printBackends adds a table for the pools that have several backends.
func printBackends(table io.Writer, pools []runner.PoolStatus) {
	heading := "\nPOOL\tBACKEND\tRUNNERS\tSTATE\n"
	for _, p := range pools {
		for _, b := range p.Backends {
			state := cmp.Or(b.Reason, "it takes runners")
			if b.Problem != nil {
				state = b.Problem.Message
			}
			fmt.Fprintf(table, "%s%s\t%s\t%d\t%s\n", heading, oneLine(p.Name), oneLine(b.Name), b.Runners, oneLine(state))
			heading = ""
		}
	}
}

func describeHealth(p runner.PoolStatus) string {
	if p.Stalled {
		return "stalled"
	}
	return string(p.Health)
}

func describeMode(mode runner.Mode) string {
	if mode == runner.ModeStandby {
		return "on standby"
	}
	return string(mode)
}

// printNotices prints what is wrong with the daemon as a whole.
func printNotices(w io.Writer, status api.Status) {
	if status.Problem != nil {
		fmt.Fprintln(w, "\nNo leader can be elected:")
		printDiagnosis(w, status.Problem)
	}
	if status.HistoryProblem != "" {
		fmt.Fprintf(w, "\nThe history cannot be written, though jobs still run:\n  %s\n", oneLine(status.HistoryProblem))
	}
	if n := status.DroppedLogLines; n > 0 {
		fmt.Fprintf(w, "\nThe log has lost %s: check what reads the daemon's standard error.\n", count(int(n), "line"))
	}
	if status.StateProblem != nil {
		fmt.Fprintf(w, "\nThe state cannot be kept, so a restart may forget pauses and dropped pools:\n  %s\n", oneLine(*status.StateProblem))
	}
	for _, l := range status.Leftovers {
		fmt.Fprintf(w, "\nLeft of pool %s:\n", oneLine(l.Pool))
		printDiagnosis(w, l.Diagnosis())
	}
	if reload := status.Reload; reload != nil && len(reload.Errors) > 0 {
		fmt.Fprintf(w, "\nA reload failed %s ago, and the running config is kept:\n", span(status.Time.Sub(reload.Time)))
		for _, mistake := range reload.Errors {
			fmt.Fprintf(w, "  %s\n", oneLine(mistake))
		}
	}
}
