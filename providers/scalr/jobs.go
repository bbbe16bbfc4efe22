package scalr

import (
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool"
	"github.com/runnerkit/runnerkit/runner"
)

const readyLine = "agent is ready to receive tasks"

var (
	debugLine = regexp.MustCompile(`"level": ?"debug"`)
	taskGone  = regexp.MustCompile(`already taken, cancell?ed,? or finished`)
)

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
	job := runner.Job{ID: entry.ID, Name: entry.Name, Workflow: entry.Run, RunID: entry.Run}
	if identifier.MatchString(entry.Workspace) {
		job.Project = entry.Workspace
	}
	// The name is like terraform.plan.v2.
	if parts := strings.Split(entry.Name, "."); len(parts) > 1 && slices.Contains([]string{"plan", "apply"}, parts[1]) {
		job.Name = parts[1]
	}
	return job, true
}

func (c *Client) runURL(run agentpool.Run) string {
	environment, workspace := run.Related("environment").ID, run.Related("workspace").ID
	if environment == "" || workspace == "" {
		return ""
	}
	return c.url.JoinPath("v2/e", url.PathEscape(environment), "workspaces", url.PathEscape(workspace), "runs", url.PathEscape(run.ID)+"/").String()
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
		Hint: "Give the issuer's certificate in the client's Network.",
	},
	{
		Pattern: regexp.MustCompile(`(?i)no such host|name or service not known|failure in name resolution|connection refused|network is unreachable|i/o timeout`),
		Cause:   runner.CauseUnreachable, Message: "the agent could not reach Scalr",
		Hint: "Check DNS, the firewall and the proxy where agents run.",
	},
}
