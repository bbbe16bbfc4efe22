// Package plan holds a Manager's decisions: each runner's next step, a pool's
// size, the pace of starts, and the shares of a budget. Facts and the time go in,
// decisions come out, and nothing here does I/O or reads a clock.
package plan

import "time"

// Phase mirrors the public one, with a zero for an instance not yet seen.
type Phase int

// The phases, in order.
const (
	PhaseUnseen Phase = iota
	PhasePending
	PhaseRunning
	PhaseEnded
	PhaseGone
)

// Presence mirrors the public one, with a zero for a registration not yet seen.
type Presence int

// The presences.
const (
	PresenceUnseen Presence = iota
	PresencePending
	PresenceOffline
	PresenceOnline
	PresenceIdle
	PresenceBusy
	// PresenceAbsent means that a lookup found no registration.
	PresenceAbsent
)

// Runner is all that decides one runner's fate. Each fact can be learnt again
// from the provider and the backend, so losing one only delays a step.
type Runner struct {
	Phase    Phase
	Presence Presence
	// Since is when the runner last changed presence, or ended a job.
	Since time.Time
	// StoppedAt is when it was marked for its first signal, and AgainAt when it got another.
	CreatedAt, StoppedAt, AgainAt, EndedAt time.Time
	// JobSince is when its job began. It is zero while it has none.
	JobSince time.Time
	// LastJobSince is the JobSince that it last had.
	LastJobSince time.Time
	Grace        time.Duration

	Adopted, Bound     bool
	WasOnline, WasBusy bool
	// JobFound says that its job was found under way, and may be older than JobSince.
	JobFound bool
	// Anonymous says that its job has no ID, so that one cannot be told from the next.
	Anonymous bool
	// Spent says that it has served its one job.
	Spent     bool
	Dismissed bool
	// Broken says that it runs, but that its backend sees a fault, such as a dead sidecar.
	Broken bool
	// Outdated says that the pool's settings have changed, and OldCredential its shared token.
	Outdated, OldCredential bool
	// Unexamined says that a failed job awaits its evidence.
	Unexamined bool
	Marked     bool

	// Missing says that the backend's news or list lacks it, and UnlistedAt since
	// when the provider's list does. Both are only suspicions.
	Missing    bool
	UnlistedAt time.Time
	// ConfirmedAt is when the latest complete [Confirm] began.
	ConfirmedAt time.Time

	// Why is set once the runner is leaving.
	Why Why
	// Failing says that it leaves for a fault, and Killing that a job does not save it.
	Failing, Killing bool
	// MustStop and Retired are the provider's answers while it lived.
	MustStop, Retired bool
	// RetireTried says that the provider was asked since it began to leave, or ended.
	RetireTried bool
	// lingersAt is set while it is of [ClassLeaving].
	lingersAt time.Time
	// Orphan says that it is a remnant of which no instance was ever seen.
	Orphan bool
	// Keep says that it exited badly, and is worth examining.
	Keep bool

	// OutcomeBy is until when the final record waits for the outcome of its job.
	OutcomeBy                       time.Time
	ConcludedAt                     time.Time
	Reported, Removed, Deregistered bool

	// Acting says that a step is under way.
	Acting bool
	// RetryAt holds back each step that has failed.
	RetryAt [Steps]time.Time
}

// Busy reports whether the runner has a job.
func (r *Runner) Busy() bool { return !r.JobSince.IsZero() }

// Leaving reports whether the runner is on its way out.
func (r *Runner) Leaving() bool { return r.Why != Staying }

// Stopped reports whether the runner was signalled.
func (r *Runner) Stopped() bool { return !r.StoppedAt.IsZero() }

// Ended reports whether the runner is certain never to run again.
func (r *Runner) Ended() bool { return r.Phase >= PhaseEnded }

// Concluded reports whether the runner's end has been judged.
func (r *Runner) Concluded() bool { return !r.ConcludedAt.IsZero() }

// Doomed reports whether nothing stands between the runner and its removal.
func (r *Runner) Doomed() bool { return r.Ended() || r.Retired || r.Killing }

