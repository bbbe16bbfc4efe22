package kubernetes

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/runnerkit/runnerkit/runner"
)

const waitsForVolume = "waiting for a volume"

// holdUp says what a pending pod is doing, and what would be to blame if it never started.
func holdUp(pod *corev1.Pod) (progress string, problem *runner.Diagnosis) {
	if pod.Spec.NodeName == "" {
		if scheduled := condition(pod, corev1.PodScheduled); scheduled.Status == corev1.ConditionFalse {
			problem = &runner.Diagnosis{
				Cause: runner.CauseUnschedulable, Detail: words(scheduled.Reason, scheduled.Message),
				Message: "no node can take the pod, which requests " + describeRequests(pod),
			}
			if names := claimsOf(pod); len(names) > 0 && containsAny(strings.ToLower(scheduled.Message), "persistentvolumeclaim", "persistent volume", "volume node affinity") {
				problem.Message = "the pod waits for a volume for its claim " + strings.Join(names, " or ")
				problem.Hint = "Check the claim's storage class, size and access mode. A cache claim that was never bound is made anew once they are mended, " +
					"if the Role may delete claims; otherwise delete it."
				return waitsForVolume, problem
			}
		}
		return "waiting for a node", problem
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if problem, _ = waitingProblem(pod, status); problem != nil {
			return fmt.Sprintf("trying again to make container %q", status.Name), problem
		}
	}
	for _, status := range pod.Status.InitContainerStatuses {
		sidecar := namesSidecar(pod, status.Name)
		if status.State.Running == nil || sidecar && status.Started != nil && *status.Started {
			continue
		}
		progress = fmt.Sprintf("setup container %q has not finished", status.Name)
		if sidecar {
			progress = fmt.Sprintf("sidecar %q is not ready", status.Name)
		}
		return progress, &runner.Diagnosis{Cause: runner.CauseSidecarFailed, Message: progress}
	}
	return "pulling images and making containers on node " + pod.Spec.NodeName, nil
}

// addWarning adds what the kubelet tells only in events: why a volume or a
// sandbox cannot be made, and how a probe fails. Without them the instance stands as it is.
func (c *client) addWarning(ctx context.Context, ref runner.Ref, pod *corev1.Pod, instance *runner.Instance) {
	if instance.Progress == waitsForVolume {
		for _, claim := range claimsOf(pod) {
			if said := c.latestWarning(ctx, "involvedObject.kind=PersistentVolumeClaim,involvedObject.name="+claim, "ProvisioningFailed"); said != "" {
				instance.Problem.Detail = fmt.Sprintf("claim %s: %s; %s", claim, said, instance.Problem.Detail)
			}
		}
		return
	}
	unexplained := instance.Phase == runner.PhasePending && instance.Problem == nil && pod.Spec.NodeName != ""
	if !unexplained && (instance.Problem == nil || instance.Problem.Cause != runner.CauseSidecarFailed) {
		return
	}
	reasons := []string{"Unhealthy"}
	if unexplained {
		reasons = []string{"FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox"}
	}
	said := c.latestWarning(ctx, "involvedObject.uid="+string(pod.UID), reasons...)
	if said == "" {
		return
	}
	// A probe's output is part of its event.
	redactor, err := c.redactor(ctx, ref)
	if err != nil {
		return
	}
	said = redactor.String(said)
	if unexplained {
		instance.Problem = &runner.Diagnosis{
			Cause: runner.CauseInvalidSpec, Message: fmt.Sprintf("node %s cannot set up the pod's volumes or network", pod.Spec.NodeName), Detail: said,
		}
		return
	}
	instance.Problem.Detail = strings.TrimSuffix(said+"; "+instance.Problem.Detail, "; ")
}

// latestWarning returns the words of the last event with one of the reasons, or nothing.
func (c *client) latestWarning(ctx context.Context, selector string, reasons ...string) string {
	var list corev1.EventList
	if c.request(http.MethodGet, events).Param("fieldSelector", "type=Warning,"+selector).Do(ctx).Into(&list) != nil {
		return ""
	}
	warnings := slices.DeleteFunc(list.Items, func(e corev1.Event) bool { return !slices.Contains(reasons, e.Reason) })
	if len(warnings) == 0 {
		return ""
	}
	when := func(e corev1.Event) time.Time { return cmp.Or(e.LastTimestamp.Time, e.EventTime.Time) }
	latest := slices.MaxFunc(warnings, func(a, b corev1.Event) int { return when(a).Compare(when(b)) })
	return words(latest.Reason, strings.TrimSpace(latest.Message))
}
