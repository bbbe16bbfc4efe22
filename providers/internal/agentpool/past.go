package agentpool

import (
	"context"
	"errors"
	"slices"

	"github.com/runnerkit/runnerkit/runner"
)

const (
	// maxPastJobs bounds the jobs that are reported of one adopted agent, and
	// maxPastAsks those of them whose result is asked for. The latest are taken.
	maxPastJobs = 200
	maxPastAsks = 32
	// pastRoundAsks is few, since each restart asks again, and present work needs the budget.
	pastRoundAsks = 4
)

// pastJobs are those that a pool's adopted agents had left behind. Each is reported
// at once, while its log still exists, and again with its result. Provider.mu guards it.
type pastJobs struct{ unreported, unasked []runner.Outcome }

// notePast takes the jobs, oldest first, that r had before its last. The caller holds p.mu.
func (p *Provider) notePast(r runner.Ref, jobs []runner.Job) {
	var found []runner.Outcome
	for _, job := range jobs[max(0, len(jobs)-maxPastJobs):] {
		found = append(found, runner.Outcome{Runner: r.Name, Job: p.describe(job), Result: runner.ResultUnknown})
	}
	past := p.past[r.Owner]
	past.unasked = append(past.unasked, found[max(0, len(found)-maxPastAsks):]...)
	p.past[r.Owner] = past
	p.reportPast(r.Owner, found)
}

// reportPast reports outcomes, or keeps them until owner has a watcher. The caller holds p.mu.
func (p *Provider) reportPast(owner runner.Owner, outcomes []runner.Outcome) {
	past, w := p.past[owner], p.watchers[owner]
	if past.unreported = append(past.unreported, outcomes...); w != nil && len(past.unreported) > 0 {
		w.report(runner.ProviderNews{PastJobs: past.unreported, Problem: w.problem})
		past.unreported = nil
	}
	if p.past[owner] = past; len(past.unreported)+len(past.unasked) == 0 {
		delete(p.past, owner)
	}
}

// settlePast asks for a few results. One that the service does not give stays unknown.
func (p *Provider) settlePast(ctx context.Context, owner runner.Owner) {
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	p.mu.Lock()
	due := p.past[owner].unasked
	due = slices.Clone(due[:min(len(due), pastRoundAsks)])
	p.mu.Unlock()

	var answered []runner.Outcome
	asked := 0
	for _, found := range due {
		outcome, err := p.config.Service.Outcome(ctx, found.Job)
		if errors.Is(err, runner.ErrRateLimited) {
			break
		}
		if asked++; err == nil && outcome.Result != "" {
			outcome.Runner = found.Runner
			answered = append(answered, outcome)
		} else if ctx.Err() != nil {
			break
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	past := p.past[owner]
	past.unasked = past.unasked[min(asked, len(past.unasked)):]
	p.past[owner] = past
	p.reportPast(owner, answered)
}
