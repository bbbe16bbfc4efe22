package fault

import (
	"context"
	"slices"
	"sync"
)

// Injector picks the fault of each call. The zero value spoils none. It is safe
// for concurrent use.
type Injector struct {
	mu     sync.Mutex
	script []*scripted
	hook   func(context.Context, Call) Fault
	calls  map[Op]int
}

type scripted struct {
	op    Op
	left  int
	fault Fault
}

// Inject spoils the next calls of op: as many as times or, if that is not
// positive, all until mend is called. Faults of one op are used up in order.
// Mending does not release a call that already hangs.
func (in *Injector) Inject(op Op, times int, fault Fault) (mend func()) {
	entry := &scripted{op: op, left: times, fault: fault}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.script = append(in.script, entry)
	return func() {
		in.mu.Lock()
		defer in.mu.Unlock()
		in.drop(entry)
	}
}

func (in *Injector) drop(entry *scripted) {
	in.script = slices.DeleteFunc(in.script, func(s *scripted) bool { return s == entry })
}

// SetHook has hook see each call before it takes effect, and pick its fault
// unless an injected one applies. It is called concurrently and with no lock held,
// so it may block, or act on the fakes to stage a race. Nil removes it.
func (in *Injector) SetHook(hook func(ctx context.Context, call Call) Fault) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.hook = hook
}

// Calls returns how often op was called, spoiled calls included.
func (in *Injector) Calls(op Op) int {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.calls[op]
}

// Next counts call, and returns its fault. It is for the fakes to call.
func (in *Injector) Next(ctx context.Context, call Call) (fault Fault) {
	entry, hook := in.count(call.Op)
	if hook != nil {
		fault = hook(ctx, call)
	}
	if entry != nil {
		return entry.fault
	}
	return fault
}

func (in *Injector) count(op Op) (*scripted, func(context.Context, Call) Fault) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.calls == nil {
		in.calls = map[Op]int{}
	}
	in.calls[op]++
	for _, entry := range in.script {
		if entry.op != op {
			continue
		}
		if entry.left--; entry.left == 0 {
			in.drop(entry)
		}
		return entry, in.hook
	}
	return nil, in.hook
}
