package github

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/runnerkit/runnerkit/runner"
)

// cacheLife is how long an entry outlasts the last word of its runner.
const cacheLife = 30 * time.Minute

// record is a runner as one of GitHub's APIs shows it.
type record struct {
	id           int64
	name         string
	scaleSet     int64
	online, busy bool
}

// listing is all the records of a scope. begun is the cache's seq from before it was read.
type listing struct {
	records []record
	begun   uint64
}

// cachedRunner is what GitHub has told this process of one runner.
type cachedRunner struct {
	id int64
	// registered is the cache's seq at the registration, or zero for an adopted runner.
	registered uint64
	wasOnline  bool
	// job is the last that GitHub said the runner took, and outcome its end.
	job     runner.Job
	outcome *runner.Outcome
	// removed is final for id, which GitHub never uses twice. withdrawn says that
	// the runner had not ended by then.
	removed, withdrawn bool
	// lost says that the runner has ended, although GitHub may count its job as running for minutes more.
	lost    bool
	touched time.Time
}

// runnerCache joins what GitHub's APIs say of the runners of a client's pools:
// records have the IDs, and events and runs have the jobs. It decides nothing.
type runnerCache struct {
	mu      sync.Mutex
	runners map[string]*cachedRunner
	// registrations counts those that this process has made.
	registrations uint64
}

func newRunnerCache() *runnerCache { return &runnerCache{runners: map[string]*cachedRunner{}} }

func (c *runnerCache) seq() uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.registrations
}

func (c *runnerCache) get(name string) cachedRunner {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.runners[name]; known != nil {
		return *known
	}
	return cachedRunner{}
}

func (c *runnerCache) touchLocked(name string) *cachedRunner {
	known := c.runners[name]
	if known == nil {
		known = &cachedRunner{}
		c.runners[name] = known
	}
	known.touched = time.Now()
	return known
}

func (c *runnerCache) registered(name string, id int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.registrations++
	c.runners[name] = &cachedRunner{id: id, registered: c.registrations, touched: time.Now()}
}

func (c *runnerCache) removed(r runner.Runner) {
	c.mu.Lock()
	defer c.mu.Unlock()
	known := c.touchLocked(r.Name)
	known.removed, known.withdrawn = true, !r.Ended
}

// lose reports whether it is news that name was lost.
func (c *runnerCache) lose(name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	known := c.touchLocked(name)
	fresh := !known.lost
	known.lost = true
	return fresh
}

// works reports whether a job on the runner of that name takes one of owner's slots.
func (c *runnerCache) works(owner runner.Owner, name string) bool {
	return owner.Owns(name) && !c.get(name).lost
}

// started records that name took job, and adds that to news unless the job's end came first.
func (c *runnerCache) started(name string, job runner.Job, news *runner.ProviderNews) {
	c.mu.Lock()
	defer c.mu.Unlock()
	known := c.touchLocked(name)
	if known.outcome != nil && known.outcome.Job.ID == job.ID {
		return
	}
	known.job, known.outcome, known.wasOnline = job, nil, true
	news.Registrations = append(news.Registrations, runner.Registration{Name: name, Presence: runner.PresenceBusy, Job: job})
}

// finished records the end of job on name, with GitHub's word for its result, and adds it to news.
func (c *runnerCache) finished(name string, job runner.Job, result string, news *runner.ProviderNews) {
	outcome := outcomeOf(name, job, result)
	c.mu.Lock()
	defer c.mu.Unlock()
	// A runner whose job was withdrawn during the hand-over may have taken another.
	if known := c.touchLocked(name); known.job.ID == "" || known.job.ID == job.ID {
		known.job, known.outcome = job, &outcome
	}
	news.Outcomes = append(news.Outcomes, outcome)
}

// awaitsOutcome reports whether name is a known runner whose job's end is not.
func (c *runnerCache) awaitsOutcome(name string) bool {
	known := c.get(name)
	return known.id != 0 && known.outcome == nil
}

func (c *runnerCache) observe(r record) runner.Registration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.observeLocked(r)
}

func (c *runnerCache) observeLocked(r record) runner.Registration {
	known := c.touchLocked(r.name)
	known.removed = known.removed && known.id == r.id
	known.id, known.wasOnline = r.id, known.wasOnline || r.online || r.busy
	registration := runner.Registration{Name: r.name, Presence: runner.PresencePending}
	switch {
	// News of a start is dropped if it comes before the Manager knows the runner, so it is repeated here.
	case r.busy, known.job.ID != "" && known.outcome == nil:
		registration.Presence, registration.Job = runner.PresenceBusy, known.job
	case r.online:
		registration.Presence = runner.PresenceIdle
	case known.wasOnline:
		registration.Presence = runner.PresenceOffline
	default:
		registration.Detail = "GitHub lists the runner as offline"
	}
	return registration
}

// list returns owner's part of all, corrected by what this process has done since it was read.
func (c *runnerCache) list(owner runner.Owner, all listing) []runner.Registration {
	c.mu.Lock()
	defer c.mu.Unlock()
	prefix := owner.Prefix()
	owns := func(name string) bool { return strings.HasPrefix(name, prefix) && owner.Owns(name) }
	records := map[string]record{}
	for name, known := range c.runners {
		if known.registered > all.begun && owns(name) {
			records[name] = record{id: known.id, name: name}
		}
	}
	for _, r := range all.records {
		if owns(r.name) {
			records[r.name] = r
		} else if known := c.runners[r.name]; known != nil {
			known.touched = time.Now()
		}
	}
	var registrations []runner.Registration
	for _, name := range slices.Sorted(maps.Keys(records)) {
		if known := c.runners[name]; known == nil || !known.removed || known.id != records[name].id {
			registrations = append(registrations, c.observeLocked(records[name]))
		}
	}
	maps.DeleteFunc(c.runners, func(_ string, known *cachedRunner) bool { return time.Since(known.touched) > cacheLife })
	return registrations
}
