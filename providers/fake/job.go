package fake

import (
	"maps"
	"strconv"
	"time"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
)

// Job is a piece of work. The zero value succeeds at once.
type Job struct {
	// ID is unique in the Provider. If empty, one is made.
	ID string
	// Duration is how long the job takes, unless [Provider.Finish] ends it sooner.
	Duration time.Duration
	// Hold makes the job run until [Provider.Finish], whatever its Duration.
	Hold bool
	// Fail makes the job fail, though not its runner.
	Fail bool
	// Output is a line that the job writes to its runner's log.
	Output string
	// Bound makes the job a [runner.BoundJob], which has Metadata.
	Bound    bool
	Metadata map[string]string
}

// JobRecord is what has become of a job. A job never runs twice.
type JobRecord struct {
	Job
	Pool string
	// Runner is empty until one takes the job.
	Runner string
	// The times are zero until reached.
	QueuedAt, StartedAt, EndedAt time.Time
	// Result is empty until the job has ended.
	Result runner.Result
	// KilledBy is set if the job failed because its runner was taken from it.
	KilledBy fault.Killer
}

type job struct {
	JobRecord
	// agent and timer are set while the job runs; a held one has no timer.
	agent *agent
	timer *time.Timer
	// lies are the service's.
	lies *Lies
}

// Queue adds jobs for the named pool, and returns their IDs. An idle runner takes
// one at once. A job whose ID is known is ignored, as a repeated event would be.
func (p *Provider) Queue(pool string, jobs ...Job) (ids []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	q := p.queue(pool)
	for _, added := range jobs {
		if added.ID == "" {
			added.ID = p.newJobID()
		}
		ids = append(ids, added.ID)
		if p.jobs[added.ID] != nil {
			continue
		}
		added.Bound, added.Metadata = added.Bound || p.config.BoundOnly, maps.Clone(added.Metadata)
		j := &job{JobRecord: JobRecord{Job: added, Pool: pool, QueuedAt: time.Now()}, lies: &p.lies}
		p.jobs[j.ID], p.jobOrder = j, append(p.jobOrder, j)
		if j.Bound {
			q.bound = append(q.bound, j)
		} else {
			q.waiting = append(q.waiting, j)
		}
	}
	q.assign()
	p.publishDemand(q)
	return ids
}

func (p *Provider) newJobID() string {
	for n := len(p.jobs) + 1; ; n++ {
		if id := "job-" + strconv.Itoa(n); p.jobs[id] == nil {
			return id
		}
	}
}

// Finish ends a running job now, as if its time were up. Any other is left alone.
func (p *Provider) Finish(id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if j := p.jobs[id]; j != nil {
		j.finish()
	}
}

// Cancel ends a job as cancelled. A bound job's runner is [runner.Registration.Dismissed]
// instead: if it has the job, that runs on until the runner is retired or signalled.
func (p *Provider) Cancel(id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	j := p.jobs[id]
	if j == nil || j.Result != "" {
		return
	}
	q := p.queue(j.Pool)
	switch {
	case j.waits():
		j.Result, j.EndedAt = runner.ResultCancelled, time.Now()
		q.waiting, q.bound = without(q.waiting, j), without(q.bound, j)
	case !j.Bound:
		j.agent.complete(runner.ResultCancelled)
	}
	for _, pool := range q.pools {
		for _, a := range pool.agents {
			if a.bound == j {
				a.show(func(r *runner.Registration) { r.Dismissed = true })
			}
		}
	}
	p.publishDemand(q)
}

// assign gives the oldest jobs to the runners that have been idle longest.
func (q *queue) assign() {
	for len(q.waiting) > 0 && len(q.idle) > 0 {
		j, a := q.waiting[0], q.idle[0]
		q.waiting, q.idle = without(q.waiting, j), without(q.idle, a)
		a.take(j)
	}
}

func (j *job) waits() bool { return j.Runner == "" && j.Result == "" }

func (j *job) finish() {
	switch {
	case j.agent == nil:
	case j.Fail:
		j.agent.complete(runner.ResultFailed)
	default:
		j.agent.complete(runner.ResultSucceeded)
	}
}

func (j *job) public() runner.Job {
	job := runner.Job{ID: j.ID, QueuedAt: j.QueuedAt.Add(j.lies.Skew)}
	if !j.StartedAt.IsZero() {
		job.StartedAt = j.StartedAt.Add(j.lies.Skew)
	}
	return job
}

func (j *job) outcome() runner.Outcome {
	outcome := runner.Outcome{Runner: j.Runner, Job: j.public(), Result: j.Result}
	if j.KilledBy != "" {
		outcome.Detail = "the job lost its runner"
	}
	return outcome
}
