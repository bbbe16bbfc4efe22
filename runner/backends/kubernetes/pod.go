package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/internal/containers"
)

// manifest is all the objects that one runner needs.
type manifest struct {
	pod    *corev1.Pod
	secret *corev1.Secret
	claims []*corev1.PersistentVolumeClaim
	// noPullPolicy names the containers for which the user chose none.
	noPullPolicy []string
	// defaultGroup says that the pod's fsGroup is the backend's choice.
	defaultGroup bool
}

// render returns the objects of spec, as they are sent.
func (b *Backend) render(ctx context.Context, spec runner.Spec) (manifest, error) {
	m, err := b.merge(spec)
	if !spec.Owner.Owns(spec.Name) {
		err = errors.Join(err, fmt.Errorf("%q is not a name of pool %q", spec.Name, spec.Owner.Pool))
	}
	if err != nil {
		return manifest{}, &runner.Error{Kind: runner.ErrInvalid, Err: err}
	}
	if err = errors.Join(stamp(&m.pod.ObjectMeta, spec), stamp(&m.secret.ObjectMeta, spec)); err != nil {
		return manifest{}, &runner.Error{Kind: runner.ErrInvalid, Err: err}
	}
	if b.config.Customize == nil {
		return m, nil
	}
	if err := b.config.Customize(ctx, spec, m.pod); err != nil {
		return manifest{}, hookError(err)
	}
	if m.pod.Name != spec.Name || m.pod.Spec.RestartPolicy != corev1.RestartPolicyNever ||
		findContainer(m.pod.Spec.Containers, containers.RunnerName) == nil {
		return manifest{}, hookError(errors.New(`it must keep the pod's name, its restart policy and the container "runner"`))
	}
	// The hook may have replaced the maps that hold our marks.
	return m, stamp(&m.pod.ObjectMeta, spec)
}

func hookError(err error) error {
	err = fmt.Errorf("the Customize hook: %w", err)
	if errors.As(err, new(*runner.Error)) {
		return err
	}
	return &runner.Error{Kind: runner.ErrInvalid, Err: err}
}

// podBuilder lays a runner's template on a copy of the pod template.
type podBuilder struct {
	pod      *corev1.Pod
	secret   *secretBuilder
	spec     runner.Spec
	mistakes fields.List
}

// merge does no I/O, and reports each conflict by its field of the runner's template.
func (b *Backend) merge(spec runner.Spec) (manifest, error) {
	template := b.config.PodTemplate.DeepCopy()
	p := podBuilder{pod: &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}, secret: newSecretBuilder(), spec: spec}
	if base := findContainer(p.pod.Spec.Containers, containers.RunnerName); base != nil {
		p.spec.Image = cmp.Or(spec.Image, base.Image)
	}
	containers.Validate(p.spec.Template, &p.mistakes)
	p.setDefaults(b.config)
	claims := p.addVolumes(b.config.CacheClaim)
	prefixes := containers.Fields(spec.Template)
	for i, c := range containers.Of(p.spec) {
		p.addContainer(prefixes[i], c)
	}
	var noPullPolicy []string
	for _, list := range [][]corev1.Container{p.pod.Spec.InitContainers, p.pod.Spec.Containers} {
		for i := range list {
			if list[i].ImagePullPolicy == "" && b.config.PullPolicy == "" {
				noPullPolicy = append(noPullPolicy, list[i].Name)
			}
			list[i].ImagePullPolicy = cmp.Or(list[i].ImagePullPolicy, b.config.PullPolicy, corev1.PullIfNotPresent)
		}
	}
	p.setGrace()
	p.exemptAPIServer()
	newClaims := len(claims) > 0 || slices.ContainsFunc(p.pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Ephemeral != nil })
	defaultGroup := newClaims && setDefaultGroup(&p.pod.Spec)
	if size := p.secret.size(); size > corev1.MaxSecretSize {
		p.mistakes.Addf("Files", "with the secret variables take %d bytes, and a Secret holds 1 MiB: put large files in the image", size)
	}
	return manifest{pod: p.pod, secret: p.secret.secret(), claims: claims, noPullPolicy: noPullPolicy, defaultGroup: defaultGroup}, p.mistakes.Err()
}

