//go:build linux

package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/runner"
)

var (
	soakSeed = flag.Uint64("soak.seed", 1, "fixes the soak's draws of jobs, faults, lies and kills, though not their timing")
	soakTime = flag.Duration("soak.time", 10*time.Minute, "the longest that the soak queues jobs, in all; it then waits for those")
)

const (
	// stall is the longest that the soak waits for any progress. It is above the two
	// minutes after which a Manager repeats a signal that was lost, twice over.
	stall = 5 * time.Minute
	tick  = 50 * time.Millisecond
	// jobsPerKill is how many jobs end for each runner that the soak kills.
	jobsPerKill = 12
	// realMax is the size of the pool of GitHub's own runners, each of which takes seconds of a core to start.
	realMax = 2
	// longestLie bounds a spell in which a service tells the same lies, or none.
	longestLie = 4 * time.Second
)

// soakForm is the size of a soak. Its jobs are the most that each pool gets, if there is time.
type soakForm struct {
	// stormJobs are served while the daemon is killed, and then one daemon serves
	// calmJobs in each of calmRounds.
	stormJobs, calmJobs, calmRounds int
	max                             int
	// Most jobs take up to usualJob, and one in twenty up to longestJob.
	usualJob, longestJob time.Duration
	// hurried has the soak repeat lost signals, for which the daemon waits minutes, and measure briefly.
	hurried bool
	// real adds a pool of GitHub's own runners.
	real bool
}

func formFor(kind string) soakForm {
	const shortJob = 400 * time.Millisecond
	full, hasRunner := os.Getenv("RUNNERKIT_TEST_SOAK") == "1", os.Getenv("RUNNERKIT_TEST_RUNNER") != ""
	switch {
	case full && kind == onProcess:
		return soakForm{stormJobs: 3000, calmJobs: 125, calmRounds: 4, max: 12, usualJob: shortJob, longestJob: 8 * time.Second, real: hasRunner}
	case full:
		return soakForm{stormJobs: 3000, calmJobs: 14, calmRounds: 3, max: 4, usualJob: 2 * briefJob, longestJob: 30 * time.Second, real: hasRunner}
	case kind == onProcess:
		return soakForm{stormJobs: 16, calmJobs: 6, calmRounds: 2, max: 8, usualJob: shortJob, longestJob: time.Second, hurried: true}
	default:
		return soakForm{stormJobs: 3, calmJobs: 1, calmRounds: 2, max: 3, usualJob: shortJob, longestJob: time.Second, hurried: true}
	}
}

// TestSoak has runnerd serve GitHub, HCP Terraform and Scalr at once, while calls
// fail, the services lie, runners are killed, and so is runnerd. RUNNERKIT_TEST_SOAK=1
// asks for the full form, which needs a longer -timeout.
func TestSoak(t *testing.T) {
	onBackends(t, func(t *testing.T, b *bed) {
		s := newSoak(b)
		began := time.Now()
		s.storm()
		t.Logf("the storm took %s", time.Since(began).Round(time.Second))
		s.calm()
		s.auditHistory()
		s.daemon.drain()
		assert.Empty(t, s.remains(true), "left after the drain")
		s.audit()
		t.Logf("the soak took %s, with seed %d", time.Since(began).Round(time.Second), *soakSeed)
	})
}

// soak is one run on one backend. Only the test's goroutine uses it.
type soak struct {
	*bed
	form   soakForm
	random *rand.Rand
	lanes  []*lane
	engine *engine
	// daemon leads, or is about to. standby may be nil.
	daemon, standby *daemon

	// victims holds when each runner that the soak killed was last left alone.
	victims     map[string]time.Time
	daemonKills []time.Time
	failovers   int
	ended       int
}

// lane is one of the daemon's pools, with its service and its jobs.
type lane struct {
	*bed
	service soakService
	config  soakPool
	front   *front
	// jobs holds all that were queued, and open those not seen to end.
	jobs, open []soakJob
	// held runs throughout the storm, and is spared by the soak.
	held soakJob
	// toQueue jobs remain of the round. The next burst comes at burstAt.
	toQueue int
	burstAt time.Time
	// The service has told lies in so many spells. The next spell begins at spellAt.
	spells  int
	spellAt time.Time
	// hiding holds the spells in which it showed no runner as busy.
	hiding []spell
}

type spell struct{ from, to time.Time }

