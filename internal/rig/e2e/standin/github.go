package main

import (
	"context"
	"os"

	"github.com/runnerkit/runnerkit/providers/github/githubtest"
)

func init() {
	roles["github"] = githubtest.StandIn{}.Main
	roles["github-twin"] = func() { githubtest.StandIn{Version: os.Args[1], Steps: killAsAsked}.Main() }
}

// killAsAsked does what the steps of these workflows do to GitHub's runner.
func killAsAsked(_ context.Context, job githubtest.Job) error {
	return map[string]error{"kill the listener": githubtest.ErrListenerKilled, "kill the worker": githubtest.ErrWorkerKilled}[job.Workflow]
}
