// Package fake is an in-memory [runner.Provider] that behaves like a real one:
// jobs queue, runners connect, take them and exit, and a busy runner is not let
// go. It takes faults on request, and keeps its own record of what happened.
//
// It also plays its runners, on the fake Backend of package runnertest:
//
//	provider := fake.New(fake.Config{})
//	backend := runnertest.NewBackend(runnertest.BackendConfig{Programs: []runnertest.Program{provider}})
//	provider.Queue("linux", fake.Job{Duration: time.Hour})
//
// Give both to a Manager's pool "linux". Made inside a [testing/synctest] bubble,
// they run in virtual time. They have no goroutine, and outlive a Manager, so
// that a test can restart it.
package fake

import (
	"crypto/rand"
	"sync"
	"time"

	"github.com/runnerkit/runnerkit/internal/rig/fakecore"
	"github.com/runnerkit/runnerkit/internal/timers"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
)

// Style is how a provider's runners are taken out of service.
type Style int

// The styles.
const (
	// DeregisterFirst is like GitHub. A runner serves one job, and its registration
	// then goes by itself. That of a busy runner cannot be deleted. Any signal kills the job.
	DeregisterFirst Style = iota
	// StopFirst is like Terraform. One signal drains a runner, which may be
	// reusable. A second one, or the deletion of its token, kills the job. A
	// registration stays until it is retired.
	StopFirst
)

// Config configures a [Provider]. The zero value is a prompt service in the style
// [DeregisterFirst].
type Config struct {
	Style Style
	// BoundOnly makes every job a bound one, and the provider say so.
	BoundOnly bool
	// SharedCredential gives each pool's runners one token, which [Provider.Rotate]
	// replaces and a [runner.Sweeper] deletes.
	SharedCredential bool

	// ConnectDelay is how long a runner takes from its start to be online.
	ConnectDelay time.Duration
	// CredentialLife is how soon after its registration a runner must connect. Zero means no limit.
	CredentialLife time.Duration
	// OfflineDelay is how long the service takes to miss a runner that was killed.
	// Meanwhile it looks as it did, though it gets no job.
	OfflineDelay time.Duration
	// LongestJob is [runner.ProviderInfo.LongestJob].
	LongestJob time.Duration

	// HideBusy shows a connected runner as [runner.PresenceOnline], with no job.
	HideBusy bool
	// NoWatcher and NoJudge take away those optional abilities.
	NoWatcher, NoJudge bool
	// ParseOutput gives the provider a [runner.OutputParser].
	ParseOutput bool
	// Location is [runner.ProviderInfo.Location]. Empty means "memory".
	Location string
}

// Provider is one service, which any number of pools and Managers may share. It
// is safe for concurrent use.
type Provider struct {
	config Config
	// id tells this service's runners from another's on the same backend.
	id     string
	faults fault.Injector

	mu       sync.Mutex
	lies     Lies
	queues   map[string]*queue // by pool name
	pools    map[runner.Owner]*pool
	agents   map[string]*agent // those registered, by name
	jobs     map[string]*job
	jobOrder []*job
	lastJobs map[string]*job // by runner name
	// rotations counts the calls of Rotate.
	rotations int
}

// queue holds the jobs of the pools of one name, whatever their Manager.
type queue struct {
	// All are oldest first. A bound job stays until it has ended.
	waiting, bound []*job
	idle           []*agent
	pools          []*pool
}

// pool is what the service holds for one owner.
type pool struct {
	owner  runner.Owner
	queue  *queue
	agents []*agent // oldest first
	// running counts the jobs that its runners have, but for bound ones.
	running int
	shared  []*token
	history fakecore.History[runner.Registration]
	feed    fakecore.Feed[runner.ProviderNews]
}

// New returns a Provider with no job. Every config is valid.
func New(config Config) *Provider {
	return &Provider{
		config: config, id: rand.Text(),
		queues: map[string]*queue{}, pools: map[runner.Owner]*pool{}, agents: map[string]*agent{},
		jobs: map[string]*job{}, lastJobs: map[string]*job{},
	}
}

// Faults returns what spoils and counts the provider's calls.
func (p *Provider) Faults() *fault.Injector { return &p.faults }

// queue returns the named pool's queue, new if need be. The caller holds p.mu.
func (p *Provider) queue(name string) *queue {
	if p.queues[name] == nil {
		p.queues[name] = new(queue)
	}
	return p.queues[name]
}

// pool returns owner's pool, new if need be. The caller holds p.mu.
func (p *Provider) pool(owner runner.Owner) *pool {
	if p.pools[owner] == nil {
		q := p.queue(owner.Pool)
		p.pools[owner] = &pool{owner: owner, queue: q}
		q.pools = append(q.pools, p.pools[owner])
	}
	return p.pools[owner]
}

func (p *Provider) locked(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	do()
}

func (p *Provider) after(delay time.Duration, do func()) *time.Timer {
	return timers.AfterFunc(delay, func() { p.locked(do) })
}

// without returns list without item. Taking the first costs nothing, so a long queue drains fast.
func without[T comparable](list []T, item T) []T {
	var none T
	for i := range list {
		if list[i] == item {
			copy(list[1:], list[:i])
			list[0] = none
			return list[1:]
		}
	}
	return list
}
