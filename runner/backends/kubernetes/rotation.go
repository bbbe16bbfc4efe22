package kubernetes

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/internal/containers"
)

// maxUnseen is for how long after its start a runner may have no line in its log at the first read.
// The kubelet leaves no trace of a rotation, so a silence and lost output look alike. Every
// first read comes a little late, and a lower limit would call a quiet runner's log incomplete.
const maxUnseen = 10 * time.Second

// checkRotation makes log, which was just opened, end with [runner.ErrOutputDropped] if it
// was first read so late that the kubelet may have rotated its beginning away.
func (b *Backend) checkRotation(ctx context.Context, c *client, pod *corev1.Pod, log io.ReadCloser) (io.ReadCloser, error) {
	if _, seen := b.readInTime.Load(pod.Name); seen {
		return log, nil
	}
	head, err := c.logRequest(pod.Name, containers.RunnerName).Param("timestamps", "true").Param("limitBytes", "64").DoRaw(ctx)
	if err != nil {
		log.Close()
		return nil, explain("get the log of pods/"+pod.Name, err)
	}
	unseen := unseenTime(runnerStatus(pod).State, string(head))
	if unseen <= maxUnseen {
		b.readInTime.Store(pod.Name, true)
		return log, nil
	}
	return containers.EndLog(log, fmt.Errorf("%w, or may have been: the log was read late and holds nothing of its first %s, so the kubelet may have rotated it",
		runner.ErrOutputDropped, unseen.Round(time.Second))), nil
}

// unseenTime returns how long a container is known to have run before the log that begins with head. Only its node's clock counts.
func unseenTime(state corev1.ContainerState, head string) time.Duration {
	stamp, _, _ := strings.Cut(head, " ")
	first, err := time.Parse(time.RFC3339Nano, stamp)
	switch end := state.Terminated; {
	case end != nil && end.StartedAt.Unix() <= 0: // Its command never ran.
	case end != nil && err != nil:
		return end.FinishedAt.Sub(end.StartedAt.Time)
	case end != nil:
		return first.Sub(end.StartedAt.Time)
	case state.Running != nil && err == nil:
		return first.Sub(state.Running.StartedAt.Time)
	}
	return 0
}
