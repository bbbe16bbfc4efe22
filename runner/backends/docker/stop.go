package docker

import (
	"context"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"
	"golang.org/x/sync/errgroup"

	"github.com/runnerkit/runnerkit/internal/timers"
	"github.com/runnerkit/runnerkit/runner"
)

// Stop implements [runner.Backend]. Its mark is a new name for the runner's container.
func (b *Backend) Stop(ctx context.Context, ref runner.Ref, opts runner.StopOptions) error {
	if err := b.interrupt(ctx, ref); err != nil {
		return err
	}
	return b.do(ctx, func(ctx context.Context, e *engine) error { return e.stop(ctx, ref, opts) })
}

func (e *engine) stop(ctx context.Context, ref runner.Ref, opts runner.StopOptions) error {
	g, err := e.group(ctx, ref)
	if err != nil || len(g.parts) == 0 {
		return err
	}
	main := g.main()
	if main == nil {
		// There is nothing to mark, and another process's start fails without these.
		return e.remove(ctx, ref)
	}
	marked := false
	if stoppedAt(main.name).IsZero() {
		// By the old name, so that of two calls only one makes the mark.
		_, err := e.ContainerRename(ctx, ref.Name, client.ContainerRenameOptions{NewName: stoppedName(ref, time.Now())})
		if unlessGone(err) != nil {
			return explain("mark the container as stopped", err)
		}
		marked = err == nil
	}
	if !marked && !opts.Again {
		return nil
	}
	_, err = e.ContainerKill(ctx, main.ID, client.ContainerKillOptions{Signal: "SIGTERM"})
	if errdefs.IsConflict(err) { // It does not run.
		return nil
	}
	return explain("signal the container", unlessGone(err))
}

// Remove implements [runner.Backend]. It leaves the pool's cache volumes.
func (b *Backend) Remove(ctx context.Context, ref runner.Ref) error {
	if err := b.interrupt(ctx, ref); err != nil {
		return err
	}
	return b.do(ctx, func(ctx context.Context, e *engine) error { return e.remove(ctx, ref) })
}

func (e *engine) remove(ctx context.Context, ref runner.Ref) error {
	g, err := e.group(ctx, ref)
	if err != nil {
		return err
	}
	var removals errgroup.Group
	for _, p := range g.parts {
		removals.Go(func() error { return explain("remove the container "+p.name, e.removeContainer(ctx, p.ID)) })
	}
	if err := removals.Wait(); err != nil {
		return err
	}
	volumes, err := e.volumes(ctx, ref)
	if err != nil {
		return err
	}
	for _, v := range volumes[ref.Name] {
		if _, err := e.VolumeRemove(ctx, v.name, client.VolumeRemoveOptions{}); unlessGone(err) != nil {
			return explain("remove the volume "+v.name, err)
		}
	}
	return nil
}

// removalPause is the wait for a removal that someone else has begun.
const removalPause = 100 * time.Millisecond

func (e *engine) removeContainer(ctx context.Context, id string) error {
	for {
		_, err := e.ContainerRemove(ctx, id, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
		if !errdefs.IsConflict(err) || !containsAny(err.Error(), "already in progress") {
			return unlessGone(err)
		}
		if !timers.Sleep(ctx, removalPause) {
			return ctx.Err()
		}
	}
}
