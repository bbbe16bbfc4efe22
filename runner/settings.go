package runner

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"math"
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
	backendInfo  BackendInfo
	// provider and backend guard the calls.
	provider, backend *service
	// template is the provider's default with the pool's laid over it.
	template Template
	revision string
}

func newSettings(manager string, callTimeout time.Duration, pool Pool, provider ProviderInfo, backend BackendInfo) *settings {
	pool.StartTimeout = cmp.Or(pool.StartTimeout, 5*time.Minute)
	pool.IdleTimeout = max(0, cmp.Or(pool.IdleTimeout, 5*time.Minute))
	pool.StopGrace = cmp.Or(pool.StopGrace, provider.LongestJob, 24*time.Hour)
	pool.Weight = cmp.Or(pool.Weight, 1)
	pool.Metadata, pool.Rules = maps.Clone(pool.Metadata), slices.Clone(pool.Rules)
	if pool.Scaler == nil {
		pool.Scaler = scaling.Demand()
	}
	s := &settings{
		Pool: pool, owner: Owner{Manager: manager, Pool: pool.Name}, providerInfo: provider, backendInfo: backend,
		provider: &service{timeout: callTimeout}, backend: &service{timeout: callTimeout},
		template: provider.Runner.Merge(pool.Runner),
	}
	s.revision = s.hash()
	return s
}

// hash identifies what a runner is started with. Secrets give only their names,
// since the result goes into a label.
func (s *settings) hash() string {
	sum := sha256.New()
	_ = json.NewEncoder(sum).Encode(struct { // Only a CPU that validation refuses can fail.
		Template          Template
		Reusable          bool
		Provider, Backend string
	}{s.template, s.Reusable, s.providerInfo.Revision, s.backendInfo.Revision})
	return hex.EncodeToString(sum.Sum(nil)[:8])
}

// movedFrom reports whether runners made under old cannot be reached under s.
func (s *settings) movedFrom(old *settings) bool {
	return s.providerMovedFrom(old) || s.backendMovedFrom(old)
}

func (s *settings) providerMovedFrom(old *settings) bool {
	return s.providerInfo.Kind != old.providerInfo.Kind || s.providerInfo.Location != old.providerInfo.Location
}

func (s *settings) backendMovedFrom(old *settings) bool {
	return s.backendInfo.Kind != old.backendInfo.Kind || s.backendInfo.Location != old.backendInfo.Location
}

func (s *settings) labels(job BoundJob) Labels {
	labels := Labels{
		Revision: s.revision, Job: job.ID, StopGrace: s.StopGrace, CPU: s.template.CPU, Memory: s.template.Memory, Metadata: s.Metadata,
	}
	if len(job.Metadata) > 0 {
		labels.Metadata = make(map[string]string, len(s.Metadata)+len(job.Metadata))
		maps.Copy(labels.Metadata, s.Metadata)
		maps.Copy(labels.Metadata, job.Metadata)
	}
	return labels
}

func amountOf(runners int, cpu float64, memory int64) plan.Amount {
	return plan.Amount{plan.Runners: int64(runners), plan.MilliCPU: int64(math.Round(cpu * 1000)), plan.Memory: memory}
}

// same reports whether two interfaces hold one value. Values that cannot be compared differ.
func same[T comparable](a, b T) bool {
	return reflect.ValueOf(&a).Elem().Comparable() && reflect.ValueOf(&b).Elem().Comparable() && a == b
}
