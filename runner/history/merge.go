package history

import (
	"cmp"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/runner"
)

// clockSlack allows for timestamps that are cut to the second.
const clockSlack = 2 * time.Second

// report is what has been seen of one runner since it was last written. To apply
// it twice is to apply it once, so a write can be repeated, by any Manager.
type report struct {
	runner Runner
	time   time.Time
	jobs   []sighting
}

// sighting is one piece of news about a runner's jobs.
type sighting struct {
	kind sightingKind
	time time.Time
	job  runner.Job
	// watched says that it happened at time, and was not just found out then.
	watched   bool
	result    runner.Result
	diagnosis *runner.Diagnosis
}

type sightingKind int

const (
	jobRuns sightingKind = iota
	jobEnded
	// jobPast means that it ended at no known time, before the runner's latest.
	jobPast
	// noJob means that the runner was found without one.
	noJob
)

// merge takes in news of the same runner. What was known first is kept.
func (r *Runner) merge(news *Runner) {
	if r.Backend != news.Backend && news.Backend != "" || r.Name == "" {
		r.Backend, r.HourlyPrice = news.Backend, news.HourlyPrice
	}
	if r.Metadata == nil {
		r.Metadata = news.Metadata
	}
	r.Name, r.Pool, r.Reusable = news.Name, cmp.Or(r.Pool, news.Pool), r.Reusable || news.Reusable
	r.CPU, r.Memory = cmp.Or(r.CPU, news.CPU), cmp.Or(r.Memory, news.Memory)
	r.CreatedAt, r.OnlineAt = firstKnown(r.CreatedAt, news.CreatedAt), firstKnown(r.OnlineAt, news.OnlineAt)
	r.EndedAt, r.MemoryPeak = firstKnown(r.EndedAt, news.EndedAt), max(r.MemoryPeak, news.MemoryPeak)
	// A runner that was only given up for lost can be found again.
	r.Ended, r.Diagnosis = news.Ended || !r.EndedAt.IsZero(), cmp.Or(r.Diagnosis, news.Diagnosis)
}

// storedRunner is a stored runner with its latest jobs, oldest first.
type storedRunner struct {
	runnerRow
	jobs []jobRow
}

func (d *storedRunner) apply(news *report) {
	d.merge(&news.runner)
	d.NoticedAt = firstKnown(d.NoticedAt, news.time)
	for i := range news.jobs {
		d.see(&news.jobs[i])
	}
	for i := range d.jobs {
		d.settle(&d.jobs[i])
	}
	for i := range slices.Backward(d.jobs) {
		if d.namedElsewhere(&d.jobs[i]) {
			d.drop(i)
		}
	}
}

// namedElsewhere reports whether j is only a sighting of a busy runner, for which a job with an ID can account.
func (d *storedRunner) namedElsewhere(j *jobRow) bool {
	return j.ID == "" && j.Result == runner.ResultUnknown && slices.ContainsFunc(d.jobs, func(named jobRow) bool {
		if named.ID == "" || named.StartedAt.After(j.NoticedAt) {
			return false
		}
		if named.EndedAt.IsZero() {
			return named.Seq == j.Seq-1 || !named.NoticedAt.Before(j.NoticedAt)
		}
		return named.EndedAt.After(j.NoticedAt)
	})
}

// drop forgets the job at i, which must be among the runner's latest.
func (d *storedRunner) drop(i int) {
	d.jobs = slices.Delete(d.jobs, i, i+1)
	for d.Jobs--; i < len(d.jobs); i++ {
		d.jobs[i].Seq--
	}
}

func (d *storedRunner) see(s *sighting) {
	if s.kind == noJob {
		for i := range d.jobs {
			if j := &d.jobs[i]; j.NoticedAt.Before(s.time) {
				j.Result = cmp.Or(j.Result, runner.ResultUnknown)
			}
		}
		return
	}
	// The log of a runner that serves one job names no other, unless that job has forged it.
	if s.kind == jobPast && (!d.Reusable || s.job.ID == "") {
		return
	}
	j := d.find(s)
	if j == nil && d.Reusable && s.kind == jobEnded && s.job.ID == "" && s.result == runner.ResultUnknown {
		return // It has been recorded under its ID.
	} else if j == nil {
		j = d.add(s)
	}
	news := d.onOwnClock(s)
	if news.StartedAt.After(j.NoticedAt.Add(clockSlack)) { // It was seen to run before then.
		news.StartedAt = time.Time{}
	}
	j.Job.Job = runner.Job{
		ID: cmp.Or(j.ID, news.ID), Name: cmp.Or(news.Name, j.Name), Project: cmp.Or(news.Project, j.Project),
		Workflow: cmp.Or(news.Workflow, j.Workflow), RunID: cmp.Or(news.RunID, j.RunID), Attempt: cmp.Or(news.Attempt, j.Attempt),
		Labels: cmp.Or(news.Labels, j.Labels), URL: cmp.Or(news.URL, j.URL),
		QueuedAt: firstKnown(j.QueuedAt, news.QueuedAt), StartedAt: firstKnown(j.StartedAt, news.StartedAt),
	}
	switch {
	case s.kind == jobRuns && j.undecided():
		j.Result = ""
	case s.kind == jobEnded, s.kind == jobPast:
		if j.Result == "" || j.Result == runner.ResultUnknown {
			j.Result = s.result
		}
		if j.Result == runner.ResultFailed {
			j.Diagnosis = cmp.Or(j.Diagnosis, s.diagnosis)
		}
		if s.watched {
			j.EndedAt = earliestKnown(j.EndedAt, s.time)
		}
	}
}

