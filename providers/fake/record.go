package fake

import (
	"cmp"
	"slices"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
)

// Deregister deletes the named runner's registration, as an administrator might.
// Its job dies, and its instance runs on.
func (p *Provider) Deregister(name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if a := p.agents[name]; a != nil {
		a.revoke(fault.ByTest)
	}
}

// Disconnect cuts a connected runner off for good. Its job dies, and its instance runs on.
func (p *Provider) Disconnect(name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if a := p.agents[name]; a != nil {
		a.fallSilent(fault.ByTest)
	}
}

// Job returns the record of a job, or a zero one if there is none. Like the other
// records it is the truth, and not a call: no fault spoils it.
func (p *Provider) Job(id string) JobRecord {
	p.mu.Lock()
	defer p.mu.Unlock()
	if j := p.jobs[id]; j != nil {
		return j.JobRecord
	}
	return JobRecord{}
}

// Jobs returns the record of every job that was ever queued, oldest first.
func (p *Provider) Jobs() []JobRecord {
	p.mu.Lock()
	defer p.mu.Unlock()
	all := make([]JobRecord, len(p.jobOrder))
	for i, j := range p.jobOrder {
		all[i] = j.JobRecord
	}
	return all
}

// Killed returns the jobs that a Manager killed: those cut short by anything but the test.
func (p *Provider) Killed() []JobRecord {
	return slices.DeleteFunc(p.Jobs(), func(j JobRecord) bool { return j.KilledBy == "" || j.KilledBy == fault.ByTest })
}

// Left returns all that the service holds for any owner, in order: each
// registration by its runner's name, and each shared credential by its ID.
func (p *Provider) Left() []runner.Ref {
	p.mu.Lock()
	defer p.mu.Unlock()
	var left []runner.Ref
	for owner, pool := range p.pools {
		for _, a := range pool.agents {
			left = append(left, runner.Ref{Owner: owner, Name: a.shown.Name})
		}
		for _, t := range pool.shared {
			left = append(left, runner.Ref{Owner: owner, Name: t.id})
		}
	}
	slices.SortFunc(left, func(a, b runner.Ref) int {
		return cmp.Or(cmp.Compare(a.Owner.Manager, b.Owner.Manager), cmp.Compare(a.Owner.Pool, b.Owner.Pool), cmp.Compare(a.Name, b.Name))
	})
	return left
}
