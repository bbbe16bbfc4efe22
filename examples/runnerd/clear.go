package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
	"github.com/runnerkit/runnerkit/runner"
)

// clearTimeout leaves time to answer before the client gives up.
const clearTimeout = callTimeout - 3*time.Second

// cleared is the answer of POST /api/pools/{pool}/clear.
type cleared struct {
	Runners []string `json:"runners"`
	// Prefix begins the name of any registration or token that is left at the provider.
	Prefix string `json:"prefix"`
}

func clearCommand() *cobra.Command {
	cmd, c := poolCommand("clear", "Remove now what is left of a dropped or moved pool, and kill any job there")
	cmd.Long = `Remove now what is left of a dropped or moved pool, and kill any job there.

It is for what runnerd status names as left over, and needs no credential of the
provider. It touches no runner that was made with the pool's present settings.`
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		answer, _, err := call[cleared](cmd.Context(), c, http.MethodPost, poolPath(args[0], "clear"))
		if err == nil {
			fmt.Fprintf(cmd.OutOrStdout(), "Removed %s. At the provider, delete any runner or token that is left whose name has %s in it.\n",
				count(len(answer.Runners), "runner"), oneLine(answer.Prefix))
		}
		return err
	}
	return cmd
}

func (d *daemon) serveClear(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), clearTimeout)
	defer cancel()
	pool := r.PathValue("pool")
	removed, err := d.clear(ctx, pool)
	if err != nil {
		respond(w, http.StatusConflict, refusal{err.Error()})
		return
	}
	d.sweepOnce(ctx)
	respond(w, http.StatusOK, cleared{Runners: removed, Prefix: d.owner(pool).Prefix()})
}

func (d *daemon) clear(ctx context.Context, pool string) (removed []string, err error) {
	d.reloading.Lock()
	defer d.reloading.Unlock()
	setup := d.setup.Load()
	remembered, known := d.memory.Pools[pool]
	dropped := !setup.File.Has(pool)
	if !dropped && len(remembered.Former) == 0 {
		return nil, fmt.Errorf("pool %q is in the config, and has left nothing behind: use runnerd drain or runnerd abort", pool)
	}
	var backends []runner.Backend
	var former []string
	restore := func(settings string) {
		if old, err := setup.Restore(settings); err == nil {
			backends = append(backends, config.BackendsOf(old)...)
		}
	}
	for _, f := range remembered.Former {
		restore(f.Settings)
		former = append(former, f.Runners...)
	}
	if dropped {
		restore(remembered.Applied)
		backends = append(backends, fileBackends(setup)...)
	}
	found, unlisted := d.instancesOf(ctx, pool, backends)
	maps.DeleteFunc(found, func(name string, _ runner.Backend) bool { return !dropped && !slices.Contains(former, name) })
	if !known && len(found) == 0 {
		return nil, errors.Join(fmt.Errorf("nothing is left of a pool %q: runnerd status names what is", pool), unlisted)
	}
	if unlisted != nil {
		// A backend that is gone for good must not keep the pool remembered for good.
		d.logger.Warn("cleared a pool whose backend cannot be listed: remove its runners there by hand", "pool", pool, "error", unlisted)
	}
	for name, backend := range found {
		if err := backend.Remove(ctx, runner.Ref{Owner: d.owner(pool), Name: name}); err != nil {
			return nil, fmt.Errorf("remove %s: %w; run the command again", name, err)
		}
		d.logger.Warn("removed a leftover runner on command", "pool", pool, "runner", name)
	}
	if remembered.Former = nil; dropped {
		d.manager.ForgetPool(pool)
		delete(d.memory.Pools, pool)
		delete(d.managed, pool)
	} else {
		d.memory.Pools[pool] = remembered
	}
	d.memory.save(ctx)
	if unlisted != nil {
		return nil, fmt.Errorf("pool %q is forgotten, but a backend could not be listed, so remove its runners there by hand: %w", pool, unlisted)
	}
	return found.names(), nil
}

// instances holds the backend of each runner, by name.
type instances map[string]runner.Backend

func (i instances) names() []string { return slices.Sorted(maps.Keys(i)) }

// instancesOf returns what it could list, even with an error.
func (d *daemon) instancesOf(ctx context.Context, pool string, backends []runner.Backend) (found instances, err error) {
	found = instances{}
	for _, backend := range backends {
		list, failure := backend.List(ctx, d.owner(pool))
		err = errors.Join(err, failure)
		for _, instance := range list {
			found[instance.Name] = backend
		}
	}
	return found, err
}
