package fault_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/runnerkit/runnerkit/providers/fake"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
)

func ExampleInjector_Inject() {
	provider := fake.New(fake.Config{})
	provider.Faults().Inject(fault.Demand, 2, fault.Fault{Err: runner.ErrUnauthorized})
	for range 3 {
		_, err := provider.Demand(context.Background(), runner.Owner{Manager: "acme", Pool: "linux"})
		fmt.Println(err)
	}
	// Output:
	// unauthorized
	// unauthorized
	// <nil>
}

func TestInjectedFaultsComeInOrderAndBeforeTheHook(t *testing.T) {
	var faults fault.Injector
	hooked := 0
	faults.SetHook(func(context.Context, fault.Call) fault.Fault {
		hooked++
		return fault.Fault{Delay: 9}
	})
	faults.Inject(fault.Start, 2, fault.Fault{Delay: 1})
	mend := faults.Inject(fault.Start, 0, fault.Fault{Delay: 2})
	var got []time.Duration
	next := func(op fault.Op) { got = append(got, faults.Next(t.Context(), fault.Call{Op: op}).Delay) }
	next(fault.Stop)
	for range 5 {
		next(fault.Start)
	}
	mend()
	next(fault.Start)
	assert.Equal(t, []time.Duration{9, 1, 1, 2, 2, 2, 9}, got)
	assert.Equal(t, 7, hooked)
	assert.Equal(t, 6, faults.Calls(fault.Start))
}
