package github

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/runnerkit/runnerkit/runner"
)

const (
	// finishedLife is how long a finished job is remembered, so that a late event cannot revive it.
	finishedLife = 15 * time.Minute
	// maxJobs bounds what webhooks can make the board hold.
	maxJobs = 100_000
)

// board holds the state of each job that fits one of a client's pollers. Demand
// is counted from it, so the order and the repetition of events do not matter.
type board struct {
	ledger *ledger

	mu    sync.Mutex
	jobs  map[int64]job
	marks uint64
	modes map[claimant]runner.Mode
	// claimants are the keys of modes, with the first claim to a job first.
	claimants   []claimant
	subscribers map[*subscriber]bool
}

// claimant is a pool that has a poller.
type claimant struct {
	poller *poller
	owner  runner.Owner
}

type subscriber struct {
	owner runner.Owner
	wake  chan struct{}
	// news has not been collected yet.
	news runner.ProviderNews
}

func newBoard(ledger *ledger) *board {
	return &board{ledger: ledger, jobs: map[int64]job{}, modes: map[claimant]runner.Mode{}, subscribers: map[*subscriber]bool{}}
}

func (b *board) setMode(pool claimant, mode runner.Mode) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.modes[pool] = mode
	if mode == runner.ModeStopped {
		delete(b.modes, pool)
	}
	order := []runner.Mode{runner.ModeActive, runner.ModePending, runner.ModeStandby, runner.ModePaused, runner.ModeDraining}
	b.claimants = slices.SortedFunc(maps.Keys(b.modes), func(x, y claimant) int {
		return cmp.Or(
			cmp.Compare(slices.Index(order, b.modes[x]), slices.Index(order, b.modes[y])),
			cmp.Compare(len(x.poller.runners.labels), len(y.poller.runners.labels)),
			cmp.Compare(x.owner.Pool, y.owner.Pool),
			cmp.Compare(x.owner.Manager, y.owner.Manager))
	})
	if len(b.jobs) > 0 {
		b.wakeLocked()
	}
}

// claimantLocked returns the pool toward which j counts: that of its runner, or
// else the first that it fits.
func (b *board) claimantLocked(j job) (owner runner.Owner, ok bool) {
	i := -1
	if j.stage >= stageRunning && j.runner != "" {
		i = slices.IndexFunc(b.claimants, func(c claimant) bool { return c.owner.Owns(j.runner) })
	}
	if i < 0 {
		i = slices.IndexFunc(b.claimants, func(c claimant) bool { return c.poller.fits(j) })
	}
	if i < 0 {
		return runner.Owner{}, false
	}
	return b.claimants[i].owner, true
}

// delivered applies a webhook's job, and reports false if the board is full.
func (b *board) delivered(j job) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	old, known := b.jobs[j.id]
	if !known && len(b.jobs) >= maxJobs {
		return false
	}
	if !known || j.supersedes(old) {
		b.storeLocked(j)
	}
	return true
}

// polled applies the jobs of a poll that began at the mark begun.
func (b *board) polled(begun uint64, jobs []job) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, j := range jobs {
		old, known := b.jobs[j.id]
		switch {
		case !known && j.stage == stageFinished && !b.ledger.awaitsOutcome(j.runner):
			// A long run lists its finished jobs at every poll; their end is old news.
		case old.mark > begun && j.stage < stageRunning:
			// A webhook overtook the poll.
		case !known, j.supersedes(old):
			b.storeLocked(j)
		case old.stage == stageRunning && j.stage < stageRunning && time.Since(old.changed) > eventLead:
			// GitHub took the job back from a runner that did not pick it up.
			b.storeLocked(j)
		}
	}
}

func (b *board) storeLocked(j job) {
	owner, claimed := b.claimantLocked(j)
	if _, known := b.jobs[j.id]; !claimed && !known {
		return
	}
	b.marks++
	j.mark, j.changed = b.marks, time.Now()
	b.jobs[j.id] = j

	var news runner.ProviderNews
	if ours := owner.Owns(j.runner); ours && j.stage == stageRunning {
		b.ledger.started(j.runner, j.display, &news)
	} else if ours && j.stage == stageFinished {
		b.ledger.finished(j.runner, j.display, j.conclusion, &news)
	}
	for sub := range b.subscribers {
		if sub.owner == owner {
			sub.news.Registrations = append(sub.news.Registrations, news.Registrations...)
			sub.news.Outcomes = append(sub.news.Outcomes, news.Outcomes...)
		}
	}
	b.wakeLocked()
}

// unfinished returns a repository's open jobs, and the mark at which a poll of it begins.
func (b *board) unfinished(repository string) (jobs []job, mark uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, j := range b.jobs {
		if j.repository == repository && j.stage != stageFinished {
			jobs = append(jobs, j)
		}
	}
	return jobs, b.marks
}

// runningOn returns the job that the runner of that name has.
func (b *board) runningOn(name string) (j job, ok bool) {
	id, _ := strconv.ParseInt(b.ledger.get(name).job.ID, 10, 64)
	b.mu.Lock()
	defer b.mu.Unlock()
	j = b.jobs[id]
	return j, j.stage == stageRunning && j.runner == name
}

// repositories returns those that have an open job which fits p, with repeats.
func (b *board) repositories(p *poller) []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	var names []string
	for _, j := range b.jobs {
		if j.stage != stageFinished && p.fits(j) {
			names = append(names, j.repository)
		}
	}
	return names
}

// drop forgets the jobs of a repository that is gone.
func (b *board) drop(repository string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.jobs, func(_ int64, j job) bool { return j.repository == repository })
}

func (b *board) prune() {
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.jobs, func(_ int64, j job) bool {
		if time.Since(j.changed) <= finishedLife {
			return false
		}
		_, claimed := b.claimantLocked(j)
		return j.stage == stageFinished || !claimed
	})
}

func (b *board) demand(owner runner.Owner) runner.Demand {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.demandLocked(owner)
}

func (b *board) demandLocked(owner runner.Owner) (demand runner.Demand) {
	for _, j := range b.jobs {
		if j.stage == stageRunning && b.ledger.works(owner, j.runner) {
			demand.Running++
		} else if j.stage == stageQueued {
			if first, ok := b.claimantLocked(j); ok && first == owner {
				demand.Waiting++
			}
		}
	}
	return demand
}

func (b *board) subscribe(owner runner.Owner) *subscriber {
	b.mu.Lock()
	defer b.mu.Unlock()
	sub := &subscriber{owner: owner, wake: make(chan struct{}, 1)}
	b.subscribers[sub] = true
	if len(b.jobs) > 0 {
		sub.wake <- struct{}{}
	}
	return sub
}

func (b *board) unsubscribe(sub *subscriber) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.subscribers, sub)
}

func (b *board) wake() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.wakeLocked()
}

func (b *board) wakeLocked() {
	for sub := range b.subscribers {
		select {
		case sub.wake <- struct{}{}:
		default:
		}
	}
}

// collect returns sub's news, with the demand as it is now.
func (b *board) collect(sub *subscriber) runner.ProviderNews {
	b.mu.Lock()
	defer b.mu.Unlock()
	news := sub.news
	sub.news = runner.ProviderNews{}
	news.Demand = new(b.demandLocked(sub.owner))
	return news
}
