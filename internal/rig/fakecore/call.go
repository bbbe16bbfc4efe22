// Package fakecore holds what the fake Backend and the fake Provider share: how
// a fault spoils a call, a list and a watch.
package fakecore

import (
	"context"
	"time"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
)

// Get makes one call, which is effect, under the fault that faults picks for it.
// If the hook ends ctx the effect still happens, as when a caller dies mid-call.
func Get[T any](ctx context.Context, faults *fault.Injector, op fault.Op, ref runner.Ref, effect func(fault.Fault) (T, error)) (T, error) {
	var none T
	if err := ctx.Err(); err != nil {
		return none, err
	}
	f := faults.Next(ctx, fault.Call{Op: op, Ref: ref})
	if !f.After {
		if err := suffer(ctx, f); err != nil {
			return none, err
		}
		return effect(f)
	}
	result, err := effect(f)
	if err := suffer(ctx, f); err != nil {
		return none, err
	}
	return result, err
}

// Do is [Get] for a call with no result, whose effect cannot fail.
func Do(ctx context.Context, faults *fault.Injector, op fault.Op, ref runner.Ref, effect func(fault.Fault)) error {
	_, err := Get(ctx, faults, op, ref, func(f fault.Fault) (struct{}, error) {
		effect(f)
		return struct{}{}, nil
	})
	return err
}

// Check is a preflight check that only a fault can fail.
func Check(ctx context.Context, faults *fault.Injector, ref runner.Ref, name string) []runner.Check {
	err := Do(ctx, faults, fault.Check, ref, func(fault.Fault) {})
	return []runner.Check{{Name: name, Problem: runner.Diagnose(err)}}
}

func suffer(ctx context.Context, f fault.Fault) error {
	if !f.Hang && f.Delay <= 0 {
		return f.Err
	}
	var over <-chan time.Time
	if !f.Hang {
		over = time.After(f.Delay)
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-over:
		return f.Err
	}
}
