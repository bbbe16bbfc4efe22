package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
	"github.com/runnerkit/runnerkit/providers/direct"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/scaling"
)

const (
	// trialLookInterval is short because no watcher says when the runner is online.
	trialLookInterval = 2 * time.Second
	// trialMax leaves room for what earlier trials left behind.
	trialMax = 100
	// trialPatience is how long a trial waits for a call, and for a runner with no job to go.
	trialPatience = 2 * time.Minute
	trialCommand  = "true"
)

// trial boots one runner of a pool, under a Manager of its own, and removes it.
type trial struct {
	pool       runner.Pool
	provider   *trialProvider
	manager    *runner.Manager
	dispatcher *direct.Dispatcher
	report     *report
}

func newTrial(setup *config.Setup, pool runner.Pool, r *report) (t *trial, err error) {
	t = &trial{provider: &trialProvider{Provider: pool.Provider}, report: r}
	// The dispatcher's watcher is no connection, and nothing else tells of its runners.
	if setup.File.IsDirect(pool.Name) {
		t.dispatcher, t.provider.local = setup.Dispatcher, true
	}
	t.pool = runner.Pool{
		Name: pool.Name, Provider: t.provider, Backend: pool.Backend, Backends: pool.Backends, Runner: pool.Runner, Reusable: pool.Reusable,
		Max: trialMax, Scaler: t.provider, Metadata: pool.Metadata, Rules: pool.Rules,
		StartTimeout: cmp.Or(pool.StartTimeout, 5*time.Minute), StopGrace: pool.StopGrace,
	}
	if t.provider.Describe().BoundOnly && len(pool.Runner.Command) == 0 {
		t.pool.Runner.HostCommand = []string{trialCommand} // Otherwise the preflight warns that there is none.
	}
	t.manager, err = runner.NewManager(runner.Config{
		Name: doctorName(setup.Manager.Name), Pools: []runner.Pool{t.pool},
		LookInterval: trialLookInterval, CallTimeout: setup.Manager.CallTimeout,
	})
	return t, err
}

// trialProvider hides a pool's jobs and its watcher, whose session a daemon may hold.
// As a scaler, it wants one runner, once.
type trialProvider struct {
	runner.Provider
	local      bool
	registered atomic.Bool
}

func (p *trialProvider) Describe() runner.ProviderInfo {
	info := p.Provider.Describe()
	if !p.local {
		info.Watcher = nil
	}
	return info
}

func (p *trialProvider) Demand(ctx context.Context, owner runner.Owner) (runner.Demand, error) {
	if p.local {
		return p.Provider.Demand(ctx, owner)
	}
	return runner.Demand{}, nil
}

func (p *trialProvider) Register(ctx context.Context, req runner.RegisterRequest) (runner.Enrollment, error) {
	p.registered.Store(true)
	return p.Provider.Register(ctx, req)
}

func (p *trialProvider) Scale(s scaling.Snapshot) scaling.Decision {
	want := s.Busy + s.Idle + s.Starting
	if !p.registered.Load() {
		want = s.Busy + 1
	}
	return scaling.Decision{Want: want, Reason: "one trial runner"}
}

func (t *trial) run(ctx context.Context) {
	boundOnly := t.provider.Describe().BoundOnly
	if boundOnly && t.dispatcher == nil {
		t.report.say(t.pool.Name, "no trial runner is started, since each runner of this pool needs a job of its own")
		return
	}
	events, unsubscribe := t.manager.Subscribe()
	defer unsubscribe()
	// An interrupt ends the trial, but not the removal of its runner.
	managing, stopManager := context.WithCancel(context.WithoutCancel(ctx))
	stopped := make(chan error)
	go func() { stopped <- t.manager.Run(managing) }()
	defer func() { stopManager(); <-stopped }()

	t.report.say(t.pool.Name, "starting a trial runner, which has "+span(t.pool.StartTimeout))
	defer t.report.showProgress(t.pool.Name, t.doing)()
	ctx, cancel := context.WithTimeout(ctx, t.pool.StartTimeout+trialPatience)
	defer cancel()
	check := runner.Check{Pool: t.pool.Name, Name: "a trial runner comes online"}
	if boundOnly {
		check = t.runCommand(ctx)
	} else {
		check.Problem = t.awaitOnline(ctx, events)
	}
	t.report.add(check)
	if problem := t.remove(); t.provider.registered.Load() {
		t.report.add(runner.Check{Pool: t.pool.Name, Name: "nothing of the trial is left", Problem: problem})
	}
}

