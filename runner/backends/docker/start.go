package docker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"
	"golang.org/x/sync/errgroup"

	"github.com/runnerkit/runnerkit/internal/redact"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/internal/containers"
)

// start is a call of Start that is under way. Only it tells a pending instance
// from the remnant of a process that died.
type start struct {
	cancel context.CancelCauseFunc
	done   chan struct{}
	// instance is guarded by Backend.mu.
	instance runner.Instance
}

var errInterrupted = errors.New("the instance was stopped or removed while it started")

// Start implements [runner.Backend]. It returns once the runner's command runs.
// Until then the instance is pending, and its progress is reported to watchers.
func (b *Backend) Start(ctx context.Context, spec runner.Spec) (runner.Instance, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	s := &start{cancel: cancel, done: make(chan struct{}), instance: runner.Instance{
		Name: spec.Name, Phase: runner.PhasePending, Labels: spec.Labels, CreatedAt: time.Now(), Progress: "starting",
	}}
	if err := b.begin(ctx, spec.Ref, s); err != nil {
		return runner.Instance{}, err
	}
	defer b.finish(spec.Ref, s)
	instance, err := b.launch(ctx, spec, func(text string) { b.advance(spec.Ref, s, text) })
	if err != nil && errors.Is(context.Cause(ctx), errInterrupted) {
		err = &runner.Error{Kind: runner.ErrTemporary, Cause: runner.CauseAborted, Err: errInterrupted}
	}
	return instance, amend(err, func(d *runner.Diagnosis) { hideIn(d, redact.New(spec.SecretValues()...)) })
}

// begin records s, after any other start of the same name has returned.
func (b *Backend) begin(ctx context.Context, ref runner.Ref, s *start) error {
	for {
		b.mu.Lock()
		other := b.starts[ref]
		if other == nil {
			b.starts[ref] = s
		}
		b.mu.Unlock()
		if other == nil {
			return nil
		}
		if err := other.wait(ctx); err != nil {
			return err
		}
	}
}

func (b *Backend) finish(ref runner.Ref, s *start) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.starts, ref)
	close(s.done)
}

func (s *start) wait(ctx context.Context) error {
	select {
	case <-s.done:
		return nil
	case <-ctx.Done():
		return explain("wait for a start to return", ctx.Err())
	}
}

func (b *Backend) advance(ref runner.Ref, s *start, progress string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s.instance.Progress = progress
	for w := range b.watches {
		if w.owner == ref.Owner {
			w.report(runner.BackendNews{Instances: []runner.Instance{s.instance}})
		}
	}
}

// interrupt ends the start of ref, if one is under way, and waits for it to return.
func (b *Backend) interrupt(ctx context.Context, ref runner.Ref) error {
	b.mu.Lock()
	s := b.starts[ref]
	b.mu.Unlock()
	if s == nil {
		return nil
	}
	s.cancel(errInterrupted)
	return s.wait(ctx)
}

// pending returns the starts under way for ref or, if it has no name, for its owner.
func (b *Backend) pending(ref runner.Ref) map[string]runner.Instance {
	b.mu.Lock()
	defer b.mu.Unlock()
	instances := map[string]runner.Instance{}
	for other, s := range b.starts {
		if other.Owner == ref.Owner && (ref.Name == "" || ref.Name == other.Name) {
			instances[other.Name] = s.instance
		}
	}
	return instances
}

func (b *Backend) launch(ctx context.Context, spec runner.Spec, progress func(string)) (runner.Instance, error) {
	steps, err := b.config.plan(ctx, spec)
	if err != nil {
		return runner.Instance{}, err
	}
	return call(ctx, b, func(ctx context.Context, e *engine) (runner.Instance, error) {
		return b.launchOn(ctx, e, spec, steps, progress)
	})
}

func (b *Backend) launchOn(ctx context.Context, e *engine, spec runner.Spec, steps []*step, progress func(string)) (runner.Instance, error) {
	if earlier, err := b.resume(ctx, e, spec.Ref); err != nil || earlier.Phase != runner.PhaseGone {
		return earlier, err
	}
	if err := b.config.checkDisk(e); err != nil {
		return runner.Instance{}, err
	}
	if err := b.prepare(ctx, e, spec, steps, progress); err != nil {
		return runner.Instance{}, err
	}
	if err := e.run(ctx, steps, progress); err != nil {
		return runner.Instance{}, err
	}
	g, err := e.group(ctx, spec.Ref)
	if err != nil {
		return runner.Instance{}, err
	}
	return b.observe(ctx, e, g)
}

