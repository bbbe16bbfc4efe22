package runner

import (
	"cmp"
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/runnerkit/runnerkit/runner/internal/plan"
	"github.com/runnerkit/runnerkit/scaling"
)

// stallLimit is how long a Scaler may take, or a call outlive its deadline, before its pool counts as stalled.
const stallLimit = time.Minute

// reconciler runs one pool while this Manager is leader. It only joins the parts:
//
//	observer ─▶ inbox ─▶ planner ─▶ executor ─▶ inbox
//	                        └─▶ reporter
//
// Each action runs on a goroutine of its own, so a pass never waits for I/O.
type reconciler struct {
	ctx    context.Context
	cancel context.CancelFunc
	// work counts every goroutine of the pool.
	work         sync.WaitGroup
	inbox        *inbox
	pollInterval time.Duration
	// onDrained is called after each pass that finds nothing left of the pool.
	onDrained func()
	// heed shows the pool each event, and returns its settings, which the event may have changed.
	heed func(*plan.Event) *settings

	// mu is the pool's, and guards the rest.
	mu       *sync.Mutex
	settings *settings
	planner  *plan.Pool
	observer observer
	executor executor
	reporter reporter
	// scalingSince is set while the Scaler runs.
	scalingSince time.Time
}

func newReconciler(ctx context.Context, p *pool) *reconciler {
	m := p.manager
	r := &reconciler{inbox: &inbox{woken: make(chan struct{}, 1)}, pollInterval: m.lookInterval, onDrained: m.changed.fire, mu: &p.mu}
	r.heed = func(event *plan.Event) *settings {
		p.heed(event)
		return p.settings
	}
	r.ctx, r.cancel = context.WithCancel(ctx)
	r.planner = plan.New(plan.Config{NewName: p.settings.owner.NewName, Seed: rand.Uint64(), Account: p.account})
	tasks := tasks{ctx: r.ctx, work: &r.work, inbox: r.inbox}
	r.observer = observer{tasks: tasks, backends: map[string]*watch{}}
	r.executor = executor{tasks: tasks, systemRoots: m.systemRoots, running: map[companion]context.CancelFunc{}}
	r.reporter = reporter{journal: &p.journal, planner: r.planner, account: p.account, files: map[string]*dossier{}, failedStarts: map[string]*Diagnosis{}}
	return r
}

// tasks starts the goroutines of one term.
type tasks struct {
	ctx   context.Context
	work  *sync.WaitGroup
	inbox *inbox
}

// post drops m once ctx has ended.
func (t tasks) post(m message) {
	if t.ctx.Err() == nil {
		t.inbox.post(m)
	}
}

// run makes passes until the term ends. It then waits for the pool's goroutines,
// but for no longer than patience, since foreign code may ignore its context.
func (r *reconciler) run(patience time.Duration) {
	go r.loop()
	<-r.ctx.Done()
	r.mu.Lock() // A pass under way may still start goroutines, and no later one does.
	done := make(chan struct{})
	go func() {
		r.work.Wait()
		close(done)
	}()
	r.mu.Unlock()
	select {
	case <-done:
	case <-time.After(patience):
	}
}

func (r *reconciler) loop() {
	// No timer is set for a time that has come: see package timers.
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for {
		timer.Stop()
		due := r.pass()
		if wait := time.Until(due); wait > 0 {
			timer.Reset(wait)
		} else if !due.IsZero() {
			r.inbox.wake()
		}
		select {
		case <-r.ctx.Done():
			return
		case <-r.inbox.woken:
		case <-timer.C:
		}
	}
}

// pass returns the time for the next one.
func (r *reconciler) pass() time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() != nil {
		return time.Time{}
	}
	now := time.Now()
	for _, m := range r.inbox.take() {
		r.planner.Step(now, m.input)
		r.executor.note(m.input)
		r.reporter.file(now, &m)
	}
	snapshot, sized := r.planner.Survey(now)
	r.dispatch()
	if s := r.settings; sized {
		scaled := r.scale(s.Scaler, snapshot)
		if r.ctx.Err() != nil || r.settings != s {
			return time.Now()
		}
		now = time.Now()
		r.planner.Step(now, scaled)
	}
	due := r.planner.Plan(now)
	r.dispatch()
	r.observer.capacity.offer(r.planner.Capacity())
	r.reporter.announceProblem(now)
	if r.planner.Drained() {
		r.onDrained()
	}
	return due
}

// scale lets go of the lock, so that a slow Scaler holds up only its own pool.
func (r *reconciler) scale(scaler scaling.Scaler, snapshot scaling.Snapshot) (scaled plan.Scaled) {
	r.scalingSince = snapshot.Time
	r.mu.Unlock()
	scaled.Fault = faultOf(guard("scale", func() error { scaled.Decision = scaler.Scale(snapshot); return nil }))
	r.mu.Lock()
	r.scalingSince = time.Time{}
	return scaled
}

// dispatch hands out what the planner has decided.
func (r *reconciler) dispatch() {
	out, next := r.planner.Take(), r.settings
	for i := range out.Events {
		e := &out.Events[i]
		if r.reporter.report(e, r.settings); e.Kind == plan.RunnerFailed && e.Runner.Placed {
			ref := Ref{Owner: r.settings.owner, Name: e.Runner.Name}
			r.executor.recordFailure(r.settings.backend(e.Runner.Backend), ref, r.reporter.dossier(ref.Name).failure)
		}
		next = r.heed(e)
	}
	for i := range out.Actions {
		r.executor.begin(r.reporter.brief(&out.Actions[i], r.settings))
	}
	if next != r.settings {
		r.configure(next)
	}
}

// tell gives the planner an input from the pool's user. The caller holds the lock.
func (r *reconciler) tell(input plan.Input) {
	r.planner.Step(time.Now(), input)
	r.inbox.wake()
}

// configure brings all parts up to new settings. The caller holds the lock.
func (r *reconciler) configure(s *settings) {
	old := r.settings
	if r.settings = s; r.ctx.Err() != nil {
		return
	}
	r.tell(plan.Configured{Settings: s.forPlanner(r.pollInterval)})
	r.observer.configure(s, old)
	if old != nil && !same(s.providerInfo.Follower, old.providerInfo.Follower) {
		for runner := range r.planner.Runners() {
			if r.executor.end(runner.Name, plan.Follow) {
				r.executor.begin(r.reporter.brief(&plan.Action{Op: plan.Follow, Backend: runner.Backend, Runner: runner}, s))
			}
		}
	}
}

func (r *reconciler) describe(status *PoolStatus, shows func(pool string) bool) {
	now := time.Now()
	r.reporter.describe(now, status, r.settings, shows)
	stall := r.settings.provider.stall()
	for _, b := range r.settings.backends {
		stall = cmp.Or(stall, b.calls.stall())
	}
	if !r.scalingSince.IsZero() && now.Sub(r.scalingSince) >= stallLimit {
		stall = &Diagnosis{Cause: CauseHookFailed, Message: "its scaler has not returned", Hint: "Mend the Scaler, which must not block, and restart."}
	}
	if stall != nil {
		status.Stalled, status.Health, status.Hold, status.Problem = true, HealthFailing, HoldFault, stall
		status.Reason, status.Hint = "the pool has stalled: "+stall.Message, stall.Hint
	}
}