func newSoak(b *bed) *soak {
	s := &soak{bed: b, form: formFor(b.Kind), random: rand.New(rand.NewPCG(*soakSeed, 0)), victims: map[string]time.Time{}}
	s.engine = newEngine(b)
	spoil(b.t, s.engine.injector.Inject)
	services := []soakService{newSoakGitHub(b.t, "github"), newSoakTerraform("terraform", false), newSoakScalr()}
	if b.Kind == onProcess { // A container may take longer to start than a token lasts.
		services = append(services, newSoakTerraform("rotating", true))
	}
	if s.form.real {
		github := newSoakGitHub(b.t, "real")
		github.real = true
		services = append(services, github)
	}
	var pools []soakPool
	for _, service := range services {
		l := &lane{bed: new(*b), service: service, front: newFront(b.t, b.Kind, service)}
		l.config = service.pool(l.front.url)
		if l.Pool, l.config.Max = l.config.Name, s.form.max; l.config.Real {
			l.config.Max = realMax
		}
		b.t.Cleanup(l.clear)
		spoil(b.t, service.Inject)
		s.lanes, pools = append(s.lanes, l), append(pools, l.config)
	}
	s.daemon = newDaemon(b.t, s.config(pools))
	s.daemon.bed = b
	return s
}

// storm serves jobs while the daemon is killed every few seconds. By turns a standby takes over,
// or it is started again. A daemon lives at least until a job ends, so that a slow machine makes progress too.
func (s *soak) storm() {
	for _, l := range s.lanes {
		l.held = l.service.queue(0, true)
		l.jobs = append(l.jobs, l.held)
	}
	var due time.Time
	var endedAtStart int
	begin := func() {
		if len(s.daemonKills)%2 == 0 {
			s.standby = s.daemon.startStandby()
		}
		due, endedAtStart = time.Now().Add(s.upTo(4*time.Second)), s.ended
	}
	s.daemon.start()
	begin()
	s.serve(s.form.stormJobs, *soakTime*2/3, func() {
		if time.Now().After(due) && s.ended > endedAtStart {
			s.replaceDaemon()
			begin()
		}
	})
	s.replaceDaemon()
	for _, l := range s.lanes {
		l.held.release()
		l.open = append(l.open, l.held)
	}
}

// replaceDaemon kills the daemon, and starts another unless one stands by.
func (s *soak) replaceDaemon() {
	s.daemon.kill()
	s.daemonKills = append(s.daemonKills, time.Now())
	if s.standby == nil {
		s.daemon.start()
		return
	}
	*s.daemon, s.standby = *s.standby, nil
	s.failovers++
}

// calm has one daemon serve rounds of jobs, and compares its footprint after each
// with that after the first. Calls still fail, and runners are still killed.
func (s *soak) calm() {
	var first footprint
	for round := range s.form.calmRounds {
		s.serve(s.form.calmJobs, *soakTime/3/time.Duration(s.form.calmRounds), func() {})
		s.settle()
		if round == 0 {
			first = s.measure(func(footprint) bool { return true })
			s.t.Logf("at rest after %d jobs: %s", s.ended, first)
			continue
		}
		flat := func(now footprint) bool { return now.within(first, s.leeway()) }
		now := s.measure(flat)
		s.t.Logf("at rest after %d jobs: %s", s.ended, now)
		assert.True(s.t, flat(now), "the daemon grew from %s to %s", first, now)
	}
}

// serve queues so many jobs for each pool, or as many as there is time for, and returns once all have ended.
func (s *soak) serve(jobs int, limit time.Duration, eachTick func()) {
	for _, l := range s.lanes {
		l.toQueue = jobs
		defer l.service.lie(lies{})
	}
	deadline := time.Now().Add(limit)
	for last, lastAt := s.ended, time.Now(); ; time.Sleep(tick) {
		left := 0
		for _, l := range s.lanes {
			// The pool of real runners comes last, and gets jobs only while another has some.
			if time.Now().After(deadline) || l.config.Real && left == 0 {
				l.toQueue = 0
			}
			s.feed(l)
			s.changeLies(l)
			left += l.toQueue + len(l.open)
		}
		if left == 0 {
			return
		}
		if s.ended > last {
			last, lastAt = s.ended, time.Now()
		}
		require.Less(s.t, time.Since(lastAt), stall, "%d jobs are left, and none ends", left)
		if len(s.victims) <= s.ended/jobsPerKill {
			s.killRunner()
		}
		s.daemon.requireAlive()
		eachTick()
	}
}

// feed queues jobs in bursts, with lulls in which the pool scales down.
func (s *soak) feed(l *lane) {
	before := len(l.open)
	l.open = slices.DeleteFunc(l.open, func(job soakJob) bool { return job.fate().ended })
	s.ended += before - len(l.open)
	if len(l.open) > l.config.Max/2 {
		l.burstAt = time.Now().Add(s.upTo(500 * time.Millisecond))
	}
	if time.Now().Before(l.burstAt) {
		return
	}
	for range min(l.toQueue, 1+s.random.IntN(2*l.config.Max)) {
		duration := s.upTo(s.form.usualJob)
		if s.random.IntN(20) == 0 {
			duration = s.upTo(s.form.longestJob)
		}
		job := l.service.queue(duration, false)
		l.jobs, l.open, l.toQueue = append(l.jobs, job), append(l.open, job), l.toQueue-1
	}
}

