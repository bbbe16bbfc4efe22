package fleet

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"reflect"
	"sync/atomic"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
	"github.com/runnerkit/runnerkit/examples/runnerd/internal/state"
)

// memory is the leader's working copy of the stored state. No fault of the store
// stops the daemon. Fleet.mu guards all of it but problem.
type memory struct {
	state.State
	store  *state.Store
	logger *slog.Logger
	// saved is what the store is known to hold, or nil.
	saved *state.State
	// behind is set while the store may hold pools that could not be read yet.
	behind  bool
	problem atomic.Pointer[string]
}

// prepareStateDir returns the state directory, or "" if it cannot be written.
func prepareStateDir(file *config.File, logger *slog.Logger) string {
	dir, err := file.StateDirectory()
	if err == nil {
		err = state.Prepare(dir)
	}
	if err != nil {
		logger.Warn("running without a state directory: set stateDir to one that can be written", "error", err)
		return ""
	}
	return dir
}

func storeOf(file *config.File, dir string) *state.Store {
	switch {
	case file.Elector != nil && file.Elector.Kubernetes != nil:
		return state.InCluster(file.Elector.Kubernetes.Client(), file.Name)
	case dir != "":
		return state.InDir(dir, file.Name)
	default:
		return state.InMemory()
	}
}

// recall reads what the last leader stored, and reports whether there was any such.
func (m *memory) recall(ctx context.Context) bool {
	stored, err := m.store.Load(ctx)
	m.saved, m.behind = nil, err != nil && !errors.Is(err, state.ErrCorrupt)
	if m.note(err); err == nil && len(stored.Pools) > 0 {
		m.State = stored
		return true
	}
	return false
}

// save writes the state if it has changed. After a failure, the next call tries again.
func (m *memory) save(ctx context.Context) {
	if m.saved != nil && reflect.DeepEqual(*m.saved, m.State) {
		return
	}
	err := m.store.Update(ctx, func(stored *state.State) {
		for name, pool := range stored.Pools {
			if _, known := m.Pools[name]; m.behind && !known {
				m.Edit(name, func(p *state.Pool) { *p = pool })
			}
		}
		*stored, m.behind = m.State, false
	})
	if m.note(err); err == nil {
		saved := m.State
		saved.Pools = maps.Clone(saved.Pools)
		m.saved = &saved
	}
}

// note warns of a fault once.
func (m *memory) note(err error) {
	if err == nil {
		m.problem.Store(nil)
	} else if m.problem.Swap(new(err.Error())) == nil {
		m.logger.Warn("the state is lost: pauses, and pools that leave the config while the daemon is down, may be forgotten", "error", err)
	}
}
