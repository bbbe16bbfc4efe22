package simulation

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/runnerkit/runnerkit/providers/fake"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
)

const secretMark = "fake-secret-"

// record is what the world itself has seen. It is guarded by world.mu.
type record struct {
	runners    map[string]*facts
	foreign    []runner.Ref
	journal    []string
	violations []string
	// calls counts those that were made at the instant callsAt.
	calls   int
	callsAt time.Time
}

type facts struct {
	// harmed says that the world did something to it that may be reported as a failure.
	harmed bool
	// mute says that it never connects, and cutOff that it lost its connection.
	mute, cutOff bool
	// asked says that a Manager began to retire it while it lived.
	asked bool
	// askedAt is when that one chose to. The inquiry comes before the call, so doubt can begin then.
	askedAt time.Time
	// lostSignal says that a signal never reached it.
	lostSignal bool
	// retired says that a Manager has tried to retire it, and unseen that the lookup
	// which came next failed: an earlier death, of which no news came, stays hidden.
	retired, unseen bool
	finished        bool
}

func newRecord() record { return record{runners: map[string]*facts{}} }

func (w *world) edit(name string, change func(*facts)) facts {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.runners[name] == nil {
		w.runners[name] = &facts{}
	}
	change(w.runners[name])
	return *w.runners[name]
}

func (w *world) factsOf(name string) facts { return w.edit(name, func(*facts) {}) }

func stamp(format string, args ...any) string {
	return time.Now().Format("15:04:05.000 ") + fmt.Sprintf(format, args...)
}

func (w *world) note(format string, args ...any) {
	line := stamp(format, args...)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.journal = append(w.journal, line)
}

func (w *world) violate(format string, args ...any) {
	line := stamp(format, args...)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.violations, w.journal = append(w.violations, line), append(w.journal, "BROKEN "+line)
}

// report gives the broken promises, and the story up to the first.
func (w *world) report() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.violations) == 0 {
		return ""
	}
	text := fmt.Sprintf("BROKEN %s\nbackend %+v\nbudgets %+v\n", w.violations[0], w.backendConfig, w.budgets)
	for _, s := range w.sites {
		text += fmt.Sprintf("pool %s %+v min=%d reusable=%t budget=%s cpu=%v\n",
			s.pool.Name, s.config, s.pool.Min, s.pool.Reusable, s.pool.Budget, s.pool.Runner.CPU)
	}
	first := slices.IndexFunc(w.journal, func(line string) bool { return strings.HasPrefix(line, "BROKEN") })
	return text + strings.Join(w.journal[:min(first, 3000)], "\n")
}

// journalHandler puts a Manager's log in the journal.
type journalHandler struct{ *world }

func (journalHandler) Enabled(context.Context, slog.Level) bool { return true }
func (h journalHandler) WithAttrs([]slog.Attr) slog.Handler     { return h }
func (h journalHandler) WithGroup(string) slog.Handler          { return h }

func (h journalHandler) Handle(_ context.Context, r slog.Record) error {
	line := "  " + r.Message
	r.Attrs(func(a slog.Attr) bool {
		if a.Key != "hint" {
			line += " " + a.Value.String()
		}
		return true
	})
	h.note("%s", line)
	h.checkNoSecret(line)
	return nil
}

func (w *world) checkNoSecret(text string) {
	if strings.Contains(text, secretMark) {
		w.violate("no secret shows: %s", text)
	}
}

// spinCalls is more calls than any world needs at one instant.
const spinCalls = 2000

// spins reports whether calls keep virtual time from passing.
func (w *world) spins() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if now := time.Now(); !now.Equal(w.callsAt) {
		w.calls, w.callsAt = 0, now
	}
	w.calls++
	return w.calls > spinCalls
}

func (w *world) checkSpec(spec runner.Spec) {
	w.checkNoSecret(fmt.Sprint(spec.Labels, spec.Command, spec.Args, spec.Env))
}

