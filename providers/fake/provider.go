package fake

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/internal/rig/fakecore"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
)

// Describe implements [runner.Provider].
func (p *Provider) Describe() runner.ProviderInfo {
	info := runner.ProviderInfo{
		Kind: "fake", Location: cmp.Or(p.config.Location, "memory"),
		Runner:     runner.Template{Image: "fake-runner", HostCommand: []string{"fake-runner"}},
		LongestJob: p.config.LongestJob, Reusable: p.config.Style == StopFirst, BoundOnly: p.config.BoundOnly,
		Checker: abilities{p},
	}
	if !p.config.NoWatcher {
		info.Watcher = abilities{p}
	}
	if !p.config.NoJudge {
		info.Judge = abilities{p}
	}
	if p.config.ParseOutput {
		info.Output = outputParser{}
	}
	if p.config.SharedCredential {
		info.Sweeper = abilities{p}
	}
	return info
}

// call makes one call under its fault, holding p.mu for its effect.
func call[T any](ctx context.Context, p *Provider, op fault.Op, ref runner.Ref, effect func(fault.Fault) (T, error)) (T, error) {
	return fakecore.Get(ctx, &p.faults, op, ref, func(f fault.Fault) (T, error) {
		p.mu.Lock()
		defer p.mu.Unlock()
		return effect(f)
	})
}

// Demand implements [runner.Provider].
func (p *Provider) Demand(ctx context.Context, owner runner.Owner) (runner.Demand, error) {
	return call(ctx, p, fault.Demand, runner.Ref{Owner: owner}, func(fault.Fault) (runner.Demand, error) {
		return p.demand(p.pool(owner)), nil
	})
}

// boundListed is how many bound jobs without a runner are listed.
const boundListed = 256

// queueListed is how many waiting jobs are named for people.
const queueListed = 64

func (p *Provider) demand(pool *pool) runner.Demand {
	demand := runner.Demand{Waiting: len(pool.queue.waiting), Running: pool.running, Credential: p.sharedID()}
	if p.lies.NoneRunning {
		demand.Running = 0
	}
	listed := pool.queue.bound[:min(len(pool.queue.bound), len(pool.agents)+boundListed)]
	demand.MoreBound = len(pool.queue.bound) - len(listed)
	for _, j := range listed {
		demand.Bound = append(demand.Bound, runner.BoundJob{ID: j.ID, Metadata: j.Metadata})
	}
	demand.Queue = oldestWaiting(pool.queue.waiting, listed)
	return demand
}

// oldestWaiting merges two lists of jobs, each oldest first, as far as [queueListed].
func oldestWaiting(unbound, bound []*job) []runner.QueuedJob {
	jobs := slices.Concat(unbound[:min(len(unbound), queueListed)], bound)
	jobs = slices.DeleteFunc(jobs, func(j *job) bool { return !j.waits() })
	slices.SortStableFunc(jobs, func(a, b *job) int { return a.QueuedAt.Compare(b.QueuedAt) })
	jobs = jobs[:min(len(jobs), queueListed)]
	queue := slices.Grow([]runner.QueuedJob(nil), len(jobs))
	for _, j := range jobs {
		queue = append(queue, runner.QueuedJob{Job: j.public()})
	}
	return queue
}

func (p *Provider) publishDemand(q *queue) {
	for _, pool := range q.pools {
		pool.feed.Publish("", func() runner.ProviderNews { return runner.ProviderNews{Demand: new(p.demand(pool))} })
	}
}

// List implements [runner.Provider].
func (p *Provider) List(ctx context.Context, owner runner.Owner) ([]runner.Registration, error) {
	return call(ctx, p, fault.List, runner.Ref{Owner: owner}, func(f fault.Fault) ([]runner.Registration, error) {
		pool := p.pool(owner)
		list := make([]runner.Registration, 0, len(pool.agents))
		for _, a := range pool.agents {
			if shown, listed := p.lies.misreport(a.shown); listed {
				list = append(list, shown)
			}
		}
		return pool.history.Spoil(list, f, func(r runner.Registration) string { return r.Name }), nil
	})
}

// Lookup implements [runner.Provider].
func (p *Provider) Lookup(ctx context.Context, r runner.Runner) (runner.Registration, error) {
	return call(ctx, p, fault.Lookup, r.Ref, func(fault.Fault) (runner.Registration, error) {
		if a := p.find(r.Ref); a != nil {
			if shown, listed := p.lies.misreport(a.shown); listed {
				return shown, nil
			}
		}
		return runner.Registration{}, failure(runner.ErrNotFound, "there is no runner %s", r.Name)
	})
}

