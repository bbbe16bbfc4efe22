package agentpool

import (
	"strings"

	"github.com/runnerkit/runnerkit/runner"
)

// ParseOutput implements [runner.OutputParser].
func (p *Provider) ParseOutput(line string) runner.Sign {
	if job, ok := p.config.JobOf(line); ok {
		p.mu.Lock()
		defer p.mu.Unlock()
		return runner.Sign{Presence: runner.PresenceBusy, Job: p.describe(job)}
	}
	if strings.Contains(line, p.config.Ready) {
		return runner.Sign{Presence: runner.PresenceIdle}
	}
	if p.config.Debug.MatchString(line) {
		return runner.Sign{Noise: true}
	}
	if rule, _, ok := p.match([]string{line}); ok && rule.Cause != "" {
		return runner.Sign{Trouble: &runner.Diagnosis{Cause: rule.Cause, Message: rule.Message, Hint: rule.Hint, Detail: line}}
	}
	return runner.Sign{}
}
