package plan

import (
	"maps"
	"strings"
	"time"
)

// Settings is a pool's config, with its defaults filled in.
type Settings struct {
	Min, Max int
	Reusable bool

	StartTimeout, IdleTimeout, JobTimeout, MaxAge, StopGrace, KeepFailed time.Duration
	// FallbackAfter is how long a backend may leave a call unanswered, or a runner unplaced, before the next is tried.
	FallbackAfter time.Duration
	// PollInterval is the time between the full reads that repair lost news.
	PollInterval time.Duration

	Priority, Weight int
	Metadata         map[string]string
	// FinishHook says that there is a hook to give each runner's final record to.
	FinishHook bool

	Provider Provider
	// Backends are in the order in which they are tried.
	Backends []Backend
}

// revisions identifies what new runners are started with, and where.
func (s *Settings) revisions() (all []string) {
	for _, b := range s.Backends {
		if !b.Removed {
			all = append(all, b.Location, b.Revision)
		}
	}
	return all
}

// metadataFor returns the pool's metadata, with the job's laid over it.
func (s *Settings) metadataFor(job BoundJob) map[string]string {
	if len(job.Metadata) == 0 {
		return s.Metadata
	}
	metadata := make(map[string]string, len(s.Metadata)+len(job.Metadata))
	maps.Copy(metadata, s.Metadata)
	maps.Copy(metadata, job.Metadata)
	return metadata
}

// Provider is what the planner needs to know of a pool's provider.
type Provider struct {
	// Location is the provider's kind, a space, and where it keeps registrations.
	Location   string
	LongestJob time.Duration
	// Drains says that one signal makes a runner finish its job and exit.
	Drains    bool
	BoundOnly bool
	// Follows says that it is shown its runners, and given their final records.
	Follows                        bool
	Watches, Judges, Sweeps, Reads bool
}

func sameKind(location, other string) bool {
	kind, _, _ := strings.Cut(location, " ")
	return strings.HasPrefix(other, kind+" ")
}

// Backend is one of the places where a pool's runners run.
type Backend struct {
	// Name is unique in the pool.
	Name     string
	Location string
	// Revision identifies what a runner is started with here.
	Revision string
	// Cost is what one such runner takes from a budget.
	Cost Amount
	// LastGood is the revision to roll back to, if there is one, and LastGoodCost its cost.
	LastGood     string
	LastGoodCost Amount
	// Max, if not zero, is the most runners here.
	Max int
	// Removed says that it is no longer in the pool's list, and is kept only until it is empty.
	Removed            bool
	MarksBusy, HasLogs bool
}

// Mode is what a pool is doing as a whole.
type Mode int

// The modes.
const (
	Active Mode = iota
	Paused
	Draining
	// Aborting is Draining, but kills the jobs.
	Aborting
	// Discarding is Aborting, but gives up what the provider does not let go of.
	Discarding
)

// discardTries is how often a pool that is discarded asks its provider for a deletion.
const discardTries = 3

// The planner's own time limits.
const (
	// unlistedGrace spares the lookup of a runner that has deregistered and is about to exit.
	unlistedGrace = 10 * time.Second
	// lostGrace is how long a live runner may be offline, or without a registration.
	lostGrace = 2 * time.Minute
	// strangerGrace is the stop grace of a runner that never connected.
	strangerGrace = 30 * time.Second
	// resignalAfter is how long after its signal an idle runner shows that it was lost.
	resignalAfter = 2 * time.Minute
	// exitPatience is how long a signalled runner may take to exit once its job has ended.
	exitPatience = 5 * time.Second
	// interruptGrace is how long a runner over its job's time limit has to report
	// the job. GitHub's takes from 7 to 14 seconds.
	interruptGrace = 30 * time.Second
	// launchGrace is how long the launch of a runner that is no longer wanted may go
	// on. A start that is cut off can take effect unseen, so a quick one is let finish.
	launchGrace = 5 * time.Second
	// listenAfterOnline is how long the output of a runner is still followed once it is online.
	listenAfterOnline = 30 * time.Second
	// failedHold is how long a failed runner that may still live holds its slot: long
	// enough for a removal that works, so that Max is passed only for one that is stuck.
	failedHold = 30 * time.Second
	// lingerAfter is how long a budget counts on a leaving runner to make room.
	lingerAfter = time.Minute
	// finishPatience is how long a Finish hook that fails is tried.
	finishPatience = 5 * time.Minute
	// outcomePatience is how long the final record waits for the outcome of its job.
	outcomePatience = 5 * time.Second
	// problemLife is how long a fault is shown that no later success can clear.
	problemLife = 10 * time.Minute
	// longestRetry caps the wait before a failed call is repeated.
	longestRetry = time.Minute
)
