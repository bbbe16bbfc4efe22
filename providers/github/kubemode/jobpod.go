package kubemode

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/runnerkit/runnerkit/internal/fields"
)

// The hooks read the template from a file. It travels as an annotation of the
// runner's pod, so that there is no further object to make and remove.
const (
	templateAnnotation = "v1.runnerkit/job-pod-template"
	templateVolume     = "job-pod-template"
	templateDir        = "/etc/job-pod-template"
	templateFile       = "template.json"
	templateVariable   = "ACTIONS_RUNNER_CONTAINER_HOOK_TEMPLATE"
	// maxTemplateSize is half of what a pod's annotations can hold.
	maxTemplateSize = 128 << 10
)

// addJobPodTemplate hands job, unless it is empty, to the hooks in the runner's pod.
func addJobPodTemplate(pod *corev1.PodTemplateSpec, job corev1.PodTemplateSpec, mistakes *fields.List) {
	const field = "JobPodTemplate"
	if job.Size() == new(corev1.PodTemplateSpec).Size() {
		return
	}
	validateJobPod(job, mistakes)
	// The hooks crash on a list of containers that is null.
	job.Spec.Containers = append([]corev1.Container{}, job.Spec.Containers...)
	text, err := json.Marshal(job)
	container := runnerContainer(&pod.Spec)
	switch {
	case err != nil:
		mistakes.Addf(field, "%v", err)
	case len(text) > maxTemplateSize:
		mistakes.Addf(field, "takes %d bytes, and may take %d: move large values to a ConfigMap", len(text), maxTemplateSize)
	case slices.ContainsFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == templateVariable }):
		mistakes.Addf(field, "is set, and so is the variable %s of the runner: remove one of them", templateVariable)
	}
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, templateAnnotation, string(text))
	source := &corev1.DownwardAPIVolumeSource{Items: []corev1.DownwardAPIVolumeFile{{
		Path: templateFile, FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + templateAnnotation + "']"},
	}}}
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: templateVolume, VolumeSource: corev1.VolumeSource{DownwardAPI: source}})
	container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: templateVolume, MountPath: templateDir, ReadOnly: true})
	container.Env = append(container.Env, corev1.EnvVar{Name: templateVariable, Value: templateDir + "/" + templateFile})
}

// validateJobPod refuses what the hooks would ignore, or fail every job on.
func validateJobPod(job corev1.PodTemplateSpec, mistakes *fields.List) {
	if _, set := job.Labels[childLabel]; set {
		mistakes.Addf("JobPodTemplate.metadata.labels", "has %q, by which a job's pods are found and removed: remove it", childLabel)
	}
	for i, c := range job.Spec.Containers {
		field := fmt.Sprintf("JobPodTemplate.spec.containers[%d].", i)
		switch extends := strings.HasPrefix(c.Name, "$"); {
		case extends && c.Image != "":
			mistakes.Addf(field+"image", "is set, but the workflow chooses it: remove it")
		case !extends && (c.Name == "" || c.Name == "job" || c.Image == ""):
			mistakes.Addf(field+"name", `is %q: write "$job" to change the job's container, or give a further one its own name and an image`, c.Name)
		}
	}
}