// resume returns the instance that an earlier Start made. A half-made one never
// ran its command, so it is cleared away and returned as gone.
func (b *Backend) resume(ctx context.Context, e *engine, ref runner.Ref) (runner.Instance, error) {
	g, err := e.group(ctx, ref)
	if err != nil {
		return runner.Instance{}, err
	}
	instance, err := b.observe(ctx, e, g)
	if err != nil || instance.Phase != runner.PhaseGone || len(g.parts) == 0 {
		return instance, err
	}
	if main := g.main(); main != nil {
		// Without force this fails if a start that was cut off has taken effect after all.
		_, err := e.ContainerRemove(ctx, main.ID, client.ContainerRemoveOptions{RemoveVolumes: true})
		if unlessGone(err) != nil {
			return instance, explain("clear a half-made instance", err)
		}
	}
	return instance, e.remove(ctx, ref)
}

// prepare gets the images, and creates every container with its files.
func (b *Backend) prepare(ctx context.Context, e *engine, spec runner.Spec, steps []*step, progress func(string)) error {
	images, imagesCtx := errgroup.WithContext(ctx)
	for _, s := range steps {
		images.Go(func() error {
			found, err := b.obtain(imagesCtx, e, s.request.Config.Image, progress)
			s.architecture, s.imageID = found.architecture, found.id
			b.keepFresh(ctx, e, s.request.Config.Image, found, progress)
			return err
		})
	}
	if err := images.Wait(); err != nil {
		return err
	}
	for _, s := range steps {
		if err := b.config.create(ctx, e, spec, s); err != nil {
			return err
		}
	}
	return nil
}

func (c Config) create(ctx context.Context, e *engine, spec runner.Spec, s *step) error {
	if err := s.stamp(spec); err != nil {
		return invalid(err)
	}
	if err := c.createContainer(ctx, e, s); err != nil {
		return err
	}
	if err := e.furnish(ctx, s); err == nil || !e.followLinks(ctx, s) {
		return err
	}
	// With a read-only root the engine writes only inside a volume, and does not see
	// that it is in one which was mounted through a link.
	if s.request.HostConfig.ReadonlyRootfs {
		if err := e.removeContainer(ctx, s.id); err != nil {
			return explain("remove the container "+s.Name, err)
		}
		if err := c.createContainer(ctx, e, s); err != nil {
			return err
		}
	}
	return e.furnish(ctx, s)
}

func (c Config) createContainer(ctx context.Context, e *engine, s *step) error {
	created, err := e.ContainerCreate(ctx, client.ContainerCreateOptions{
		Name: s.objectName, Platform: c.platform(),
		Config: &s.request.Config, HostConfig: &s.request.HostConfig, NetworkingConfig: &s.request.NetworkingConfig,
	})
	if err != nil {
		return explain("create the container "+s.Name, err)
	}
	s.id = created.ID
	return nil
}

// run starts the containers in order, each once the one before has done its part.
func (e *engine) run(ctx context.Context, steps []*step, progress func(string)) error {
	for i, s := range steps {
		if s.Role == containers.RoleRunner {
			if err := e.sidecarsAlive(ctx, steps); err != nil {
				return err
			}
		}
		// By name, so that it fails if another process has marked the instance as stopped.
		_, err := e.ContainerStart(ctx, s.objectName, client.ContainerStartOptions{})
		if err != nil {
			return e.refusal(ctx, steps[:i], s, err)
		}
		switch {
		case s.Role == containers.RoleSetup:
			progress("running the setup container " + s.Name)
			err = e.awaitSetup(ctx, s)
		case len(s.Ready) > 0:
			progress("waiting for the sidecar " + s.Name + " to be ready")
			err = e.awaitReady(ctx, s)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// refusal explains why the engine did not start s.
func (e *engine) refusal(ctx context.Context, earlier []*step, s *step, err error) error {
	// A container cannot join the network of a sidecar that has died.
	if dead := e.sidecarsAlive(ctx, earlier); dead != nil && ctx.Err() == nil {
		return dead
	}
	return amend(explain("start the container "+s.Name, err), func(d *runner.Diagnosis) {
		d.Facts = e.facts(s.request.Config.Image, s.architecture, s.request.HostConfig.Memory)
		switch {
		case errdefs.IsNotFound(err) && containsAny(d.Detail, "no such container"):
			d.Cause, d.Message = runner.CauseVanished, fmt.Sprintf("the container %s was stopped or removed before it started", s.Name)
		case s.Role != containers.RoleRunner && d.Cause == runner.CauseBadCommand:
			d.Cause = runner.CauseSidecarFailed
		}
	})
}
