package config

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/runnerkit/runnerkit/providers/direct/tfrunner"
	"github.com/runnerkit/runnerkit/providers/github/kubemode"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/docker"
	"github.com/runnerkit/runnerkit/runner/backends/kubernetes"
	"github.com/runnerkit/runnerkit/runner/backends/process"
)

// backends returns the pool's one backend, or its list.
func (b *builder) backends(key string, p Pool) (only runner.Backend, list []runner.PoolBackend) {
	switch single := p.Backend != (Backend{}); {
	case p.Backends == nil && !single && !b.file.places.has(key+".backend"):
		b.refusef(key+".backend", "is required: give where runners run, or list several places in backends")
		return nil, nil
	case p.Backends == nil:
		return b.backend(key+".backend", p), nil
	case single:
		b.addf(key+".backends", "excludes backend: move that into the list")
	case len(p.Backends) == 0:
		b.refusef(key+".backends", "is empty: give at least one backend")
		b.spoil(key + ".backend")
	}
	for i, listed := range p.Backends {
		key, there := item(key+".backends", i), p
		there.Backend, there.Backends, there.Runner = listed.Backend, nil, listed.Runner
		b.checkName(key+".name", listed.Name)
		layer := b.template(key+".runner", there)
		there.Runner.DockerInDocker = cmp.Or(listed.Runner.DockerInDocker, p.Runner.DockerInDocker)
		list = append(list, runner.PoolBackend{Name: listed.Name, Max: listed.Max, Backend: b.backend(key, there), Runner: layer})
	}
	return nil, list
}

// backend returns nil after a mistake.
func (b *builder) backend(key string, p Pool) (backend runner.Backend) {
	defer func() {
		if backend == nil {
			b.spoil(key)
		}
	}()
	switch {
	case !b.one(key, p.Backend):
		return nil
	case p.Backend.Process != nil:
		return b.process(key+".process", *p.Backend.Process)
	case p.Backend.Docker != nil:
		return b.docker(key+".docker", *p.Backend.Docker)
	default:
		return b.kubernetes(key+".kubernetes", p)
	}
}

func (b *builder) keepBackend(key string, settings any, names renames, create func() (runner.Backend, error)) runner.Backend {
	backend, err := keep(b, create, settings)
	if b.explain(key, err, names); err != nil {
		return nil
	}
	return backend
}

func (b *builder) process(key string, p Process) runner.Backend {
	return b.keepBackend(key, p, nil, func() (runner.Backend, error) {
		return process.New(process.Config{
			Dir: string(p.Dir), Install: string(p.Install), User: p.User,
			MaxLogBytes: int64(p.MaxLogBytes), MinFreeBytes: int64(noneIfZero(p.MinFreeBytes)),
		})
	})
}

func (b *builder) docker(key string, d Docker) runner.Backend {
	config := docker.Config{
		Host: d.Host, CertDir: string(d.CertDir), Platform: d.Platform, PullPolicy: docker.PullPolicy(d.PullPolicy),
		ContainerConfig: d.ContainerConfig, HostConfig: d.HostConfig, PublishIP: d.PublishIP,
		MinFreeBytes: int64(noneIfZero(d.MinFreeBytes)),
	}
	if b.offline {
		// With no host the backend would consult DOCKER_HOST.
		config.Host = cmp.Or(d.Host, "tcp://docker.invalid:2376")
	}
	for i, r := range d.Registries {
		key := item(key+".registries", i)
		config.Registries = append(config.Registries, docker.Registry{
			Host: r.Host, Username: r.Username, Password: b.source(key+".passwordEnv", r.PasswordEnv, key+".passwordFile", r.PasswordFile, r.PasswordSecret),
		})
	}
	return b.keepBackend(key, d, nil, func() (runner.Backend, error) { return docker.New(config) })
}

func (b *builder) kubernetes(key string, p Pool) runner.Backend {
	k := *p.Backend.Kubernetes
	if d := p.Provider.Direct; d != nil && d.Lease != nil && d.Lease.TFRunner {
		k.PodTemplate = withTFRunner(k.PodTemplate)
	}
	b.checkRunnerContainer(key+".podTemplate.spec.containers", k.PodTemplate.Spec.Containers, p.Runner)
	config := kubernetes.Config{
		Namespace: k.Namespace, Kubeconfig: string(k.Kubeconfig), Context: k.Context, PodTemplate: k.PodTemplate,
		PullPolicy: corev1.PullPolicy(k.PullPolicy), PullSecrets: k.PullSecrets, CacheClaim: k.CacheClaim,
		ProtectBusy: k.ProtectBusy, ChildLabels: k.ChildLabels,
	}
	if k.KubeMode == nil {
		return b.keepBackend(key, k, nil, func() (runner.Backend, error) { return kubernetes.New(config) })
	}
	if p.Provider.GitHub == nil || p.Runner.DockerInDocker != nil {
		b.addf(key+".kubeMode", "needs the github provider, and excludes dockerInDocker: remove it")
	}
	names := renames{"Backend": "", "WorkClaim": "kubeMode.workClaim", "JobPodTemplate": "kubeMode.jobPodTemplate"}
	return b.keepBackend(key, k, names, func() (runner.Backend, error) {
		return kubemode.New(kubemode.Config{
			Backend: config, WorkClaim: k.KubeMode.WorkClaim, NoVolume: k.KubeMode.NoVolume, JobPodTemplate: k.KubeMode.JobPodTemplate,
		})
	})
}

// withTFRunner fills in what tf-runner needs, and template leaves out.
func withTFRunner(template corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	template = *template.DeepCopy()
	pod, preset := &template.Spec, tfrunner.PodTemplate().Spec
	pod.ServiceAccountName = cmp.Or(pod.ServiceAccountName, preset.ServiceAccountName)
	pod.AutomountServiceAccountToken = cmp.Or(pod.AutomountServiceAccountToken, preset.AutomountServiceAccountToken)
	pod.SecurityContext = cmp.Or(pod.SecurityContext, preset.SecurityContext)
	for _, needed := range preset.Containers {
		i := slices.IndexFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == needed.Name })
		if i < 0 {
			pod.Containers = append(pod.Containers, needed)
			continue
		}
		own := &pod.Containers[i]
		own.Env, own.SecurityContext = append(needed.Env, own.Env...), cmp.Or(own.SecurityContext, needed.SecurityContext)
	}
	return template
}
