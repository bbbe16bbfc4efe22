package github

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/runnerkit/runnerkit/runner"
)

const (
	// eventLead is how long the news of a job's start outranks a record that says idle.
	eventLead = time.Minute
	// A note is dropped this long after its runner was last heard of.
	noteLife = 30 * time.Minute
)

// record is a runner as one of GitHub's APIs shows it.
type record struct {
	id           int64
	name         string
	scaleSet     int64
	online, busy bool
}

// listing is all the records of a scope. begun is the ledger's mark from before it was read.
type listing struct {
	records []record
	begun   uint64
}

// note is what this process has learnt of one runner.
type note struct {
	id int64
	// registered is the ledger's mark at the registration, or zero for an adopted runner.
	registered uint64
	wasOnline  bool
	job        runner.Job
	// jobSeen is when the runner was first known to have a job.
	jobSeen time.Time
	outcome *runner.Outcome
	// removed is final for id, which GitHub never uses twice. withdrawn says that
	// the runner had not ended by then.
	removed, withdrawn bool
	// lost says that the runner has ended, although GitHub may count its job as running for minutes more.
	lost    bool
	touched time.Time
}

// ledger holds notes on the runners of a client's pools. It saves calls and adds
// detail; what decides anything is learnt again after a restart.
type ledger struct {
	mu    sync.Mutex
	notes map[string]*note
	marks uint64
}

func newLedger() *ledger { return &ledger{notes: map[string]*note{}} }

func (l *ledger) mark() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.marks
}

func (l *ledger) get(name string) note {
	l.mu.Lock()
	defer l.mu.Unlock()
	if n := l.notes[name]; n != nil {
		return *n
	}
	return note{}
}

func (l *ledger) touchLocked(name string) *note {
	n := l.notes[name]
	if n == nil {
		n = &note{}
		l.notes[name] = n
	}
	n.touched = time.Now()
	return n
}

func (l *ledger) registered(name string, id int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.marks++
	l.notes[name] = &note{id: id, registered: l.marks, touched: time.Now()}
}

func (l *ledger) removed(r runner.Runner) {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := l.touchLocked(r.Name)
	n.removed, n.withdrawn = true, !r.Ended
}

// lose reports whether it is news that name was lost.
func (l *ledger) lose(name string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := l.touchLocked(name)
	fresh := !n.lost
	n.lost = true
	return fresh
}

// works reports whether a job on the runner of that name takes one of owner's slots.
func (l *ledger) works(owner runner.Owner, name string) bool {
	return owner.Owns(name) && !l.get(name).lost
}

// started notes that name took job, and adds that to news unless it came too late.
func (l *ledger) started(name string, job runner.Job, news *runner.ProviderNews) {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := l.touchLocked(name)
	if n.outcome != nil && n.outcome.Job.ID == job.ID {
		return
	}
	n.job, n.jobSeen, n.outcome, n.wasOnline = job, time.Now(), nil, true
	news.Registrations = append(news.Registrations, runner.Registration{Name: name, Presence: runner.PresenceBusy, Job: job})
}

// finished notes the end of job on name, with GitHub's word for its result, and adds it to news.
func (l *ledger) finished(name string, job runner.Job, result string, news *runner.ProviderNews) {
	outcome := runner.Outcome{Runner: name, Job: job, Result: runner.ResultUnknown}
	switch strings.ToLower(result) {
	case "success", "succeeded", "succeededwithissues", "neutral":
		outcome.Result = runner.ResultSucceeded
	case "cancelled", "canceled", "skipped":
		outcome.Result = runner.ResultCancelled
	case "failure", "failed", "timed_out", "abandoned":
		outcome.Result, outcome.Detail = runner.ResultFailed, "GitHub gives the job's result as "+strings.ToLower(result)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	// A runner whose job was withdrawn during the hand-over may have taken another.
	if n := l.touchLocked(name); n.job.ID == "" || n.job.ID == job.ID {
		n.job, n.outcome = job, &outcome
	}
	news.Outcomes = append(news.Outcomes, outcome)
}

func (l *ledger) observe(r record) runner.Registration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.observeLocked(r)
}

func (l *ledger) observeLocked(r record) runner.Registration {
	n := l.touchLocked(r.name)
	n.removed = n.removed && n.id == r.id
	n.id, n.wasOnline = r.id, n.wasOnline || r.online || r.busy
	registration := runner.Registration{Name: r.name, Presence: runner.PresencePending}
	switch {
	case r.busy, n.outcome == nil && time.Since(n.jobSeen) < eventLead:
		registration.Presence, registration.Job = runner.PresenceBusy, n.job
	case r.online:
		registration.Presence = runner.PresenceIdle
	case n.wasOnline:
		registration.Presence = runner.PresenceOffline
	default:
		registration.Detail = "GitHub lists the runner as offline"
	}
	return registration
}

// registrations returns owner's part of all, corrected by what this process has done since it was read.
func (l *ledger) registrations(owner runner.Owner, all listing) []runner.Registration {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.notes, func(_ string, n *note) bool { return time.Since(n.touched) > noteLife })
	prefix := owner.Prefix()
	owns := func(name string) bool { return strings.HasPrefix(name, prefix) && owner.Owns(name) }
	records := map[string]record{}
	for name, n := range l.notes {
		if n.registered > all.begun && owns(name) {
			records[name] = record{id: n.id, name: name}
		}
	}
	for _, r := range all.records {
		if owns(r.name) {
			records[r.name] = r
		}
	}
	var registrations []runner.Registration
	for _, name := range slices.Sorted(maps.Keys(records)) {
		if n := l.notes[name]; n == nil || !n.removed || n.id != records[name].id {
			registrations = append(registrations, l.observeLocked(records[name]))
		}
	}
	return registrations
}

// awaitsOutcome reports whether name is a known runner whose job's end is not.
func (l *ledger) awaitsOutcome(name string) bool {
	n := l.get(name)
	return n.id != 0 && n.outcome == nil
}
