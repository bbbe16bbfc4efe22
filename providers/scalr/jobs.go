package scalr

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool"
	"github.com/runnerkit/runnerkit/providers/internal/transport"
	"github.com/runnerkit/runnerkit/runner"
)

var taskGone = regexp.MustCompile(`already taken, cancell?ed,? or finished`)

// jobOf reads a line that an agent logs in the course of a task. The job's ID is
// the task's, and its Workflow the run's. Its Name is "plan", "apply", or the
// agent's name for any other task.
func jobOf(line string) (runner.Job, bool) {
	if !strings.Contains(line, `"atask-`) {
		return runner.Job{}, false
	}
	var entry struct {
		Event     string `json:"event"`
		ID        string `json:"id"`
		Name      string `json:"name"`
		Run       string `json:"run_id"`
		Workspace string `json:"workspace_id"`
	}
	if json.Unmarshal([]byte(line), &entry) != nil || !strings.HasPrefix(entry.ID, "atask-") || taskGone.MatchString(entry.Event) {
		return runner.Job{}, false
	}
	if !identifier.MatchString(entry.ID) || !identifier.MatchString(entry.Name) || !identifier.MatchString(entry.Run) {
		return runner.Job{}, false
	}
	job := runner.Job{ID: entry.ID, Name: entry.Name, Workflow: entry.Run}
	if identifier.MatchString(entry.Workspace) {
		job.Project = entry.Workspace
	}
	// The name is like terraform.plan.v2.
	if parts := strings.Split(entry.Name, "."); len(parts) > 1 && slices.Contains([]string{"plan", "apply"}, parts[1]) {
		job.Name = parts[1]
	}
	return job, true
}

// Outcome reads the job's run. Policy checks and the like have no result there.
func (s *service) Outcome(ctx context.Context, job runner.Job) (runner.Outcome, error) {
	outcome := runner.Outcome{Job: job, Result: runner.ResultUnknown}
	if job.Name != "plan" && job.Name != "apply" {
		return outcome, nil
	}
	query := url.Values{"include": {"workspace," + job.Name}}
	run, err := readOne[runModel](ctx, s.client.api, get("read_run", "runs/"+url.PathEscape(job.Workflow), query))
	if agentpool.StatusOf(err) == http.StatusNotFound {
		return outcome, nil
	} else if err != nil {
		return runner.Outcome{}, err
	}
	if run.Workspace != nil {
		outcome.Job.Project = cmp.Or(transport.Clean(run.Workspace.Name), job.Project)
	}
	if run.Workspace != nil && run.Environment != nil {
		outcome.Job.URL = s.client.url.JoinPath(
			"v2/e", url.PathEscape(run.Environment.ID), "workspaces", url.PathEscape(run.Workspace.ID), "runs", job.Workflow+"/").String()
	}
	if outcome.Result = needs.Result(job.Name, run.statusOf(job.Name)); outcome.Result == runner.ResultFailed {
		outcome.Detail = "the " + job.Name + " of " + job.Workflow + " errored"
		if run.Error != "" {
			outcome.Detail += ": " + transport.Clean(run.Error)
		}
	}
	return outcome, nil
}

// statusOf returns the status of a stage, or else of the run.
func (r *runModel) statusOf(stage string) string {
	switch {
	case stage == "plan" && r.Plan != nil:
		return cmp.Or(r.Plan.Status, r.Status)
	case stage == "apply" && r.Apply != nil:
		return cmp.Or(r.Apply.Status, r.Status)
	default:
		return r.Status
	}
}

// startRules explain an agent that had no task. But for the first, its words are
// not documented, so the patterns are loose, and one that misses costs only the name of the cause.
var startRules = []agentpool.Rule{
	{Pattern: taskGone},
	{
		Pattern: regexp.MustCompile(`(?i)401 Unauthorized|\b401 Client Error|token (is )?(invalid|expired)|invalid (agent |access )?token`),
		Cause:   runner.CauseCredentialRejected, Message: "Scalr refused the agent's token",
		Hint: "Check that SCALR_URL is the client's account, and that nothing else deletes this pool's tokens.",
	},
	{
		Pattern: regexp.MustCompile(`CERTIFICATE_VERIFY_FAILED`),
		Cause:   runner.CauseTLSTrust, Message: "the agent does not trust the certificate of Scalr or of a proxy",
		Hint: "Give the issuer's certificate in the client's Network, or set SCALR_AGENT_CA_CERT to a bundle that has it.",
	},
	{
		Pattern: regexp.MustCompile(`(?i)no such host|name or service not known|failure in name resolution|connection refused|network is unreachable|i/o timeout`),
		Cause:   runner.CauseUnreachable, Message: "the agent could not reach Scalr",
		Hint: "Check DNS, the firewall and the proxy where agents run.",
	},
}
