package fake

import (
	"strings"

	"github.com/runnerkit/runnerkit/runner"
)

// outputParser is the one witness that never lies.
type outputParser struct{}

func (outputParser) ParseOutput(line string) runner.Sign {
	if id, ok := strings.CutPrefix(line, lineRunning); ok {
		return runner.Sign{Presence: runner.PresenceBusy, Job: runner.Job{ID: id}}
	}
	if line == lineConnected {
		return runner.Sign{Presence: runner.PresenceIdle}
	}
	return runner.Sign{}
}
