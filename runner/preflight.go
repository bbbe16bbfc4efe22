package runner

import (
	"context"
	"slices"
	"sync"
)

// Preflight tests each pool's provider and backend, as far as they can be tested
// without starting a runner, and returns the checks in the order of the pools. It
// changes nothing, needs no [Manager.Run], and is safe beside a running Manager.
func (m *Manager) Preflight(ctx context.Context) []Check {
	m.mu.Lock()
	pools := slices.Clone(m.pools)
	m.mu.Unlock()
	results := make([][]Check, 2*len(pools))
	var checking sync.WaitGroup
	for i, p := range pools {
		s := p.currentSettings()
		if checker := s.providerInfo.Checker; checker != nil {
			checking.Go(func() {
				results[2*i] = m.check(ctx, s, "check the provider", func(ctx context.Context) []Check { return checker.Check(ctx, s.owner) })
			})
		}
		if checker := s.backendInfo.Checker; checker != nil {
			checking.Go(func() {
				spec := Spec{
					Ref: Ref{Owner: s.owner, Name: s.owner.NewName()}, Labels: s.labels(BoundJob{}),
					Template: s.template.Merge(Template{}).withNetwork(m.systemRoots),
				}
				results[2*i+1] = m.check(ctx, s, "check the backend", func(ctx context.Context) []Check { return checker.Check(ctx, spec) })
			})
		}
	}
	checking.Wait()
	return slices.Concat(results...)
}

// check has the pool's start timeout, since a backend may pull an image.
func (m *Manager) check(ctx context.Context, s *settings, what string, run func(context.Context) []Check) (checks []Check) {
	err := within(ctx, max(m.callTimeout, s.StartTimeout), what, func(ctx context.Context) error {
		checks = slices.Clone(run(ctx))
		return nil
	})
	if err != nil {
		checks = append(checks, Check{Name: what, Problem: Diagnose(err)})
	}
	for i := range checks {
		checks[i].Pool, checks[i].Problem = s.Name, checks[i].Problem.clone()
	}
	return checks
}
