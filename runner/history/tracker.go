package history

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/internal/follow"
)

const (
	// trackLife is how long a runner that has gone is tracked, since its job's end may be two minutes late.
	trackLife = 3 * time.Minute
	// textLimit bounds each indexed text, in bytes. PostgreSQL refuses an index entry above 2,704.
	textLimit = 1000
)

// tracker turns a Manager's events into reports. It knows which moments this
// Manager saw for itself. Only the follower's goroutine uses it.
type tracker struct {
	writer *writer
	price  func(pool, backend string) float64
	tracks map[string]*track
	// latest is when the Manager was last heard, and activeSince when its term was first seen.
	latest, activeSince time.Time
}

// track is what this Manager has seen of one runner.
type track struct {
	Runner
	adopted bool
	// seenAlive says that its end comes while we watch. leftAt is when it was seen to leave.
	seenAlive      bool
	leftAt, seenAt time.Time
	// job is the latest that it was seen to have, and running holds the IDs of those not yet seen to end.
	job     runner.Job
	running []string
}

func newTracker(w *writer, price func(pool, backend string) float64) *tracker {
	return &tracker{writer: w, price: price, tracks: map[string]*track{}, latest: time.Now()}
}

func (t *tracker) track(pool, name string, adopted bool) *track {
	r := t.tracks[name]
	if r == nil {
		r = &track{Runner: Runner{Name: name, Allocation: Allocation{Pool: pool}}, adopted: adopted}
		r.HourlyPrice = t.priceOf(r)
		t.tracks[name] = r
	}
	r.seenAt = time.Now()
	return r
}

func (t *tracker) place(r *track, backend string) {
	if backend != "" && backend != r.Backend {
		r.Backend = backend
		r.HourlyPrice = t.priceOf(r)
	}
}

func (t *tracker) priceOf(r *track) float64 {
	if price := t.price(r.Pool, r.Backend); price > 0 && !math.IsInf(price, 0) {
		return price
	}
	return 0
}

func (t *tracker) event(e runner.Event) {
	if e.Dropped > 0 {
		t.writer.noteGap(t.latest, time.Now())
	}
	if t.latest = time.Now(); e.Runner == "" {
		return
	}
	if e.Kind == runner.EventRunnerChanged && e.Previous == "" && e.Adopted {
		delete(t.tracks, e.Runner) // A new term has begun, and nobody watched in between.
	}
	// With no instance, the news is of a runner that this Manager does not have.
	r, at := t.track(e.Pool, e.Runner, e.Adopted || e.Instance == nil), stamp(e.Time)
	t.place(r, e.Backend)
	if r.Reusable = r.Reusable || e.Reusable; len(e.Metadata) > 0 && e.Instance != nil {
		r.Metadata = e.Metadata
	}
	if e.Kind == runner.EventRunnerChanged && e.Previous == "" && !e.Adopted {
		r.CreatedAt, r.seenAlive = at, true
	}
	r.inspect(e.Instance)
	var seen []sighting
	switch e.Kind {
	case runner.EventRunnerChanged:
		if r.enter(e.State, at); r.adopted && e.State == runner.StateIdle && len(r.running) == 0 {
			seen = []sighting{{kind: noJob, time: at}}
		}
	case runner.EventRunnerFailed:
		r.Diagnosis = e.Diagnosis
	case runner.EventJobStarted:
		if r.job = tidy(*e.Job); r.seenAlive && r.EndedAt.IsZero() {
			r.running = append(r.running, r.job.ID)
		}
		seen = []sighting{{kind: jobRuns, time: at, job: r.job, watched: !r.adopted}}
	case runner.EventJobEnded:
		job := tidy(*e.Job)
		seen = []sighting{{kind: jobEnded, time: at, job: job, watched: r.endJob(job.ID), result: e.Result, diagnosis: e.Diagnosis}}
	case runner.EventPastJobs:
		for i := range e.PastJobs {
			past := &e.PastJobs[i]
			seen = append(seen, sighting{kind: jobPast, time: at, job: tidy(past.Job), result: cmp.Or(past.Result, runner.ResultUnknown)})
		}
	}
	t.writer.add(report{runner: r.Runner, time: at, jobs: seen})
}

func (r *track) inspect(instance *runner.Instance) {
	if instance == nil {
		return
	}
	r.CPU, r.Memory = cmp.Or(instance.Labels.CPU, r.CPU), cmp.Or(instance.Labels.Memory, r.Memory)
	r.CreatedAt, r.EndedAt = firstKnown(r.CreatedAt, stamp(instance.CreatedAt)), firstKnown(stamp(instance.EndedAt), r.EndedAt)
	r.MemoryPeak, r.Ended = max(r.MemoryPeak, instance.Facts.MemoryPeak), r.Ended || !r.EndedAt.IsZero()
	r.seenAlive = r.seenAlive || instance.Phase == runner.PhasePending || instance.Phase == runner.PhaseRunning
}

