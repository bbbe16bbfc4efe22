package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
	"github.com/runnerkit/runnerkit/examples/runnerd/internal/state"
	"github.com/runnerkit/runnerkit/internal/timers"
	"github.com/runnerkit/runnerkit/runner"
)

// The backends are searched for leftovers rarely, unless there are some.
const (
	sweepInterval     = 5 * time.Minute
	busySweepInterval = 5 * time.Second
	sweepTimeout      = time.Minute
)

// leftover is what the daemon cannot remove, or not yet, of a pool that the file no longer describes.
type leftover struct {
	Pool    string   `json:"pool"`
	Runners []string `json:"runners,omitempty"`
	Reason  string   `json:"reason"`
	// Command removes the runners now, and kills any job that they have.
	Command string `json:"command"`
}

var plainWord = regexp.MustCompile(`^[\w][\w.-]*$`)

func newLeftover(pool string, runners []string, reason string) leftover {
	word := pool
	if !plainWord.MatchString(pool) {
		word = "-- '" + strings.ReplaceAll(pool, "'", `'\''`) + "'"
	}
	return leftover{Pool: pool, Runners: runners, Reason: reason, Command: "runnerd clear " + word}
}

func (l leftover) diagnosis() *runner.Diagnosis {
	const shown = 5
	names := strings.Join(l.Runners[:min(shown, len(l.Runners))], ", ")
	if more := len(l.Runners) - shown; more > 0 {
		names += " and " + strconv.Itoa(more) + " more"
	}
	return &runner.Diagnosis{
		Cause: "leftover", Message: l.Reason, Detail: names,
		Hint: "To remove what is left now, which kills any job there, run: " + l.Command,
	}
}

// leftovers returns what the latest sweep found, and the dropped pools that cannot drain.
func (d *daemon) leftovers(status runner.Status) (all []leftover) {
	if swept := d.swept.Load(); swept != nil {
		all = slices.Clone(*swept)
	}
	for _, pool := range status.Pools {
		if pool.Problem != nil && !d.setup.Load().File.Has(pool.Name) {
			var names []string
			for _, r := range pool.Runners {
				names = append(names, r.Name)
			}
			all = append(all, cannotDrain(pool.Name, names, pool.Problem))
		}
	}
	return all
}

func cannotDrain(pool string, runners []string, err error) leftover {
	return newLeftover(pool, runners, fmt.Sprintf("the pool has left the config, and cannot be drained with its old settings: %v", err))
}

// sweep removes what moved pools have left, and looks for runners of no known pool, until ctx ends.
func (d *daemon) sweep(ctx context.Context) {
	defer d.swept.Store(nil)
	for warned := map[string]bool{}; ; {
		found, complete := d.sweepOnce(ctx)
		for _, l := range found {
			if !warned[l.Pool] {
				warned[l.Pool] = true
				d.logger.Warn(l.Reason, "pool", l.Pool, "runners", len(l.Runners), "command", l.Command)
			}
		}
		pause := sweepInterval
		if len(found) > 0 || !complete {
			pause = busySweepInterval
		}
		if !timers.Sleep(ctx, pause) {
			return
		}
	}
}

func (d *daemon) sweepOnce(ctx context.Context) (found []leftover, complete bool) {
	ctx, cancel := context.WithTimeout(ctx, sweepTimeout)
	defer cancel()
	d.sweeping.Lock()
	defer d.sweeping.Unlock()
	remembered := d.remembered()
	for _, name := range slices.Sorted(maps.Keys(remembered)) {
		for _, former := range remembered[name].Former {
			left := former.Runners
			old, err := d.setup.Load().Restore(former.Settings)
			if err == nil {
				left, err = d.removeExited(ctx, old, left)
			}
			if d.setFormer(name, former, left); len(left) == 0 {
				continue
			}
			reason := "the pool has moved, and its runners at the old place are removed as they exit"
			if err != nil {
				first, _, _ := strings.Cut(err.Error(), "\n")
				reason = "the pool has moved, and its old place cannot be cleaned: " + first
			}
			found = append(found, newLeftover(name, left, reason))
		}
	}
	refs, err := survey(ctx, d.setup.Load())
	found = append(found, strays(refs, d.setup.Load().File, d.remembered())...)
	d.swept.Store(&found)
	return found, err == nil
}

func (d *daemon) remembered() map[string]state.Pool {
	d.reloading.Lock()
	defer d.reloading.Unlock()
	return maps.Clone(d.memory.Pools)
}

