package kubernetes

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/internal/containers"
)

// deletion is the first request to delete a pod or to stop its runner. The kubelet's own, later one overwrites it.
type deletion struct {
	at time.Time
	// foreign means that it is known not to have come from [Backend.Stop].
	foreign bool
}

// stopGrace is a second longer than asked. That tells our deletion from another's,
// which takes the pod's own grace, at the cost of no write.
func stopGrace(grace time.Duration) int64 { return seconds(max(grace, 0)) + 1 }

func deletionOf(pod *corev1.Pod) deletion {
	_, stoppedAt := runnerImage(pod)
	if pod.DeletionTimestamp == nil || pod.DeletionGracePeriodSeconds == nil {
		return deletion{at: stoppedAt}
	}
	grace := *pod.DeletionGracePeriodSeconds
	return deletion{
		at:      cmp.Or(stoppedAt, time.Unix(pod.DeletionTimestamp.Unix()-grace, 0)),
		foreign: grace != stopGrace(storedLabels(pod).StopGrace) && runnerStatus(pod).State.Terminated == nil && !isTerminal(pod),
	}
}

func (b *Backend) instance(pod *corev1.Pod) runner.Instance {
	var instance runner.Instance
	if d := b.departing.find(pod.Name); d != nil {
		instance = d.translate(pod, d.observe(pod))
	} else {
		instance = translate(pod, deletionOf(pod))
	}
	b.refresher.observe(pod, &instance)
	return instance
}

// remnant describes a runner whose pod has gone, from its Secret.
func (b *Backend) remnant(secret metav1.Object) runner.Instance {
	if d := b.departing.find(secret.GetName()); d != nil {
		if instance := lastSeen(d.last()); instance.Phase == runner.PhaseEnded || instance.Problem != nil {
			return instance
		}
	}
	return runner.Instance{
		Name: secret.GetName(), Phase: runner.PhaseGone, Labels: storedLabels(secret), CreatedAt: secret.GetCreationTimestamp().Time,
	}
}

// lastSeen describes a pod that has gone, from its last state.
func lastSeen(pod *corev1.Pod, deleted deletion) runner.Instance {
	instance := translate(pod, deleted)
	if instance.Phase != runner.PhaseEnded {
		instance.Phase, instance.Address, instance.Progress, instance.Problem = runner.PhaseGone, "", "", disruption(pod, deleted)
	}
	return instance
}

func translate(pod *corev1.Pod, deleted deletion) runner.Instance {
	status := runnerStatus(pod)
	instance := runner.Instance{
		Name: pod.Name, Labels: storedLabels(pod), CreatedAt: pod.CreationTimestamp.Time, StoppedAt: deleted.at,
		Facts: runner.Facts{Host: pod.Spec.NodeName},
	}
	if own := findContainer(pod.Spec.Containers, containers.RunnerName); own != nil {
		instance.Facts.Image, _ = runnerImage(pod)
		instance.Facts.MemoryLimit = own.Resources.Limits.Memory().Value()
	}
	switch {
	case status.State.Terminated != nil || isTerminal(pod):
		setEnd(&instance, pod, deleted)
	case isLost(pod):
		instance.Phase = runner.PhaseEnded
		if running := status.State.Running; running != nil {
			instance.StartedAt = running.StartedAt.Time
		}
		instance.Problem = &runner.Diagnosis{
			Cause: runner.CauseVanished, Message: fmt.Sprintf("node %s stopped answering, and took the pod with it", pod.Spec.NodeName),
			Detail: condition(pod, corev1.DisruptionTarget).Message,
		}
	case stoppedBeforeStart(pod):
		instance.Phase = runner.PhaseEnded
	case status.State.Running != nil:
		instance.Phase, instance.StartedAt = runner.PhaseRunning, status.State.Running.StartedAt.Time
		if port := pod.Annotations[portAnnotation]; port != "" && pod.Status.PodIP != "" {
			instance.Address = net.JoinHostPort(pod.Status.PodIP, port)
		}
		instance.Problem = restartedSidecar(pod)
	default:
		instance.Phase = runner.PhaseEnded
		if instance.Problem = failedStart(pod, deleted); instance.Problem == nil {
			instance.Phase = runner.PhasePending
			instance.Progress, instance.Problem = holdUp(pod)
		}
	}
	return instance
}

func setEnd(instance *runner.Instance, pod *corev1.Pod, deleted deletion) {
	instance.Phase = runner.PhaseEnded
	end := runnerStatus(pod).State.Terminated
	// The kubelet makes up an exit for a container that it lost or never started.
	if end == nil || end.Reason == "ContainerStatusUnknown" {
		instance.Problem = cmp.Or(disruption(pod, deleted), failedStart(pod, deleted))
		if instance.Problem == nil && deleted.at.IsZero() {
			instance.Problem = &runner.Diagnosis{
				Cause: runner.CauseVanished, Message: "the pod ended, and its node does not know how", Detail: words(pod.Status.Reason, pod.Status.Message),
			}
		}
		return
	}
	instance.EndedAt = end.FinishedAt.Time
	if instance.Problem = failedExec(pod, end); instance.Problem != nil {
		return
	}
	instance.StartedAt, instance.Exit = end.StartedAt.Time, &runner.Exit{Code: int(end.ExitCode)}
	const killed = 137
	oom := end.Reason == reasonOOM
	// A runtime can miss the kernel's notice, so a bare kill rules nothing out.
	if oom || end.ExitCode != killed {
		instance.Facts.OOMKilled = &oom
	}
	switch {
	case oom && end.ExitCode != 0:
		instance.Problem = &runner.Diagnosis{Cause: runner.CauseOutOfMemory, Message: "the kernel killed the runner for memory", Detail: end.Reason}
		if limit := findContainer(pod.Spec.Containers, containers.RunnerName).Resources.Limits.Memory(); !limit.IsZero() {
			instance.Problem.Message += "; its limit is " + limit.String()
		}
	case !deleted.at.IsZero() && instance.EndedAt.Before(deleted.at) && pod.Status.Reason == "":
		// It had ended by itself before anyone deleted it.
	default:
		instance.Problem = disruption(pod, deleted)
		if instance.Problem == nil && end.ExitCode != 0 && deleted.at.IsZero() {
			instance.Problem = restartedSidecar(pod)
		}
	}
}

func runnerStatus(pod *corev1.Pod) corev1.ContainerStatus {
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == containers.RunnerName {
			return status
		}
	}
	return corev1.ContainerStatus{}
}

func isTerminal(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// isLost reports whether the cluster gave the pod up with its node. Only the node
// controller marks a pod unready without a reason and leaves its containers ready.
func isLost(pod *corev1.Pod) bool {
	ready := condition(pod, corev1.PodReady)
	return pod.DeletionTimestamp != nil && condition(pod, corev1.DisruptionTarget).Reason == "DeletionByTaintManager" &&
		ready.Status == corev1.ConditionFalse && ready.Reason != "ReadinessGatesNotReady" &&
		condition(pod, corev1.ContainersReady).Status == corev1.ConditionTrue
}

func condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); i >= 0 {
		return pod.Status.Conditions[i]
	}
	return corev1.PodCondition{}
}
