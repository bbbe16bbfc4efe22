package agentpool

import (
	"bufio"
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/internal/retry"
	"github.com/runnerkit/runnerkit/runner"
)

// A job can write lines that name other jobs, so all that a log can cause is bounded.
const (
	maxOpenJobs  = 32
	maxSeenJobs  = 4096
	maxLineBytes = 16 << 10
)

// jobLog holds the jobs that a runner's log has named. Provider.mu guards it.
type jobLog struct {
	seen map[string]bool
	// open jobs have no outcome yet. The last is the one that began last.
	open []*openJob
	last *runner.Outcome
	// caughtUp says that an adopted runner's past jobs were read.
	caughtUp bool
}

type openJob struct {
	job  runner.Job
	asks int
	// waitingSince is when it began, or was last asked after.
	waitingSince time.Time
}

// current returns the oldest open job, so that none is shown before the outcome of the one before.
func (l *jobLog) current() runner.Job {
	if len(l.open) == 0 {
		return runner.Job{}
	}
	return l.open[0].job
}

// see reports whether job is new.
func (l *jobLog) see(job runner.Job) bool {
	if l.seen[job.ID] {
		return false
	}
	if l.seen == nil || len(l.seen) >= maxSeenJobs {
		l.seen = map[string]bool{}
	}
	l.seen[job.ID] = true
	return true
}

// learn keeps what queue says of its runs, since an agent's log names no workspace.
func (p *Provider) learn(queue Queue) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.runs = queue.Runs
	for _, m := range p.runners {
		for _, open := range m.open {
			open.job = p.describe(open.job)
		}
	}
}

// describe adds to job what is known of its run. The caller holds p.mu.
func (p *Provider) describe(job runner.Job) runner.Job {
	run := p.runs[job.RunID]
	job.Project, job.URL = cmp.Or(run.Project, job.Project), cmp.Or(run.URL, job.URL)
	return job
}

// note records that a runner's log names job. The caller holds p.mu.
func (p *Provider) note(m *memory, job runner.Job) {
	// After its one job has begun, a single-job agent's log is that job's to write.
	if m.single && len(m.seen) > 0 || !m.see(job) {
		return
	}
	m.open = append(m.open[max(0, len(m.open)-maxOpenJobs+1):], &openJob{job: p.describe(job), waitingSince: time.Now()})
	if m.task != "" && m.task != job.ID && m.image == p.tasks.image {
		p.tasks.unbind("the agent that was started for the task " + m.task + " took " + job.ID)
	}
}

// Follow implements [runner.Follower]. Only its log says which run an agent has.
func (p *Provider) Follow(ctx context.Context, r runner.Runner) {
	m := p.meet(r)
	if r.Logs == nil {
		return
	}
	// A stream can break while its agent lives on, so it is opened again.
	for pauses := retry.New(time.Second, 5*time.Minute); ; {
		if err := p.readLog(ctx, r, m, true); err != nil && ctx.Err() == nil {
			p.config.Logger.Debug("cannot follow an agent's log", "runner", r.Name, "error", err)
		}
		if !pauses.Sleep(ctx) {
			return
		}
	}
}

// Finish implements [runner.Follower].
func (p *Provider) Finish(_ context.Context, record runner.Record) {
	m := p.meet(record.Runner)
	p.mu.Lock()
	defer p.mu.Unlock()
	// An agent that was stopped before it could ask for its task has not served it.
	left := record.Err == nil && record.Diagnosis == nil && (record.Instance.StoppedAt.IsZero() || record.WasOnline)
	p.tasks.release(m.task, record.Name, left || record.WasBusy || len(m.seen) > 0)
}

// meet returns the memory of r, with what its labels add.
func (p *Provider) meet(r runner.Runner) *memory {
	p.mu.Lock()
	defer p.mu.Unlock()
	m := p.remember(r.Ref)
	m.ended = m.ended || r.Ended
	if task := r.Instance.Labels.Job; task != "" && m.task == "" {
		m.task, m.single = task, true
		p.tasks.adopt(r)
	}
	return m
}

// readLog notes the jobs that r's log names. Of those that an adopted runner
// had before, only the last can still run: the others are [pastJobs].
func (p *Provider) readLog(ctx context.Context, r runner.Runner, m *memory, follow bool) error {
	p.mu.Lock()
	behind := r.Adopted && !m.caughtUp && !m.single
	p.mu.Unlock()
	if behind {
		var past []runner.Job
		var named jobLog // A job's lines may go on after the next has begun.
		err := p.scan(ctx, r, false, func(job runner.Job) {
			if named.see(job) {
				past = append(past[max(0, len(past)-maxSeenJobs/2):], job)
			}
		})
		if err != nil {
			return err
		}
		p.mu.Lock()
		if last := len(past) - 1; last >= 0 && !m.caughtUp {
			p.notePast(r.Ref, slices.DeleteFunc(past[:last], func(job runner.Job) bool { return !m.see(job) }))
			p.note(m, past[last])
		}
		m.caughtUp = true
		p.mu.Unlock()
	}
	return p.scan(ctx, r, follow, func(job runner.Job) {
		p.mu.Lock()
		defer p.mu.Unlock()
		// Only this tells the start of a job that ends between two polls. A task starts with its agent.
		if follow && !m.single {
			job.StartedAt = time.Now()
		}
		p.note(m, job)
	})
}

func (p *Provider) scan(ctx context.Context, r runner.Runner, follow bool, found func(runner.Job)) error {
	log, err := r.Log(ctx, runner.LogOptions{Follow: follow})
	if err != nil {
		return err
	}
	defer log.Close()
	lines := bufio.NewScanner(log)
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		// A line that is too long is read in pieces.
		return bufio.ScanLines(data, atEOF || len(data) >= maxLineBytes)
	})
	for lines.Scan() {
		if job, ok := p.config.JobOf(lines.Text()); ok {
			found(job)
		}
	}
	return lines.Err()
}
