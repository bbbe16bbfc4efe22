package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/api"
	"github.com/runnerkit/runnerkit/examples/runnerd/internal/fleet"
	"github.com/runnerkit/runnerkit/runner"
)

// drainPatience is how long one request waits for a pool to drain.
const drainPatience = 2 * time.Second

// control serves the routes that change pools and runners.
type control struct {
	fleet   *fleet.Fleet
	manager *runner.Manager
}

// serveDrain answers 200 once nothing of the pool is left, and 202 until then.
// With ?wait it only waits, so that a caller's repeats do not undo a resume.
func (c control) serveDrain(w http.ResponseWriter, r *http.Request) {
	pool, drain := r.PathValue("pool"), c.manager.DrainPool
	if r.URL.Query().Has("wait") {
		drain = c.fleet.AwaitDrain
	}
	ctx, cancel := context.WithTimeout(r.Context(), drainPatience)
	defer cancel()
	switch err := drain(ctx, pool); {
	case err == nil:
		respond(w, http.StatusOK, c.manager.Status().Pool(pool))
	case ctx.Err() != nil:
		respond(w, http.StatusAccepted, c.manager.Status().Pool(pool))
	default:
		refuse(w, r, c.manager, err)
	}
}

// serveOrder answers 202 with the status of the runner's pool, since the runner leaves later.
func (c control) serveOrder(order func(name string) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		name := r.PathValue("runner")
		pool, _ := api.FindRunner(c.manager.Status(), name)
		switch err := order(name); {
		case errors.Is(err, runner.ErrNotFound):
			respond(w, http.StatusNotFound, api.Refusal{Error: fmt.Sprintf("there is no runner %q: runnerd status --json lists them", name)})
		case err != nil:
			refuse(w, r, c.manager, err)
		default:
			respond(w, http.StatusAccepted, c.manager.Status().Pool(pool))
		}
	}
}

func (c control) servePause(paused bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		pool := r.PathValue("pool")
		if err := c.fleet.Pause(context.WithoutCancel(r.Context()), pool, paused); err != nil {
			refuse(w, r, c.manager, err)
			return
		}
		respond(w, http.StatusOK, c.manager.Status().Pool(pool))
	}
}

// clearTimeout leaves time to answer before the client gives up.
const clearTimeout = api.CallTimeout - 3*time.Second

func (c control) serveClear(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), clearTimeout)
	defer cancel()
	answer, err := c.fleet.Clear(ctx, r.PathValue("pool"))
	if err != nil {
		respond(w, http.StatusConflict, api.Refusal{Error: err.Error()})
		return
	}
	respond(w, http.StatusOK, answer)
}

// serveUninstall answers 202 until nothing is left. Each request begins afresh, so a new leader carries on.
func (c control) serveUninstall(w http.ResponseWriter, r *http.Request) {
	c.fleet.PauseAll(r.Context())
	patience, cancel := context.WithTimeout(r.Context(), drainPatience)
	defer cancel()
	var answer api.Uninstalling
	for _, pool := range c.manager.Status().Pools {
		if err := c.manager.DrainPool(patience, pool.Name); err != nil && !errors.Is(err, runner.ErrNotFound) {
			answer.Waiting = append(answer.Waiting, pool.Name+": "+c.manager.Status().Pool(pool.Name).Reason)
		}
	}
	for _, name := range c.fleet.Moving() {
		answer.Waiting = append(answer.Waiting, name+": runners are left at its old place")
	}
	if slices.Sort(answer.Waiting); len(answer.Waiting) > 0 {
		<-patience.Done()
		respond(w, http.StatusAccepted, answer)
		return
	}
	if err := c.fleet.Uninstall(r.Context()); err != nil {
		respond(w, http.StatusBadGateway, api.Refusal{Error: "every pool has drained, but some objects are left, to delete by hand: " + err.Error()})
		return
	}
	respond(w, http.StatusOK, answer)
}
