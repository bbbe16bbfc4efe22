package agentpool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/runnerkit/runnerkit/providers/internal/jsonapi"
	"github.com/runnerkit/runnerkit/providers/internal/transport"
	"github.com/runnerkit/runnerkit/runner"
)

// Pool is a vendor's model of an agent pool.
type Pool interface{ Identity() (id, name string) }

// Locator finds one agent pool by its name or ID. Once found, the pool is followed
// by its ID, so that a rename strands no token. It is safe for concurrent use.
type Locator[P Pool] struct {
	// Name is the pool's name or ID.
	Name string
	// Pools lists all that the token sees, and MaxAge is how long a list is believed.
	Pools  func(ctx context.Context, maxAge time.Duration) ([]P, error)
	MaxAge time.Duration
	// Create, if not nil, makes the pool.
	Create func(ctx context.Context) error
	// Hides says that a list leaves out the pools that the token may not read, so
	// that one which has dropped out of it may still exist.
	Hides bool
	// Scope says where pools are, such as "the organization acme".
	Scope string
	// Hint is the next step if the pool is missing.
	Hint   string
	Logger *slog.Logger

	mu sync.Mutex
	id string
	// missedAt is when the pool dropped out of the list.
	missedAt time.Time
}

// hiddenPatience is how long a pool that may only be hidden is not taken for deleted.
// No later answer tells the two apart, and a drain must end.
const hiddenPatience = 30 * time.Second

// Find returns the pool from a list of at most maxAge, or [ErrNoPool].
func (l *Locator[P]) Find(ctx context.Context, maxAge time.Duration) (P, error) {
	var none, found P
	pools, err := l.Pools(ctx, maxAge)
	if err != nil {
		return none, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	var ids []string
	for _, pool := range pools {
		switch id, name := pool.Identity(); {
		case id == l.id && id != "":
			l.missedAt = time.Time{}
			return pool, nil
		case id == l.Name || name == l.Name:
			found, ids = pool, append(ids, id)
		}
	}
	switch len(ids) {
	case 0:
		err = fmt.Errorf("%w as %q among the %d that the token sees in %s", ErrNoPool, l.Name, len(pools), l.Scope)
		return none, &runner.Error{Kind: runner.ErrInvalid, Hint: l.Hint, Err: err}
	case 1:
		l.id, l.missedAt = ids[0], time.Time{}
		return found, nil
	default:
		err = fmt.Errorf("%d agent pools in %s are named %q: %s", len(ids), l.Scope, l.Name, transport.Clean(strings.Join(ids, ", ")))
		return none, &runner.Error{Kind: runner.ErrInvalid, Hint: "Give the agent pool's ID in place of its name.", Err: err}
	}
}

// Get returns the pool, which it creates if it must and may.
func (l *Locator[P]) Get(ctx context.Context) (P, error) {
	pool, err := l.Find(ctx, l.MaxAge)
	if errors.Is(err, ErrNoPool) {
		pool, err = l.Find(ctx, 0)
	}
	if !errors.Is(err, ErrNoPool) {
		return pool, err
	}
	if l.Create == nil {
		return pool, l.doubt(err)
	}
	createErr := l.Create(ctx)
	if createErr == nil {
		l.Logger.Info("created an agent pool", "agentPool", l.Name)
	}
	// Even after an error it may exist: another caller came first, or the reply was lost.
	if pool, err = l.Find(ctx, 0); err != nil && createErr != nil {
		return pool, createErr
	}
	return pool, l.doubt(err)
}

// doubt replaces an [ErrNoPool] that is not certain, for a while.
func (l *Locator[P]) doubt(err error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !errors.Is(err, ErrNoPool) || !l.Hides || l.id == "" {
		return err
	}
	err = fmt.Errorf("the agent pool %q is no longer listed in %s: it was deleted, or the token has lost the permission to read it", l.Name, l.Scope)
	if l.missedAt = cmp.Or(l.missedAt, time.Now()); time.Since(l.missedAt) >= hiddenPatience {
		err = fmt.Errorf("%w. If it still exists, agent tokens may be left in it (%w)", err, ErrNoPool)
	}
	return &runner.Error{Kind: runner.ErrUnauthorized, Hint: l.Hint, Err: err}
}

// In calls call with the pool's ID. After a 404 it looks the pool up again, since
// it may have been deleted, or made anew.
func (l *Locator[P]) In(ctx context.Context, call func(id string) error) error {
	pool, err := l.Get(ctx)
	if err != nil {
		return err
	}
	id, _ := pool.Identity()
	refusal := call(id)
	if jsonapi.StatusOf(refusal) != http.StatusNotFound {
		return refusal
	}
	if _, err := l.Pools(ctx, 0); err != nil {
		return err
	}
	if pool, err = l.Get(ctx); err != nil {
		return err
	}
	if current, _ := pool.Identity(); current != id {
		return call(current)
	}
	return refusal
}
