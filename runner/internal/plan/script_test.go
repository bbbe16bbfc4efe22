package plan_test

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/runner/internal/plan"
)

var update = flag.Bool("update", false, "record the scripts' output anew")

// Each script is commands, with what followed indented below each. testdata/README.md lists the commands.
func TestScripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/*/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(strings.TrimPrefix(path, "testdata/"), func(t *testing.T) {
			want, err := os.ReadFile(path)
			require.NoError(t, err)
			lines := slices.DeleteFunc(strings.Split(strings.TrimSpace(string(want)), "\n"), func(line string) bool { return strings.HasPrefix(line, " ") })
			got, violations := play(lines, true)
			if *update {
				require.NoError(t, os.WriteFile(path, []byte(got), 0o644))
			} else {
				assert.Equal(t, string(want), got, "if this is right, run the test with -update")
			}
			assert.Empty(t, violations)
		})
	}
}

func TestEachReasonHasAScript(t *testing.T) {
	var all string
	paths, _ := filepath.Glob("testdata/reasons/*.txt")
	for _, path := range paths {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		all += string(text)
	}
	for reason := plan.ReasonSurplus; reason <= plan.ReasonAborted; reason++ {
		assert.True(t, strings.Contains(all, ": "+reason.String()), reason.String())
	}
}

// stage is a world, with the config and the mode that a script has given its pool.
type stage struct {
	world
	settings plan.Settings
	spares   int
	// image is that of new runners, and good the last that was proven, if the pool rolls back.
	image, good string
	rollsBack   bool
	mode        plan.Mode
	ledger      plan.Ledger
	account     *plan.Account
}

// play runs a script, lets the world calm down, drains the pool, and returns the transcript and the broken promises.
func play(lines []string, recording bool) (transcript string, violations []string) {
	s := &stage{settings: plan.Settings{
		Max: 3, StartTimeout: 2 * time.Minute, IdleTimeout: time.Minute, StopGrace: 20 * time.Minute, PollInterval: 30 * time.Second, Weight: 1,
		FallbackAfter: 10 * time.Second, Backends: []plan.Backend{{}},
	}, image: "v1"}
	s.outages = map[string]outage{}
	s.now, s.recording, s.longest, s.doubts = epoch, recording, 20*time.Minute, map[string]plan.Doubt{}
	s.account = s.ledger.Open("pool", func() {
		if s.manager != nil {
			s.manager.wake()
		}
	})
	var text strings.Builder
	for _, line := range lines {
		if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
			s.do(words[0], words[1:])
			s.advance(0, func() bool { return false })
		}
		if recording {
			text.WriteString(strings.Join(append([]string{line}, s.transcript...), "\n    ") + "\n")
			s.transcript = nil
		}
	}
	s.recording = false
	s.finish()
	return text.String(), s.violations
}

// finish ends all trouble. Every job must then run, and a drain must leave nothing.
func (s *stage) finish() {
	hidden := !s.lies[lieOmits].IsZero()
	s.lies, s.failing, s.slow, s.nextBoot, s.losesSignal = [lieKinds]time.Time{}, [plan.Sweep + 1]trouble{}, [plan.Sweep + 1]trouble{}, "", false
	s.ledger.SetBudgets(nil)
	if clear(s.outages); s.image == "broken" {
		s.configure([]string{"image=mended"})
	}
	if s.manager == nil {
		s.do("start", nil)
	}
	if hidden { // What no list shows, no drain can find.
		s.advance(s.settings.PollInterval+time.Minute, func() bool { return false })
	}
	waits := func(j *job) bool { return j.agent == nil && j.result == "" && j.location == s.location }
	served := func() bool { return !slices.ContainsFunc(s.jobs, waits) }
	if !served() {
		s.do("resume", nil)
		s.advance(12*time.Hour, served)
	}
	if !served() {
		s.violate("every job is served: not %s", s.jobs[slices.IndexFunc(s.jobs, waits)].id)
	}
	s.do("drain", nil)
	s.advance(0, func() bool { return false })
	if s.advance(6*time.Hour, s.manager.planner.Drained); !s.manager.planner.Drained() {
		s.violate("a drain ends")
	}
	s.checkDrained(&s.world)
}

func duration(text string) time.Duration {
	d, err := time.ParseDuration(text)
	if err != nil {
		panic(err)
	}
	return d
}

func number(text string) int {
	n, err := strconv.Atoi(text)
	if err != nil {
		panic(err)
	}
	return n
}

func opNamed(name string) plan.Op {
	for op := range plan.Sweep + 1 {
		if strings.ReplaceAll(op.String(), " ", "-") == name {
			return op
		}
	}
	panic("no action is called " + name)
}

func (s *stage) do(command string, args []string) {
	has := func(word string) bool { return slices.Contains(args, word) }
	switch command {
	case "provider":
		s.drains, s.location = args[0] == "terraform", args[0]+" first"
		s.noNews, s.noJudge, s.noOutput = has("no-news"), has("no-judge"), has("no-output")
		s.hidesJobs = has("hides-jobs")
		s.hidesBusy, s.sharesToken, s.likePods = has("hides-busy"), has("shared-token"), has("on-pods")
	case "pool":
		s.configure(args)
	case "budget":
		s.ledger.SetBudgets([]plan.Budget{
			{Name: "shared", Parent: "outer", Limit: plan.AmountOf(number(args[0]), 0, 0)}, {Name: "outer", Limit: plan.AmountOf(number(args[len(args)-1]), 0, 0)},
		})
		s.account.Join(s.now, "shared")
	case "start":
		s.forgetTerm()
		s.manager = newManager(&s.world, s.account)
		s.manager.heed = s.heed
		s.configure(nil)
		s.direct(s.mode)
	case "crash":
		s.manager = nil
	case "move":
		s.manager, s.location = nil, s.location+"+"
		s.excuseAll()
	case "pause", "resume", "drain", "abort":
		s.direct(map[string]plan.Mode{"pause": plan.Paused, "drain": plan.Draining, "abort": plan.Aborting}[command])
	case "wait":
		s.advance(duration(args[0]), func() bool { return false })
	case "queue":
		s.queue(duration(args[0]), has("bound"))
	case "rotate":
		s.rotations++
		s.publish(plan.ProviderNews{})
	case "skew":
		s.skew = duration(args[0])
	case "lie":
		s.lies[slices.Index(lieNames, args[0])] = s.now.Add(duration(args[1]))
		s.excuseAll()
	case "fail":
		s.failing[opNamed(args[0])] = trouble{until: s.now.Add(duration(args[1])), after: has("after")}
	case "slow":
		s.slow[opNamed(args[0])] = trouble{until: s.now.Add(duration(args[1])), delay: duration(args[2])}
	case "outage":
		s.outages[args[0]] = outage{kind: args[1], until: s.now.Add(duration(args[2]))}
		s.excuseAll()
	case "next-boot":
		s.nextBoot = args[0]
	case "lose-signal":
		s.losesSignal = true
	default:
		s.doTo(s.agent(args[0]), command)
	}
}

func (s *stage) excuseAll() {
	for _, a := range s.agents {
		a.excused = true
	}
}

func (s *stage) direct(mode plan.Mode) {
	s.abortedAll = s.abortedAll || mode == plan.Aborting
	if s.mode = mode; s.manager != nil {
		s.manager.post(plan.Directed{Mode: mode})
	}
}

func (s *stage) configure(args []string) {
	p := &s.settings
	for _, arg := range args {
		switch key, value, _ := strings.Cut(arg, "="); key {
		case "max":
			p.Max = number(value)
		case "spares":
			s.spares = number(value)
		case "reusable":
			p.Reusable = true
		case "finish-hook":
			p.FinishHook = true
		case "job-timeout":
			p.JobTimeout = duration(value)
		case "max-age":
			p.MaxAge = duration(value)
		case "grace":
			p.StopGrace = duration(value)
		case "poll":
			p.PollInterval = duration(value)
		case "image":
			s.image = value
		case "rollback":
			s.rollsBack = true
		case "backends":
			s.list(strings.Split(value, ","))
		default:
			panic("no setting is called " + key)
		}
	}
	p.Backends = slices.Clone(p.Backends)
	for i := range p.Backends {
		b := &p.Backends[i]
		b.Location, b.Revision, b.LastGood, b.Cost, b.HasLogs = b.Name, s.image, "", plan.AmountOf(1, 0, 0), true
		if s.rollsBack && s.good != s.image && !b.Removed {
			b.LastGood, b.LastGoodCost = s.good, b.Cost
		}
	}
	p.Provider = plan.Provider{
		Location: s.location, LongestJob: s.longest, Drains: s.drains,
		Watches: !s.noNews, Judges: !s.noJudge, Reads: !s.noOutput, Sweeps: s.sharesToken,
	}
	// A start that began under an earlier maximum may still land.
	s.max, s.reusable, s.jobTimeout, s.grace = max(s.max, p.Max), p.Reusable, p.JobTimeout, p.StopGrace
	if s.manager != nil {
		s.manager.spares = s.spares
		s.manager.post(plan.Configured{Settings: *p})
	}
}

// list gives the pool its backends, each NAME or NAME:MAX. Those left out stay until they are empty.
func (s *stage) list(entries []string) {
	var backends []plan.Backend
	for _, entry := range entries {
		name, most, _ := strings.Cut(entry, ":")
		backends = append(backends, plan.Backend{Name: name, Max: number(cmp.Or(most, "0"))})
	}
	for _, old := range s.settings.Backends {
		if old.Removed = true; old.Name != "" && !slices.ContainsFunc(backends, func(b plan.Backend) bool { return b.Name == old.Name }) {
			backends = append(backends, old)
		}
	}
	s.settings.Backends = backends
}

func (s *stage) heed(event *plan.Event) {
	switch event.Kind {
	case plan.Proven:
		if s.image != "broken" {
			s.good = s.image
		}
	case plan.Emptied:
		s.note("backend %s is empty", event.Text)
		s.settings.Backends = slices.DeleteFunc(slices.Clone(s.settings.Backends), func(b plan.Backend) bool { return b.Removed && b.Name == event.Text })
		s.configure(nil)
	}
}

// doTo does something to one runner.
func (s *stage) doTo(a *agent, command string) {
	if command == "drain-runner" || command == "abort-runner" {
		if command == "abort-runner" {
			s.aborted = append(s.aborted, a.name)
		}
		if s.manager != nil {
			s.manager.post(plan.Ordered{Runner: a.name, Abort: command == "abort-runner"})
		}
		return
	}
	if a.instance.Phase != plan.PhaseRunning {
		return
	}
	if command == "withdraw" && a.lastJob != nil {
		return
	}
	a.excused = true
	switch command {
	case "silence":
		a.silent, a.instance.Phase, a.instance.Problem = true, plan.PhaseEnded, &plan.Fault{Err: errInjected, Disruption: true}
	case "kill":
		s.destroy(a, "")
		a.instance.Phase, a.instance.EndedAt, a.instance.Exited, a.instance.ExitCode = plan.PhaseEnded, s.now, true, 137
	case "vanish":
		s.destroy(a, "")
		a.instance = plan.Instance{}
	case "break":
		a.instance.Problem = &plan.Fault{Err: errInjected}
	case "withdraw":
		s.publish(plan.ProviderNews{Outcomes: []plan.Outcome{{Runner: a.name, Job: plan.Job{ID: fmt.Sprint("w", s.seq)}, Result: plan.Cancelled}}})
	case "dismiss":
		a.dismissed = true
	case "disconnect", "deregister":
		s.killJob(a, "")
		a.connected, a.registered = false, a.registered && command == "disconnect"
		s.print(a, plan.Testimony{Trouble: &plan.Fault{Err: errInjected}})
	default:
		panic("no command is called " + command)
	}
	s.report(a)
	s.show(a)
}
