package terraform

import (
	"regexp"
	"strings"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool"
	"github.com/runnerkit/runnerkit/runner"
)

const readyLine = "Waiting for next job"

// These match text and JSON logs, and the dotted keys of older agents.
var (
	debugLine = regexp.MustCompile(`^\S+ \[(DEBUG|TRACE)\]|"@level":"(debug|trace)"`)
	jobType   = regexp.MustCompile(`\bjob[._]type"?[=:] ?"?(\w{1,40})`)
	jobID     = regexp.MustCompile(`\bjob[._]id"?[=:] ?"?([\w-]{1,80})`)
)

// jobOf reads the line with which an agent begins a job.
func jobOf(line string) (runner.Job, bool) {
	if !strings.Contains(line, "Job received") {
		return runner.Job{}, false
	}
	stage, id := jobType.FindStringSubmatch(line), jobID.FindStringSubmatch(line)
	if stage == nil || id == nil {
		return runner.Job{}, false
	}
	return agentpool.StageJob(id[1], stage[1]), true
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
		Pattern: regexp.MustCompile(`(?i)\berror\b.*x509: certificate signed by unknown authority`),
		Cause:   runner.CauseTLSTrust, Message: "the agent does not trust the certificate of the service or of a proxy",
		Hint: "Give the issuer's certificate in the client's Network.",
	},
	{
		Pattern: regexp.MustCompile(`(?i)\berror\b.*(no such host|connection refused|i/o timeout|network is unreachable)`),
		Cause:   runner.CauseUnreachable, Message: "the agent could not reach the service",
		Hint: "Check DNS, the firewall and the proxy where agents run.",
	},
}
