package main

import (
	"context"
	"errors"
	"os"

	"github.com/runnerkit/runnerkit/providers/github/githubtest"
)

func init() {
	roles["github"] = githubtest.StandIn{}.Main
	roles["github-twin"] = func() { githubtest.StandIn{Version: os.Args[1], Steps: killAsAsked}.Main() }
	roles["github-with-docker"] = runnerWithDocker
}

// runnerWithDocker passes a job only if the stand-in daemon answered when the runner
// started, and sees the files that a job's containers need at the runner's own paths.
func runnerWithDocker() {
	const checkout, node = "/home/runner/_work/checkout", "/home/runner/externals/node"
	host := os.Getenv("DOCKER_HOST")
	atStart := askDaemon(host, "/")
	githubtest.StandIn{Steps: func(context.Context, githubtest.Job) error {
		return errors.Join(atStart, os.WriteFile(checkout, nil, 0o644), askDaemon(host, checkout), askDaemon(host, node))
	}}.Main()
}

// killAsAsked does what the steps of these workflows do to GitHub's runner.
func killAsAsked(_ context.Context, job githubtest.Job) error {
	return map[string]error{"kill the listener": githubtest.ErrListenerKilled, "kill the worker": githubtest.ErrWorkerKilled}[job.Workflow]
}
