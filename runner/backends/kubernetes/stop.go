package kubernetes

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/internal/containers"
)

// Stop deletes the pod gracefully: its deletion time is the mark, and the kubelet
// sends the one signal. It cannot signal again. While the pool is watched, the
// pod's last state and the end of its log are kept until [Backend.Remove].
//
// If the pod has another ordinary container, such as a mesh's proxy, Stop has only
// the runner's container stopped where it can, and leaves the pod to Remove.
func (b *Backend) Stop(ctx context.Context, ref runner.Ref, opts runner.StopOptions) error {
	c, err := b.connector.connect()
	if err != nil {
		return err
	}
	pod, err := c.pod(ctx, ref)
	if err != nil {
		return ignoreNotFound(err)
	}
	if pod.DeletionTimestamp != nil || b.instance(pod).Exit != nil {
		return nil
	}
	switch _, stoppedAt := runnerImage(pod); {
	case stoppedAt.IsZero() && canStopAlone(pod, opts.Grace):
		if stopped, err := c.stopAlone(ctx, pod); stopped || err != nil {
			return err
		}
	case !stoppedAt.IsZero() && !opts.Again: // Again reaches a node that did not heed the new image.
		return nil
	}
	grace := stopGrace(opts.Grace)
	b.departing.expect(ref, pod, grace).awaitLog(ctx, c)
	return c.delete(ctx, pods, ref.Name, grace)
}

// canStopAlone reports whether the pod has other containers, and whether its own grace, which is the one
// that the kubelet would give, is the one asked for. Its status does not count, since it lags behind a start.
func canStopAlone(pod *corev1.Pod, grace time.Duration) bool {
	own := pod.Spec.TerminationGracePeriodSeconds
	return len(pod.Spec.Containers) > 1 && pod.Spec.NodeName != "" && own != nil && *own == seconds(grace)
}

// stopAlone has the kubelet stop only the runner's container, by changing its image to a name that is
// not valid, and so can never run. A deletion would give every container the runner's grace, which nothing
// can shorten afterwards. It reports false if the Role or admission does not allow the change.
func (c *client) stopAlone(ctx context.Context, pod *corev1.Pod) (stopped bool, err error) {
	image := imageOf(pod, containers.RunnerName) + stopMark + strconv.FormatInt(time.Now().Unix(), 10)
	change := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: containers.RunnerName, Image: image}}}}
	patched, err := c.patchPod(ctx, pod.Name, change)
	if _, refused := errors.AsType[*apierrors.StatusError](err); refused && !errors.Is(err, runner.ErrRateLimited) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	_, stoppedAt := runnerImage(patched) // Admission may have put the image back.
	return !stoppedAt.IsZero(), nil
}

// stoppedBeforeStart reports whether the runner was stopped alone, and the kubelet has found that it cannot start it.
func stoppedBeforeStart(pod *corev1.Pod) bool {
	_, stoppedAt := runnerImage(pod)
	waiting := runnerStatus(pod).State.Waiting
	return !stoppedAt.IsZero() && waiting != nil && waiting.Reason == "InvalidImageName"
}

// runnerImage returns the image that the runner was started from, and when it was stopped alone, if it was.
func runnerImage(pod *corev1.Pod) (image string, stoppedAt time.Time) {
	image, mark, _ := strings.Cut(imageOf(pod, containers.RunnerName), stopMark)
	if unix, err := strconv.ParseInt(mark, 10, 64); err == nil {
		stoppedAt = time.Unix(unix, 0)
	}
	return image, stoppedAt
}
