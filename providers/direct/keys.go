package direct

import (
	"context"
	"fmt"
	"slices"

	"github.com/runnerkit/runnerkit/runner"
)

// hasKey reports whether j needs no key, or may use the one that it needs.
func (d *Dispatcher) hasKey(j *job) bool {
	return j.key == "" || (d.keys[j.key][0] == j && d.unclearedPool(j) == nil)
}

// unclearedPool returns a pool of j's Manager in which an inherited runner may be
// at work, or nil. Nothing records the key of such a runner, so it might be j's.
func (d *Dispatcher) unclearedPool(j *job) *pool {
	for _, p := range d.pools {
		if p.owner.Manager != j.pool.owner.Manager || p.provider == nil || p.provider.kind != leases || p.mode == runner.ModeStopped {
			continue
		}
		if p.inherited == nil {
			return p
		}
		for _, alive := range p.inherited {
			if alive {
				return p
			}
		}
	}
	return nil
}

// keyHoldUp says why j cannot use its key, or is empty.
func (d *Dispatcher) keyHoldUp(j *job) string {
	if j.key == "" {
		return ""
	}
	if holder := d.keys[j.key][0]; holder != j && holder.seat != nil {
		return fmt.Sprintf("waiting for key %q, which runner %s holds", j.key, holder.seat.name)
	} else if holder != j {
		return fmt.Sprintf("waiting for key %q behind an earlier lease", j.key)
	}
	if p := d.unclearedPool(j); p != nil {
		return fmt.Sprintf("waiting to be sure that pool %q has no runner of an earlier manager, which might hold key %q", p.owner.Pool, j.key)
	}
	return ""
}

// freeKey takes j out of the line for its key. It may be repeated.
func (d *Dispatcher) freeKey(j *job) {
	line := d.keys[j.key]
	i := slices.Index(line, j)
	if i < 0 {
		return
	}
	if line = slices.Delete(line, i, i+1); len(line) == 0 {
		delete(d.keys, j.key)
		return
	}
	d.keys[j.key] = line
	if i == 0 {
		line[0].pool.settle()
	}
}

func (d *Dispatcher) settleAll() {
	for _, p := range d.pools {
		p.settle()
	}
}

// Sweep learns which runners were inherited, and dismisses them.
func (v *leaseProvider) Sweep(_ context.Context, req runner.SweepRequest) error {
	p := v.dispatcher.lock(req.Owner)
	defer p.unlock()
	if p.mode == runner.ModeStandby || p.mode == runner.ModeStopped {
		return nil
	}
	inherited := map[string]bool{}
	for _, r := range req.Runners {
		if !r.Adopted || r.Ended {
			continue
		}
		if alive, known := p.inherited[r.Name]; known && !alive {
			inherited[r.Name] = false // It ended after the Manager made this list.
		} else if s := v.seatOf(p, r); s != nil && s.server == nil {
			inherited[r.Name] = true
			p.announce(s)
		}
	}
	p.inherited = inherited
	v.dispatcher.settleAll()
	return nil
}

func (p *pool) inheritedEnded(name string) {
	if p.inherited != nil {
		p.inherited[name] = false
		p.dispatcher.settleAll()
	}
}