func (w *world) checkWrite(caller *manager, call fault.Call) {
	if call.Owner.Manager != managerName || w.site(call.Owner.Pool) == nil || call.Name != "" && !call.Owner.Owns(call.Name) {
		w.violate("nothing foreign is touched: %+v", call)
	}
	if w.elector != nil && w.elector.current() != caller {
		w.violate("only the leader acts: %+v", call)
	}
	instance, exists := w.backend.Instance(call.Name)
	if call.Op == fault.Remove && exists && instance.Phase <= runner.PhaseEnded && !w.factsOf(call.Name).finished {
		w.violate("the final record comes before the removal: %s", call.Name)
	}
}

// noteRetire counts also the call of a Manager that is crashing, which still takes effect.
func (w *world) noteRetire(caller *manager, ref runner.Ref) {
	instance, exists := w.backend.Instance(ref.Name)
	lived := exists && (instance.Phase <= runner.PhaseRunning || instance.EndedAt.Equal(time.Now()))
	askedAt, draining := time.Now(), false
	for _, r := range caller.Status().Pool(ref.Owner.Pool).Runners {
		if r.Name == ref.Name && r.State == runner.StateDraining {
			askedAt, draining = r.Timeline[len(r.Timeline)-1].Time, true
		}
	}
	if silent := exists && instance.Phase == runner.PhaseEnded && instance.EndedAt.IsZero(); silent {
		lived = draining // It lives, and the Manager may be sending it away before it has heard of the silence.
	}
	w.edit(ref.Name, func(f *facts) {
		if lived && !f.asked {
			f.asked, f.askedAt = true, askedAt
		}
		f.retired, f.unseen = true, false
	})
}

// finish is each pool's hook.
func (w *world) finish(_ context.Context, record runner.Record) error {
	f := w.edit(record.Name, func(f *facts) { f.finished = true })
	d := record.Diagnosis
	truth, exists := w.backend.Instance(record.Name)
	// A runner on a silent node may yet do its job.
	worked := exists && truth.Exit == nil && record.Outcome != nil && record.Outcome.Result != runner.ResultFailed
	endedBadly := exists && !worked && truth.Phase == runner.PhaseEnded && (truth.Problem != nil || truth.Exit != nil && truth.Exit.Code != 0)
	jobFailed := record.Outcome != nil && record.Outcome.Result == runner.ResultFailed
	switch {
	case d == nil && (endedBadly && !f.asked && !f.unseen || jobFailed):
		w.violate("no silent failure: %s ended as %+v", record.Name, truth.Instance)
	case d == nil:
	case d.Cause == "" || d.Message == "" || d.Hint == "":
		w.violate("a failure has a cause and a next step: %+v", *d)
	case !f.harmed && d.Cause != runner.CauseJobFailed && !w.mayLookFailed(record):
		w.violate("not knowing is not absence: healthy runner %s was reported as %v", record.Name, d)
	default:
		w.checkNoSecret(fmt.Sprint(*d, record.Err))
	}
	return nil
}

// mayLookFailed reports whether the Manager can have no way to know that a healthy runner was so.
func (w *world) mayLookFailed(record runner.Record) bool {
	switch record.Diagnosis.Cause {
	case runner.CauseRateLimited:
		return true // Another call's limit held back its registration.
	case runner.CauseCredentialRejected, runner.CauseExited:
		// It was deregistered before it connected, and the answer was lost.
		return w.factsOf(record.Name).asked && !record.WasOnline && w.site(record.Owner.Pool).config.Style == fake.DeregisterFirst
	case runner.CauseUnreachable, runner.CauseNeverRegistered:
		return w.misled(record.Owner.Pool)
	case runner.CauseTimedOut:
		f, s := w.factsOf(record.Name), w.site(record.Owner.Pool)
		// It worked on, and with no outcome of one of its jobs it could get no second signal.
		deaf := f.lostSignal && s.pool.Reusable
		// An earlier Manager deregistered it when it was dismissed, and only its output is left to speak of its job.
		forgotten := f.asked && record.Adopted && s.config.NoJudge && s.config.Style == fake.DeregisterFirst && s.deregistered(record.Name)
		return record.WasBusy && (deaf || forgotten)
	case runner.CauseVanished:
		return w.backendConfig.LikePods && w.factsOf(record.Name).asked // The mark of its stop went with it.
	default:
		return false
	}
}