// Free reports whether the runner could be picked to leave, as one of a surplus.
func (r *Runner) Free() bool {
	return r.Phase != PhaseUnseen && !r.Doomed() && !r.Leaving() && !r.Busy() && !r.Bound && !r.useless()
}

// useless reports whether the runner lives on, but can get no job.
func (r *Runner) useless() bool {
	return r.Spent || r.Presence == PresenceAbsent && (r.WasOnline || r.Adopted)
}

// Why is the reason for which a runner leaves.
type Why int

// The reasons to leave. Only those from WhyJobTimeout on may kill a job.
const (
	Staying Why = iota
	WhySurplus
	WhyOverLimit
	WhyBudget
	WhyDisplaced
	WhyOutdated
	WhyOldCredential
	WhyAged
	WhyDrained
	WhyOrdered
	WhyDismissed
	WhyStopped
	WhyUseless
	WhyLongJob
	WhyNeverOnline
	WhyLost
	WhyBroken
	WhyJobTimeout
	WhyGraceOver
	WhyAborted
)

// String says it for people.
func (w Why) String() string {
	return [...]string{
		Staying:          "",
		WhySurplus:       "it was idle, and is not needed",
		WhyOverLimit:     "the pool is above its limit",
		WhyBudget:        "it gives way in the shared budget",
		WhyDisplaced:     "a waiting job needs a runner of its own",
		WhyOutdated:      "the pool's settings have changed",
		WhyOldCredential: "its credential was rotated",
		WhyAged:          "it has reached its maximum age",
		WhyDrained:       "the pool is draining",
		WhyOrdered:       "it was told to drain",
		WhyDismissed:     "its provider has dismissed it",
		WhyStopped:       "it was found stopping",
		WhyUseless:       "it can get no further job",
		WhyLongJob:       "it has been busy for longer than the job time limit",
		WhyNeverOnline:   "it missed its start deadline",
		WhyLost:          "it lost its connection",
		WhyBroken:        "its backend sees a fault",
		WhyJobTimeout:    "its job is over the time limit",
		WhyGraceOver:     "its stop grace is over",
		WhyAborted:       "it was aborted",
	}[w]
}

// Class is what a runner counts as when its pool is sized.
type Class int

// The classes. All but the first hold a slot.
const (
	ClassNone Class = iota
	ClassStarting
	ClassIdle
	ClassBusy
	// ClassReserved is a runner that waits for its own bound job.
	ClassReserved
	// ClassLeaving is a runner that may still live, and will take no job.
	ClassLeaving
)

// failedHold is how long a failed runner that may still live holds its slot: long
// enough for a removal that works, so that Max is passed only for one that is stuck.
const failedHold = 30 * time.Second

// Class returns what r counts as. One that has ended keeps its class until it is
// concluded, so that a failure slows its replacement.
func (r *Runner) Class(now time.Time) Class {
	switch {
	case r.Concluded() && (r.Ended() || r.Failing && !now.Before(r.ConcludedAt.Add(failedHold))):
		return ClassNone
	case r.Concluded(), r.Retired, r.useless(), r.Adopted && r.Phase == PhaseUnseen:
		return ClassLeaving
	case r.Busy():
		return ClassBusy
	case r.Bound && !r.Dismissed:
		return ClassReserved
	case r.Leaving() && !r.Failing, r.Dismissed:
		return ClassLeaving
	case r.WasOnline:
		return ClassIdle
	default:
		return ClassStarting
	}
}

// lingerAfter is how long a budget counts on a leaving runner to make room.
const lingerAfter = time.Minute

// TrackLeaving notes whether r is of [ClassLeaving], and returns when it will
// begin to linger, if that is still to come.
func (r *Runner) TrackLeaving(now time.Time) time.Time {
	if r.Class(now) != ClassLeaving {
		r.lingersAt = time.Time{}
	} else if r.lingersAt.IsZero() {
		r.lingersAt = now.Add(lingerAfter)
	}
	if now.Before(r.lingersAt) {
		return r.lingersAt
	}
	return time.Time{}
}

// Earliest returns the earlier of two times, where zero means never.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
