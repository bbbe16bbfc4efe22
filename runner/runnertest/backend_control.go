package runnertest

import (
	"cmp"
	"slices"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
)

// Faults returns what spoils and counts the backend's calls.
func (b *Backend) Faults() *fault.Injector { return &b.faults }

// Kill ends the named instance with SIGKILL. problem, which may be nil, is what
// the backend saw, such as a lack of memory. An ended or unknown one is left alone.
func (b *Backend) Kill(name string, problem *runner.Diagnosis) {
	if in := b.named(name); in != nil {
		in.destroy(fault.ByTest, func() { in.end(&runner.Exit{Code: exitKilled, Signal: "SIGKILL"}, problem) })
	}
}

// Evict kills the named instance, as the drain of its node would.
func (b *Backend) Evict(name string) {
	b.Kill(name, &runner.Diagnosis{Cause: runner.CauseEvicted, Message: "the instance was evicted from its node"})
}

// Vanish makes the named instance disappear, as the loss of its node would.
func (b *Backend) Vanish(name string) {
	if in := b.named(name); in != nil {
		in.destroy(fault.ByTest, in.vanish)
	}
}

// Silence gives the named instance up, as a cluster does when its node stops answering.
// It shows as ended, with no exit, while its program works on until it is removed.
func (b *Backend) Silence(name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if in := b.instances[name]; in != nil && in.state.Phase == runner.PhaseRunning {
		in.silent = true
		in.change(func(s *runner.Instance) {
			s.Phase, s.Problem = runner.PhaseEnded, &runner.Diagnosis{Cause: runner.CauseVanished, Message: "the instance's node stopped answering"}
		})
	}
}

// Close kills every instance, so that no [Func] outlives its test.
func (b *Backend) Close() {
	for _, in := range b.Instances() {
		b.Kill(in.Name, nil)
	}
}

// Instance is the backend's own record of an instance.
type Instance struct {
	runner.Instance
	Owner runner.Owner
	// Signals counts those that Stop sent.
	Signals int
	// MarkedBusy is the last word of the [runner.BusyMarker].
	MarkedBusy bool
}

// Instances returns all that is left of any owner's instances, oldest first.
// Like the other records, it is not a call: no fault spoils it.
func (b *Backend) Instances() []Instance {
	b.mu.Lock()
	defer b.mu.Unlock()
	all := make([]Instance, 0, len(b.instances))
	for _, in := range b.instances {
		all = append(all, in.record())
	}
	slices.SortFunc(all, func(x, y Instance) int { return cmp.Or(x.CreatedAt.Compare(y.CreatedAt), cmp.Compare(x.Name, y.Name)) })
	return all
}

// Instance returns the named instance, if any of it is left.
func (b *Backend) Instance(name string) (Instance, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if in := b.instances[name]; in != nil {
		return in.record(), true
	}
	return Instance{}, false
}

func (in *instance) record() Instance {
	return Instance{Instance: in.state, Owner: in.pool.owner, Signals: in.signals, MarkedBusy: in.busy}
}

// Tally counts one owner's instances.
type Tally struct {
	// Created counts all that there ever were.
	Created int
	// Live counts those that are pending or running, and Peak is the most it has been.
	Live, Peak int
}

// Tally returns the counts of owner's instances.
func (b *Backend) Tally(owner runner.Owner) Tally {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.pool(owner).tally
}
