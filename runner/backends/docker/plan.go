package docker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/api/types/network"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/internal/containers"
)

// The engine's scale of CPU weights.
const (
	sharesPerCPU = 1024
	minShares    = 2
	maxShares    = 262144
)

// step is one container of a start.
type step struct {
	containers.Container
	// request is what the engine is asked to create, under objectName.
	request    Container
	objectName string
	// architecture and imageID are the image's, and id the container's, once they are known.
	architecture, imageID, id string
}

// plan translates spec into containers, in the order in which they start.
func (c Config) plan(ctx context.Context, spec runner.Spec) ([]*step, error) {
	if !spec.Owner.Owns(spec.Name) {
		return nil, invalid(fmt.Errorf("the name %q did not come from its owner's NewName", spec.Name))
	}
	if err := c.validateTemplate(spec.Template); err != nil {
		return nil, invalid(err)
	}
	var steps []*step
	for _, part := range containers.Of(spec) {
		s := &step{Container: part, objectName: partName(spec.Ref, part.Name)}
		if part.Role == containers.RoleRunner {
			s.objectName = spec.Name
		}
		if err := s.translate(c, spec); err != nil {
			return nil, invalid(err)
		}
		steps = append(steps, s)
	}
	c.connect(steps[len(spec.Setup):], spec.Port)
	for _, s := range steps {
		if err := s.customize(ctx, c, spec); err != nil {
			return nil, invalid(fmt.Errorf("customize the container %s: %w", s.Name, err))
		}
	}
	return steps, nil
}

func invalid(err error) error {
	if _, explained := errors.AsType[*runner.Error](err); explained {
		return err
	}
	return &runner.Error{Kind: runner.ErrInvalid, Err: err}
}

func (s *step) translate(c Config, spec runner.Spec) error {
	base, err := clone(&Container{Config: *c.ContainerConfig, HostConfig: *c.HostConfig})
	if err != nil {
		return err
	}
	config, host := &s.request.Config, &s.request.HostConfig
	if s.Role == containers.RoleRunner {
		s.request = *base
	} else {
		moveNetwork(base, &s.request)
		host.LogConfig = base.HostConfig.LogConfig
	}
	if s.Role == containers.RoleSetup {
		host.PortBindings, host.PublishAllPorts = nil, false
	}
	s.request.Name, config.Image = s.Name, s.Image
	config.Entrypoint, config.Cmd = slices.Clone(s.Command), slices.Clone(s.Args)
	variables := maps.Clone(s.Env)
	for name, secret := range s.Secrets {
		variables[name] = secret.Reveal()
	}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		config.Env = append(config.Env, name+"="+variables[name])
	}
	// Also "docker stop" and the engine's own shutdown then wait for the job.
	if grace := spec.Labels.StopGrace; grace > 0 && config.StopTimeout == nil && s.Role == containers.RoleRunner {
		config.StopTimeout = new(int(math.Ceil(grace.Seconds())))
	}
	if host.Init == nil {
		host.Init = new(true)
	}
	if host.LogConfig.Type == "" && len(host.LogConfig.Config) == 0 {
		size := "16m"
		if spec.Labels.Job != "" { // Its output may be that job's result.
			size = "256m"
		}
		host.LogConfig = container.LogConfig{Type: "json-file", Config: map[string]string{"max-size": size, "max-file": "2"}}
	}
	host.Privileged = host.Privileged || s.Privileged
	if s.CPU > 0 {
		host.CPUShares = int64(min(max(s.CPU*sharesPerCPU, minShares), maxShares))
	}
	if s.Memory > 0 {
		host.Memory, host.MemoryReservation = s.Memory, s.Memory
		if host.MemorySwap == 0 {
			host.MemorySwap = s.Memory
		}
	}
	return s.mount(spec)
}