// setFormer notes which runners are still left at a pool's former place.
func (d *daemon) setFormer(pool string, former state.Former, left []string) {
	d.reloading.Lock()
	defer d.reloading.Unlock()
	d.memory.Edit(pool, func(p *state.Pool) {
		p.Former = slices.Clone(p.Former)
		i := slices.IndexFunc(p.Former, func(f state.Former) bool { return slices.Equal(f.Runners, former.Runners) })
		if i >= 0 && len(left) > 0 {
			p.Former[i].Runners = left
		} else if i >= 0 {
			p.Former = slices.Delete(p.Former, i, i+1)
		}
	})
}

// fileBackends returns one backend for each place that the file names.
func fileBackends(setup *config.Setup) []runner.Backend {
	byPlace := map[string]runner.Backend{}
	for _, pool := range setup.Manager.Pools {
		for _, backend := range config.BackendsOf(pool) {
			byPlace[backendPlace(backend)] = backend
		}
	}
	return slices.Collect(maps.Values(byPlace))
}

// survey returns this Manager's runners on the file's backends, whatever their pool.
func survey(ctx context.Context, setup *config.Setup) (own []runner.Ref, err error) {
	for _, backend := range fileBackends(setup) {
		surveyor := backend.Describe().Surveyor
		if surveyor == nil {
			continue
		}
		refs, failure := surveyor.Survey(ctx)
		err = errors.Join(err, failure)
		for _, ref := range refs {
			// A runner's name begins with its pool's, if that is short and plain.
			guess := runner.Owner{Manager: setup.File.Name, Pool: ref.Name[:max(0, strings.LastIndex(ref.Name, "-rk"))]}
			if ref.Owner = cmp.Or(ref.Owner, guess); ref.Owner.Manager == setup.File.Name && ref.Owner.Owns(ref.Name) {
				own = append(own, ref)
			}
		}
	}
	return own, err
}

// strays returns the runners whose pool is neither in the file nor remembered.
func strays(refs []runner.Ref, file *config.File, remembered map[string]state.Pool) (found []leftover) {
	byPool := map[string][]string{}
	for _, ref := range refs {
		if _, known := remembered[ref.Owner.Pool]; !known && !file.Has(ref.Owner.Pool) {
			byPool[ref.Owner.Pool] = append(byPool[ref.Owner.Pool], ref.Name)
		}
	}
	for _, pool := range slices.Sorted(maps.Keys(byPool)) {
		slices.Sort(byPool[pool])
		found = append(found, newLeftover(pool, slices.Compact(byPool[pool]),
			"runners belong to no known pool, and may still take jobs; to drain them, put the pool back in the config and drop it again"))
	}
	return found
}

// checkLeftovers is doctor's look at the pools that the file no longer has.
func checkLeftovers(ctx context.Context, setup *config.Setup) (checks []runner.Check) {
	ctx, cancel := context.WithTimeout(ctx, sweepTimeout)
	defer cancel()
	dir, _ := setup.File.StateDirectory() // Without one, nothing is remembered.
	stored, err := storeOf(setup.File, dir).Load(ctx)
	if err != nil {
		checks = append(checks, runner.Check{Name: "the state can be read", Warning: true, Problem: &runner.Diagnosis{
			Cause: runner.CauseInvalidSpec, Message: err.Error(), Hint: "Check stateDir or, with the kubernetes elector, the right to configmaps.",
		}})
	}
	refs, _ := survey(ctx, setup) // Each pool's own checks name a backend that fails.
	found := strays(refs, setup.File, stored.Pools)
	for _, name := range slices.Sorted(maps.Keys(stored.Pools)) {
		for _, former := range stored.Pools[name].Former {
			found = append(found, newLeftover(name, former.Runners, "the pool has moved, and has runners left at its old place"))
		}
		if settings := stored.Pools[name].Applied; settings != "" && !setup.File.Has(name) {
			old, err := setup.Restore(settings)
			if err == nil {
				_, err = old.Provider.List(ctx, runner.Owner{Manager: setup.File.Name, Pool: name})
			}
			if err != nil {
				found = append(found, cannotDrain(name, nil, err))
			}
		}
	}
	for _, l := range found {
		checks = append(checks, runner.Check{Pool: l.Pool, Name: "nothing is left of earlier settings", Warning: true, Problem: l.diagnosis()})
	}
	return checks
}
