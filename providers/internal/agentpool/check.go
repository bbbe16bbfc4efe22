package agentpool

import (
	"context"
	"net/url"
	"time"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/internal/serviceurl"
	"github.com/runnerkit/runnerkit/runner"
)

// Checklist gathers the checks of a preflight.
type Checklist []runner.Check

// Passed adds a check that failed with err, if that is not nil.
func (c *Checklist) Passed(name string, err error) bool {
	*c = append(*c, runner.Check{Name: name, Problem: runner.Diagnose(err)})
	return err == nil
}

// Warn adds a fault that does not keep the pool from working.
func (c *Checklist) Warn(name, message, hint string) {
	problem := &runner.Diagnosis{Cause: runner.CauseInvalidSpec, Message: message, Hint: hint}
	*c = append(*c, runner.Check{Name: name, Problem: problem, Warning: true})
}

// Encryption warns of an address that is reached in the clear.
func (c *Checklist) Encryption(address *url.URL) {
	if serviceurl.Insecure(address) {
		c.Warn("the connection is encrypted", "tokens cross the network unencrypted to "+address.Host, "Use an https URL.")
	}
}

// Lists tries each list of s. The runs may come from a read of at most maxAge.
func (c *Checklist) Lists(ctx context.Context, s Service, maxAge time.Duration) {
	_, err := s.Tokens(ctx)
	c.Passed("the token can list agent tokens", err)
	_, err = s.Agents(ctx)
	c.Passed("the token can list agents", err)
	_, err = s.Queue(ctx, maxAge)
	c.Passed("the token can list runs", err)
}

// CheckPolling adds the mistakes in a client's poll intervals, once they have their defaults.
func CheckPolling(mistakes *fields.List, poll, idlePoll time.Duration) {
	if poll < 0 {
		mistakes.Addf("PollInterval", "must not be negative")
	}
	if idlePoll < poll {
		mistakes.Addf("IdlePollInterval", "must be at least the poll interval, %s", poll)
	}
}

// CheckRotation records the mistakes in a vendor's field RotateAfter.
func CheckRotation(mistakes *fields.List, sharedToken bool, rotateAfter time.Duration) {
	if rotateAfter < 0 {
		mistakes.Addf("RotateAfter", "must not be negative")
	} else if rotateAfter > 0 && !sharedToken {
		mistakes.Addf("RotateAfter", "needs a shared token: an agent's own token lives only as long as the agent")
	}
}
