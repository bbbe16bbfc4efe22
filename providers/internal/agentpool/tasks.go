package agentpool

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/runner"
)

const (
	// MaxTasks is the most tasks that a pool holds at once.
	MaxTasks = 10_000
	// TaskLife is how long a task waits for a runner that works. The services
	// send no word of a task that was cancelled.
	TaskLife = time.Hour
	// A task's ID is remembered for a day, among at most maxSeen, to drop repeats.
	seenLife = 24 * time.Hour
	maxSeen  = 100_000
)

// Offer adds a task that needs an agent of its own, and wakes the watcher. The
// task's ID comes to [Config.Template] as Request.Job. A repeat is dropped
// without error. Above [MaxTasks] it returns [runner.ErrNoCapacity].
//
// A task stays in the demand until an agent has ended without fault, has had its job,
// or has waited for it in vain. Polled runs that no task covers still count as waiting.
func (p *Provider) Offer(job runner.BoundJob) error {
	p.mu.Lock()
	p.tasks.expire()
	_, repeat := p.tasks.seen[job.ID]
	if !repeat && len(p.tasks.open) >= MaxTasks {
		p.tasks.dropStale() // A Manager on standby never lists them.
	}
	full := len(p.tasks.open) >= MaxTasks
	if !repeat && !full && p.tasks.unbound == nil {
		p.tasks.add(job, "")
	}
	p.mu.Unlock()
	switch {
	case repeat:
	case full:
		return fmt.Errorf("%d tasks wait already: %w", MaxTasks, runner.ErrNoCapacity)
	default:
		p.Wake()
	}
	return nil
}

// tasks are the bound jobs of a pool. The zero value is empty. Provider.mu guards it.
type tasks struct {
	open map[string]*task
	// seen holds the time at which each ID in order came.
	seen  map[string]time.Time
	order []string
	added int
	// unbound says why the agents of image get no tasks, if they get none.
	unbound error
	image   string
}

type task struct {
	job    runner.BoundJob
	number int
	since  time.Time
	runner string
}

func (t *tasks) add(job runner.BoundJob, runnerName string) {
	if t.open == nil {
		t.open, t.seen = map[string]*task{}, map[string]time.Time{}
	}
	t.added++
	t.open[job.ID] = &task{job: job, number: t.added, since: time.Now(), runner: runnerName}
	t.seen[job.ID], t.order = time.Now(), append(t.order, job.ID)
}

// unbind leaves all runs to ordinary agents, so that what is prepared for one run reaches no other.
func (t *tasks) unbind(why string) {
	clear(t.open)
	t.unbound = &runner.Error{
		Kind: runner.ErrInvalid, Cause: runner.CauseRunnerOutdated,
		Hint: "Use a current agent. Tasks are bound again once the pool has another image, or after a restart.",
		Err:  errors.New(why + ", so runs get ordinary agents, with no run's metadata"),
	}
}

func (t *tasks) has(id string) bool { return t.open[id] != nil }

// claim gives the task to a runner, if it is still open.
func (t *tasks) claim(id, runnerName string) bool {
	if t.has(id) {
		t.open[id].runner = runnerName
	}
	return t.has(id)
}

// adopt takes on the task of a runner that an earlier process started.
func (t *tasks) adopt(r runner.Runner) {
	labels := r.Instance.Labels
	if _, seen := t.seen[labels.Job]; labels.Job != "" && !t.claim(labels.Job, r.Name) && !seen {
		t.add(runner.BoundJob{ID: labels.Job, Metadata: labels.Metadata}, r.Name)
	}
}

// release closes the task of an ended runner, or leaves it for another.
func (t *tasks) release(id, runnerName string, done bool) {
	switch {
	case done:
		delete(t.open, id)
	case t.has(id) && t.open[id].runner == runnerName:
		t.open[id].runner = ""
	}
}

func (t *tasks) expire() {
	for len(t.order) > maxSeen || len(t.order) > 0 && time.Since(t.seen[t.order[0]]) > seenLife {
		delete(t.seen, t.order[0])
		delete(t.open, t.order[0])
		t.order = t.order[1:]
	}
}

func (t *tasks) dropStale() {
	maps.DeleteFunc(t.open, func(_ string, task *task) bool { return task.runner == "" && time.Since(task.since) > TaskLife })
}

// list returns the open tasks, oldest first.
func (t *tasks) list() []runner.BoundJob {
	t.expire()
	t.dropStale()
	var jobs []runner.BoundJob
	for _, task := range slices.SortedFunc(maps.Values(t.open), func(a, b *task) int { return a.number - b.number }) {
		jobs = append(jobs, task.job)
	}
	return jobs
}
