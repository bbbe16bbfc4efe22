package runnertest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/runnerkit/runnerkit/internal/redact"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
)

// instance is one runner of the fake Backend.
type instance struct {
	backend  *Backend
	pool     *pool
	redactor redact.Redactor

	// control orders the calls into the Program. They are made without backend.mu,
	// because the Program calls back.
	control sync.Mutex
	signal  func()
	kill    func(fault.Killer)
	port    *listener // nil unless a Func plays the instance

	// backend.mu guards the rest.
	state   runner.Instance
	log     output
	signals int
	busy    bool
	// silent says that its program may run although it shows as ended.
	silent bool
}

// create returns the instance of spec's name, and whether it had to be made.
func (b *Backend) create(spec runner.Spec, boot Boot) (in *instance, isNew bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if existing := b.instances[spec.Name]; existing != nil {
		return existing, false
	}
	p := b.pool(spec.Owner)
	in = &instance{backend: b, pool: p, redactor: redact.New(spec.SecretValues()...), state: runner.Instance{
		Name: spec.Name, Phase: runner.PhasePending, Labels: spec.Labels, CreatedAt: time.Now(), Problem: boot.Problem,
		Facts: runner.Facts{Image: spec.Image, MemoryLimit: spec.Memory},
	}}
	in.state.Labels.Metadata = maps.Clone(spec.Labels.Metadata)
	b.instances[spec.Name], p.instances = in, append(p.instances, in)
	p.tally.Created++
	p.tally.Live++
	p.tally.Peak = max(p.tally.Peak, p.tally.Live)
	p.history.Note(spec.Name, runner.Instance{}, false)
	in.publish()
	return in, true
}

func (in *instance) view() runner.Instance {
	in.backend.mu.Lock()
	defer in.backend.mu.Unlock()
	return in.state
}

// run ends the pending phase.
func (in *instance) run(spec runner.Spec, boot Boot) {
	in.control.Lock()
	defer in.control.Unlock()
	if !in.begin(spec, boot) {
		return
	}
	if boot.Exit != nil {
		in.exit(*boot.Exit)
		return
	}
	exit := func(code int) { in.exit(runner.Exit{Code: code}) }
	for _, program := range in.backend.config.Programs {
		if f, ok := program.(Func); ok {
			in.port = newListener(in.view().Address)
			in.signal, in.kill = f.launch(spec, in, in.port, exit)
			return
		}
		if in.signal, in.kill = program.Launch(spec, in, exit); in.signal != nil {
			return
		}
	}
	in.signal, in.kill = func() { exit(0) }, nil
}

// begin reports whether the command is to run.
func (in *instance) begin(spec runner.Spec, boot Boot) bool {
	in.backend.mu.Lock()
	defer in.backend.mu.Unlock()
	if in.state.Phase != runner.PhasePending {
		return false
	}
	in.log.append([]byte(boot.Output))
	if boot.Problem != nil {
		in.end(nil, boot.Problem)
		return false
	}
	in.change(func(s *runner.Instance) {
		s.Phase, s.StartedAt = runner.PhaseRunning, time.Now()
		if spec.Port != 0 {
			s.Address = cmp.Or(boot.Address, fmt.Sprintf("%s.invalid:%d", spec.Name, spec.Port))
		}
	})
	return true
}

func (in *instance) exit(exit runner.Exit) {
	in.backend.mu.Lock()
	defer in.backend.mu.Unlock()
	in.end(&exit, nil)
}

func (in *instance) stop(again, loseSignal bool) {
	in.control.Lock()
	defer in.control.Unlock()
	if in.mark(again) && !loseSignal {
		in.signal()
	}
}

// mark records the stop, and reports whether a signal is due.
func (in *instance) mark(again bool) bool {
	in.backend.mu.Lock()
	defer in.backend.mu.Unlock()
	first := in.state.StoppedAt.IsZero()
	if in.state.Phase >= runner.PhaseEnded || !first && !again {
		return false
	}
	if first {
		in.change(func(s *runner.Instance) { s.StoppedAt = time.Now() })
	}
	if in.state.Phase == runner.PhasePending {
		in.end(nil, nil)
		return false
	}
	in.signals++
	return true
}

// destroy calls record, with backend.mu held, and kills the program if it ran.
func (in *instance) destroy(by fault.Killer, record func()) {
	in.control.Lock()
	defer in.control.Unlock()
	b := in.backend
	b.mu.Lock()
	ran := in.state.Phase == runner.PhaseRunning || in.silent
	in.silent = false
	record()
	b.dying++
	b.mu.Unlock()
	defer b.noteDeath()
	if ran && in.kill != nil {
		in.kill(by)
	}
}

// The caller of each method below holds backend.mu.

func (in *instance) end(exit *runner.Exit, problem *runner.Diagnosis) {
	switch {
	case in.state.Phase >= runner.PhaseEnded:
	case in.backend.config.LikePods && !in.state.StoppedAt.IsZero():
		in.vanish()
	default:
		in.change(func(s *runner.Instance) {
			if s.Phase == runner.PhaseRunning {
				s.Exit = exit
			}
			s.Phase, s.EndedAt, s.Problem, s.Address = runner.PhaseEnded, time.Now(), problem, ""
		})
	}
}

// vanish leaves a remnant, or nothing.
func (in *instance) vanish() {
	if in.backend.config.LikePods {
		in.becomeGone()
	} else {
		in.delete()
	}
}

func (in *instance) becomeGone() {
	in.change(func(s *runner.Instance) {
		*s = runner.Instance{Name: s.Name, Phase: runner.PhaseGone, Labels: s.Labels, CreatedAt: s.CreatedAt}
	})
}

func (in *instance) delete() {
	if in.backend.instances[in.state.Name] != in {
		return
	}
	in.becomeGone()
	delete(in.backend.instances, in.state.Name)
	at := slices.Index(in.pool.instances, in)
	in.pool.instances = slices.Delete(in.pool.instances, at, at+1)
}

// change edits the state, and keeps the tally, the history and the watchers in step.
func (in *instance) change(edit func(*runner.Instance)) {
	in.pool.history.Note(in.state.Name, in.state, true)
	wasLive := in.state.Phase < runner.PhaseEnded
	edit(&in.state)
	if wasLive && in.state.Phase >= runner.PhaseEnded {
		in.pool.tally.Live--
		in.log.wake()
	}
	in.publish()
}

func (in *instance) publish() {
	in.pool.feed.Publish(in.state.Name, func() runner.BackendNews {
		return runner.BackendNews{Instances: []runner.Instance{in.state}}
	})
}