func (t *trial) status() runner.PoolStatus { return t.manager.Status().Pool(t.pool.Name) }

func (t *trial) doing() string {
	status := t.status()
	if i := slices.IndexFunc(status.Runners, func(r runner.RunnerStatus) bool { return r.State == runner.StateStarting }); i >= 0 {
		return "the trial runner is starting: " + cmp.Or(status.Runners[i].Reason, "it is not yet online")
	}
	return status.Reason
}

// awaitOnline returns nil once the provider has seen the trial runner at work.
func (t *trial) awaitOnline(ctx context.Context, events <-chan runner.Event) *runner.Diagnosis {
	for {
		var e runner.Event
		select {
		case <-ctx.Done():
			return t.gaveUp(ctx)
		case e = <-events:
		}
		switch {
		case e.Adopted && e.Previous == "" && e.Kind == runner.EventRunnerChanged:
			_ = t.manager.DrainRunner(e.Runner) // An earlier trial left it, and it may have gone since.
		case e.Adopted:
		case e.Kind == runner.EventRunnerProgress:
			t.report.say(t.pool.Name, e.Message)
		case e.Kind == runner.EventJobStarted, e.Kind == runner.EventJobEnded, e.State == runner.StateIdle, e.State == runner.StateBusy:
			return nil
		case e.Diagnosis != nil:
			return e.Diagnosis
		case e.State == runner.StateGone:
			return &runner.Diagnosis{
				Cause: runner.CauseNeverRegistered, Message: "the runner exited, and was never seen online",
				Hint: "Check that the image and the command are the provider's runner.",
			}
		}
	}
}

func (t *trial) gaveUp(ctx context.Context) *runner.Diagnosis {
	if errors.Is(ctx.Err(), context.Canceled) {
		return &runner.Diagnosis{Cause: runner.CauseAborted, Message: "the trial was interrupted", Hint: "Run doctor again."}
	}
	return &runner.Diagnosis{Cause: runner.CauseTimedOut, Message: t.doing(), Hint: cmp.Or(t.status().Hint, "Run doctor again.")}
}

// runCommand is the trial of a pool whose runners are commands.
func (t *trial) runCommand(ctx context.Context) runner.Check {
	_, err := t.dispatcher.Run(ctx, direct.Command{Pool: t.pool.Name, Args: []string{trialCommand}})
	check := runner.Check{Pool: t.pool.Name, Name: "a trial runner runs the command " + strconv.Quote(trialCommand), Problem: runner.Diagnose(err)}
	// An image need not have that program.
	check.Warning = err != nil && check.Problem.Cause == runner.CauseBadCommand
	return check
}

// remove drains the pool. It waits for as long as the runner has a job.
func (t *trial) remove() *runner.Diagnosis {
	for told, free := false, time.Now(); ; {
		ctx, cancel := context.WithTimeout(context.Background(), trialLookInterval)
		err := t.manager.Drain(ctx)
		cancel()
		if err == nil || !t.provider.registered.Load() {
			return nil
		}
		runners := t.status().Runners
		if i := slices.IndexFunc(runners, func(r runner.RunnerStatus) bool { return r.Job != runner.Job{} }); i >= 0 {
			if free = time.Now(); !told {
				told = true
				t.report.say(t.pool.Name, "the trial runner has taken a job, and is removed when that has ended")
			}
		}
		if time.Since(free) > trialPatience {
			return &runner.Diagnosis{
				Cause: runner.CauseTimedOut, Message: fmt.Sprint(err),
				Hint: "The runner may have a job, so it was not killed. Run doctor again later, which removes it.",
			}
		}
	}
}
