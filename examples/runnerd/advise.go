package main

import (
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
	"github.com/runnerkit/runnerkit/internal/advice"
)

func adviseCommand() *cobra.Command {
	cmd, c := poolCommand("advise", "Replay a pool's history with other spares and limits, and compare wait and cost")
	warm := cmd.Flags().Float64("warm", advice.DefaultWarm, "the `share` of jobs that should find a runner ready")
	otherMax := cmd.Flags().Int("max", 0, "another max to try (default twice the pool's)")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !(*warm > 0 && *warm < 1) || *otherMax < 0 {
			return fmt.Errorf("--warm is %v and --max is %d: give a share between 0 and 1, and a positive number", *warm, *otherMax)
		}
		t, _, err := call[advice.Traffic](cmd.Context(), c, http.MethodGet, poolPath(args[0], "traffic"))
		if err != nil {
			return err
		}
		options, err := advice.Compare(cmd.Context(), t, *warm, *otherMax)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(cmd.OutOrStdout(), options)
		default:
			return printAdvice(cmd.OutOrStdout(), t, options)
		}
	}
	return cmd
}

func printAdvice(w io.Writer, t advice.Traffic, options []advice.Option) error {
	fmt.Fprintf(w, "%s since %s, replayed with max %d and a start of %s.\n\n",
		count(options[0].Jobs, "job"), t.Since().UTC().Format(time.DateOnly), t.Max, t.AssumedStartTime().Round(100*time.Millisecond))
	rows := [][]string{{"SETTINGS", "WARM", "MEAN WAIT", "95% WAIT", "RUNNER TIME", "IDLE"}}
	for _, o := range options {
		rows = append(rows, []string{o.Settings, fmt.Sprintf("%.0f%%", 100*o.Warm), span(o.MeanWait), span(o.P95Wait), span(o.RunnerTime), span(o.IdleTime)})
	}
	err := printTable(w, rows)
	if t.MemoryPeak == 0 {
		fmt.Fprintln(w, "\nNo job's peak memory is known.")
		return err
	}
	const step = 128 << 20
	roundUp := func(bytes, to int64) config.Size { return config.Size((bytes + to - 1) / to * to) }
	fmt.Fprintf(w, "\nThe largest job used %s. memory: %s would leave it a quarter more.\n", roundUp(t.MemoryPeak, 1<<20), roundUp(t.MemoryPeak+t.MemoryPeak/4, step))
	return err
}
