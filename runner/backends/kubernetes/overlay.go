package kubernetes

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/internal/containers"
)

// Yield drops the image, command, variables and mounts that the pod template gives the runner's container.
func (b abilities) Yield(defaults runner.Template) runner.Template {
	own := findContainer(b.config.PodTemplate.Spec.Containers, containers.RunnerName)
	if own == nil {
		return defaults
	}
	if own.Image != "" && own.Image != defaults.Image {
		defaults.Image = ""
	}
	if len(own.Command) > 0 {
		defaults.Command, defaults.Args = nil, nil
	}
	defaults.Env, defaults.Volumes = maps.Clone(defaults.Env), slices.Clone(defaults.Volumes)
	for _, variable := range own.Env {
		delete(defaults.Env, variable.Name)
	}
	for i, volume := range defaults.Volumes {
		if slices.ContainsFunc(own.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == volume.Path }) {
			defaults.Volumes[i].Path = ""
		}
	}
	return defaults
}

// Requests counts as the scheduler does.
func (b abilities) Requests(t runner.Template) (cpu float64, memory int64) {
	m, _ := b.merge(runner.Spec{Template: t}) // ValidateTemplate reports its mistakes.
	requests := podRequests(m.pod.Spec)
	return float64(requests.Cpu().MilliValue()) / 1000, requests.Memory().Value()
}
