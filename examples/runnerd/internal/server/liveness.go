package server

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/runnerkit/runnerkit/runner"
)

// statusPatience is less than the 5 seconds that the manifest gives a probe.
const statusPatience = 3 * time.Second

// liveness fails for what only a restart mends.
type liveness struct {
	status func() runner.Status
	// reads keeps a status that hangs from costing a goroutine for each probe.
	reads singleflight.Group
}

func (l *liveness) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	read := l.reads.DoChan("", func() (any, error) {
		return slices.ContainsFunc(l.status().Pools, func(p runner.PoolStatus) bool { return p.Stalled }), nil
	})
	select {
	case <-time.After(statusPatience):
		http.Error(w, "the manager does not answer", http.StatusServiceUnavailable)
	case stalled := <-read:
		if stalled.Val.(bool) {
			http.Error(w, "a pool has stalled: see runnerd status", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
}