func (p *podBuilder) setDefaults(config Config) {
	pod := &p.pod.Spec
	pod.RestartPolicy = corev1.RestartPolicyNever
	pod.AutomountServiceAccountToken = cmp.Or(pod.AutomountServiceAccountToken, new(false))
	pod.EnableServiceLinks = cmp.Or(pod.EnableServiceLinks, new(false))
	if pod.ShareProcessNamespace == nil && p.sidecarsHideNothing() && !pod.HostPID {
		// As process 1, a sidecar with no handler ignores SIGTERM and outlives the runner.
		pod.ShareProcessNamespace = new(true)
	}
	for _, name := range config.PullSecrets {
		pod.ImagePullSecrets = append(pod.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	meta := &p.pod.ObjectMeta
	metav1.SetMetaDataAnnotation(meta, "kubectl.kubernetes.io/default-container", containers.RunnerName)
	if p.spec.Port != 0 {
		metav1.SetMetaDataAnnotation(meta, portAnnotation, strconv.Itoa(p.spec.Port))
	}
	if config.ProtectBusy {
		// A bound job is there from the start.
		marks := protection(p.spec.Labels.Job != "")
		metav1.SetMetaDataLabel(meta, busyLabel, marks.Labels[busyLabel])
		maps.Copy(meta.Annotations, marks.Annotations)
	}
}

// sidecarsHideNothing reports whether there are sidecars, and a job that could
// read their processes would learn no secret. It must be asked before any
// container is added, since those of the pod template may hold anything.
func (p *podBuilder) sidecarsHideNothing() bool {
	for _, sidecar := range p.spec.Sidecars {
		for name, secret := range sidecar.Secrets {
			if p.spec.Secrets[name].Reveal() != secret.Reveal() {
				return false
			}
		}
	}
	others := slices.ContainsFunc(slices.Concat(p.pod.Spec.InitContainers, p.pod.Spec.Containers), func(c corev1.Container) bool {
		return c.Name != containers.RunnerName
	})
	return len(p.spec.Sidecars) > 0 && !others
}

// setGrace lets a job finish when its pod is evicted. The kubelet gives sidecars
// that same time after the runner's exit, and cannot be told to hurry; so a pod
// with a sidecar that may ignore SIGTERM keeps the cluster's short default.
func (p *podBuilder) setGrace() {
	pod := &p.pod.Spec
	shared := pod.ShareProcessNamespace != nil && *pod.ShareProcessNamespace
	mayLinger := slices.ContainsFunc(pod.InitContainers, isSidecar) && !shared
	if pod.TerminationGracePeriodSeconds == nil && p.spec.Labels.StopGrace > 0 && !mayLinger {
		pod.TerminationGracePeriodSeconds = new(seconds(p.spec.Labels.StopGrace))
	}
}

// exemptAPIServer keeps a pod that has a token from calling the API server through its proxy.
// It names the address itself, since many programs ignore a range in no_proxy.
func (p *podBuilder) exemptAPIServer() {
	if !*p.pod.Spec.AutomountServiceAccountToken {
		return
	}
	for _, c := range slices.Concat(p.pod.Spec.InitContainers, p.pod.Spec.Containers) {
		for i, variable := range c.Env {
			if strings.EqualFold(variable.Name, "no_proxy") && variable.Value != "" && variable.Value != "*" {
				c.Env[i].Value += ",$(KUBERNETES_SERVICE_HOST),kubernetes.default.svc"
			}
		}
	}
}

// addVolumes leaves alone a volume that the pod template defines.
func (p *podBuilder) addVolumes(template corev1.PersistentVolumeClaimSpec) (claims []*corev1.PersistentVolumeClaim) {
	for _, volume := range p.spec.Volumes {
		if slices.ContainsFunc(p.pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == volume.Name }) {
			continue
		}
		source := corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
		if volume.Cache {
			claim := cacheClaim(template, p.spec.Owner, volume.Name)
			claims = append(claims, claim)
			source = corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}}
		}
		p.pod.Spec.Volumes = append(p.pod.Spec.Volumes, corev1.Volume{Name: volume.Name, VolumeSource: source})
	}
	return claims
}

// addContainer puts the runner first among the containers, and any other last among the init containers.
func (p *podBuilder) addContainer(prefix string, c containers.Container) {
	pod := &p.pod.Spec
	merger := containerMerger{podBuilder: p, prefix: prefix, from: c, into: corev1.Container{Name: c.Name}}
	for _, list := range []*[]corev1.Container{&pod.InitContainers, &pod.Containers} {
		if base := findContainer(*list, c.Name); base != nil {
			merger.into = *base
			*list = slices.DeleteFunc(*list, func(other corev1.Container) bool { return other.Name == c.Name })
		}
	}
	merger.merge()
	if c.Role == containers.RoleRunner {
		pod.Containers = slices.Insert(pod.Containers, 0, merger.into)
	} else {
		pod.InitContainers = append(pod.InitContainers, merger.into)
	}
}

func findContainer(list []corev1.Container, name string) *corev1.Container {
	if i := slices.IndexFunc(list, func(c corev1.Container) bool { return c.Name == name }); i >= 0 {
		return &list[i]
	}
	return nil
}

func isSidecar(init corev1.Container) bool {
	return init.RestartPolicy != nil && *init.RestartPolicy == corev1.ContainerRestartPolicyAlways
}

// seconds rounds up.
func seconds(d time.Duration) int64 {
	whole := int64(d / time.Second)
	if d%time.Second > 0 {
		whole++
	}
	return whole
}
