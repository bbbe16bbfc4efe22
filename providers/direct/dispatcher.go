// Package direct runs the embedding program's own jobs on a Manager's runners.
//
// A [Dispatcher] hands out a [runner.Provider] for each pool, and takes two
// kinds of job. [Dispatcher.Run] runs a command as a fresh runner's own command,
// streams its output, and returns how it ended. [Dispatcher.Lease] lends a ready
// server runner, with its address and a client TLS config, until it is released.
// [Dispatcher.Submit] runs a command that outlives its caller.
//
// Jobs wait in a bounded queue for each pool, first come first served, for as
// long as their context allows. A job never runs twice.
package direct

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/runner"
)

// Config configures a [Dispatcher]. The zero value is ready for use.
type Config struct {
	// MaxWaiting is the most jobs that wait for a runner in one pool. More are
	// refused at once with [runner.ErrNoCapacity]. Zero means 1,000.
	MaxWaiting int
}

// Dispatcher gives each job to exactly one of the pools that use its providers.
// It is safe for concurrent use, and has nothing to close.
type Dispatcher struct {
	maxWaiting int

	// mu guards the dispatcher with all its pools, seats and jobs. No I/O and no
	// user's code runs under it.
	mu    sync.Mutex
	pools map[runner.Owner]*pool
	// keys holds the leases that want each key, in order. The first has it.
	keys map[string][]*job
	// detached holds the submitted commands by ID, until their results expire.
	detached map[string]*job
	// poolsChanged is closed and replaced when a pool changes its mode or is first listed.
	poolsChanged chan struct{}
	// seq is that of the latest job to join a pool.
	seq uint64
}

// NewDispatcher returns a Dispatcher with no pool yet.
func NewDispatcher(config Config) (*Dispatcher, error) {
	var mistakes fields.List
	if config.MaxWaiting < 0 {
		mistakes.Addf("MaxWaiting", "is %d: give a positive number, or zero for the default", config.MaxWaiting)
	}
	if err := mistakes.Err(); err != nil {
		return nil, err
	}
	return &Dispatcher{
		maxWaiting:   cmp.Or(config.MaxWaiting, 1000),
		pools:        map[runner.Owner]*pool{},
		keys:         map[string][]*job{},
		detached:     map[string]*job{},
		poolsChanged: make(chan struct{}),
	}, nil
}

// kind is the kind of job that a pool takes, as a word for messages.
type kind string

const (
	commands kind = "commands"
	leases   kind = "leases"
)

// submit queues j in the pool that suits it best.
func (d *Dispatcher) submit(j *job) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.enqueue(j); err != nil {
		return err
	}
	if j.key != "" {
		d.keys[j.key] = append(d.keys[j.key], j)
	}
	j.pool.settle()
	return nil
}

func (d *Dispatcher) enqueue(j *job) error {
	var matching []*pool
	for _, p := range d.pools {
		if p.matches(j) {
			matching = append(matching, p)
		}
	}
	if len(matching) == 0 {
		return d.noPool(j)
	}
	slices.SortFunc(matching, func(a, b *pool) int {
		return cmp.Or(cmp.Compare(a.load(), b.load()), cmp.Compare(a.owner.Pool, b.owner.Pool), cmp.Compare(a.owner.Manager, b.owner.Manager))
	})
	var refusal error
	for _, p := range matching {
		err := cmp.Or(p.refusal(), p.admit(j))
		if err == nil {
			d.seq++
			j.pool, j.seq = p, d.seq
			p.jobs++
			p.queue.add(j)
			return nil
		}
		refusal = cmp.Or(refusal, err)
	}
	return refusal
}

func (d *Dispatcher) noPool(j *job) error {
	var known []string
	for _, p := range d.pools {
		if p.provider != nil && p.mode != runner.ModeStopped {
			known = append(known, fmt.Sprintf("%q takes %s and has labels %q", p.owner.Pool, p.provider.kind, p.provider.labels))
		}
	}
	slices.Sort(known)
	wanted := "pool for " + string(j.kind)
	if j.poolName != "" {
		wanted += fmt.Sprintf(" named %q", j.poolName)
	}
	if len(j.labels) > 0 {
		wanted += fmt.Sprintf(" with labels %q", j.labels)
	}
	help := cmp.Or(strings.Join(known, "; "), "give one of this dispatcher's providers to a Manager's pool first")
	return &runner.Error{Kind: runner.ErrInvalid, Err: fmt.Errorf("there is no %s: %s", wanted, help)}
}

// poolOf returns what is known of owner's pool, which outlasts a change of provider.
func (d *Dispatcher) poolOf(owner runner.Owner) *pool {
	p := d.pools[owner]
	if p == nil {
		p = &pool{dispatcher: d, owner: owner, seats: map[string]*seat{}}
		d.pools[owner] = p
	}
	return p
}

// lock locks the dispatcher and returns owner's pool, whose unlock must be called.
func (d *Dispatcher) lock(owner runner.Owner) *pool {
	d.mu.Lock()
	return d.poolOf(owner)
}
