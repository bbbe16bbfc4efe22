package githubtest

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Job describes a job to queue.
type Job struct {
	// Repository is written OWNER/NAME. Empty means the server's first.
	Repository string
	// Workflow is "CI" if empty, and Name "build".
	Workflow, Name string
	// Labels are the job's runs-on. It needs a runner or a scale set that has them all.
	Labels []string
	// Group, if set, is the runner group in runs-on. With it Labels may be empty.
	// As on GitHub, a queued job does not show its group.
	Group string
	// Duration is how long the job runs.
	Duration time.Duration
	// Hold makes the job run until [Server.Finish], whatever its Duration.
	Hold bool
	// Fail makes the job end in failure.
	Fail bool
	// NeedsApproval makes the job wait for [Server.Approve].
	NeedsApproval bool
	// Output is lines that the job writes: with a [StandIn] to the runner's standard
	// output, and with GitHub's runner to the job's log.
	Output []string
	// Steps are shell scripts, which GitHub's runner runs in order until one fails.
	// Duration, Hold and Fail take effect after them. A [StandIn] runs none.
	Steps []string
	// Container, if set, is the image in which GitHub's runner runs the steps.
	Container string
}

// JobState is a job and what became of it.
type JobState struct {
	Job
	ID, RunID int64
	// Status is "waiting", "queued", "in_progress" or "completed".
	Status string
	// Conclusion is "success", "failure" or "cancelled", once the job is completed.
	Conclusion string
	// Runner is the name of the runner that started the job.
	Runner string
	// Killed says that the runner was signalled or died while it had the job.
	Killed bool
	// Log is what GitHub's runner uploaded as the job ended, up to 64 MiB. Each line begins with a time.
	Log string
	// The times are zero until reached.
	QueuedAt, StartedAt, CompletedAt time.Time
}

const (
	statusWaiting    = "waiting"
	statusQueued     = "queued"
	statusInProgress = "in_progress"
	statusCompleted  = "completed"

	conclusionSuccess   = "success"
	conclusionFailure   = "failure"
	conclusionCancelled = "cancelled"
)

type job struct {
	JobState
	run     *run
	attempt int
	guid    string  // the scale set protocol's own ID
	runner  *runner // from the moment at which the job is handed over
	// verdict is the conclusion that the runner is to report, once it is known.
	verdict string
	token   string // set once GitHub's runner has acquired the job

	set        *scaleSet // that was offered the job
	assignedAt time.Time // zero until set has it
}

type run struct {
	id      int64
	repo    *scope
	attempt int
	jobs    []*job
	count   map[string]int // of the latest attempt's jobs, by status
	updated time.Time
}

func (j *job) isLatest() bool { return j.attempt == j.run.attempt }

func (r *run) status() string {
	switch {
	case r.count[statusInProgress] > 0, r.count[statusQueued] > 0 && r.count[statusCompleted] > 0:
		return statusInProgress
	case r.count[statusQueued] > 0:
		return statusQueued
	case r.count[statusWaiting] > 0:
		return statusWaiting
	}
	return statusCompleted
}

// Queue adds one workflow run with these jobs, in the first one's repository, and
// returns their IDs.
func (s *Server) Queue(jobs ...Job) (ids []int64) {
	if len(jobs) == 0 {
		return nil
	}
	s.update(func() {
		repo := s.mustScope(repoScope + "/" + cmp.Or(jobs[0].Repository, s.repos[0].name))
		r := &run{id: s.newID(), repo: repo, attempt: 1, count: map[string]int{}}
		repo.runs = append(repo.runs, r)
		for _, spec := range jobs {
			j := s.addJob(r, spec)
			ids = append(ids, j.ID)
			if spec.NeedsApproval {
				s.setStatus(j, statusQueued) // GitHub announces it as queued first.
				s.setStatus(j, statusWaiting)
			} else {
				s.enqueue(j)
			}
		}
	})
	return ids
}

func (s *Server) addJob(r *run, spec Job) *job {
	spec.Repository = r.repo.name
	spec.Workflow, spec.Name = cmp.Or(spec.Workflow, "CI"), cmp.Or(spec.Name, "build")
	spec.Labels, spec.Output, spec.Steps = slices.Clone(spec.Labels), slices.Clone(spec.Output), slices.Clone(spec.Steps)
	j := &job{JobState: JobState{Job: spec, ID: s.newID(), RunID: r.id, QueuedAt: s.now()}, run: r, attempt: r.attempt, guid: newUUID()}
	s.jobs[j.ID] = j
	r.jobs = append(r.jobs, j)
	return j
}

// Job returns the state of a job.
func (s *Server) Job(id int64) (state JobState) {
	s.withJob(id, func(j *job) { state = j.JobState })
	state.Labels, state.Output, state.Steps = slices.Clone(state.Labels), slices.Clone(state.Output), slices.Clone(state.Steps)
	return state
}

// Finish lets a running job end now, and any other as soon as it has started.
func (s *Server) Finish(id int64) {
	s.withJob(id, func(j *job) {
		j.Hold, j.Duration = false, 0
		s.runOut(j)
	})
}

// Cancel cancels a job, as a user would. It does nothing to a completed one.
func (s *Server) Cancel(id int64) {
	s.withJob(id, func(j *job) {
		switch j.Status {
		case statusInProgress:
			if j.token != "" {
				j.verdict = "" // Its steps may outlast its time.
			}
			s.decide(j, conclusionCancelled)
		case statusQueued, statusWaiting:
			s.tally.Cancelled++
			s.complete(j, conclusionCancelled)
		}
	})
}

// Approve queues a job that waits for approval.
func (s *Server) Approve(id int64) {
	s.withJob(id, func(j *job) {
		if j.Status == statusWaiting {
			s.enqueue(j)
		}
	})
}

// Withdraw takes a waiting job from its scale set, which hears that it was
// cancelled, and offers it again, as GitHub does when no runner comes in time.
func (s *Server) Withdraw(id int64) {
	s.withJob(id, func(j *job) {
		if j.Status == statusQueued && j.set != nil && j.runner == nil {
			s.leaveSet(j, conclusionCancelled)
			s.offer(j)
		}
	})
}

// Rerun begins a new attempt of the completed run that a job is in, and returns the
// ID under which that job runs again, this time without failing. As on GitHub, the
// run's other jobs are announced again as completed, under new IDs.
func (s *Server) Rerun(id int64) (again int64) {
	s.withJob(id, func(chosen *job) {
		r := chosen.run
		if r.status() != statusCompleted || !chosen.isLatest() {
			panic(fmt.Sprintf("githubtest: job %d is not in the latest attempt of a completed run", id))
		}
		previous := filter(r.jobs, (*job).isLatest)
		r.attempt++
		clear(r.count)
		fresh := s.addJob(r, chosen.Job)
		fresh.Fail, again = false, fresh.ID
		s.enqueue(fresh)
		for _, old := range filter(previous, func(j *job) bool { return j != chosen }) {
			j := s.addJob(r, old.Job)
			j.runner, j.Runner, j.Conclusion = old.runner, old.Runner, old.Conclusion
			j.StartedAt, j.CompletedAt = old.StartedAt, old.CompletedAt
			s.setStatus(j, statusCompleted)
		}
	})
	return again
}

func (s *Server) withJob(id int64, change func(*job)) {
	s.update(func() {
		j := s.jobs[id]
		if j == nil {
			panic(fmt.Sprintf("githubtest: there is no job %d", id))
		}
		change(j)
	})
}