// add makes the row of a new job. A past one goes before the last, which may still run.
func (d *storedRunner) add(s *sighting) *jobRow {
	d.Jobs++
	row, i := jobRow{Job: Job{Runner: d.Name}, Seq: d.Jobs, NoticedAt: s.time, Past: s.kind == jobPast}, len(d.jobs)
	if row.Past && i > 0 && d.jobs[i-1].Seq == d.Jobs-1 && !d.jobs[i-1].Past {
		i--
		row.Seq, d.jobs[i].Seq = d.jobs[i].Seq, row.Seq
	}
	d.jobs = slices.Insert(d.jobs, i, row)
	return &d.jobs[i]
}

// undecided reports whether no witness has told of the job's end.
func (j *jobRow) undecided() bool {
	return j.Result == "" || j.Result == runner.ResultUnknown && j.EndedAt.IsZero()
}

// find returns the job of which s tells, or nil if that is a new one.
func (d *storedRunner) find(s *sighting) *jobRow {
	if i := slices.IndexFunc(d.jobs, func(j jobRow) bool { return j.ID != "" && j.ID == s.job.ID }); i >= 0 {
		return &d.jobs[i]
	}
	start := s.job.StartedAt
	for i := range slices.Backward(d.jobs) {
		j := &d.jobs[i]
		switch last := j.Seq == d.Jobs; {
		case j.ID != "" && s.job.ID != "", j.Past, s.kind == jobPast:
		case !d.Reusable,
			j.NoticedAt.Equal(s.time),
			!start.IsZero() && start.Equal(j.StartedAt),
			last && j.undecided() && (start.IsZero() || s.kind == jobEnded),
			last && s.kind == jobEnded && start.IsZero() && s.job.ID == "" && !s.time.Before(j.NoticedAt):
			return j
		}
	}
	return nil
}

// onOwnClock returns the job of s without the error of a service's clock, which
// shows in a start that lies outside the runner's life so far.
func (d *storedRunner) onOwnClock(s *sighting) runner.Job {
	job := s.job
	start := job.StartedAt
	switch {
	case start.IsZero(), !start.After(s.time.Add(clockSlack)) && !d.tooEarly(start):
	case s.kind == jobRuns && s.watched:
		if job.StartedAt = s.time; !job.QueuedAt.IsZero() {
			job.QueuedAt = job.QueuedAt.Add(s.time.Sub(start))
		}
	default:
		job.QueuedAt, job.StartedAt = time.Time{}, time.Time{}
	}
	return job
}

// tooEarly reports whether a job cannot have started then, since its runner did not yet exist.
func (d *storedRunner) tooEarly(start time.Time) bool {
	return start.Before(d.CreatedAt.Add(-clockSlack))
}

// settle gives j what follows from its runner's record.
func (d *storedRunner) settle(j *jobRow) {
	j.Allocation, j.RunnerCreatedAt, j.RunnerOnlineAt = d.Allocation, d.CreatedAt, d.OnlineAt
	if !j.StartedAt.IsZero() && d.tooEarly(j.StartedAt) { // The job was heard of before its runner was.
		j.QueuedAt, j.StartedAt = time.Time{}, time.Time{}
	}
	last := j.Seq == d.Jobs
	if d.Ended || !last {
		j.Result = cmp.Or(j.Result, runner.ResultUnknown)
	}
	// A runner that serves one job exits with it, and a job that fails with its runner ends with it. None ends later.
	sharedEnd := last && (!d.Reusable || d.Diagnosis != nil && j.Diagnosis != nil && d.Diagnosis.Message == j.Diagnosis.Message)
	if (sharedEnd || !j.EndedAt.IsZero()) && !d.EndedAt.Before(j.StartedAt.Add(-clockSlack)) {
		j.EndedAt = earliestKnown(j.EndedAt, d.EndedAt)
	}
	// An end can be seen late, but came before the runner's next job began.
	for i := range d.jobs {
		if next := d.jobs[i].StartedAt; !j.StartedAt.IsZero() && next.After(j.StartedAt) && next.Before(j.EndedAt) {
			j.EndedAt = next
		}
	}
	if !j.EndedAt.IsZero() && j.EndedAt.Before(j.StartedAt) {
		j.EndedAt = j.StartedAt
	}
	if !d.Reusable {
		j.MemoryPeak, d.Project = d.MemoryPeak, j.Project
	}
	j.Incomplete = j.Result != "" && (j.StartedAt.IsZero() || j.EndedAt.IsZero())
}
