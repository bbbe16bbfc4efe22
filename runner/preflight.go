package runner

import (
	"context"
	"slices"
)

// Preflight tests each pool's provider and backend, as far as they can be tested
// without starting a runner, and returns the checks in the order of the pools. It
// changes nothing, needs no [Manager.Run], and is safe beside a running Manager.
func (m *Manager) Preflight(ctx context.Context) []Check {
	m.mu.Lock()
	pools := slices.Clone(m.pools)
	m.mu.Unlock()
	var results []chan []Check
	start := func(s *settings, what string, run func(context.Context) []Check) {
		result := make(chan []Check, 1)
		results = append(results, result)
		go func() { result <- m.check(ctx, s, what, run) }()
	}
	for _, p := range pools {
		s := p.currentSettings()
		if checker := s.providerInfo.Checker; checker != nil {
			start(s, "check the provider", func(ctx context.Context) []Check { return checker.Check(ctx, s.owner) })
		}
		for _, b := range s.backends {
			if checker := b.info.Checker; checker != nil {
				spec := Spec{
					Ref: Ref{Owner: s.owner, Name: s.owner.NewName()}, Template: b.template.Merge(Template{}).withNetwork(m.systemRoots),
					Labels: Labels{Revision: b.revision, StopGrace: s.StopGrace, CPU: b.cpu, Memory: b.memory, Metadata: s.Metadata},
				}
				start(s, "check the backend", func(ctx context.Context) []Check { return b.nameIn(checker.Check(ctx, spec)) })
			}
		}
	}
	var checks []Check
	for _, result := range results {
		checks = append(checks, <-result...)
	}
	return checks
}

// check has the pool's start timeout, since a backend may pull an image.
func (m *Manager) check(ctx context.Context, s *settings, what string, run func(context.Context) []Check) []Check {
	checks, err := callHook(ctx, max(m.callTimeout, s.StartTimeout), what, func(ctx context.Context) ([]Check, error) {
		return slices.Clone(run(ctx)), nil
	})
	if err != nil {
		checks = append(checks, Check{Name: what, Problem: Diagnose(err)})
	}
	for i := range checks {
		checks[i].Pool, checks[i].Problem = s.Name, checks[i].Problem.clone()
	}
	return checks
}

// nameIn names b in its checks, if the pool has a list of backends.
func (b *backendSettings) nameIn(checks []Check) []Check {
	checks = slices.Clone(checks)
	for i := range checks {
		if b.name != "" {
			checks[i].Name = "backend " + b.name + ": " + checks[i].Name
		}
	}
	return checks
}
