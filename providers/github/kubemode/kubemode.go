// Package kubemode runs the containers of GitHub Actions jobs as pods beside their
// runner, with no Docker daemon and no privileged container. It matches the container
// modes "kubernetes" and "kubernetes-novolume" of Actions Runner Controller.
//
// The container hooks in GitHub's runner image make the pods, and delete them when
// the job ends. Pods and Secrets that they leave, as when a runner is killed, are
// removed with the runner. Unless [Config.NoVolume] is set, the hooks run each
// container step as a Kubernetes Job, which is not removed: it runs to its end, and
// the cluster deletes it five minutes later.
//
// The runners' service account needs the Role in this package's role.yaml. With it a
// job can read every Secret in the namespace, other runners' included, and start any
// pod there. Give the runners a namespace of their own, apart from the Manager's.
package kubemode

import (
	"cmp"
	"context"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/kubernetes"
)

// Facts of GitHub's runner image and of its hooks.
const (
	home = "/home/runner"
	// runnerGroup is a group of the image's user.
	runnerGroup = 123
	// childLabel has the runner's pod name, on all that the hooks make.
	childLabel = "runner-pod"
	// runnerName is the name that the backend gives the runner's container.
	runnerName = "runner"
	// workVolume must be so named, since the hooks look for the claim POD-work.
	workVolume = "work"
)

// Config configures the backend that [New] returns.
type Config struct {
	// Backend is the base. Its pod template must name the runners' service account.
	// A variable that the template's "runner" container sets is kept, so set
	// ACTIONS_RUNNER_REQUIRE_JOB_CONTAINER to "false" there to allow jobs that name
	// no container. Such a job runs in the runner's own.
	Backend kubernetes.Config
	// WorkClaim is the claim that each runner shares with its job's pods, and that goes
	// with its pod. It defaults to 1 GiB, ReadWriteOnce, of the default storage class.
	WorkClaim corev1.PersistentVolumeClaimSpec
	// NoVolume picks the hooks that copy files between the pods, and need no claim.
	// The image must have them, in /home/runner/k8s-novolume.
	NoVolume bool
	// JobPodTemplate is laid by the hooks over each pod of a job. The container named
	// "$job" stands for the job's own, "$NAME" for the service NAME, and any other is
	// added. Lists of variables, mounts, ports and volumes are appended to; any other
	// field replaces the hooks' own.
	JobPodTemplate corev1.PodTemplateSpec
}

// New returns a Kubernetes backend for pools of a GitHub provider. It does no I/O.
func New(config Config) (*kubernetes.Backend, error) {
	var mistakes fields.List
	config.validate(&mistakes)
	settings := config.apply()
	addJobPodTemplate(&settings.PodTemplate, config.JobPodTemplate, &mistakes)
	backend, err := kubernetes.New(settings)
	mistakes.Nest("Backend", err)
	if err := mistakes.Err(); err != nil {
		return nil, err
	}
	return backend, nil
}

func (c Config) validate(mistakes *fields.List) {
	const path = "Backend.PodTemplate.spec."
	pod := c.Backend.PodTemplate.Spec
	if pod.ServiceAccountName == "" {
		mistakes.Addf(path+"serviceAccountName", "is empty: name an account that has the Role in providers/github/kubemode/role.yaml")
	}
	if mount := pod.AutomountServiceAccountToken; mount != nil && !*mount {
		mistakes.Addf(path+"automountServiceAccountToken", "is false, but the hooks need the token: remove it")
	}
	if !c.NoVolume && slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == workVolume }) {
		mistakes.Addf(path+"volumes", "has one named %q: remove it, and set WorkClaim", workVolume)
	}
	if c.NoVolume && c.WorkClaim.Size() > new(corev1.PersistentVolumeClaimSpec).Size() {
		mistakes.Addf("WorkClaim", "is set, but NoVolume makes no claim: remove one of them")
	}
}

