package runner

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/runner/internal/plan"
	"github.com/runnerkit/runnerkit/scaling"
)

// settings is a valid [Pool] with its defaults filled in. It never changes, so
// that an action can keep the one with which it began.
type settings struct {
	Pool
	owner        Owner
	providerInfo ProviderInfo
	// provider guards the calls to it.
	provider *service
	backends []*backendSettings
}

// backendSettings is one of a pool's backends, with what a runner is started with there.
type backendSettings struct {
	Backend
	name  string
	info  BackendInfo
	calls *service
	// template is the provider's default with the pool's laid over it.
	template Template
	revision string
}

func newSettings(manager string, callTimeout time.Duration, pool Pool, provider ProviderInfo, backend BackendInfo) *settings {
	provider.LongestJob = cmp.Or(provider.LongestJob, 24*time.Hour)
	pool.StartTimeout = cmp.Or(pool.StartTimeout, 5*time.Minute)
	pool.IdleTimeout = max(0, cmp.Or(pool.IdleTimeout, 5*time.Minute))
	pool.StopGrace = cmp.Or(pool.StopGrace, provider.LongestJob)
	pool.Weight = cmp.Or(pool.Weight, 1)
	pool.Metadata, pool.Rules = maps.Clone(pool.Metadata), slices.Clone(pool.Rules)
	if pool.Scaler == nil {
		pool.Scaler = scaling.Demand()
	}
	s := &settings{Pool: pool, owner: Owner{Manager: manager, Pool: pool.Name}, providerInfo: provider, provider: &service{timeout: callTimeout}}
	b := &backendSettings{Backend: pool.Backend, info: backend, calls: &service{timeout: callTimeout}, template: provider.Runner.Merge(pool.Runner)}
	b.revision = s.revisionOn(b)
	s.backends = []*backendSettings{b}
	return s
}

// revisionOn identifies what a runner is started with. Secrets give only their names,
// since the result goes into a label. It is a stored format: a field that is added to
// [Template] must be left out while it is zero, or every runner would be replaced.
func (s *settings) revisionOn(b *backendSettings) string {
	sum := sha256.New()
	_ = json.NewEncoder(sum).Encode(struct { // Only a CPU that validation refuses can fail.
		Template          Template
		Reusable          bool
		Provider, Backend string
	}{b.template, s.Reusable, s.providerInfo.Revision, b.info.Revision})
	return hex.EncodeToString(sum.Sum(nil)[:8])
}

func (s *settings) backend(name string) *backendSettings {
	for _, b := range s.backends {
		if b.name == name {
			return b
		}
	}
	return nil
}

func (s *settings) location() string { return s.providerInfo.Kind + " " + s.providerInfo.Location }

func (b *backendSettings) location() string { return b.info.Kind + " " + b.info.Location }

func (b *backendSettings) cost() plan.Amount {
	return plan.AmountOf(1, b.template.CPU, b.template.Memory)
}

func (b Budget) amount() plan.Amount { return plan.AmountOf(b.Runners, b.CPU, b.Memory) }

// forPlanner returns the part of s that decisions rest on.
func (s *settings) forPlanner(pollInterval time.Duration) plan.Settings {
	p := &s.providerInfo
	settings := plan.Settings{
		Min: s.Min, Max: s.Max, Reusable: s.Reusable, Priority: s.Priority, Weight: s.Weight, Metadata: s.Metadata,
		StartTimeout: s.StartTimeout, IdleTimeout: s.IdleTimeout, JobTimeout: s.JobTimeout, MaxAge: s.MaxAge,
		StopGrace: s.StopGrace, KeepFailed: s.KeepFailed, PollInterval: pollInterval, FinishHook: s.Finish != nil,
		Provider: plan.Provider{
			Location: s.location(), LongestJob: p.LongestJob, Drains: p.Reusable, BoundOnly: p.BoundOnly,
			Follows: p.Follower != nil, Watches: p.Watcher != nil, Judges: p.Judge != nil, Sweeps: p.Sweeper != nil, Reads: p.Output != nil,
		},
	}
	for _, b := range s.backends {
		settings.Backends = append(settings.Backends, plan.Backend{
			Name: b.name, Location: b.location(), Revision: b.revision, Cost: b.cost(),
			MarksBusy: b.info.BusyMarker != nil, HasLogs: b.info.Logs != nil,
		})
	}
	return settings
}

// same reports whether two interfaces hold one value. Values that cannot be compared differ.
func same[T comparable](a, b T) bool {
	return reflect.ValueOf(&a).Elem().Comparable() && reflect.ValueOf(&b).Elem().Comparable() && a == b
}
