package kubernetes

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/runnerkit/runnerkit/runner/internal/containers"
)

// containerMerger lays one container of a runner's template on its namesake in the pod template.
type containerMerger struct {
	*podBuilder
	// prefix is the path of from in the runner's template.
	prefix string
	from   containers.Container
	into   corev1.Container
}

func (m *containerMerger) conflict(field, other string) {
	m.mistakes.Addf(m.prefix+field, "conflicts with %s of container %q in the pod template: remove that, and set it here", other, m.from.Name)
}

func (m *containerMerger) merge() {
	m.setCommand()
	m.setVariables()
	m.setResources()
	for _, mount := range m.from.Mounts {
		m.mount("Volumes", corev1.VolumeMount{Name: mount.Volume, MountPath: mount.Path})
	}
	m.mountFiles()
	m.openParents()
	if m.from.Privileged {
		m.into.SecurityContext = cmp.Or(m.into.SecurityContext, &corev1.SecurityContext{})
		if set := m.into.SecurityContext.Privileged; set != nil && !*set {
			m.conflict("Privileged", "securityContext.privileged")
		}
		m.into.SecurityContext.Privileged = new(true)
	}
	switch m.from.Role {
	case containers.RoleSidecar:
		m.makeSidecar()
	case containers.RoleRunner:
		port := int32(m.spec.Port)
		if port != 0 && !slices.ContainsFunc(m.into.Ports, func(p corev1.ContainerPort) bool { return p.ContainerPort == port }) {
			m.into.Ports = append(m.into.Ports, corev1.ContainerPort{ContainerPort: port})
		}
	}
}

func (m *containerMerger) setCommand() {
	if m.into.Image != "" && m.into.Image != m.from.Image {
		m.conflict("Image", "the image")
	}
	m.into.Image = m.from.Image
	if len(m.from.Command) > 0 {
		if len(m.into.Command) > 0 {
			m.conflict("Command", "the command")
		}
		m.into.Command = literals(m.from.Command)
	}
	m.into.Args = append(m.into.Args, literals(m.from.Args)...)
}

// setVariables puts ours first, so that those of the pod template can refer to them.
func (m *containerMerger) setVariables() {
	var env []corev1.EnvVar
	for _, name := range slices.Sorted(maps.Keys(m.from.Env)) {
		env = append(env, corev1.EnvVar{Name: name, Value: literal(m.from.Env[name])})
	}
	for _, name := range slices.Sorted(maps.Keys(m.from.Secrets)) {
		env = append(env, corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
			LocalObjectReference: corev1.LocalObjectReference{Name: m.spec.Name},
			Key:                  m.secret.addVariable(m.from.Secrets[name].Reveal()),
		}}})
	}
	for _, theirs := range m.into.Env {
		if slices.ContainsFunc(env, func(ours corev1.EnvVar) bool { return ours.Name == theirs.Name }) {
			m.conflict(fmt.Sprintf("Env[%s]", theirs.Name), "that variable")
		}
	}
	m.into.Env = append(env, m.into.Env...)
}

func (m *containerMerger) setResources() {
	resources := &m.into.Resources
	set := func(field string, list *corev1.ResourceList, name corev1.ResourceName, amount *resource.Quantity) {
		if theirs, ok := (*list)[name]; ok && !theirs.Equal(*amount) {
			m.conflict(field, fmt.Sprintf("the %s of %s in the resources", name, &theirs))
		}
		if *list == nil {
			*list = corev1.ResourceList{}
		}
		(*list)[name] = *amount
	}
	if m.from.CPU > 0 {
		millis := max(1, int64(math.Round(m.from.CPU*1000)))
		set("CPU", &resources.Requests, corev1.ResourceCPU, resource.NewMilliQuantity(millis, resource.DecimalSI))
	}
	if m.from.Memory > 0 {
		memory := resource.NewQuantity(m.from.Memory, resource.BinarySI)
		set("Memory", &resources.Requests, corev1.ResourceMemory, memory)
		set("Memory", &resources.Limits, corev1.ResourceMemory, memory)
	}
}

func (m *containerMerger) mount(field string, mount corev1.VolumeMount) {
	if slices.ContainsFunc(m.into.VolumeMounts, func(other corev1.VolumeMount) bool { return other.MountPath == mount.MountPath }) {
		m.conflict(field, "the mount at "+mount.MountPath)
	}
	m.into.VolumeMounts = append(m.into.VolumeMounts, mount)
}

// mountFiles gives the container volumes of its own, which show only its files.
// Any user may read them, since the image's user is not known.
func (m *containerMerger) mountFiles() {
	var inDir, elsewhere []corev1.KeyToPath
	dirVolume, otherVolume := "runnerkit-files-"+m.from.Name, "runnerkit-paths-"+m.from.Name
	for _, file := range m.from.Files {
		item := corev1.KeyToPath{Key: m.secret.addFile(file), Mode: new(int32(0o444))}
		if file.Executable {
			*item.Mode = 0o555
		}
		if relative, ok := strings.CutPrefix(file.Path, containers.FilesDir+"/"); ok {
			item.Path = relative
			inDir = append(inDir, item)
			continue
		}
		item.Path = item.Key
		elsewhere = append(elsewhere, item)
		m.mount("Files", corev1.VolumeMount{Name: otherVolume, SubPath: item.Path, MountPath: file.Path, ReadOnly: true})
	}
	if len(inDir) > 0 {
		m.mount("Files", corev1.VolumeMount{Name: dirVolume, MountPath: containers.FilesDir, ReadOnly: true})
	}
	m.addSecretVolume(dirVolume, inDir)
	m.addSecretVolume(otherVolume, elsewhere)
}

func (m *containerMerger) addSecretVolume(name string, items []corev1.KeyToPath) {
	if len(items) > 0 {
		source := corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: m.spec.Name, Items: items}}
		m.pod.Spec.Volumes = append(m.pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
	}
}

// makeSidecar relies on the kubelet, which starts no later container until a startup probe passes.
func (m *containerMerger) makeSidecar() {
	const probeTimeoutSeconds = 10
	m.into.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	if len(m.from.Ready) == 0 {
		return
	}
	if m.into.StartupProbe != nil {
		m.conflict("Ready", "the startupProbe")
	}
	timeout := int32(min(seconds(m.from.ReadyTimeout), math.MaxInt32))
	m.into.StartupProbe = &corev1.Probe{
		ProbeHandler:  corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: literals(m.from.Ready)}},
		PeriodSeconds: 1, FailureThreshold: timeout, TimeoutSeconds: min(timeout, probeTimeoutSeconds),
		TerminationGracePeriodSeconds: new(int64(1)),
	}
}

// literal keeps the kubelet from expanding $(NAME) in text.
func literal(text string) string { return strings.ReplaceAll(text, "$", "$$") }

func literals(texts []string) (escaped []string) {
	for _, text := range texts {
		escaped = append(escaped, literal(text))
	}
	return escaped
}
