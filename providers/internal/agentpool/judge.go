package agentpool

import (
	"context"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/internal/timers"
	"github.com/runnerkit/runnerkit/runner"
)

// A service may learn a job's result a moment after the agent has exited.
const (
	judgeAsks  = 4
	judgePause = 500 * time.Millisecond
)

// Judge implements [runner.Judge]. An agent exits 0 after a failed plan, so the
// result comes from the service.
func (p *Provider) Judge(ctx context.Context, r runner.Runner, tail []string) (runner.Verdict, error) {
	m := p.meet(r)
	logErr := p.readLog(ctx, r, m, false)
	p.mu.Lock()
	if logErr != nil {
		for _, line := range tail {
			if job, ok := p.config.JobOf(line); ok {
				p.note(m, job)
			}
		}
	}
	hadJob, wasOnline := r.WasBusy || len(m.seen) > 0, r.WasOnline || m.wasOnline
	p.mu.Unlock()

	exit := r.Instance.Exit
	clean := exit != nil && exit.Code == 0
	verdict := runner.Verdict{Outcome: p.lastOutcome(ctx, r.Name, m, clean)}
	if !hadJob {
		if rule, line, ok := p.match(tail); ok && rule.Cause == "" {
			return runner.Verdict{Ending: runner.EndingRetired}, nil
		} else if ok && (!clean || !wasOnline) {
			return failed(rule.Cause, rule.Message, rule.Hint, line), nil
		}
	}
	switch {
	case clean && hadJob:
		verdict.Ending = runner.EndingWorked
	case clean && !r.Instance.StoppedAt.IsZero():
		verdict.Ending = runner.EndingRetired
	case clean && !wasOnline:
		if token, listed, err := p.tokenOf(ctx, r); err == nil && listed && !token.Used {
			return failed(runner.CauseNeverRegistered, "the program exited without joining the agent pool", "", neverUsed), nil
		}
	case exit != nil && !clean && p.lostToken(ctx, r, m):
		lost := failed(runner.CauseCredentialRejected, "the agent's token was deleted while it ran",
			"Find what deletes this pool's agent tokens, such as a person or another autoscaler.", "")
		verdict.Ending, verdict.Diagnosis = lost.Ending, lost.Diagnosis
	}
	return verdict, nil
}

func failed(cause runner.Cause, message, hint, detail string) runner.Verdict {
	return runner.Verdict{
		Ending: runner.EndingFailed, Diagnosis: &runner.Diagnosis{Cause: cause, Message: message, Hint: hint, Detail: detail},
	}
}

func (p *Provider) match(tail []string) (Rule, string, bool) {
	for _, rule := range p.config.Rules {
		if i := slices.IndexFunc(tail, rule.Pattern.MatchString); i >= 0 {
			return rule, tail[i], true
		}
	}
	return Rule{}, "", false
}

// lastOutcome settles a runner's open jobs. It returns the last, and reports the others as news.
func (p *Provider) lastOutcome(ctx context.Context, name string, m *memory, patient bool) *runner.Outcome {
	p.mu.Lock()
	open, last := slices.Clone(m.open), m.last
	p.mu.Unlock()
	for i, job := range open {
		last = p.ask(ctx, name, m, job)
		for asks := 1; last == nil && patient && asks < judgeAsks && ctx.Err() == nil; asks++ {
			if timers.Sleep(ctx, judgePause) {
				last = p.ask(ctx, name, m, job)
			}
		}
		if last == nil {
			last = &runner.Outcome{Runner: name, Job: p.jobOf(job), Result: runner.ResultUnknown}
		}
		if i < len(open)-1 {
			p.reportOutcome(m.owner, *last)
		}
	}
	return last
}

func (p *Provider) reportOutcome(owner runner.Owner, outcome runner.Outcome) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if w := p.watchers[owner]; w != nil {
		w.report(runner.ProviderNews{Outcomes: []runner.Outcome{outcome}, Problem: w.problem})
	}
}

func (p *Provider) tokenOf(ctx context.Context, r runner.Runner) (token Token, listed bool, err error) {
	tokens, err := p.listTokens(ctx, r.Owner, 0)
	if i := slices.IndexFunc(tokens, func(t Token) bool { return t.ID == r.Instance.Labels.Credential }); i >= 0 {
		return tokens[i], true, nil
	}
	return Token{}, false, err
}

// lostToken reports whether r's own token is gone although this process, which
// made it, has not deleted it.
func (p *Provider) lostToken(ctx context.Context, r runner.Runner, m *memory) bool {
	p.mu.Lock()
	token, deleted := m.token, m.tokenDeleted
	p.mu.Unlock()
	if _, own := agentOf(r.Owner, token); !own || deleted || token.ID != r.Instance.Labels.Credential {
		return false
	}
	_, listed, err := p.tokenOf(ctx, r)
	return err == nil && !listed
}