// apply returns the backend's settings, and changes nothing that c refers to.
func (c Config) apply() kubernetes.Config {
	backend := c.Backend
	backend.ChildLabels = append(slices.Clone(backend.ChildLabels), childLabel)
	backend.RunnerRights = slices.Concat(backend.RunnerRights, c.hookRights())
	backend.PodTemplate = *backend.PodTemplate.DeepCopy()
	pod := &backend.PodTemplate.Spec
	pod.AutomountServiceAccountToken = new(true)

	container, hooks := runnerContainer(pod), home+"/k8s/index.js"
	if c.NoVolume {
		hooks = home + "/k8s-novolume/index.js"
		backend.Customize = nameImage(backend.Customize)
	} else {
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: workVolume, VolumeSource: c.workSource()})
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: workVolume, MountPath: home + "/_work"})
		// A new volume often belongs to root, and the runner is not root. To a context
		// of the user's that names no group, the backend adds one.
		pod.SecurityContext = cmp.Or(pod.SecurityContext, &corev1.PodSecurityContext{FSGroup: new(int64(runnerGroup))})
	}
	setDefault(container, corev1.EnvVar{Name: "ACTIONS_RUNNER_CONTAINER_HOOKS", Value: hooks})
	setDefault(container, corev1.EnvVar{Name: "ACTIONS_RUNNER_REQUIRE_JOB_CONTAINER", Value: "true"})
	setDefault(container, corev1.EnvVar{Name: "ACTIONS_RUNNER_POD_NAME", ValueFrom: &corev1.EnvVarSource{
		FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"},
	}})
	return backend
}

// hookRights are those of role.yaml, which the hooks check for before each job.
func (c Config) hookRights() (rights []authorizationv1.ResourceAttributes) {
	add := func(right authorizationv1.ResourceAttributes, verbs ...string) {
		for _, right.Verb = range verbs {
			rights = append(rights, right)
		}
	}
	add(authorizationv1.ResourceAttributes{Resource: "pods"}, "create", "delete", "get", "list")
	add(authorizationv1.ResourceAttributes{Resource: "pods", Subresource: "exec"}, "create", "get")
	add(authorizationv1.ResourceAttributes{Resource: "pods", Subresource: "log"}, "get", "list", "watch")
	add(authorizationv1.ResourceAttributes{Resource: "secrets"}, "create", "delete", "get", "list")
	if !c.NoVolume {
		add(authorizationv1.ResourceAttributes{Group: "batch", Resource: "jobs"}, "create", "delete", "get", "list")
	}
	return rights
}

func (c Config) workSource() corev1.VolumeSource {
	claim := *c.WorkClaim.DeepCopy()
	if len(claim.AccessModes) == 0 {
		claim.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	}
	if len(claim.Resources.Requests) == 0 {
		claim.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	}
	return corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: claim}}}
}

type customizer = func(context.Context, runner.Spec, *corev1.Pod) error

// nameImage tells the hooks the runner's image, from which they copy its tools. The
// image is certain only once the user's own customizer has run.
func nameImage(first customizer) customizer {
	return func(ctx context.Context, spec runner.Spec, pod *corev1.Pod) error {
		if first != nil {
			if err := first(ctx, spec, pod); err != nil {
				return err
			}
		}
		container := runnerContainer(&pod.Spec)
		setDefault(container, corev1.EnvVar{Name: "ACTIONS_RUNNER_IMAGE", Value: container.Image})
		return nil
	}
}

// runnerContainer adds the container if pod lacks it.
func runnerContainer(pod *corev1.PodSpec) *corev1.Container {
	i := slices.IndexFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == runnerName })
	if i < 0 {
		i, pod.Containers = len(pod.Containers), append(pod.Containers, corev1.Container{Name: runnerName})
	}
	return &pod.Containers[i]
}

func setDefault(container *corev1.Container, variable corev1.EnvVar) {
	if !slices.ContainsFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == variable.Name }) {
		container.Env = append(container.Env, variable)
	}
}
