package docker

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/containerd/errdefs"
	"github.com/distribution/reference"
	"github.com/moby/moby/api/pkg/authconfig"
	"github.com/moby/moby/api/types/jsonstream"
	"github.com/moby/moby/api/types/registry"
	"github.com/moby/moby/client"
	"golang.org/x/time/rate"

	"github.com/runnerkit/runnerkit/internal/redact"
	"github.com/runnerkit/runnerkit/runner"
)

const progressInterval = time.Second

// pulls lets the starts that need one image share the work of getting it.
// Unlike with singleflight, all hear of its progress, and it ends with the last to leave.
type pulls struct {
	mu      sync.Mutex
	byImage map[string]*pull
}

type pull struct {
	cancel    context.CancelFunc
	listeners map[*func(string)]struct{}
	progress  string

	done  chan struct{}
	image localImage
	err   error
}

// localImage is an image that the engine has.
type localImage struct {
	id, architecture string
	// moves says that its registry may come to have another under its name.
	moves bool
}

// fetchFunc makes an image present, and describes it.
type fetchFunc func(ctx context.Context, progress func(string)) (localImage, error)

// share calls fetch, or joins the call that is under way for image.
func (ps *pulls) share(ctx context.Context, image string, progress func(string), fetch fetchFunc) (localImage, error) {
	ps.mu.Lock()
	p := ps.byImage[image]
	if p == nil {
		p = ps.begin(ctx, image, fetch)
	}
	p.listeners[&progress] = struct{}{}
	if p.progress != "" {
		progress(p.progress)
	}
	ps.mu.Unlock()

	select {
	case <-p.done:
		return p.image, unshared(p.err)
	case <-ctx.Done():
	}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if delete(p.listeners, &progress); len(p.listeners) == 0 {
		ps.end(image, p)
	}
	return localImage{}, amend(explain("get the image "+image, ctx.Err()), func(d *runner.Diagnosis) {
		if p.progress != "" {
			d.Cause, d.Message = runner.CauseImagePull, "the time to start ran out while "+p.progress
			d.Hint = "Pull the image ahead, use a smaller one, or raise the pool's start timeout."
		}
	})
}

// begin needs ps.mu.
func (ps *pulls) begin(ctx context.Context, image string, fetch fetchFunc) *pull {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	p := &pull{cancel: cancel, listeners: map[*func(string)]struct{}{}, done: make(chan struct{})}
	ps.byImage = with(ps.byImage, image, p)
	go func() {
		defer close(p.done)
		p.image, p.err = fetch(ctx, func(text string) {
			ps.mu.Lock()
			defer ps.mu.Unlock()
			p.progress = text
			for listener := range p.listeners {
				(*listener)(text)
			}
		})
		ps.mu.Lock()
		defer ps.mu.Unlock()
		ps.end(image, p)
	}()
	return p
}

// end needs ps.mu.
func (ps *pulls) end(image string, p *pull) {
	p.cancel()
	if ps.byImage[image] == p {
		delete(ps.byImage, image)
	}
}

// obtain makes image present, as the pull policy says, and describes it.
func (b *Backend) obtain(ctx context.Context, e *engine, image string, progress func(string)) (localImage, error) {
	return b.pulls.share(ctx, image, progress, func(ctx context.Context, progress func(string)) (localImage, error) {
		if b.config.PullPolicy != PullAlways {
			found, err := b.config.present(ctx, e, image, false)
			if lacking := errors.Is(err, runner.ErrInvalid); !lacking || b.config.PullPolicy == PullNever {
				return found, err
			}
		}
		if err := b.config.pull(ctx, e, image, progress); err != nil {
			return localImage{}, err
		}
		b.refresher.pulled(image)
		return b.config.present(ctx, e, image, true)
	})
}

