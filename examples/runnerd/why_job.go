package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/api"
	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/history"
)

func printFinding(w io.Writer, status runner.Status, found *finding) {
	var gap string
	paragraph := func() { fmt.Fprint(w, gap); gap = "\n" }
	if found.Runner != nil {
		paragraph()
		printRunner(w, status.Time, found.Runner, found.Status)
	}
	for i := range found.Waiting[:min(len(found.Waiting), jobsShown)] {
		paragraph()
		printWaiting(w, status.Time, &found.Waiting[i], status.Pool(found.Waiting[i].Pool))
	}
	for _, job := range found.Jobs {
		paragraph()
		if r := found.Runner; r != nil && r.Diagnosis != nil && job.Diagnosis != nil && job.Diagnosis.Message == r.Diagnosis.Message {
			job.Diagnosis = nil // It stands above.
		}
		_, live := api.FindRunner(status, job.Runner)
		printJob(w, status.Time, &job, live)
	}
	if found.More || len(found.Waiting) > jobsShown {
		fmt.Fprintln(w, "\nThere are more jobs: name one by its ID.")
	}
}

func titleOf(job runner.Job) string {
	return oneLine("Job " + cmp.Or(describeJob(job), "of no known name"))
}

func printWaiting(w io.Writer, now time.Time, job *waitingJob, pool runner.PoolStatus) {
	if job.Obstacle != "" {
		fmt.Fprintf(w, "%s waits, and cannot run in pool %s: %s\n", titleOf(job.Job), oneLine(pool.Name), oneLine(job.Obstacle))
	} else {
		fmt.Fprintf(w, "%s waits in pool %s.\n", titleOf(job.Job), oneLine(pool.Name))
	}
	printField(w, "Waited", between(job.QueuedAt, now))
	printField(w, "Page", job.URL)
	if job.Obstacle != "" {
		printField(w, "Do", "Change what the job asks for, or add a pool that offers it.")
		return
	}
	if job.Ahead > 0 {
		printField(w, "Ahead", count(job.Ahead, "job"))
	}
	coming := slices.DeleteFunc(slices.Clone(pool.Runners), func(r runner.RunnerStatus) bool {
		return r.State != runner.StateStarting && r.State != runner.StateRegistering
	})
	if job.Ahead < len(coming) {
		printField(w, "Runner", describeStart(now, &coming[job.Ahead]))
	}
	printField(w, "Pool", describeHealth(pool)+": "+pool.Reason)
	printField(w, "Do", pool.Hint)
}

func printJob(w io.Writer, now time.Time, job *history.Job, live *runner.RunnerStatus) {
	verdict, end := string(job.Result), job.EndedAt
	switch job.Result {
	case "":
		verdict, end = "is running", now
	case runner.ResultCancelled:
		verdict = "was cancelled"
	case runner.ResultUnknown:
		verdict = "ended, with no known result"
	}
	if !job.EndedAt.IsZero() {
		verdict += ", " + span(now.Sub(job.EndedAt)) + " ago"
	}
	fmt.Fprintf(w, "%s %s.\n", titleOf(job.Job), oneLine(verdict))
	printField(w, "Runner", job.Runner+", "+describePlace(&job.Allocation))
	if live != nil && job.Result == "" && live.Reason != "" {
		printField(w, "State", string(live.State)+": "+live.Reason)
	}
	printField(w, "Waited", describeWait(job))
	printField(w, "Ran", cmp.Or(between(job.StartedAt, end), "for an unknown time, since no daemon saw its start or its end"))
	printField(w, "Size", describeSize(&job.Allocation, job.MemoryPeak))
	printField(w, "Cost", describeCost(job.HourlyPrice, job.StartedAt, end))
	printField(w, "Page", job.URL)
	if job.Diagnosis != nil {
		printDiagnosis(w, job.Diagnosis)
	}
}

// describeWait says how much of a job's wait went on the start of its runner.
func describeWait(job *history.Job) string {
	wait := between(job.QueuedAt, job.StartedAt)
	switch from := job.RunnerCreatedAt; {
	case wait == "" || job.RunnerOnlineAt.IsZero():
		return wait
	case !job.RunnerOnlineAt.After(job.QueuedAt):
		return wait + ", with its runner already online"
	case from.Before(job.QueuedAt):
		return wait + ", of which " + between(job.QueuedAt, job.RunnerOnlineAt) + " for its runner to start"
	default:
		return fmt.Sprintf("%s: %s until its runner was made, and %s for that to start", wait, between(job.QueuedAt, from), between(from, job.RunnerOnlineAt))
	}
}

func printRunner(w io.Writer, now time.Time, r *history.Runner, live *runner.RunnerStatus) {
	verdict, end := "has ended", r.EndedAt
	switch {
	case live != nil:
		verdict = strings.TrimSuffix(fmt.Sprintf("is %s: %s", live.State, live.Reason), ": ")
	case r.Diagnosis != nil:
		verdict = "failed"
	case !r.Ended:
		verdict = "is not among the daemon's runners now"
	}
	if !r.Ended {
		end = now
	} else if live == nil && !end.IsZero() {
		verdict += ", " + span(now.Sub(end)) + " ago"
	}
	fmt.Fprintf(w, "%s.\n", oneLine(fmt.Sprintf("Runner %s, %s, %s", r.Name, describePlace(&r.Allocation), verdict)))
	if live != nil {
		printField(w, "Placed", live.Placement)
	}
	printField(w, "Start", between(r.CreatedAt, r.OnlineAt))
	printField(w, "Lived", between(r.CreatedAt, end))
	printField(w, "Size", describeSize(&r.Allocation, r.MemoryPeak))
	printField(w, "Cost", describeCost(r.HourlyPrice, r.CreatedAt, end))
	if r.Diagnosis != nil {
		printDiagnosis(w, r.Diagnosis)
	}
}

func describePlace(a *history.Allocation) string {
	if a.Backend == "" {
		return "of pool " + a.Pool
	}
	return "of pool " + a.Pool + " on " + a.Backend
}

func describeSize(a *history.Allocation, peak int64) string {
	var parts []string
	if a.CPU > 0 {
		parts = append(parts, "cpu "+decimal(a.CPU))
	}
	if a.Memory > 0 {
		parts = append(parts, "memory "+config.Size(a.Memory).String())
	}
	if peak > 0 {
		parts = append(parts, describeFacts(&runner.Diagnosis{Facts: runner.Facts{MemoryPeak: peak}}))
	}
	return strings.Join(parts, ", ")
}

func describeCost(hourlyPrice float64, from, to time.Time) string {
	if hourlyPrice == 0 || from.IsZero() || to.IsZero() {
		return ""
	}
	return fmt.Sprintf("%.4f, at %s an hour", hourlyPrice*max(to.Sub(from), 0).Hours(), decimal(hourlyPrice))
}
