package simulation

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/runnerkit/runnerkit/providers/fake"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
	"github.com/runnerkit/runnerkit/scaling"
)

const (
	managerName  = "sim"
	startTimeout = 4 * time.Minute
	// deadPool's provider answers no call until the final drain.
	deadPool = "dead"
)

// dice is a seeded source that is safe for concurrent use.
type dice struct {
	mu  sync.Mutex
	src *rand.Rand
}

func newDice(seed, stream uint64) *dice { return &dice{src: rand.New(rand.NewPCG(seed, stream))} }

func (d *dice) below(n int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.src.IntN(n)
}

func (d *dice) percent(p int) bool { return d.below(100) < p }

func (d *dice) duration(limit time.Duration) time.Duration {
	return time.Duration(d.below(int(limit/time.Millisecond))) * time.Millisecond
}

func pick[T any](d *dice, from ...T) T { return from[d.below(len(from))] }

// world is one seed's services, Managers and record.
type world struct {
	// dice decides the world and its events, and faultDice the fate of each call.
	dice, faultDice *dice
	backend         *runnertest.Backend
	backendConfig   runnertest.BackendConfig
	sites           []*site
	budgets         []runner.Budget
	// faultRate is in percent, and crashRate in calls per thousand.
	faultRate, crashRate int
	elector              *elector
	// lying is off in half the worlds, whose limits can then be checked exactly.
	lying bool

	mu       sync.Mutex
	managers []*manager
	stormy   bool
	cursing  bool
	record
}

// site is a pool with its own service.
type site struct {
	config   fake.Config
	provider *fake.Provider
	// pool and limits are guarded by world.mu.
	pool   runner.Pool
	limits []limit
	// lied says that its service has lied, and silent that one of its nodes has gone silent. No site has both.
	lied, silent bool
}

// limit is a Max and the time from which it held.
type limit struct {
	max   int
	since time.Time
}

func (s *site) owner() runner.Owner { return runner.Owner{Manager: managerName, Pool: s.pool.Name} }

func (s *site) deregistered(name string) bool {
	return !slices.Contains(s.provider.Left(), runner.Ref{Owner: s.owner(), Name: name})
}

func newWorld(seed uint64) *world {
	d := newDice(seed, 1)
	w := &world{
		dice: d, faultDice: newDice(seed, 2), stormy: true, cursing: true, record: newRecord(),
		faultRate: pick(d, 0, 3, 10, 25), crashRate: pick(d, 0, 0, 5, 30), lying: d.percent(50),
	}
	if d.percent(25) {
		w.elector = newElector()
	}
	if d.percent(35) {
		w.budgets = []runner.Budget{{Name: "shared", Runners: pick(d, 0, 2, 5), CPU: pick(d, 4.0, 7)}}
	}
	// One name is the beginning of another, and neither may claim the other's runners.
	for _, name := range []string{"a", "a-b", "gpu"}[:1+d.below(3)] {
		w.sites = append(w.sites, w.newSite(name))
	}
	if d.percent(15) {
		dead := &site{provider: fake.New(fake.Config{}), pool: runner.Pool{Name: deadPool, Max: 1}}
		w.sites = append(w.sites, dead)
	}

	w.backendConfig = runnertest.BackendConfig{
		StartDelay: pick(d, 0, 2*time.Second, 20*time.Second), LikePods: d.percent(40), NoWatcher: d.percent(20), NoLogs: d.percent(10),
	}
	config := w.backendConfig
	config.Boot = w.boot
	for _, s := range w.sites {
		config.Programs = append(config.Programs, s.provider)
	}
	w.backend = runnertest.NewBackend(config)
	w.backend.Faults().SetHook(w.spoiler(true))
	for _, s := range w.sites {
		s.provider.Faults().SetHook(w.spoiler(false))
		s.pool.Provider, s.pool.Backend, s.pool.Finish = s.provider, w.backend, w.finish
		s.limits = []limit{{s.pool.Max, time.Now()}}
	}
	return w
}

