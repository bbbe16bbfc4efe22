package kubernetes

import (
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/runnerkit/runnerkit/runner"
)

const (
	// refreshAnnotation marks a pod that asks the registry only to refresh its node's images.
	refreshAnnotation = keyPrefix + "refreshes-images"
	// refreshInterval keeps a burst of starts under the kubelet's limit on pulls.
	refreshInterval = 30 * time.Second
	// refreshPause is how long after a failed refresh the nodes' copies are used as they are.
	refreshPause = 15 * time.Minute
)

// refresher keeps "latest" fresh on the nodes. With the pull policy Always on every
// pod, a registry's outage would stop the pool, so only a pod now and then gets it.
// The zero value is ready for use.
type refresher struct {
	mu sync.Mutex
	// due holds when each image is next pulled.
	due map[string]time.Time
}

func isLatest(image string) bool {
	name := image[strings.LastIndex(image, "/")+1:]
	return !strings.Contains(name, "@") && (!strings.Contains(name, ":") || strings.HasSuffix(name, ":latest"))
}

// choose gives the policy Always to those of pod's containers that are named in open and are due.
func (r *refresher) choose(pod *corev1.Pod, open []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// In the order in which they start, so that the first to use an image pulls it.
	for _, list := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i, c := range list {
			if slices.Contains(open, c.Name) && c.ImagePullPolicy == corev1.PullIfNotPresent && isLatest(c.Image) && !time.Now().Before(r.due[c.Image]) {
				list[i].ImagePullPolicy = corev1.PullAlways
				metav1.SetMetaDataAnnotation(&pod.ObjectMeta, refreshAnnotation, "true")
				r.postponeLocked(c.Image, refreshInterval)
			}
		}
	}
}

func (r *refresher) postponeLocked(image string, d time.Duration) {
	if r.due == nil {
		r.due = map[string]time.Time{}
	}
	r.due[image] = time.Now().Add(d)
}

// observe ends a pending instance whose refresh has failed, since the next can do without.
func (r *refresher) observe(pod *corev1.Pod, instance *runner.Instance) {
	if pod.Annotations[refreshAnnotation] == "" || instance.Problem == nil || instance.Problem.Cause != runner.CauseImagePull {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		image := imageOf(pod, status.Name)
		if problem, _ := waitingProblem(pod, status); problem != nil && problem.Cause == runner.CauseImagePull && isLatest(image) {
			r.postponeLocked(image, refreshPause)
			instance.Phase, instance.Progress = runner.PhaseEnded, ""
			instance.Problem.Hint = "Check the image's name, its registry and the pull secrets. Meanwhile runners use the copy that their node has, " +
				"if any. For an image that is in no registry, set the pull policy to IfNotPresent."
		}
	}
}
