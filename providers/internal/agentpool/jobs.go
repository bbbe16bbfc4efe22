package agentpool

import (
	"bufio"
	"cmp"
	"context"
	"errors"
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
	// maxAsks bounds the questions on one job.
	maxAsks = 8
	// These bound the questions of one round of the watcher, for which the next poll waits.
	maxRoundAsks  = 16
	settleTimeout = 5 * time.Second
)

// jobLog holds the jobs that a runner's log has named. Provider.mu guards it.
type jobLog struct {
	seen map[string]bool
	// open jobs have no outcome yet. The last is the one that began last.
	open []*openJob
	last *runner.Outcome
	// caughtUp says that an adopted runner's past jobs were skipped.
	caughtUp bool
}

type openJob struct {
	job  runner.Job
	asks int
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
	m.open = append(m.open[max(0, len(m.open)-maxOpenJobs+1):], &openJob{job: p.describe(job)})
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
// had before, it takes only the last: an earlier process reported the others.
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
			for _, job := range past[:last] {
				m.see(job)
			}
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

// reportOutcomes follows a poll's news, so that no demand waits for an outcome.
func (p *Provider) reportOutcomes(ctx context.Context, owner runner.Owner, polled runner.ProviderNews, report func(runner.ProviderNews)) {
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	outcomes := p.settle(ctx, owner, polled.Registrations)
	if len(outcomes) == 0 {
		return
	}
	report(runner.ProviderNews{Outcomes: outcomes, Problem: polled.Problem})
	// Agents that have gone on to another job can now show it.
	agents, _ := p.agents.Last()
	report(runner.ProviderNews{Registrations: p.registrations(owner, agents, nil), Problem: polled.Problem})
}

// settle returns the outcomes of the jobs that agents have finished and outlived.
func (p *Provider) settle(ctx context.Context, owner runner.Owner, online []runner.Registration) []runner.Outcome {
	var outcomes []runner.Outcome
	asks := 0
	for _, agent := range online {
		p.mu.Lock()
		m := p.runners[agent.Name]
		var finished []*openJob
		if m != nil && m.owner == owner && len(m.open) > 0 {
			finished = slices.Clone(m.open)
			if agent.Presence != runner.PresenceIdle {
				finished = finished[:len(finished)-1]
			}
		}
		p.mu.Unlock()
		for _, job := range finished {
			if asks++; asks > maxRoundAsks || ctx.Err() != nil {
				return outcomes
			}
			if outcome := p.ask(ctx, agent.Name, m, job); outcome != nil {
				outcomes = append(outcomes, *outcome)
			}
		}
	}
	return outcomes
}

func (p *Provider) jobOf(open *openJob) runner.Job {
	p.mu.Lock()
	defer p.mu.Unlock()
	return open.job
}

// ask returns the outcome of job and closes it, or returns nil if that is to be asked again.
func (p *Provider) ask(ctx context.Context, name string, m *memory, job *openJob) *runner.Outcome {
	outcome, err := p.config.Service.Outcome(ctx, p.jobOf(job))
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil || outcome.Result == "" {
		// An agent that is listed as idle does not end a job that its run shows under way.
		stillRuns := errors.Is(err, ErrRunning) && slices.Index(m.open, job) == len(m.open)-1
		if !stillRuns && !errors.Is(err, runner.ErrRateLimited) {
			job.asks++
		}
		if job.asks < maxAsks {
			return nil
		}
		outcome = runner.Outcome{Job: job.job, Result: runner.ResultUnknown}
	}
	outcome.Runner = name
	m.open = slices.DeleteFunc(m.open, func(open *openJob) bool { return open == job })
	m.last = &outcome
	return &outcome
}

// runningJob returns the last job in an agent's log if a fresh read shows it under
// way, unless agents has that agent as offline: the service has then let go of it.
func (p *Provider) runningJob(ctx context.Context, name string, agents []Agent) (runner.Job, error) {
	var job runner.Job
	p.mu.Lock()
	if m := p.runners[name]; m != nil && len(m.open) > 0 {
		job = m.open[len(m.open)-1].job
	}
	p.mu.Unlock()
	if job.ID == "" || presenceOf(name, agents) == runner.PresenceOffline {
		return runner.Job{}, nil
	}
	if _, err := p.config.Service.Outcome(ctx, job); !errors.Is(err, ErrRunning) {
		return runner.Job{}, err
	}
	return job, nil
}

// presenceOf returns the liveliest presence among an agent's records, or zero if it has none.
func presenceOf(name string, agents []Agent) (presence runner.Presence) {
	for _, agent := range agents {
		if agent.Name == name {
			presence = max(presence, agent.Presence)
		}
	}
	return presence
}