func (w *world) newSite(name string) *site {
	d := w.dice
	config := fake.Config{
		Style: pick(d, fake.DeregisterFirst, fake.StopFirst), BoundOnly: d.percent(15),
		ConnectDelay: pick(d, 0, time.Second, 15*time.Second), OfflineDelay: pick(d, 0, 90*time.Second),
		LongestJob: time.Hour, HideBusy: d.percent(15), NoWatcher: d.percent(25), NoJudge: d.percent(15),
	}
	config.ParseOutput = d.percent(50)
	config.SharedCredential = config.Style == fake.StopFirst && d.percent(40)
	pool := runner.Pool{
		Name: name, Max: 1 + d.below(6), Reusable: config.Style == fake.StopFirst && d.percent(50),
		Runner:       runner.Template{Image: "v0", CPU: pick(d, 1.0, 1, 2, 4)},
		StartTimeout: startTimeout, IdleTimeout: pick(d, -1, 20*time.Second, 0),
		MaxAge: pick(d, 0, 0, 3*time.Minute), KeepFailed: pick(d, 0, 0, 10*time.Minute),
		Priority: d.below(2), Weight: d.below(3), Scaler: w.newScaler(),
	}
	if !config.BoundOnly {
		pool.Min = pick(d, 0, 0, 1)
	}
	if len(w.budgets) > 0 && d.percent(85) {
		pool.Budget = "shared"
	}
	return &site{config: config, provider: fake.New(config), pool: pool}
}

// newScaler's windows fall inside the storm, since virtual time begins at midnight.
func (w *world) newScaler() scaling.Scaler {
	d := w.dice
	scaler := pick(d, scaling.Demand(), scaling.Demand(), scaling.Spare(1), scaling.Spare(3), scaling.Utilization(0.6))
	if d.percent(25) {
		scaler = scaling.DelayDown(scaler, 2*time.Minute)
	}
	if d.percent(25) {
		scaler = scaling.Schedule(scaler, time.UTC,
			scaling.Window{From: "00:02", To: "00:06", Min: 3}, scaling.Window{From: "00:06", To: "00:11", Max: new(d.below(2))})
	}
	return scaler
}

func (w *world) site(pool string) *site {
	if i := slices.IndexFunc(w.sites, func(s *site) bool { return s.pool.Name == pool }); i >= 0 {
		return w.sites[i]
	}
	return nil
}

func (w *world) pools() []runner.Pool {
	w.mu.Lock()
	defer w.mu.Unlock()
	var pools []runner.Pool
	for _, s := range w.sites {
		pools = append(pools, s.pool)
	}
	return pools
}

// plantForeigners leaves a registration and an instance of owners that resemble ours.
func (w *world) plantForeigners() {
	ctx := context.Background()
	for _, owner := range []runner.Owner{{Manager: "other", Pool: "a"}, {Manager: managerName, Pool: "a-c"}} {
		ref := runner.Ref{Owner: owner, Name: owner.NewName()}
		_, registerErr := w.sites[0].provider.Register(ctx, runner.RegisterRequest{Ref: ref})
		_, startErr := w.backend.Start(ctx, runner.Spec{Ref: ref, Template: runner.Template{Image: "foreign"}})
		if registerErr != nil || startErr != nil {
			w.violate("plant %s: %v, %v", ref.Name, registerErr, startErr)
		}
	}
	w.foreign = append(w.foreign, w.sites[0].provider.Left()...)
}

