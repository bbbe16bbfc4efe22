package config

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/providers/github"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/kubernetes"
)

func (b *builder) template(key string, p Pool) runner.Template {
	defer func(offline bool) { b.offline = offline }(b.offline)
	b.offline = b.offline || b.restoring
	r := p.Runner
	t := runner.Template{
		Image: r.Image, Command: r.Command, Args: r.Args, Env: r.Env, Secrets: b.secrets(key, r.Secrets),
		CPU: float64(r.CPU), Memory: int64(r.Memory), Port: r.Port, Network: b.network(key+".network", r.Network),
		Setup: b.containers(key+".setup", r.Setup), Sidecars: b.containers(key+".sidecars", r.Sidecars),
	}
	for i, f := range r.Files {
		file := runner.File{Path: f.Path, Content: f.Content, Executable: f.Executable, PathEnv: f.PathEnv, Shared: f.Shared}
		if f.Secret != nil {
			file.Secret = b.secretFile(item(key+".files", i)+".secret", *f.Secret)
		}
		t.Files = append(t.Files, file)
	}
	for _, v := range r.Volumes {
		t.Volumes = append(t.Volumes, runner.Volume{Name: v.Name, Path: v.Path, Cache: v.Cache})
	}
	switch {
	case r.DockerInDocker == nil:
		return t
	case p.Provider.GitHub == nil || slices.ContainsFunc(p.Places(), func(b Backend) bool { return b.Process != nil }):
		b.addf(key+".dockerInDocker", "needs the github provider, and the docker or kubernetes backend: remove it")
		return t
	}
	preset := github.DockerInDocker()
	daemon := &preset.Sidecars[0]
	daemon.Image, daemon.Args = cmp.Or(r.DockerInDocker.Image, daemon.Image), append(daemon.Args, r.DockerInDocker.Args...)
	daemon.CPU, daemon.Memory = float64(r.DockerInDocker.CPU), int64(r.DockerInDocker.Memory)
	// The preset is a default too.
	if clusters := p.Clusters(); len(clusters) == 1 {
		if backend, err := kubernetes.New(kubernetes.Config{PodTemplate: clusters[0].PodTemplate}); err == nil {
			preset = backend.Describe().Overlay.Yield(preset)
		}
	}
	return preset.Merge(t)
}

func (b *builder) secrets(key string, from map[string]Secret) map[string]registration.Secret {
	secrets := map[string]registration.Secret{}
	for _, name := range slices.Sorted(maps.Keys(from)) {
		secrets[name] = b.secret(key+".secrets."+name, from[name])
	}
	return secrets
}

func (b *builder) containers(key string, from []Container) (containers []runner.Container) {
	for i, c := range from {
		container := runner.Container{
			Name: c.Name, Image: c.Image, Command: c.Command, Args: c.Args, Env: c.Env, Secrets: b.secrets(item(key, i), c.Secrets),
			CPU: float64(c.CPU), Memory: int64(c.Memory), Privileged: c.Privileged, Ready: c.Ready, ReadyTimeout: time.Duration(c.ReadyTimeout),
		}
		for _, m := range c.Mounts {
			container.Mounts = append(container.Mounts, runner.Mount{Volume: m.Volume, Path: m.Path})
		}
		containers = append(containers, container)
	}
	return containers
}

// renameLayered maps the items of the template that the Manager checks, in which
// those of the provider and the preset come first, to the items in the file.
func renameLayered(names renames, field string, own Runner, all runner.Template) {
	renameItems(names, field+".Files", all.Files, own.Files, func(a runner.File, o RunnerFile) bool { return a.Path == o.Path })
	renameItems(names, field+".Volumes", all.Volumes, own.Volumes, func(a runner.Volume, o Volume) bool { return a.Name == o.Name })
	sameName := func(a runner.Container, o Container) bool { return a.Name == o.Name }
	renameItems(names, field+".Setup", all.Setup, own.Setup, sameName)
	renameItems(names, field+".Sidecars", all.Sidecars, own.Sidecars, sameName)
	if own.DockerInDocker != nil && !slices.ContainsFunc(own.Sidecars, func(c Container) bool { return c.Name == "docker" }) {
		names[field+".Sidecars[0]"] = field + ".dockerInDocker"
	}
}

func renameItems[All, Own any](names renames, list string, all []All, own []Own, same func(All, Own) bool) {
	if len(all) == len(own) {
		return
	}
	for i, a := range all {
		if j := slices.IndexFunc(own, func(o Own) bool { return same(a, o) }); j >= 0 {
			names[item(list, i)] = item(list, j)
		}
	}
}
