package agentpool

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/runner"
)

const (
	// maxAsks bounds the questions on one job.
	maxAsks = 8
	// These bound the questions of one round of the watcher, for which the next poll waits.
	maxRoundAsks  = 16
	settleTimeout = 5 * time.Second
)

// reportOutcomes follows a poll's news, so that no demand waits for an outcome.
func (p *Provider) reportOutcomes(ctx context.Context, owner runner.Owner, polled runner.ProviderNews, report func(runner.ProviderNews)) {
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	reported := false
	// Each goes at once: its agent may be removed, log and all, while the next question hangs.
	p.settle(ctx, owner, polled.Registrations, func(outcome runner.Outcome) {
		report(runner.ProviderNews{Outcomes: []runner.Outcome{outcome}, Problem: polled.Problem})
		reported = true
	})
	if !reported {
		return
	}
	// Agents that have gone on to another job can now show it.
	agents, _ := p.agents.Last()
	report(runner.ProviderNews{Registrations: p.registrations(owner, agents, nil), Problem: polled.Problem})
}

// settle finds the outcomes of the jobs that agents have finished and outlived.
func (p *Provider) settle(ctx context.Context, owner runner.Owner, online []runner.Registration, found func(runner.Outcome)) {
	due := p.finishedJobs(owner, online)
	for _, q := range due[:min(len(due), maxRoundAsks)] {
		if ctx.Err() != nil {
			return
		}
		if outcome := p.ask(ctx, q.agent, q.memory, q.job); outcome != nil {
			found(*outcome)
		}
	}
}

// question is a job whose outcome is to be asked for.
type question struct {
	agent  string
	memory *memory
	job    *openJob
}

// finishedJobs puts first those that have waited longest for their turn, so that no agent starves another.
func (p *Provider) finishedJobs(owner runner.Owner, online []runner.Registration) (due []question) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, agent := range online {
		m := p.runners[agent.Name]
		if m == nil || m.owner != owner {
			continue
		}
		for i, job := range m.open {
			if agent.Presence == runner.PresenceIdle || i < len(m.open)-1 {
				due = append(due, question{agent.Name, m, job})
			}
		}
	}
	slices.SortStableFunc(due, func(a, b question) int { return a.job.waitingSince.Compare(b.job.waitingSince) })
	return due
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
		if job.waitingSince = time.Now(); job.asks < maxAsks {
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