// doubtHold is how long a runner in doubt holds its slot.
const doubtHold = 3 * time.Minute

// holdsSlot counts the live instances of a pool, but for those that a Manager may have given up.
func (w *world) holdsSlot(s *site) (n int) {
	if w.misled(s.pool.Name) {
		return 0
	}
	for _, instance := range w.liveInstances(runner.Owner{Manager: managerName, Pool: s.pool.Name}) {
		f := w.factsOf(instance.Name)
		// The start deadline runs from the registration, which may have been slow.
		late := time.Since(instance.CreatedAt) > startTimeout/2
		// One that was deregistered can take no job, and may be left alive in doubt.
		doubted := f.asked && time.Since(f.askedAt) >= doubtHold && s.deregistered(instance.Name)
		if !f.cutOff && (!f.mute || !late) && !doubted {
			n++
		}
	}
	return n
}

func (w *world) checkLimits(pool string) {
	s := w.site(pool)
	w.mu.Lock()
	most := 0
	for i, l := range s.limits {
		// A start that began under an earlier maximum may still land.
		if i == len(s.limits)-1 || time.Since(s.limits[i+1].since) < startTimeout {
			most = max(most, l.max)
		}
	}
	w.mu.Unlock()
	if n := w.holdsSlot(s); n > most {
		w.violate("no start passes Max: pool %s has %d live instances, and may have %d", pool, n, most)
	}
	if s.pool.Budget == "" {
		return
	}
	runners, cpu := 0, 0.0
	for _, member := range w.sites {
		if member.pool.Budget != "" {
			n := w.holdsSlot(member)
			runners, cpu = runners+n, cpu+float64(n)*member.pool.Runner.CPU
		}
	}
	if budget := w.budgets[0]; budget.Runners > 0 && runners > budget.Runners || cpu > budget.CPU {
		w.violate("no start passes a budget: %d runners and %v CPUs are live, of %+v", runners, cpu, budget)
	}
}

func (w *world) statusText() string {
	text, err := json.Marshal(w.leader().Status())
	if err != nil {
		w.violate("encode the status: %v", err)
	}
	return string(text)
}

func (w *world) checkStatus() {
	for _, pool := range w.leader().Status().Pools {
		if pool.Reason == "" || pool.Health != runner.HealthOK && pool.Hint == "" {
			w.violate("a pool says why, and what to do: %+v", pool)
		}
	}
	if w.dice.percent(5) {
		w.checkNoSecret(w.statusText())
	}
}

func (w *world) checkRemains() {
	var left []runner.Ref
	for _, s := range w.sites {
		for _, job := range s.provider.Killed() {
			w.violate("no job is killed: %+v", job)
		}
		left = append(left, s.provider.Left()...)
	}
	if !slices.Equal(left, w.foreign) {
		w.violate("nothing leaks, and nothing foreign is touched: the providers hold %v, not %v", left, w.foreign)
	}
	foreigners := 0
	for _, instance := range w.backend.Instances() {
		if !slices.Contains(w.foreign, runner.Ref{Owner: instance.Owner, Name: instance.Name}) {
			w.violate("nothing leaks: %+v", instance)
		} else if instance.Phase == runner.PhaseRunning {
			foreigners++
		}
	}
	if foreigners != 2 {
		w.violate("nothing foreign is touched: %d of 2 still run", foreigners)
	}
}
