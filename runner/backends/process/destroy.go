package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/process/internal/supervisor"
)

// destroy kills the instance and deletes its directory.
func (d instanceDir) destroy(ctx context.Context) error {
	for {
		// A Stop may add its mark meanwhile, and a Start or another Remove a new lock.
		err := d.withAccess(func() error { return d.destroyOnce(ctx) })
		if isDamage(err) && !isLeftBehind(err) {
			return d.destroyDamaged(ctx)
		}
		if !errors.Is(err, fs.ErrExist) || isLeftBehind(err) || ctx.Err() != nil {
			return err
		}
	}
}

func (d instanceDir) destroyOnce(ctx context.Context) error {
	// This also serves a disk that had no room for the lock, or for anything else.
	if err := checkOwnDirectory(string(d)); errors.Is(err, errMounted) {
		return cmp.Or(d.killStrays(ctx), leftBehind(fmt.Errorf("the runner's directory cannot be removed: %w", err)))
	} else if err != nil {
		return err
	}
	lock, err := d.lock(ctx)
	if err != nil {
		return err
	}
	defer lock.release()
	if err := d.order(supervisor.Kill); err != nil {
		return err
	}
	if err := d.awaitSupervisor(ctx); err != nil {
		return fmt.Errorf("wait for its processes to die: %w", err)
	}
	state, tried, err := supervisor.ReadState(string(d))
	if err == nil && tried && state.EndedAt.IsZero() {
		err = d.killStrays(ctx)
	}
	if err != nil {
		return err
	}
	return d.remove(ctx)
}

// destroyDamaged does without whichever of the lock, the supervisor and its record cannot be used.
func (d instanceDir) destroyDamaged(ctx context.Context) error {
	_ = d.order(supervisor.Kill)
	if err := d.killStrays(ctx); err != nil {
		return err
	}
	return d.remove(ctx)
}

func (d instanceDir) killStrays(ctx context.Context) error {
	return killStrays(ctx, runner.EnvFiles+"="+d.path(filesDir))
}

// remove deletes a locked directory, or else sets it aside. The slow part goes first, so that the instance
// keeps its records if this is cut short. The lock goes last, since anyone can then take a new one.
func (d instanceDir) remove(ctx context.Context) error {
	obstacle := d.clearWorkspace(ctx)
	if err := ctx.Err(); err != nil {
		return err
	}
	obstacle = cmp.Or(obstacle, d.removeGroups())
	entries, err := os.ReadDir(string(d))
	if err != nil && !isDamage(err) {
		return err
	}
	for _, entry := range entries {
		if entry.Name() != lockFile {
			obstacle = cmp.Or(obstacle, removeTree(ctx, d.path(entry.Name())))
		}
	}
	switch obstacle = cmp.Or(obstacle, err, removeTree(ctx, d.path(lockFile))); {
	case ctx.Err() != nil:
		return ctx.Err()
	case obstacle != nil:
		return d.setAside(obstacle)
	default:
		return os.Remove(string(d))
	}
}
