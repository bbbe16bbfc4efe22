package agentpool

import (
	"strings"

	"github.com/runnerkit/runnerkit/runner"
)

// The stored format of a token's description: one of these marks, in which 1 is
// the version, and a name from [runner.Owner.NewName]. For an agent's own token
// that is the agent's name.
const (
	agentMark  = "runnerkit/1 agent "
	sharedMark = "runnerkit/1 shared "
)

// agentOf returns the name of the runner whose own token t is, if owner owns it.
func agentOf(owner runner.Owner, t Token) (string, bool) {
	name, ok := strings.CutPrefix(t.Description, agentMark)
	return name, ok && owner.Owns(name)
}

func isSharedBy(owner runner.Owner, t Token) bool {
	name, ok := strings.CutPrefix(t.Description, sharedMark)
	return ok && owner.Owns(name)
}
