package github

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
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

// board holds the state of each self-hosted job in the repositories of a client's
// pollers. Demand is counted from it, so the order and the repetition of events do not matter.
type board struct {
	cache *runnerCache

	mu    sync.Mutex
	jobs  map[int64]job
	seq   uint64
	modes map[claimant]runner.Mode
	// claimants are the keys of modes, with the first claim to a job first.
	claimants   []claimant
	scaleSets   map[scaleSetPool]bool
	subscribers map[*subscriber]bool
}

// claimant is a pool that has a poller.
type claimant struct {
	poller *poller
	owner  runner.Owner
}

// scaleSetPool is a pool that has a scale set. Its jobs are no concern of the pollers.
type scaleSetPool struct {
	set   *scaleSet
	owner runner.Owner
}

type subscriber struct {
	claimant
	wake chan struct{}
	// news has not been collected yet.
	news runner.ProviderNews
}

func newBoard(cache *runnerCache) *board {
	return &board{
		cache: cache, jobs: map[int64]job{}, modes: map[claimant]runner.Mode{},
		scaleSets: map[scaleSetPool]bool{}, subscribers: map[*subscriber]bool{},
	}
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

func (b *board) setScaleSet(set *scaleSet, owner runner.Owner, inUse bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if delete(b.scaleSets, scaleSetPool{set, owner}); inUse {
		b.scaleSets[scaleSetPool{set, owner}] = true
	}
}

// mattersLocked reports whether a pool has j or could take it, or should say why it cannot.
func (b *board) mattersLocked(j job) bool {
	return slices.ContainsFunc(b.claimants, func(c claimant) bool {
		return c.owner.Owns(j.runner) || c.poller.fits(j) || c.poller.covers(j) && !b.servedElsewhereLocked(j)
	})
}

// servedElsewhereLocked reports whether j is for GitHub's own runners or one of the client's scale sets.
func (b *board) servedElsewhereLocked(j job) bool {
	for pool := range b.scaleSets {
		if len(j.labels) > 0 && hasAll(pool.set.labels, j.labels) {
			return true
		}
	}
	return j.hosted()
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

// polled applies a poll that began at the seq begun. It found jobs, and that those in gone will never run.
func (b *board) polled(begun uint64, jobs map[int64]job, gone []int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, id := range gone {
		delete(jobs, id)
		if old, known := b.jobs[id]; known && old.seq <= begun {
			delete(b.jobs, id)
			b.wakeLocked()
		}
	}
	for _, j := range jobs {
		old, known := b.jobs[j.id]
		switch {
		case !known && j.stage == stageFinished && !b.cache.awaitsOutcome(j.runner):
			// A long run lists its finished jobs at every poll; their end is old news.
		case old.seq > begun && j.stage < stageRunning:
			// A webhook overtook the poll.
		case !known, j.supersedes(old):
			b.storeLocked(j)
		case old.stage == stageRunning && (j.stage < stageRunning || j.runner != old.runner && j.runner != "") && time.Since(old.changed) > apiLag:
			// GitHub took the job back from a runner that did not pick it up.
			b.storeLocked(j)
		}
	}
}

func (b *board) storeLocked(j job) {
	old, known := b.jobs[j.id]
	if !known && !b.mattersLocked(j) {
		return
	}
	b.seq++
	j.seq, j.changed, j.takenBy = b.seq, time.Now(), old.takenBy
	if j.stage >= stageRunning {
		j.takenBy = cmp.Or(j.runner, old.takenBy)
		if old.takenBy != j.takenBy && old.stage != stageFinished {
			b.tellLocked(old.takenBy, func(news *runner.ProviderNews) { b.cache.finished(old.takenBy, old.display, "", news) })
		}
		b.tellLocked(j.takenBy, func(news *runner.ProviderNews) {
			if j.stage == stageRunning {
				b.cache.started(j.takenBy, j.display, news)
			} else {
				b.cache.finished(j.takenBy, j.display, j.conclusion, news)
			}
		})
	}
	b.jobs[j.id] = j
	b.wakeLocked()
}

// tellLocked passes news to the pool that owns the runner of that name, if any does.
func (b *board) tellLocked(name string, fill func(*runner.ProviderNews)) {
	if !slices.ContainsFunc(b.claimants, func(c claimant) bool { return c.owner.Owns(name) }) {
		return
	}
	var news runner.ProviderNews
	fill(&news)
	for sub := range b.subscribers {
		if sub.owner.Owns(name) {
			sub.news.Registrations = append(sub.news.Registrations, news.Registrations...)
			sub.news.Outcomes = append(sub.news.Outcomes, news.Outcomes...)
		}
	}
}

// unfinished returns a repository's open jobs, and the seq at which a poll of it begins.
func (b *board) unfinished(repository string) (jobs []job, seq uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, j := range b.jobs {
		if j.repository == repository && j.stage != stageFinished {
			jobs = append(jobs, j)
		}
	}
	return jobs, b.seq
}

// runningOn returns the job that the runner of that name has.
func (b *board) runningOn(name string) (j job, ok bool) {
	id, _ := strconv.ParseInt(b.cache.get(name).job.ID, 10, 64)
	b.mu.Lock()
	defer b.mu.Unlock()
	j = b.jobs[id]
	return j, j.stage == stageRunning && j.runner == name
}

// repositories returns those that have an open job in the scope of p, with repeats.
func (b *board) repositories(p *poller) []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	var names []string
	for _, j := range b.jobs {
		if j.stage != stageFinished && p.covers(j) {
			names = append(names, j.repository)
		}
	}
	return names
}

// drop forgets the jobs of a repository that is gone. That is no proof of their end.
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
		return j.stage == stageFinished || !b.mattersLocked(j)
	})
}

func (b *board) demand(pool claimant) runner.Demand {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.demandLocked(pool)
}

func (b *board) demandLocked(pool claimant) runner.Demand {
	demand := runner.Demand{Problem: pool.poller.lastProblem()}
	var queue, blocked []runner.QueuedJob
	for _, j := range b.jobs {
		switch {
		case j.stage == stageRunning && b.cache.works(pool.owner, j.runner):
			demand.Running++
		case j.stage != stageQueued || !pool.poller.covers(j):
		case b.countsLocked(j, pool):
			queue = append(queue, runner.QueuedJob{Job: j.display})
		case !slices.ContainsFunc(b.claimants, func(c claimant) bool { return c.poller.fits(j) }) && !pool.poller.fits(j) && !b.servedElsewhereLocked(j):
			blocked = append(blocked, runner.QueuedJob{Job: j.display, Obstacle: pool.poller.obstacle(j)})
		}
	}
	demand.Waiting, queue = len(queue), append(queue, blocked...)
	slices.SortFunc(queue, byAge)
	demand.Queue = slices.Clip(queue[:min(len(queue), maxQueue)])
	return demand
}

// countsLocked reports whether pool has the first claim to the queued job j. One that
// asks only for a group, which GitHub does not name, counts once in each group.
func (b *board) countsLocked(j job, pool claimant) bool {
	i := slices.IndexFunc(b.claimants, func(c claimant) bool {
		return c.poller.fits(j) && (len(j.labels) > 0 || strings.EqualFold(c.poller.runners.group, pool.poller.runners.group))
	})
	return i >= 0 && b.claimants[i].owner == pool.owner
}

func (b *board) subscribe(pool claimant) *subscriber {
	b.mu.Lock()
	defer b.mu.Unlock()
	sub := &subscriber{claimant: pool, wake: make(chan struct{}, 1)}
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
	news.Demand = new(b.demandLocked(sub.claimant))
	return news
}
