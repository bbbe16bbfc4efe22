package simulation

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
)

const brokenImage = "broken"

var errInjected = errors.New("injected")

// spoiler returns the hook that checks each call, and then picks its fate.
func (w *world) spoiler(backend bool) func(context.Context, fault.Call) fault.Fault {
	return func(ctx context.Context, call fault.Call) fault.Fault {
		caller := callerOf(ctx)
		if caller == nil && call.Op != fault.News && call.Op != fault.Connect {
			return fault.Fault{}
		}
		if w.spins() {
			w.violate("a Manager does not spin: %+v", call)
			return fault.Fault{Hang: true}
		}
		if isWrite(call.Op) && ctx.Err() == nil {
			w.checkWrite(caller, call)
		}
		f := w.fate(caller, call, backend)
		if isWrite(call.Op) || call.Op == fault.Lookup || call.Op == fault.Connect {
			w.note("%s %s backend=%t err=%v after=%t hang=%t delay=%v drop=%t", call.Op, call.Name, backend, f.Err, f.After, f.Hang, f.Delay, f.Drop)
		}
		spoilt := f.Err != nil || f.Hang
		if call.Op == fault.Retire {
			w.noteRetire(caller, call.Ref)
		} else if call.Op == fault.Stop && f.Drop {
			w.edit(call.Name, func(facts *facts) { facts.lostSignal = true })
		} else if call.Op == fault.Lookup && backend {
			w.edit(call.Name, func(facts *facts) { facts.unseen = facts.retired && spoilt })
		}
		if spoilt && (call.Op == fault.Register || call.Op == fault.Start || call.Op == fault.Connect) {
			w.edit(call.Name, func(facts *facts) { facts.harmed, facts.mute = true, facts.mute || call.Op == fault.Connect })
		}
		return f
	}
}

func (w *world) fate(caller *manager, call fault.Call, backend bool) fault.Fault {
	d := w.faultDice
	w.mu.Lock()
	stormy, cursing := w.stormy, w.cursing
	w.mu.Unlock()
	if cursing && (call.Owner.Pool == deadPool && !backend && call.Op != fault.News || w.isCursed(call)) {
		return fault.Fault{Hang: true}
	}
	if !stormy {
		return fault.Fault{}
	}
	if caller != nil && d.below(1000) < w.crashRate {
		w.note("crash at %s %s", call.Op, call.Name)
		caller.crash()
		return fault.Fault{Err: errInjected, After: d.percent(50)}
	}
	if !d.percent(w.faultRate) {
		return fault.Fault{}
	}
	switch call.Op {
	case fault.News:
		return pick(d, fault.Fault{Drop: true}, fault.Fault{Repeat: 2}, fault.Fault{Delay: d.duration(45 * time.Second)}, fault.Fault{Err: errInjected})
	case fault.Connect:
		return pick(d, fault.Fault{Hang: true}, fault.Fault{Err: errInjected}, fault.Fault{Delay: d.duration(30 * time.Second)})
	case fault.Stop:
		// Only a runner that can be seen idle can be signalled again.
		if d.percent(30) && !w.backendConfig.LikePods && !w.site(call.Owner.Pool).config.HideBusy {
			return fault.Fault{Drop: true}
		}
	case fault.List:
		if backend {
			// Within its contract: complete, and only a little stale. A budget waits a minute for it.
			return pick(d, fault.Fault{Err: errInjected}, fault.Fault{Stale: handOver / 2}, fault.Fault{Delay: d.duration(10 * time.Second), After: true})
		}
		if d.percent(60) {
			return pick(d, fault.Fault{Stale: d.duration(time.Minute)}, fault.Fault{Omit: func(string) bool { return d.percent(50) }})
		}
	}
	return w.callFault(call, backend)
}

func (w *world) callFault(call fault.Call, backend bool) fault.Fault {
	d := w.faultDice
	switch roll := d.below(100); {
	case roll < 50:
		return fault.Fault{Err: errInjected, After: d.percent(50)}
	case roll < 75:
		return fault.Fault{Delay: d.duration(20 * time.Second), After: d.percent(50)}
	case roll < 88:
		return fault.Fault{Hang: true, After: d.percent(50)}
	case call.Op == fault.Start:
		return fault.Fault{Err: &runner.Error{Kind: pick(d, runner.ErrNoCapacity, runner.ErrInvalid), Err: errInjected}}
	case backend || d.percent(50):
		return fault.Fault{Err: &runner.Error{Kind: runner.ErrUnauthorized, Err: errInjected}}
	default:
		return fault.Fault{Err: &runner.Error{Kind: runner.ErrRateLimited, RetryAt: time.Now().Add(d.duration(time.Minute)), Err: errInjected}}
	}
}

// isCursed picks some ended runners whose records cannot be deleted until the final drain.
func (w *world) isCursed(call fault.Call) bool {
	if call.Op != fault.Remove || w.faultRate == 0 || !strings.HasSuffix(call.Name, "a") {
		return false
	}
	instance, ok := w.backend.Instance(call.Name)
	return ok && instance.Phase >= runner.PhaseEnded
}

// boot decides how an instance comes up, and has the limits checked once it exists.
func (w *world) boot(spec runner.Spec) runnertest.Boot {
	if w.site(spec.Owner.Pool) == nil || spec.Owner.Manager != managerName {
		return runnertest.Boot{}
	}
	w.checkSpec(spec)
	time.AfterFunc(time.Nanosecond, func() { w.checkLimits(spec.Owner.Pool) })
	w.mu.Lock()
	stormy := w.stormy
	w.mu.Unlock()
	d := w.faultDice
	if spec.Image != brokenImage && (!stormy || !d.percent(w.faultRate)) {
		return runnertest.Boot{}
	}
	boot := pick(d,
		runnertest.Boot{Stuck: true, Problem: &runner.Diagnosis{Cause: runner.CauseUnschedulable, Message: "no node fits"}},
		runnertest.Boot{Problem: &runner.Diagnosis{Cause: runner.CauseImagePull, Message: "no such image"}},
		runnertest.Boot{Output: "unknown flag: --token=" + strings.Join(spec.SecretValues(), ","), Exit: &runner.Exit{Code: 2}},
	)
	w.note("bad boot of %s: stuck=%t", spec.Name, boot.Stuck)
	w.edit(spec.Name, func(f *facts) { f.harmed, f.mute = true, true })
	return boot
}
