package terraform

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/runnerkit/runnerkit/runner"
)

func TestJobsAreReadFromEveryFormOfLog(t *testing.T) {
	for _, line := range []string{
		"2026-01-02T03:04:05.000Z [INFO]  core: Job received: job_type=plan job_id=run-Ff6",
		"2022-01-02T03:04:05.000Z [INFO]  core: Job received: job.id=run-Ff6 job.type=plan",
		`{"@level":"info","@message":"Job received","@module":"core","job_id":"run-Ff6","job_type":"plan"}`,
		"core: Job received: job_type=plan job_id=run-Ff6/../../account",
	} {
		job, ok := jobOf(line)
		assert.True(t, ok, line)
		assert.Equal(t, runner.Job{ID: "run-Ff6/plan", Name: "plan", Workflow: "run-Ff6", RunID: "run-Ff6"}, job)
	}
	for _, line := range []string{"core: Waiting for next job", "Job received", "terraform: job_type=plan job_id=run-Ff6"} {
		_, ok := jobOf(line)
		assert.False(t, ok, line)
	}
}
