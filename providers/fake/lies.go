package fake

import (
	"time"

	"github.com/runnerkit/runnerkit/runner"
)

// Lies are what a service says that is not so, as real ones have been seen to do.
// They change no fact: a job dies only when something kills it. The zero value is the truth.
type Lies struct {
	// Omit leaves every runner out of lists and lookups.
	Omit bool
	// BusyAsIdle shows a busy runner as idle in lists and lookups, and Offline any connected one as offline.
	BusyAsIdle, Offline bool
	// DeleteBusy accepts the deletion of a busy runner in the style [DeregisterFirst]. Its job goes on.
	DeleteBusy bool
	// NoneRunning makes the totals count no running job.
	NoneRunning bool
	// Skew is added to the times of jobs.
	Skew time.Duration
}

// SetLies has the service tell these lies from now on, and no others. News of single
// runners stays true: use [Provider.Faults] to lose or delay it.
func (p *Provider) SetLies(lies Lies) { p.locked(func() { p.lies = lies }) }

// misreport returns a registration as lists and lookups give it, or false if they do not.
func (l Lies) misreport(r runner.Registration) (runner.Registration, bool) {
	switch {
	case l.Offline && r.Presence >= runner.PresenceOnline:
		r.Presence, r.Job = runner.PresenceOffline, runner.Job{}
	case l.BusyAsIdle && r.Presence == runner.PresenceBusy:
		r.Presence, r.Job = runner.PresenceIdle, runner.Job{}
	}
	return r, !l.Omit
}