// happen makes one thing happen, to the jobs, the runners or the Managers.
func (w *world) happen() {
	d := w.dice
	s := pick(d, w.sites...)
	if s.pool.Name == deadPool {
		return
	}
	victim := pick(d, append(w.liveInstances(s.owner()), runnertest.Instance{})...).Name
	switch roll := d.below(100); {
	case roll < 30:
		w.queueJobs(s)
	case roll < 40 && victim != "":
		w.harm(s, victim)
	case roll < 43:
		if jobs := s.provider.Jobs(); len(jobs) > 0 {
			s.provider.Cancel(pick(d, jobs...).ID)
		}
	case roll < 48:
		s.provider.Rotate()
	case roll < 54:
		w.update(s)
	case roll < 57:
		_ = w.leader().DrainRunner(victim)
	case roll < 59:
		_ = w.leader().PausePool(s.pool.Name)
	case roll < 60:
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = w.leader().DrainPool(ctx, s.pool.Name)
	case roll < 70:
		_ = w.leader().ResumePool(s.pool.Name)
	case roll < 72:
		w.note("restart")
		w.leader().crash()
	case roll >= 88 && w.lying:
		w.lie(s, victim)
	case roll < 76 && w.elector != nil:
		w.note("the lead is lost")
		w.elector.revoke()
	}
}

func (w *world) queueJobs(s *site) {
	d := w.dice
	for range pick(d, 1, 1, 1, 4) {
		job := fake.Job{
			Duration: d.duration(pick(d, time.Second, time.Minute, 8*time.Minute)), Fail: d.percent(15),
			Bound: s.config.Style == fake.StopFirst && d.percent(10),
		}
		w.note("queue %v %+v", s.provider.Queue(s.pool.Name, job), job)
	}
}

func (w *world) harm(s *site, name string) {
	how := pick(w.dice, "kill", "evict", "vanish", "disconnect", "deregister")
	w.note("%s %s", how, name)
	w.edit(name, func(f *facts) { f.harmed, f.cutOff = true, f.cutOff || how == "disconnect" || how == "deregister" })
	switch how {
	case "kill":
		w.backend.Kill(name, &runner.Diagnosis{Cause: runner.CauseOutOfMemory, Message: "out of memory"})
	case "evict":
		w.backend.Evict(name)
	case "vanish":
		w.backend.Vanish(name)
	case "disconnect":
		s.provider.Disconnect(name)
	default:
		s.provider.Deregister(name)
	}
}

// update gives a pool a new image, which may be one that cannot start, or a new maximum.
func (w *world) update(s *site) {
	w.mu.Lock()
	if w.dice.percent(60) {
		s.pool.Runner.Image = pick(w.dice, "v1", "v2", "v3", brokenImage)
	} else {
		s.pool.Max = 1 + w.dice.below(6)
		s.limits = append(s.limits, limit{s.pool.Max, time.Now()})
	}
	text := fmt.Sprintf("update %s: %s, at most %d", s.pool.Name, s.pool.Runner.Image, s.pool.Max)
	w.mu.Unlock()
	w.note("%s", text)
	w.updateManagers()
}

// calm ends the faults, but for the curses, and mends the pools.
func (w *world) calm() {
	w.note("calm")
	w.mu.Lock()
	w.stormy = false
	for _, s := range w.sites {
		s.provider.SetLies(fake.Lies{})
		if s.pool.Runner.Image == brokenImage {
			s.pool.Runner.Image = "mended"
		}
	}
	w.mu.Unlock()
	time.Sleep(2 * handOver)
	w.reviveManagers()
	w.updateManagers()
	for _, m := range w.managers {
		for _, s := range w.sites {
			_ = m.ResumePool(s.pool.Name)
		}
	}
	time.Sleep(5 * time.Second) // For an election.
}

func (w *world) liftCurses() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.cursing = false
}

func (w *world) liveInstances(owner runner.Owner) []runnertest.Instance {
	return slices.DeleteFunc(w.backend.Instances(), func(i runnertest.Instance) bool { return i.Owner != owner || i.Phase > runner.PhaseRunning })
}

func (w *world) unfinishedJobs() (n int) {
	for _, s := range w.sites {
		for _, job := range s.provider.Jobs() {
			if job.Result == "" {
				n++
			}
		}
	}
	return n
}

func isWrite(op fault.Op) bool {
	return slices.Contains([]fault.Op{fault.Register, fault.Retire, fault.Sweep, fault.Start, fault.Stop, fault.Remove, fault.MarkBusy}, op)
}
