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
	// backends are those of the Pool, and then those that were taken out and are not yet empty.
	backends []*backendSettings
	// lastGood is set if the pool may roll back.
	lastGood *settings
}

// backendSettings is one of a pool's backends, with what a runner is started with there.
type backendSettings struct {
	Backend
	// name is empty for [Pool.Backend].
	name    string
	max     int
	removed bool
	info    BackendInfo
	calls   *service
	// template is the provider's default with the pool's laid over it.
	template Template
	revision string
	// cpu and memory are what a whole instance reserves.
	cpu    float64
	memory int64
}

func newSettings(manager string, callTimeout time.Duration, pool Pool, provider ProviderInfo) *settings {
	provider.LongestJob = cmp.Or(provider.LongestJob, 24*time.Hour)
	pool.StartTimeout = cmp.Or(pool.StartTimeout, 5*time.Minute)
	pool.IdleTimeout = max(0, cmp.Or(pool.IdleTimeout, 5*time.Minute))
	pool.StopGrace = cmp.Or(pool.StopGrace, provider.LongestJob)
	pool.FallbackAfter = cmp.Or(pool.FallbackAfter, 10*time.Second)
	pool.Weight = cmp.Or(pool.Weight, 1)
	pool.Metadata, pool.Rules = maps.Clone(pool.Metadata), slices.Clone(pool.Rules)
	if pool.Scaler == nil {
		pool.Scaler = scaling.Demand()
	}
	return &settings{Pool: pool, owner: Owner{Manager: manager, Pool: pool.Name}, providerInfo: provider, provider: &service{timeout: callTimeout}}
}

func (s *settings) addBackend(config PoolBackend, info BackendInfo) *backendSettings {
	b := &backendSettings{
		Backend: config.Backend, name: config.Name, max: config.Max, info: info, calls: &service{timeout: s.provider.timeout},
		template: defaultsOn(s.providerInfo, info).Merge(s.Runner).Merge(config.Runner),
	}
	b.cpu, b.memory = requestsOn(info, b.template)
	b.revision, s.backends = s.revisionOn(b), append(s.backends, b)
	return b
}

// inherit adds the backends of old that s lacks, marked as removed, so that their runners stay in reach.
func (s *settings) inherit(old *settings) {
	for _, b := range old.backends {
		if s.backend(b.name) == nil {
			removed := *b
			removed.removed, s.backends = true, append(s.backends, &removed)
		}
	}
}

// rollBackTo lets the pool fall back on good, if that is wanted and its runners would be within reach.
func (s *settings) rollBackTo(good *settings) {
	if s.Rollback && good != nil && good.location() == s.location() {
		listed := *good
		listed.lastGood, listed.backends = nil, slices.DeleteFunc(slices.Clone(good.backends), func(b *backendSettings) bool { return b.removed })
		s.lastGood = &listed
		s.inherit(&listed)
	}
}

// lastGoodOn returns how runners were made on b under the last good settings, if differently, or nil.
func (s *settings) lastGoodOn(b *backendSettings) *backendSettings {
	if s.lastGood == nil {
		return nil
	}
	if good := s.lastGood.backend(b.name); good != nil && good.location() == b.location() && (good.revision != b.revision || b.removed) {
		return good
	}
	return nil
}

// without returns s less a backend that was taken out.
func (s *settings) without(backend string) *settings {
	less := *s
	less.backends = slices.DeleteFunc(slices.Clone(s.backends), func(b *backendSettings) bool { return b.removed && b.name == backend })
	return &less
}

// title names b for people.
func (b *backendSettings) title() string { return cmp.Or(b.name, b.info.Kind) }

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
	return plan.AmountOf(1, b.cpu, b.memory)
}

func (b Budget) amount() plan.Amount { return plan.AmountOf(b.Runners, b.CPU, b.Memory) }

// forPlanner returns the part of s that decisions rest on.
func (s *settings) forPlanner(pollInterval time.Duration) plan.Settings {
	p := &s.providerInfo
	settings := plan.Settings{
		Min: s.Min, Max: s.Max, Reusable: s.Reusable, Priority: s.Priority, Weight: s.Weight, Metadata: s.Metadata,
		StartTimeout: s.StartTimeout, IdleTimeout: s.IdleTimeout, JobTimeout: s.JobTimeout, MaxAge: s.MaxAge,
		StopGrace: s.StopGrace, KeepFailed: s.KeepFailed, FallbackAfter: s.FallbackAfter, PollInterval: pollInterval, FinishHook: s.Finish != nil,
		Provider: plan.Provider{
			Location: s.location(), LongestJob: p.LongestJob, Drains: p.Reusable, BoundOnly: p.BoundOnly,
			Follows: p.Follower != nil, Watches: p.Watcher != nil, Judges: p.Judge != nil, Sweeps: p.Sweeper != nil, Reads: p.Output != nil,
		},
	}
	for _, b := range s.backends {
		backend := plan.Backend{
			Name: b.name, Location: b.location(), Revision: b.revision, Cost: b.cost(), Max: b.max, Removed: b.removed,
			MarksBusy: b.info.BusyMarker != nil, HasLogs: b.info.Logs != nil,
		}
		if good := s.lastGoodOn(b); good != nil {
			backend.LastGood, backend.LastGoodCost = good.revision, good.cost()
		}
		settings.Backends = append(settings.Backends, backend)
	}
	return settings
}

// same reports whether two interfaces hold one value. Values that cannot be compared differ.
func same[T comparable](a, b T) bool {
	return reflect.ValueOf(&a).Elem().Comparable() && reflect.ValueOf(&b).Elem().Comparable() && a == b
}