// present describes an image that the engine has for the chosen platform.
func (c Config) present(ctx context.Context, e *engine, image string, justPulled bool) (localImage, error) {
	found, err := e.ImageInspect(ctx, image)
	// Unless it is asked for another, such an engine describes the image of its own platform.
	if want := c.platform(); err == nil && want != nil && found.Architecture != want.Architecture && e.manyPlatforms {
		if other, err := e.ImageInspect(ctx, image, client.ImageInspectWithPlatform(want)); err == nil && other.Architecture == want.Architecture {
			found = other
		} else if justPulled { // Before API 1.49 it cannot be asked.
			found.Architecture = want.Architecture
		}
	}
	if errdefs.IsNotFound(err) {
		return localImage{}, amend(explain("find the image", err), func(d *runner.Diagnosis) {
			d.Cause, d.Hint = runner.CauseImagePull, "Load the image into the engine, or choose a pull policy that pulls it."
			d.Facts.Image = image
		})
	}
	if err != nil {
		return localImage{}, explain("inspect the image "+image, err)
	}
	if want := c.platform(); want != nil && found.Architecture != want.Architecture {
		return localImage{}, failure(runner.ErrInvalid, runner.Diagnosis{
			Cause:   runner.CauseWrongArchitecture,
			Message: fmt.Sprintf("the image %s is for %s, but the platform is set to %s", image, found.Architecture, c.Platform),
			Facts:   runner.Facts{Image: image, ImageArchitecture: found.Architecture, Host: e.name, HostArchitecture: e.architecture},
		})
	}
	return localImage{id: found.ID, architecture: found.Architecture, moves: canMove(image, found.RepoDigests)}, nil
}

func (c Config) pull(ctx context.Context, e *engine, image string, progress func(string)) error {
	progress("pulling " + image)
	var options client.ImagePullOptions
	if platform := c.platform(); platform != nil {
		options.Platforms = append(options.Platforms, *platform)
	}
	login, err := c.login(ctx, image)
	if err == nil && login.Username != "" {
		options.RegistryAuth, err = authconfig.Encode(login)
	}
	if err != nil {
		return failure(runner.ErrInvalid, runner.Diagnosis{Cause: runner.CauseImagePull, Message: "pull " + image + ": " + err.Error()})
	}
	err = follow(ctx, e, image, options, progress)
	if err == nil {
		return nil
	}
	_, streamed := errors.AsType[*jsonstream.Error](err)
	answered := streamed || strings.HasPrefix(err.Error(), daemonPrefix)
	hide := redact.New(login.Password, options.RegistryAuth)
	return amend(explain("pull "+image, err), func(d *runner.Diagnosis) {
		d.Message, d.Detail = hide.String(d.Message), hide.String(d.Detail)
		d.Facts = runner.Facts{Image: image, Host: e.name, HostArchitecture: e.architecture}
		if answered && d.Cause != runner.CauseDiskFull && d.Cause != runner.CauseWrongArchitecture {
			d.Cause, d.Hint = runner.CauseImagePull, ""
		}
	})
}

// login returns the credential for image's registry, or a zero one.
func (c Config) login(ctx context.Context, image string) (_ registry.AuthConfig, err error) {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return registry.AuthConfig{}, err
	}
	// A pull has a goroutine of its own, where no caller could recover.
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("the source of the registry's password panicked: %v", value)
		}
	}()
	for _, r := range c.Registries {
		if strings.EqualFold(r.Host, reference.Domain(named)) {
			password, err := r.Password.Load(ctx)
			return registry.AuthConfig{Username: r.Username, Password: password.Secret.Reveal(), ServerAddress: r.Host}, err
		}
	}
	return registry.AuthConfig{}, nil
}

// follow pulls image, and sums up the engine's messages as they come.
func follow(ctx context.Context, e *engine, image string, options client.ImagePullOptions, progress func(string)) error {
	stream, err := e.ImagePull(ctx, image, options)
	if err != nil {
		return err
	}
	defer stream.Close()
	state, pace := layers{}, rate.Sometimes{Interval: progressInterval}
	for message, err := range stream.JSONMessages(ctx) {
		if err != nil {
			return err
		}
		if message.Error != nil {
			return message.Error
		}
		if state.note(message) {
			pace.Do(func() { progress("pulling " + image + ": " + state.String()) })
		}
	}
	return nil
}

// layers is the state of a pull, by layer ID.
type layers map[string]layer

type layer struct {
	downloaded, size int64
	complete         bool
}

// note reports whether message told of a layer.
func (ls layers) note(message jsonstream.Message) bool {
	l := ls[message.ID]
	switch message.Status {
	case "Pulling fs layer", "Waiting":
	case "Downloading":
		if message.Progress != nil {
			l.downloaded, l.size = message.Progress.Current, message.Progress.Total
		}
	case "Download complete", "Extracting":
		l.downloaded = max(l.downloaded, l.size)
	case "Pull complete", "Already exists":
		l.complete = true
	default:
		return false
	}
	ls[message.ID] = l
	return true
}

func (ls layers) String() string {
	var complete, downloaded int64
	for _, l := range ls {
		downloaded += l.downloaded
		if l.complete {
			complete++
		}
	}
	return fmt.Sprintf("%d of %d layers done, %d MiB downloaded", complete, len(ls), downloaded>>20)
}
