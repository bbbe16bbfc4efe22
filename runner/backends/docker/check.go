package docker

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/distribution/reference"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/internal/containers"
)

const (
	// minMemory is the least that the engine accepts.
	minMemory = 6 << 20
	// cleanupTime bounds the removal of a trial, which outlasts a cancelled check.
	cleanupTime = 30 * time.Second
	// oldTrial is the age at which a trial is sure to belong to no check.
	oldTrial = 10 * time.Minute
)

// ValidateTemplate implements [runner.TemplateValidator].
func (b abilities) ValidateTemplate(t runner.Template) error { return b.config.validateTemplate(t) }

func (c Config) validateTemplate(t runner.Template) error {
	var mistakes fields.List
	containers.Validate(t, &mistakes)
	parts, paths := containers.Of(runner.Spec{Template: t}), containers.Fields(t)
	for i, part := range parts {
		inherited := part.Role != containers.RoleRunner && part.Image == t.Image
		if _, err := reference.ParseAnyReference(part.Image); err != nil && part.Image != "" && !inherited {
			mistakes.Addf(paths[i]+"Image", "is not an image's name (%v): write it like registry.example/team/agent:1.2", err)
		}
		if part.Memory > 0 && part.Memory < minMemory {
			mistakes.Addf(paths[i]+"Memory", "is %d bytes: the engine needs at least 6 MiB", part.Memory)
		}
	}
	host := c.HostConfig
	if t.Memory > 0 && (host.Memory != 0 || host.MemoryReservation != 0) {
		mistakes.Addf("Memory", "is also set in the backend's HostConfig: set it in one place")
	}
	if t.CPU > 0 && host.CPUShares != 0 {
		mistakes.Addf("CPU", "is also set by the backend's HostConfig.CPUShares: set it in one place")
	}
	if mode := host.NetworkMode; t.Port != 0 && (mode == "host" || mode.IsNone() || mode.IsContainer()) {
		mistakes.Addf("Port", "cannot be published in the network mode %q: use a bridge network", mode)
	}
	if t.Port < 0 || t.Port > math.MaxUint16 {
		mistakes.Addf("Port", "is %d: give one from 1 to 65535", t.Port)
	}
	main := parts[len(parts)-1]
	for _, variable := range c.ContainerConfig.Env {
		name, _, _ := strings.Cut(variable, "=")
		_, plain := main.Env[name]
		if _, secret := main.Secrets[name]; plain || secret {
			mistakes.Addf("Env", "has %s, as does the backend's ContainerConfig.Env: set it in one place", name)
		}
	}
	return mistakes.Err()
}

// Check implements [runner.BackendChecker]. It gets the images as a start would,
// and creates the containers without starting them.
func (b abilities) Check(ctx context.Context, spec runner.Spec) []runner.Check {
	var checks []runner.Check
	passes := func(name string, err error) bool {
		checks = append(checks, runner.Check{Name: name, Problem: runner.Diagnose(err)})
		return err == nil
	}
	warn := func(name string, d runner.Diagnosis) {
		checks = append(checks, runner.Check{Name: name, Problem: &d, Warning: true})
	}
	e, err := b.dialer.engine(ctx)
	if err == nil {
		_, err = e.groups(ctx, runner.Ref{Owner: spec.Owner})
	}
	if !passes("the Docker Engine answers", err) {
		return checks
	}
	if _, _, known := b.config.freeBytes(e); known {
		passes("the engine's disk has room", b.config.checkDisk(e))
	}
	if spec.Memory > 0 && !e.limitsMemory {
		warn("the engine can limit memory", runner.Diagnosis{
			Cause: runner.CauseInvalidSpec, Message: "the engine ignores memory limits", Hint: "Enable the memory controller of its host's cgroups.",
		})
	}

	// The trial has no lasting cache, so that all of it can be removed. Its owner is
	// not the pool, whose Manager would take it for a runner that vanished.
	spec.Owner.Manager += "/preflight"
	spec.Name, spec.Volumes = spec.Owner.NewName(), slices.Clone(spec.Volumes)
	for i := range spec.Volumes {
		spec.Volumes[i].Cache = false
	}
	steps, err := b.config.plan(ctx, spec)
	if !passes("the template suits Docker", err) {
		return checks
	}
	images, complete := map[string]bool{}, true
	for _, s := range steps {
		images[s.request.Config.Image] = true
	}
	for _, image := range slices.Sorted(maps.Keys(images)) {
		found, err := b.obtain(ctx, e, image, func(string) {})
		if !passes("the engine can get the image "+image, err) {
			complete = false
		} else if found.architecture != e.architecture {
			warn("the image "+image+" suits the host", runner.Diagnosis{
				Cause:   runner.CauseWrongArchitecture,
				Message: fmt.Sprintf("the image is for %s and the host is %s, so it runs only if the host has an emulator", found.architecture, e.architecture),
				Hint:    "Use an image built for the host's architecture.", Facts: e.facts(image, found.architecture, 0),
			})
		}
	}
	if complete {
		passes("the engine accepts the containers", b.tryCreate(ctx, e, spec, steps))
	}
	return checks
}

func (b *Backend) tryCreate(ctx context.Context, e *engine, spec runner.Spec, steps []*step) (err error) {
	if err := e.checkNetwork(ctx, steps[len(spec.Setup)].request.HostConfig.NetworkMode); err != nil {
		return err
	}
	e.removeOldTrials(ctx, spec.Owner)
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTime)
		defer cancel()
		if failed := e.remove(ctx, spec.Ref); err == nil {
			err = failed
		}
	}()
	for _, s := range steps {
		if err := b.config.create(ctx, e, spec, s); err != nil {
			return err
		}
	}
	return nil
}

// removeOldTrials frees what the check of a process that died has left. If it
// fails, the next check tries again.
func (e *engine) removeOldTrials(ctx context.Context, owner runner.Owner) {
	groups, _ := e.groups(ctx, runner.Ref{Owner: owner})
	for _, g := range groups {
		if time.Since(time.Unix(g.parts[0].Created, 0)) > oldTrial {
			_ = e.remove(ctx, g.ref)
		}
	}
}

// checkNetwork finds a missing network, which the engine notices only at a start.
func (e *engine) checkNetwork(ctx context.Context, mode container.NetworkMode) error {
	if mode == "" || !mode.IsUserDefined() {
		return nil
	}
	_, err := e.NetworkInspect(ctx, string(mode), client.NetworkInspectOptions{})
	return explain("find the network", err)
}

// freeBytes returns the fullest of the engine's data directories that this process can see, and its free space.
func (c Config) freeBytes(e *engine) (fullest string, least int64, known bool) {
	if c.remoteHost() != "" || c.MinFreeBytes < 0 {
		return "", 0, false
	}
	for _, dir := range e.dataDirs {
		if free, seen := freeBytes(dir); seen && (!known || free < least) {
			fullest, least, known = dir, free, true
		}
	}
	return fullest, least, known
}

func (c Config) checkDisk(e *engine) error {
	dir, free, known := c.freeBytes(e)
	if !known || free >= c.MinFreeBytes {
		return nil
	}
	return failure(runner.ErrNoCapacity, runner.Diagnosis{
		Cause:   runner.CauseDiskFull,
		Message: fmt.Sprintf("%s has %d MiB free, and no runner is started under %d MiB", dir, free>>20, c.MinFreeBytes>>20),
		Hint:    "Free space on the engine's host, by removing unused images say; starts then resume.",
	})
}
