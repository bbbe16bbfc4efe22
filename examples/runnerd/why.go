package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/runnerkit/runnerkit/runner"
)

func whyCommand() *cobra.Command {
	cmd, c := poolCommand("why", "Say what holds a pool back, or what became of a job or a runner, and what to do")
	cmd.Use = "why POOL|JOB|RUNNER"
	cmd.Long = cmd.Short + ".\n\nGive a job by its ID, by its run's ID, or by the URL of its page."
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 || strings.TrimSpace(args[0]) == "" {
			return fmt.Errorf("name one pool, job or runner, as in: %s linux", cmd.CommandPath())
		}
		return nil
	}
	asJSON := cmd.Flags().Bool("json", false, "print the pool's status, or what is known of the job or runner, as JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		status, err := c.status(cmd.Context())
		if err != nil {
			return err
		}
		switch pool := status.Pool(args[0]); {
		case pool.Name == "":
			found, err := c.find(cmd.Context(), status.Status, args[0])
			if err != nil {
				return err
			}
			if *asJSON {
				return printJSON(cmd.OutOrStdout(), found)
			}
			printFinding(cmd.OutOrStdout(), status.Status, &found)
		case *asJSON:
			return printJSON(cmd.OutOrStdout(), pool)
		default:
			printWhy(cmd.OutOrStdout(), status.Time, pool)
		}
		printNotices(cmd.OutOrStdout(), status)
		return nil
	}
	return cmd
}

func printWhy(w io.Writer, now time.Time, p runner.PoolStatus) {
	if p.Mode == runner.ModeStandby {
		fmt.Fprintf(w, "%s is on standby here: ask the daemon that has the lead.\n", oneLine(p.Name))
		return
	}
	fmt.Fprintf(w, "%s is %s: %s\n", oneLine(p.Name), describeHealth(p), oneLine(p.Reason))
	printField(w, "Wants", strings.TrimSuffix(fmt.Sprintf("%s, of %d to %d: %s", count(p.Desired, "runner"), p.Min, p.Max, p.DesiredReason), ": "))
	printField(w, "Has", describeRunners(p))
	printField(w, "Slowest", describeSlowest(now, p))
	if p.Problem != nil {
		printField(w, "Problem", p.Problem.Error())
		printField(w, "Detail", p.Problem.Detail)
	}
	if p.RetryAt.After(now) {
		printField(w, "Next try", "in "+span(p.RetryAt.Sub(now)+time.Second/2))
	}
	printField(w, "Do", p.Hint)
	printObstacles(w, p.Queue)
	if len(p.Failures) == 0 {
		return
	}
	latest := p.Failures[0]
	fmt.Fprintf(w, "\nThe latest failure, %s ago:\n", span(now.Sub(latest.Time)))
	printField(w, "Runner", latest.Runner)
	if latest.Repeats > 0 {
		printField(w, "Repeats", count(latest.Repeats, "earlier runner")+" failed in the same way")
	}
	printField(w, "Job", describeJob(latest.Job))
	printField(w, "Page", latest.Job.URL)
	if latest.Hint == p.Hint {
		latest.Hint = ""
	}
	printDiagnosis(w, &latest.Diagnosis)
}

// obstaclesShown bounds the jobs that printObstacles names.
const obstaclesShown = 10

// printObstacles names the queued jobs that no runner of the pool could take.
func printObstacles(w io.Writer, queue []runner.QueuedJob) {
	blocked := slices.DeleteFunc(slices.Clone(queue), func(job runner.QueuedJob) bool { return job.Obstacle == "" })
	if len(blocked) == 0 {
		return
	}
	fmt.Fprintf(w, "\n%s cannot run here:\n", count(len(blocked), "job"))
	for _, job := range blocked[:min(len(blocked), obstaclesShown)] {
		fmt.Fprintf(w, "  %s: %s\n", oneLine(describeJob(job.Job)), oneLine(job.Obstacle))
	}
	if more := len(blocked) - obstaclesShown; more > 0 {
		fmt.Fprintf(w, "  and %d more, which --json lists\n", more)
	}
}

func describeRunners(p runner.PoolStatus) string {
	var parts []string
	for _, state := range []runner.State{
		runner.StateBusy, runner.StateIdle, runner.StateStarting, runner.StateRegistering,
		runner.StateDraining, runner.StateRemoving, runner.StateFailed,
	} {
		if n := p.Count(state); n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, state))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "no runner")
}

// describeSlowest says what the oldest of the starting runners waits for.
func describeSlowest(now time.Time, p runner.PoolStatus) string {
	i := slices.IndexFunc(p.Runners, func(r runner.RunnerStatus) bool { return r.State == runner.StateStarting && len(r.Timeline) > 0 })
	if i < 0 {
		return ""
	}
	return describeStart(now, &p.Runners[i])
}

func describeStart(now time.Time, r *runner.RunnerStatus) string {
	since := now
	if len(r.Timeline) > 0 {
		since = r.Timeline[0].Time
	}
	return fmt.Sprintf("%s, starting for %s: %s", r.Name, span(now.Sub(since)), cmp.Or(r.Reason, "it is not yet online"))
}

func describeJob(job runner.Job) string {
	parts := []string{job.Project, job.Name, job.ID}
	return strings.Join(slices.Compact(slices.DeleteFunc(parts, func(part string) bool { return part == "" })), ", ")
}
