package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/history"
)

// inventWeek gives the demo's history a week of office hours, newest first, as if those runners had just been removed.
func inventWeek(ctx context.Context, h *history.History) {
	var writers errgroup.Group
	writers.SetLimit(50) // Each waits for its record, and those that wait together share a transaction.
	now, id := time.Now(), 90_000
	for at := now.Add(-15 * time.Minute); now.Sub(at) < 7*24*time.Hour && ctx.Err() == nil; at = at.Add(-time.Minute) {
		pushesAnHour := 0.1
		if day := at.Weekday(); day != time.Saturday && day != time.Sunday && at.Hour() >= 8 && at.Hour() < 19 {
			pushesAnHour = 8
		}
		if 60*rand.Float64() >= pushesAnHour {
			continue
		}
		pool, project, names := "linux", []string{"acme/app", "acme/app", "acme/site", "acme/docs"}[rand.N(4)], []string{"build", "test", "lint"}
		if rand.N(5) == 0 {
			pool, project, names = "infra", "network", []string{"plan"}
		}
		for _, name := range names {
			id--
			record := inventRecord(pool, runner.Job{ID: strconv.Itoa(id), Name: name, Project: project, QueuedAt: at})
			writers.Go(func() error { return h.Finish(ctx, record) })
		}
	}
	_ = writers.Wait() // Finish gives no error.
}

func inventRecord(pool string, job runner.Job) runner.Record {
	job.StartedAt = job.QueuedAt.Add(slowStart + rand.N(30*time.Second))
	backend := "process"
	if pool == "linux" {
		backend = []string{"spot", "spot", "steady"}[rand.N(3)]
	}
	record := runner.Record{Outcome: &runner.Outcome{Job: job, Result: runner.ResultSucceeded}}
	record.Ref = runner.Ref{Owner: runner.Owner{Pool: pool}, Name: pool + "-invented-" + job.ID}
	record.Instance = runner.Instance{
		CreatedAt: job.QueuedAt, EndedAt: job.StartedAt.Add(time.Minute + rand.N(6*time.Minute)), Labels: runner.Labels{Backend: backend},
	}
	if rand.N(20) == 0 {
		record.Outcome.Result = runner.ResultFailed
		record.Diagnosis = &runner.Diagnosis{
			Cause: runner.CauseJobFailed, Message: fmt.Sprintf("job %q failed", job.Name), Hint: "The demo invented this job, and its failure.",
		}
	}
	return record
}
