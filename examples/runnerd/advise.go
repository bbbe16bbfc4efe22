package main

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
	"github.com/runnerkit/runnerkit/runner/replay"
	"github.com/runnerkit/runnerkit/scaling"
)

// option is one way to set a pool up, and what it would have come to.
type option struct {
	Settings string `json:"settings"`
	replay.Result
}

func adviseCommand() *cobra.Command {
	cmd, c := poolCommand("advise", "Replay a pool's history with other spares and limits, and compare wait and cost")
	warm := cmd.Flags().Float64("warm", 0.9, "the `share` of jobs that should find a runner ready")
	otherMax := cmd.Flags().Int("max", 0, "another max to try (default twice the pool's)")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !(*warm > 0 && *warm < 1) || *otherMax < 0 {
			return fmt.Errorf("--warm is %v and --max is %d: give a share between 0 and 1, and a positive number", *warm, *otherMax)
		}
		t, _, err := call[traffic](cmd.Context(), c, http.MethodGet, poolPath(args[0], "traffic"))
		if err != nil {
			return err
		}
		options, err := compare(t, *warm, cmp.Or(*otherMax, 2*t.Max))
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

// compare replays t with no spares, the fewest fixed ones that start the share warm, a forecast, and otherMax.
func compare(t traffic, warm float64, otherMax int) (options []option, err error) {
	var jobs []replay.Job
	for i, length := range t.Seconds {
		if length > 0 {
			jobs = append(jobs, replay.Job{QueuedAt: t.QueuedAt[i], Duration: seconds(length)})
		}
	}
	if len(jobs) == 0 {
		return nil, fmt.Errorf("the history has no finished job of this pool in the last %s: ask again once it has run some", span(trafficSpan))
	}
	play := func(scaler scaling.Scaler, limit int) replay.Result {
		result, runErr := replay.Run(jobs, replay.Config{Scaler: scaler, Max: limit, Reusable: t.Reusable, StartTime: t.startTime()})
		err = cmp.Or(err, runErr)
		return result
	}
	fixed := func(spares int) replay.Result { return play(scaling.AddSpare(scaling.Demand(), spares), t.Max) }
	// Doubling first keeps the search to the small numbers at which it usually ends.
	low, high := 0, 1
	best := fixed(high)
	for ; best.Warm < warm && high < t.Max; best = fixed(high) {
		low, high = high, min(2*high, t.Max)
	}
	for best.Warm >= warm && high-low > 1 {
		if middle := fixed((low + high) / 2); middle.Warm >= warm {
			high, best = (low+high)/2, middle
		} else {
			low = (low + high) / 2
		}
	}
	options = []option{
		{"no spares", play(scaling.Demand(), t.Max)},
		{fmt.Sprintf("spare: %d", high), best},
		{fmt.Sprintf("forecast: {warm: %v}", warm), play(scaling.Forecast(scaling.ForecastConfig{Warm: warm, StartTime: t.startTime()}), t.Max)},
		{fmt.Sprintf("no spares, max: %d", otherMax), play(scaling.Demand(), otherMax)},
	}
	return options, err
}

func (t traffic) startTime() time.Duration { return cmp.Or(seconds(t.StartSeconds), time.Minute) }

func printAdvice(w io.Writer, t traffic, options []option) error {
	fmt.Fprintf(w, "%s since %s, replayed with max %d and a start of %s.\n\n",
		count(options[0].Jobs, "job"), t.QueuedAt[len(t.QueuedAt)-1].UTC().Format(time.DateOnly), t.Max, t.startTime().Round(100*time.Millisecond))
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