// mount has the engine make the volumes with the container, which saves a call for each.
func (s *step) mount(spec runner.Spec) error {
	own, err := record{Labels: spec.Labels}.labels(spec.Ref)
	if err != nil {
		return err
	}
	for _, m := range s.Mounts {
		source, labels := partName(spec.Ref, m.Volume), maps.Clone(own)
		if slices.ContainsFunc(spec.Volumes, func(v runner.Volume) bool { return v.Name == m.Volume && v.Cache }) {
			source, labels = cacheName(spec.Owner, m.Volume), map[string]string{labelFormat: format, labelCache: spec.Owner.ID()}
		}
		s.request.HostConfig.Mounts = append(s.request.HostConfig.Mounts, mount.Mount{
			Type: mount.TypeVolume, Source: source, Target: path.Clean(m.Path),
			VolumeOptions: &mount.VolumeOptions{NoCopy: true, Labels: labels},
		})
	}
	return nil
}

// connect puts the sidecars and the runner in the network of the first to start.
func (c Config) connect(group []*step, port int) {
	first := group[0]
	for _, s := range group[1:] {
		moveNetwork(&s.request, new(Container))
		s.request.HostConfig.NetworkMode = container.NetworkMode("container:" + first.objectName)
	}
	if port == 0 {
		return
	}
	config, host := &first.request.Config, &first.request.HostConfig
	published, _ := network.ParsePort(strconv.Itoa(port)) // The template was validated.
	config.ExposedPorts = with(config.ExposedPorts, published, struct{}{})
	host.PortBindings = with(host.PortBindings, published, []network.PortBinding{{HostIP: c.publishIP()}})
}

func with[K comparable, V any](m map[K]V, key K, value V) map[K]V {
	if m == nil {
		m = map[K]V{}
	}
	m[key] = value
	return m
}

// moveNetwork moves the settings that only the owner of a network may have to a
// container that has none.
func moveNetwork(from, to *Container) {
	swap(&from.Config.Hostname, &to.Config.Hostname)
	swap(&from.Config.Domainname, &to.Config.Domainname)
	swap(&from.Config.ExposedPorts, &to.Config.ExposedPorts)
	swap(&from.HostConfig.NetworkMode, &to.HostConfig.NetworkMode)
	swap(&from.HostConfig.DNS, &to.HostConfig.DNS)
	swap(&from.HostConfig.DNSOptions, &to.HostConfig.DNSOptions)
	swap(&from.HostConfig.DNSSearch, &to.HostConfig.DNSSearch)
	swap(&from.HostConfig.ExtraHosts, &to.HostConfig.ExtraHosts)
	swap(&from.HostConfig.PortBindings, &to.HostConfig.PortBindings)
	swap(&from.HostConfig.PublishAllPorts, &to.HostConfig.PublishAllPorts)
}

func swap[T any](a, b *T) { *a, *b = *b, *a }

func (s *step) customize(ctx context.Context, c Config, spec runner.Spec) error {
	if c.Customize != nil {
		if err := c.Customize(ctx, spec, &s.request); err != nil {
			return err
		}
	}
	s.request.Config.Tty = false
	// The engine writes to a container with a read-only root only inside a volume.
	if s.request.HostConfig.ReadonlyRootfs && len(s.Files) > 0 {
		s.request.HostConfig.Mounts = append(s.request.HostConfig.Mounts, mount.Mount{Type: mount.TypeVolume, Target: ownDir})
	}
	var mistakes fields.List
	validateLifetime(&s.request.HostConfig, &mistakes)
	return mistakes.Err()
}

// stamp adds the backend's labels, over any of the user's.
func (s *step) stamp(spec runner.Spec) error {
	labels, err := record{
		Labels: spec.Labels, Role: s.Role, Part: s.Name, Architecture: s.architecture, Port: spec.Port,
		Secrets: slices.Sorted(maps.Keys(s.Secrets)), SecretFiles: len(s.secretFiles()) > 0,
	}.labels(spec.Ref)
	for name, value := range s.request.Config.Labels {
		if !strings.HasPrefix(name, "runnerkit.") {
			labels[name] = value
		}
	}
	s.request.Config.Labels = labels
	return err
}
