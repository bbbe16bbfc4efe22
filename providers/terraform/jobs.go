package terraform

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool"
	"github.com/runnerkit/runnerkit/providers/internal/transport"
	"github.com/runnerkit/runnerkit/runner"
)

// These match text and JSON logs, and the dotted keys of older agents.
var (
	jobType = regexp.MustCompile(`\bjob[._]type"?[=:] ?"?(\w{1,40})`)
	jobID   = regexp.MustCompile(`\bjob[._]id"?[=:] ?"?([\w-]{1,80})`)
)

// jobOf reads the line with which an agent begins a job. The job's Workflow is
// the run's ID, and its Name the stage.
func jobOf(line string) (runner.Job, bool) {
	if !strings.Contains(line, "Job received") {
		return runner.Job{}, false
	}
	stage, id := jobType.FindStringSubmatch(line), jobID.FindStringSubmatch(line)
	if stage == nil || id == nil {
		return runner.Job{}, false
	}
	return runner.Job{ID: id[1] + "/" + stage[1], Name: stage[1], Workflow: id[1]}, true
}

// Outcome reads the job's run. Policy checks and the like have no result there.
func (s *service) Outcome(ctx context.Context, job runner.Job) (runner.Outcome, error) {
	outcome := runner.Outcome{Job: job, Result: runner.ResultUnknown}
	if job.Name != "plan" && job.Name != "apply" {
		return outcome, nil
	}
	var run stagedRunModel
	query := url.Values{"include": {"workspace," + job.Name}}
	err := s.client.api.do(ctx, get("read_run", "runs/"+url.PathEscape(job.Workflow), query), &run)
	if agentpool.StatusOf(err) == http.StatusNotFound {
		return outcome, nil
	} else if err != nil {
		return runner.Outcome{}, err
	}
	if run.Workspace != nil && run.Workspace.Name != "" {
		outcome.Job.Project = transport.Clean(run.Workspace.Name)
		outcome.Job.URL = s.client.url.JoinPath(
			"app", s.client.config.Organization, "workspaces", url.PathEscape(run.Workspace.Name), "runs", job.Workflow).String()
	}
	if outcome.Result = run.result(job.Name); outcome.Result == runner.ResultFailed {
		outcome.Detail = "the " + job.Name + " of " + job.Workflow + " errored"
	}
	return outcome, nil
}

// result goes by the stage's own status where there is one. It is empty while the stage runs.
func (r *stagedRunModel) result(stage string) runner.Result {
	status := r.Status
	if stage == "plan" && r.Plan != nil {
		status = cmp.Or(r.Plan.Status, status)
	} else if stage == "apply" && r.Apply != nil {
		status = cmp.Or(r.Apply.Status, status)
	}
	return needs.Result(stage, status)
}

// startRules explain an agent that could not join. Its words are not documented,
// so the patterns are loose, and one that misses costs only the name of the cause.
var startRules = []agentpool.Rule{
	{
		Pattern: regexp.MustCompile(`(?i)\berror\b.*(401 Unauthorized|token (is )?invalid|invalid (agent )?token)`),
		Cause:   runner.CauseCredentialRejected, Message: "the service refused the agent's token",
		Hint: "Check that TFC_ADDRESS is the client's service, and that nothing else deletes this pool's tokens, as the HCP Terraform Operator does.",
	},
	{
		Pattern: regexp.MustCompile(`(?i)\berror\b.*(agent limit|limit of \w* ?agents|maximum (number of )?agents)`),
		Cause:   runner.CauseQuota, Message: "the organization has no free seat for an agent",
		Hint: "Lower the pools' maximum to the plan's number of agents, or delete agents whose status is unknown.",
	},
	{
		Pattern: regexp.MustCompile(`(?i)\berror\b.*regist.*architecture`),
		Cause:   runner.CauseWrongArchitecture, Message: "the agent pool has agents of another architecture",
		Hint: "Run all of an agent pool's agents on one architecture.",
	},
	{
		Pattern: regexp.MustCompile(`(?i)\berror\b.*(no such host|connection refused|i/o timeout|network is unreachable)`),
		Cause:   runner.CauseUnreachable, Message: "the agent could not reach the service",
		Hint: "Check DNS, the firewall and the proxy where agents run.",
	},
}