func (r *track) enter(state runner.State, at time.Time) {
	switch state {
	case runner.StateIdle, runner.StateBusy:
		if !r.adopted {
			r.OnlineAt = firstKnown(r.OnlineAt, at)
		}
	case runner.StateRemoving, runner.StateFailed:
		r.leftAt = firstKnown(r.leftAt, at)
	case runner.StateGone:
		r.end(at)
	}
}

// end falls back on when the runner was seen to leave, if its backend has no time for that.
func (r *track) end(at time.Time) {
	if r.Ended = true; r.seenAlive {
		r.EndedAt = firstKnown(r.EndedAt, r.leftAt, at)
	}
}

// endJob reports whether the job was being watched when it ended.
func (r *track) endJob(id string) bool {
	i := slices.Index(r.running, id)
	if i < 0 {
		i = slices.IndexFunc(r.running, func(other string) bool { return id == "" || other == "" })
	}
	if i >= 0 {
		r.running = slices.Delete(r.running, i, i+1)
	}
	return i >= 0 || !r.adopted
}

// finish takes the final word on a runner, which comes before the event of a job's end that awaits its result.
func (t *tracker) finish(record *runner.Record, now time.Time) {
	r, at := t.track(record.Owner.Pool, record.Name, record.Adopted), stamp(now)
	t.place(r, cmp.Or(r.Backend, record.Instance.Labels.Backend))
	r.inspect(&record.Instance)
	r.end(at)
	news := report{runner: r.Runner, time: at}
	if o := record.Outcome; o != nil {
		news.jobs = []sighting{{kind: jobEnded, time: at, job: tidy(o.Job), result: cmp.Or(o.Result, runner.ResultUnknown), diagnosis: record.Diagnosis}}
	} else if record.WasBusy && !r.Reusable { // The service may have told only a Manager that was then killed.
		news.jobs = []sighting{{kind: jobEnded, time: at, result: runner.ResultUnknown}}
	}
	t.writer.add(news)
}

// look takes from the status the details that a job gained after its start, and the
// runners of which no event told. It has those that have gone unseen closed.
func (t *tracker) look(status runner.Status) {
	at := stamp(status.Time)
	for _, pool := range status.Pools {
		for i := range pool.Runners {
			shown := &pool.Runners[i]
			known := t.tracks[shown.Name] != nil
			r, job := t.track(pool.Name, shown.Name, true), tidy(shown.Job)
			if !known {
				t.place(r, shown.Backend)
				t.writer.add(report{runner: r.Runner, time: at})
				delete(t.tracks, shown.Name) // Its events may be on their way, and know more.
			} else if len(r.running) > 0 && job != r.job && job != (runner.Job{}) && (r.job.ID == job.ID || r.job.ID == "" && !r.Reusable) {
				r.job = job
				t.writer.add(report{runner: r.Runner, time: at, jobs: []sighting{{kind: jobRuns, time: at, job: job}}})
			}
		}
	}
	for name, r := range t.tracks {
		if time.Since(r.seenAt) > trackLife {
			delete(t.tracks, name)
		}
	}
	if status.Mode != runner.ModeActive && status.Mode != runner.ModeDraining {
		t.activeSince = time.Time{}
		return
	}
	if t.activeSince = firstKnown(t.activeSince, at); at.Sub(t.activeSince) < adoptionTime {
		return
	}
	c := &census{time: at, present: follow.RunnerNames(status)}
	for _, pool := range status.Pools {
		if pool.Problem != nil {
			c.unsure = append(c.unsure, pool.Name)
		}
	}
	t.writer.offer(c)
}

// adoptionTime is how long a new Manager has to find its runners.
const adoptionTime = 30 * time.Second

// census lists the runners that the Manager had at one time.
type census struct {
	time    time.Time
	present map[string]bool
	// unsure names the pools that may have runners which could not be listed.
	unsure []string
}

func (c *census) lacks(r *runnerRow) bool {
	return !c.present[r.Name] && !slices.Contains(c.unsure, r.Pool) && c.time.Sub(r.NoticedAt) >= adoptionTime
}

// stamp returns t as it is stored. A time that JSON cannot hold is unknown.
func stamp(t time.Time) time.Time {
	if t = t.UTC().Truncate(time.Millisecond); t.Year() < 1971 || t.Year() > 9999 {
		return time.Time{}
	}
	return t
}

// tidy returns job as any database takes it. Its text comes from its author.
func tidy(job runner.Job) runner.Job {
	job.ID, job.RunID, job.Project = tidyText(job.ID), tidyText(job.RunID), tidyText(job.Project)
	job.QueuedAt, job.StartedAt = stamp(job.QueuedAt), stamp(job.StartedAt)
	return job
}

func tidyText(text string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(text[:min(len(text), textLimit)], "\x00", "?"), "?")
}
