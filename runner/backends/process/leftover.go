package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/runnerkit/runnerkit/runner"
)

const (
	// leftoverSuffix ends the name of an instance's directory that could not be removed.
	leftoverSuffix = ".leftover"
	// sweepInterval is the least time between two tries to remove a pool's leftovers.
	sweepInterval = time.Minute
)

var errMounted = errors.New("something is mounted there")

// setAside renames a directory that obstacle keeps from being removed, so that it is an instance no longer.
func (d instanceDir) setAside(obstacle error) error {
	aside := string(d) + leftoverSuffix
	if err := os.Rename(string(d), aside); err != nil {
		return errors.Join(obstacle, err)
	}
	return leftBehind(fmt.Errorf("a job left what cannot be removed, and it is set aside in %s: %w", aside, obstacle))
}

func leftBehind(err error) error {
	return &runner.Error{
		Kind: runner.ErrBusy, Cause: runner.CauseLeftBehind, Err: err,
		Hint: "Unmount it, or delete it as its owner, and have jobs clean up after themselves. The rest is then removed unaided.",
	}
}

func isLeftBehind(err error) bool {
	explained, ok := errors.AsType[*runner.Error](err)
	return ok && explained.Cause == runner.CauseLeftBehind
}

// sweep tries again, now and then, to remove the named leftovers of owner.
func (b *Backend) sweep(ctx context.Context, owner runner.Owner, leftovers []string) {
	b.mu.Lock()
	due := len(leftovers) > 0 && time.Since(b.sweptAt[owner]) >= sweepInterval
	if due {
		b.sweptAt[owner] = time.Now()
	}
	b.mu.Unlock()
	if !due {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second) // The list must not wait for a large tree.
	defer cancel()
	for _, name := range leftovers {
		_ = removeTree(ctx, filepath.Join(b.config.Dir, name)) // Each was named when it was set aside.
	}
}
