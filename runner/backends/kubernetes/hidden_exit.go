package kubernetes

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/runnerkit/runnerkit/internal/timers"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/internal/containers"
)

// awaitHiddenExit reports whether the runner has exited while another container keeps its pod.
// The kubelet updates the status of a deleted pod only once all have ended, and one that
// ignores SIGTERM has the runner's whole grace. But it ends the log of a container that has exited.
func (d *departure) awaitHiddenExit(ctx context.Context, c *client) bool {
	for timers.Sleep(ctx, logPatience) {
		pod, _ := d.last()
		if runnerStatus(pod).State.Running == nil || len(pod.Spec.Containers) == 1 && !slices.ContainsFunc(pod.Spec.InitContainers, isSidecar) {
			return false
		}
		// A stream also ends when its kubelet restarts, so only one that ends at once counts.
		began := time.Now()
		stream, err := c.openLog(ctx, d.ref, containers.RunnerName, false, runner.LogOptions{Tail: 1, Follow: true})
		if err == nil {
			_, err = io.Copy(io.Discard, stream)
			stream.Close()
		}
		if err == nil && time.Since(began) < logPatience {
			d.mu.Lock()
			defer d.mu.Unlock()
			d.exitedAt = began
			return true
		}
		if errors.Is(err, runner.ErrNotFound) {
			return false
		}
	}
	return false
}

// translate adds a hidden exit, whose code is not known, to what pod says.
func (d *departure) translate(pod *corev1.Pod, deleted deletion) runner.Instance {
	instance := translate(pod, deleted)
	d.mu.Lock()
	defer d.mu.Unlock()
	if instance.Phase == runner.PhaseRunning && !d.exitedAt.IsZero() {
		instance.Phase, instance.EndedAt, instance.Address, instance.Problem = runner.PhaseEnded, d.exitedAt, "", disruption(pod, deleted)
	}
	return instance
}