// changeLies has a service tell each lie for a quarter of the time. The runners' output stays true.
func (s *soak) changeLies(l *lane) {
	if time.Now().Before(l.spellAt) {
		return
	}
	told := lies{idle: s.random.IntN(4) == 0, absent: s.random.IntN(4) == 0, skew: []time.Duration{-time.Hour, time.Hour, 7: 0}[s.random.IntN(8)]}
	if l.service.lie(told); told != (lies{}) {
		l.spells++
	}
	if l.spellAt = time.Now().Add(s.upTo(longestLie)); told.idle || told.absent {
		l.hiding = append(l.hiding, spell{time.Now(), l.spellAt})
	}
}

func (s *soak) upTo(d time.Duration) time.Duration { return time.Duration(s.random.Int64N(int64(d))) }

// killRunner kills a runner of a random pool, whatever it is doing, if there is one.
func (s *soak) killRunner() {
	l := s.lanes[s.random.IntN(len(s.lanes))]
	spared := l.held.fate().runner
	targets := slices.DeleteFunc(s.engine.targets(l.owner()), func(t target) bool {
		return t.runner == spared || !s.victims[t.runner].IsZero()
	})
	if spared == "" || len(targets) == 0 {
		return
	}
	victim, at := targets[s.random.IntN(len(targets))], time.Now()
	if victim.kill() {
		s.victims[victim.runner] = at
		l.service.missRunner(victim.runner)
	}
}

// settle waits until the daemon, unasked, has removed all that its runners had.
func (s *soak) settle() {
	for began := time.Now(); ; time.Sleep(4 * tick) {
		left := s.remains(false)
		for _, pool := range s.daemon.status().Pools {
			for _, r := range pool.Runners {
				left = append(left, fmt.Sprintf("the daemon's record of %s (%s)", r.Name, r.State))
			}
		}
		if len(left) == 0 {
			return
		}
		require.Less(s.t, time.Since(began), stall, "left behind: %q", left)
		if s.form.hurried {
			s.resignal()
		}
	}
}

// resignal can harm no job, since all have ended. What fails is tried the next time.
func (s *soak) resignal() {
	for _, l := range s.lanes {
		instances, _ := s.backend.List(s.t.Context(), l.owner())
		for _, instance := range instances {
			if instance.Phase == runner.PhaseRunning && !instance.StoppedAt.IsZero() && time.Since(instance.StoppedAt) > 2*time.Second {
				_ = s.backend.Stop(s.t.Context(), runner.Ref{Owner: l.owner(), Name: instance.Name}, runner.StopOptions{Grace: time.Hour, Again: true})
			}
		}
	}
}

// remains asks the services and the engine what they hold of any runner.
func (s *soak) remains(drained bool) (left []string) {
	for _, l := range s.lanes {
		objects, err := l.objects()
		if err != nil { // Such as for a directory that is being removed.
			objects = append(objects, err.Error())
		}
		left = slices.Concat(left, objects, l.service.remains(drained))
		for _, alive := range s.engine.targets(l.owner()) {
			left = append(left, "a running part of "+alive.runner)
		}
	}
	slices.Sort(left)
	return slices.Compact(left)
}

// audit blames the daemon for each lost job, unless the soak had killed its runner first.
func (s *soak) audit() {
	for _, l := range s.lanes {
		lost := 0
		for _, job := range l.jobs {
			fate := job.fate()
			if !fate.lost {
				continue
			}
			lost++
			killedAt, killed := s.victims[fate.runner]
			assert.True(s.t, killed && !fate.endedAt.Before(killedAt), "the daemon killed the job on %s, at %s", fate.runner, fate.endedAt)
		}
		s.t.Logf("%s: %d jobs, %d lost with their runners; %s; %d spells of lies", l.Pool, len(l.jobs), lost, l.front, l.spells)
		assert.Empty(s.t, l.service.mistakes())
	}
	if s.Kind != onProcess {
		s.t.Logf("%s: %s", s.Kind, s.engine.front)
	}
	s.t.Logf("%d jobs, %d runners killed, %d daemons killed, %d of them beside a standby", s.ended, len(s.victims), len(s.daemonKills), s.failovers)
	assert.NotEmpty(s.t, s.victims)
}