// find returns nil if the runner is not registered, or is another owner's.
func (p *Provider) find(ref runner.Ref) *agent {
	if a := p.agents[ref.Name]; a != nil && a.pool.owner == ref.Owner {
		return a
	}
	return nil
}

// Register implements [runner.Provider].
func (p *Provider) Register(ctx context.Context, req runner.RegisterRequest) (runner.Enrollment, error) {
	return call(ctx, p, fault.Register, req.Ref, func(fault.Fault) (runner.Enrollment, error) {
		pool, bound := p.pool(req.Owner), p.jobs[req.Job]
		switch {
		case p.agents[req.Name] != nil || p.lastJobs[req.Name] != nil:
			return runner.Enrollment{}, failure(runner.ErrInvalid, "the name %s was used before", req.Name)
		case req.Reusable && p.config.Style != StopFirst:
			return runner.Enrollment{}, failure(runner.ErrInvalid, "only the style StopFirst has reusable runners")
		case req.Job != "" && (bound == nil || !bound.Bound || bound.Pool != req.Owner.Pool || !bound.waits()):
			return runner.Enrollment{}, failure(runner.ErrNotFound, "job %s needs no runner", req.Job)
		}
		a := &agent{
			provider: p, pool: pool, token: p.issue(pool, req.Name), registeredAt: time.Now(), bound: bound,
			reusable: req.Reusable && bound == nil,
			shown:    runner.Registration{Name: req.Name, Presence: runner.PresencePending, Detail: "the runner's token was never used"},
		}
		p.agents[req.Name], pool.agents = a, append(pool.agents, a)
		pool.history.Note(req.Name, runner.Registration{}, false)
		return runner.Enrollment{Credential: a.token.id, Runner: runner.Template{
			Env:     map[string]string{envService: p.id},
			Secrets: map[string]registration.Secret{envToken: registration.NewSecret(a.token.secret)},
		}}, nil
	})
}

// Retire implements [runner.Provider]. In the style [StopFirst] it believes
// r.Ended, as a real provider must: if that is untrue, the job dies.
func (p *Provider) Retire(ctx context.Context, r runner.Runner) (runner.Retirement, error) {
	return call(ctx, p, fault.Retire, r.Ref, func(fault.Fault) (runner.Retirement, error) {
		a, stopFirst := p.find(r.Ref), p.config.Style == StopFirst
		switch {
		case a == nil:
			return runner.RetireRemoved, nil
		case stopFirst && !r.Ended:
			return runner.RetireStopFirst, nil
		case !stopFirst && a.job != nil && p.lies.DeleteBusy:
			a.deregister()
			return runner.RetireRemoved, nil
		case stopFirst && a.unmissed, !stopFirst && a.job != nil && !a.shown.Dismissed:
			return runner.RetireBusy, nil
		}
		a.revoke(fault.ByCredential)
		return runner.RetireRemoved, nil
	})
}

func failure(kind error, format string, args ...any) error {
	return &runner.Error{Kind: kind, Err: fmt.Errorf(format, args...)}
}

// abilities holds the optional methods, which are reached through Describe.
type abilities struct{ *Provider }

func (p abilities) Watch(ctx context.Context, req runner.WatchRequest, report func(runner.ProviderNews)) error {
	var watched *pool
	p.locked(func() { watched = p.pool(req.Owner) })
	return watched.feed.Watch(ctx, &p.faults, req.Owner, runner.ProviderNews{Look: true}, report)
}

func (p abilities) Check(ctx context.Context, owner runner.Owner) []runner.Check {
	return fakecore.Check(ctx, &p.faults, runner.Ref{Owner: owner}, "the fake provider answers")
}

func (p abilities) Judge(ctx context.Context, r runner.Runner, tail []string) (runner.Verdict, error) {
	return call(ctx, p.Provider, fault.Judge, r.Ref, func(fault.Fault) (runner.Verdict, error) {
		var verdict runner.Verdict
		last, exit := p.lastJobs[r.Name], r.Instance.Exit
		switch {
		case last != nil && last.Result != "":
			verdict.Outcome = new(last.outcome())
			if last.KilledBy == "" && r.Ended && (exit == nil || exit.Code == 0) {
				verdict.Ending = runner.EndingWorked
			}
		case last != nil:
			// The job still runs.
		case slices.Contains(tail, lineRefused):
			verdict.Ending = runner.EndingFailed
			verdict.Diagnosis = &runner.Diagnosis{Cause: runner.CauseCredentialRejected, Message: lineRefused}
		case exit != nil && exit.Code == 0 && (r.WasOnline || slices.Contains(tail, lineConnected)):
			verdict.Ending = runner.EndingRetired
		}
		return verdict, nil
	})
}
