package plan

// Reason is why a runner leaves.
type Reason int

// The reasons. [reasons] says what each implies.
const (
	Staying Reason = iota
	ReasonSurplus
	ReasonOverLimit
	ReasonBudget
	ReasonDisplaced
	ReasonOutdated
	ReasonOldCredential
	ReasonAged
	ReasonDrained
	ReasonOrdered
	ReasonDismissed
	ReasonStopped
	ReasonMoved
	ReasonUseless
	ReasonLongJob
	ReasonNeverOnline
	ReasonUnplaced
	ReasonLost
	ReasonBroken
	ReasonJobTimeout
	ReasonGraceOver
	ReasonOverdue
	ReasonAborted
)

// terms are what a reason implies.
type terms struct {
	text string
	// kills lets the runner be removed whatever the witnesses say.
	kills bool
	// fails makes its end a reported failure. An abort is one unless the runner had no job.
	fails bool
	// whilePaused lets the reason apply to a paused pool, which starts no replacement.
	whilePaused bool
	// yields takes the reason back when the runner turns out to have a job.
	yields bool
}

var reasons = [...]terms{
	Staying:             {},
	ReasonSurplus:       {text: "it was idle, and is not needed", yields: true},
	ReasonOverLimit:     {text: "the pool is above its limit", yields: true},
	ReasonBudget:        {text: "it gives way in the shared budget", whilePaused: true},
	ReasonDisplaced:     {text: "a waiting job needs a runner of its own", yields: true},
	ReasonOutdated:      {text: "the pool's settings have changed", yields: true},
	ReasonOldCredential: {text: "its credential was rotated", yields: true},
	ReasonAged:          {text: "it has reached its maximum age", yields: true},
	ReasonDrained:       {text: "the pool is draining"},
	ReasonOrdered:       {text: "it was told to drain", whilePaused: true},
	ReasonDismissed:     {text: "its provider has dismissed it", whilePaused: true},
	ReasonStopped:       {text: "it was found stopping", whilePaused: true},
	ReasonMoved:         {text: "it is registered where the pool was before", whilePaused: true},
	ReasonUseless:       {text: "it can get no further job", whilePaused: true, yields: true},
	ReasonLongJob:       {text: "it has been busy for longer than the job time limit", whilePaused: true},
	ReasonNeverOnline:   {text: "it missed its start deadline", fails: true, whilePaused: true, yields: true},
	ReasonUnplaced:      {text: "it cannot start there, and another place is tried", fails: true, whilePaused: true, yields: true},
	ReasonLost:          {text: "it lost its connection", fails: true, whilePaused: true, yields: true},
	ReasonBroken:        {text: "its backend sees a fault", fails: true, whilePaused: true, yields: true},
	ReasonJobTimeout:    {text: "its job is over the time limit", kills: true, fails: true, whilePaused: true},
	ReasonGraceOver:     {text: "its stop grace is over", kills: true, fails: true, whilePaused: true},
	ReasonOverdue:       {text: "it has been in doubt for longer than any job lasts", kills: true, fails: true, whilePaused: true},
	ReasonAborted:       {text: "it was aborted", kills: true, fails: true, whilePaused: true},
}

// String says it for people.
func (r Reason) String() string { return reasons[r].text }

// Kills reports whether a runner that leaves for r may lose its job.
func (r Reason) Kills() bool { return reasons[r].kills }

func (r Reason) fails() bool { return reasons[r].fails }

func (r Reason) appliesIn(mode Mode) bool { return mode != Paused || reasons[r].whilePaused }

// outranks reports whether r replaces the reason that a runner already has.
func (r Reason) outranks(old Reason) bool {
	switch {
	case old == Staying:
		return true
	case old.Kills():
		return r == ReasonAborted && old != r
	case old.fails():
		return r.Kills()
	default:
		return r.fails() || r == ReasonOrdered && old != r
	}
}
