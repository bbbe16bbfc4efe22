package kubernetes

import (
	"context"
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/runner"
)

// Config configures a [Backend]. The zero value uses the cluster and namespace
// that kubectl would, or else those of the pod in which this process runs.
type Config struct {
	// Namespace holds the runners. Empty means that of the kubeconfig's context or
	// of this process's pod. It is required with REST.
	Namespace string
	// Kubeconfig is the path of a kubeconfig. Empty means KUBECONFIG or ~/.kube/config.
	Kubeconfig string
	// Context names a context of the kubeconfig. Empty means its current one.
	Context string
	// REST is your own connection, in place of a kubeconfig. Requests are
	// throttled only if it sets a limit. Its Timeout is ignored.
	REST *rest.Config

	// PodTemplate is the base of each pod. A container in it that is named
	// "runner", or as a setup container or a sidecar, is the base of that
	// container. It overrides the provider's defaults, but to set one thing both here
	// and in the pool's own template is an error.
	PodTemplate corev1.PodTemplateSpec
	// PullPolicy is "IfNotPresent", "Always" or "Never", for each container that
	// sets none. Empty means "IfNotPresent", except that an image tagged "latest" is
	// pulled again by one pod in 30 seconds, for as long as that works.
	PullPolicy corev1.PullPolicy
	// PullSecrets name the namespace's Secrets for private registries.
	PullSecrets []string
	// CacheClaim is the claim made for each pool's cache volume, unless
	// PodTemplate has a volume of that name. It defaults to 10 GiB, ReadWriteOnce;
	// runners on several nodes need ReadWriteMany. A claim is never deleted,
	// but one that was never bound is made anew when this changes.
	CacheClaim corev1.PersistentVolumeClaimSpec
	// ProtectBusy tells node autoscalers to spare a pod while it has a job, and
	// labels it for a PodDisruptionBudget. It costs one more write.
	ProtectBusy bool
	// ChildLabels are label keys. Pods and Secrets on which one has a runner's
	// name as its value are removed with that runner, which is taken to have made them.
	ChildLabels []string
	// RunnerRights are what the pods' service account must be allowed in the namespace.
	// The preflight names any that it lacks.
	RunnerRights []authorizationv1.ResourceAttributes
	// Customize changes each pod just before it is created, or tried in a
	// preflight. It must keep the pod's name, restart policy and "runner"
	// container, and must not change spec. An error fails the start.
	Customize func(ctx context.Context, spec runner.Spec, pod *corev1.Pod) error
}

func (c Config) cluster() cluster {
	return cluster{namespace: c.Namespace, kubeconfig: c.Kubeconfig, context: c.Context, rest: c.REST}
}

func (c Config) validate() error {
	var mistakes fields.List
	c.cluster().validate(&mistakes)
	if !slices.Contains([]corev1.PullPolicy{"", corev1.PullIfNotPresent, corev1.PullAlways, corev1.PullNever}, c.PullPolicy) {
		mistakes.Addf("PullPolicy", "is %q: use IfNotPresent, Always or Never", c.PullPolicy)
	}
	for i, name := range c.PullSecrets {
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			mistakes.Addf(fmt.Sprintf("PullSecrets[%d]", i), "is not the name of a Secret: give its name, not its content")
		}
	}
	for i, key := range c.ChildLabels {
		if len(validation.IsQualifiedName(key)) > 0 || strings.HasPrefix(key, keyPrefix) {
			mistakes.Addf(fmt.Sprintf("ChildLabels[%d]", i), "is %q: give a label key of your own, such as \"runner-pod\"", key)
		}
	}
	template := c.PodTemplate
	if template.Name != "" || template.GenerateName != "" {
		mistakes.Addf("PodTemplate.metadata.name", "is set, but each pod is named as its runner: remove it")
	}
	if template.Namespace != "" && template.Namespace != c.Namespace {
		mistakes.Addf("PodTemplate.metadata.namespace", "is %q: set Namespace instead", template.Namespace)
	}
	if policy := template.Spec.RestartPolicy; policy != "" && policy != corev1.RestartPolicyNever {
		mistakes.Addf("PodTemplate.spec.restartPolicy", "is %s, but a runner's credential works only once: remove it", policy)
	}
	return mistakes.Err()
}
