package scalr

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/runnerkit/runnerkit/runner"
)

const planLine = `{"event": "The agent task is errored.", "level": "info", "account_id": "acc-1", "workspace_id": "ws-1", ` +
	`"run_id": "run-1", "agent_id": "agent-1", "id": "atask-1", "name": "terraform.plan.v2", "thread_name": "main"}`

func TestALogLineNamesATask(t *testing.T) {
	for line, want := range map[string]runner.Job{
		planLine: {ID: "atask-1", Name: "plan", Project: "ws-1", Workflow: "run-1", RunID: "run-1"},
		`{"id":"atask-1","run_id":"run-1","name":"opentofu.apply"}`: {ID: "atask-1", Name: "apply", Workflow: "run-1", RunID: "run-1"},
		`{"id":"atask-1","run_id":"run-1","name":"policy.check"}`:   {ID: "atask-1", Name: "policy.check", Workflow: "run-1", RunID: "run-1"},

		`{"id":"atask-1","run_id":"run-1"}`:                                                          {},
		`{"id":"atask-1","run_id":"../x","name":"terraform.plan.v2"}`:                                {},
		`{"id":"agent-1","run_id":"run-1","name":"a","event":"atask-1"}`:                             {},
		"output: " + planLine:                                                                        {},
		`{"id":"atask-1","run_id":"run-1","name":"a","event":"already taken, canceled or finished"}`: {},
	} {
		job, ok := jobOf(line)
		assert.Equal(t, want, job, line)
		assert.Equal(t, want.ID != "", ok, line)
	}
}

func FuzzOnlyIdentifiersAreTakenFromALogOrADelivery(f *testing.F) {
	f.Add(planLine)
	f.Add(`{"task_id":"atask-1","run_id":"run-1","agent_environment":{"SCALR_AGENT_DEDICATED_TASK_ID":"atask-1"}}`)
	f.Fuzz(func(t *testing.T, text string) {
		var taken []string
		if job, ok := jobOf(text); ok {
			taken = append(taken, job.ID, job.Name, job.Workflow)
		}
		if task, ok := parseTask([]byte(text)); ok {
			taken = append(taken, task.ID)
			for _, value := range task.Metadata {
				taken = append(taken, value)
			}
		}
		for _, value := range taken {
			assert.NotRegexp(t, `^$|^[.-]|[^\w.-]`, value)
		}
	})
}
