package runner

import "math"

// Overlay is a backend whose own settings add to each runner, as a pod template does.
type Overlay interface {
	// Yield returns defaults without what the backend's settings say otherwise, so
	// that what a user wrote there overrides a default. It does no I/O.
	Yield(defaults Template) Template
	// Requests returns the cores and bytes that a whole instance of t reserves. It does no I/O.
	Requests(t Template) (cpu float64, memory int64)
}

// defaultsOn returns the provider's template for a backend.
func defaultsOn(provider ProviderInfo, backend BackendInfo) Template {
	if backend.Overlay == nil {
		return provider.Runner
	}
	return backend.Overlay.Yield(provider.Runner)
}

// requestsOn returns what an instance of t takes from a budget: the runner with its
// sidecars, or a setup container if that is more.
func requestsOn(backend BackendInfo, t Template) (cpu float64, memory int64) {
	if backend.Overlay != nil {
		return backend.Overlay.Requests(t)
	}
	cpu, memory = t.CPU, t.Memory
	for _, c := range t.Sidecars {
		cpu, memory = cpu+c.CPU, memory+c.Memory
	}
	for _, c := range t.Setup {
		cpu, memory = math.Max(cpu, c.CPU), max(memory, c.Memory)
	}
	return cpu, memory
}
