package kubernetes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/internal/containers"
)

const reasonOOM = "OOMKilled"

// words joins the cluster's reason and message.
func words(reason, message string) string {
	if reason == "" || message == "" {
		return reason + message
	}
	return reason + ": " + message
}

// disruption says who other than the Manager ended the pod, if anyone did.
func disruption(pod *corev1.Pod, deleted deletion) *runner.Diagnosis {
	status, target := pod.Status, condition(pod, corev1.DisruptionTarget)
	d := &runner.Diagnosis{Cause: runner.CauseEvicted, Message: "the pod was evicted", Detail: words(status.Reason, status.Message)}
	switch {
	case status.Reason == "Evicted" && containsAny(status.Message, "ephemeral", "EmptyDir", "DiskPressure"):
		d.Message = "the pod was evicted because its disk space ran out"
		d.Hint = "Raise the pod's ephemeral storage or its volume's size limit, or free disk space on the node."
	case status.Reason == "DeadlineExceeded":
		d.Cause, d.Message = runner.CauseTimedOut, "the pod outlived the activeDeadlineSeconds of its template"
	case slices.Contains([]string{"Evicted", "Preempting", "Terminated", "NodeShutdown"}, status.Reason):
	case status.Reason != "" && status.Phase == corev1.PodFailed:
		d.Cause, d.Message = runner.CauseUnschedulable, fmt.Sprintf("node %s refused the pod", pod.Spec.NodeName)
	case target.Status == corev1.ConditionTrue:
		d.Detail = words(target.Reason, target.Message)
	case deleted.foreign:
		d.Cause, d.Message = runner.CauseVanished, "the pod was deleted from outside"
	default:
		return nil
	}
	return d
}

// failedExec explains a container whose command the runtime could not start.
func failedExec(pod *corev1.Pod, end *corev1.ContainerStateTerminated) *runner.Diagnosis {
	if end.Reason != "StartError" && end.Reason != "ContainerCannotRun" {
		return nil
	}
	return runtimeRefusal(pod, containers.RunnerName, end.Reason, end.Message)
}

func runtimeRefusal(pod *corev1.Pod, name, reason, message string) *runner.Diagnosis {
	d := &runner.Diagnosis{
		Cause: runner.CauseInvalidSpec, Detail: words(reason, message),
		Message: fmt.Sprintf("container %q could not be started from image %s", name, imageOf(pod, name)),
	}
	switch {
	case containsAny(message, "exec format error"):
		d.Cause = runner.CauseWrongArchitecture
	case containsAny(message, "no space left"):
		d.Cause = runner.CauseDiskFull
	case containsAny(message, "OOM-killed", "memory limit too low"):
		d.Cause = runner.CauseOutOfMemory
	case containsAny(message, "exec: ", "executable file", "no command specified"):
		d.Cause = runner.CauseBadCommand
	}
	return d
}

func imageOf(pod *corev1.Pod, name string) string {
	if c := cmp.Or(findContainer(pod.Spec.Containers, name), findContainer(pod.Spec.InitContainers, name)); c != nil {
		return c.Image
	}
	return ""
}

// failedStart says why a runner that has not started never will, if that is certain.
func failedStart(pod *corev1.Pod, deleted deletion) *runner.Diagnosis {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if d, certain := waitingProblem(pod, status); certain {
			return d
		}
	}
	// A deletion ends init containers through no fault of theirs.
	if name, end := failedHelper(pod); end != nil && deleted.at.IsZero() {
		return helperProblem(pod, name, end)
	}
	return nil
}

// waitingProblem explains a container that cannot be made, and says whether waiting is futile.
func waitingProblem(pod *corev1.Pod, status corev1.ContainerStatus) (d *runner.Diagnosis, certain bool) {
	waiting := status.State.Waiting
	if waiting == nil {
		return nil, false
	}
	passing := containsAny(strings.ToLower(waiting.Message), "qps exceeded", "timeout", "timed out", "deadline exceeded", "context canceled",
		"too many requests", "toomanyrequests", "service unavailable", "bad gateway", "connection reset", "unexpected eof", "is reserved for")
	// Before Kubernetes 1.32 a back-off does not repeat the error, which may have been a passing one.
	passing = passing || waiting.Reason == "ImagePullBackOff" && !containsAny(waiting.Message, `": `)
	switch waiting.Reason {
	case "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "SignatureValidationFailed":
		d = &runner.Diagnosis{
			Cause: runner.CauseImagePull, Detail: words(waiting.Reason, waiting.Message),
			Message: fmt.Sprintf("image %s of container %q cannot be pulled", imageOf(pod, status.Name), status.Name),
		}
		switch {
		case containsAny(waiting.Message, "no match for platform", "no image found in manifest list", "no image found in image index"):
			d.Cause = runner.CauseWrongArchitecture
		case containsAny(waiting.Message, "no space left"):
			d.Cause = runner.CauseDiskFull
		}
	case "CreateContainerConfigError", "CreateContainerError", "RunContainerError":
		d = runtimeRefusal(pod, status.Name, waiting.Reason, waiting.Message)
	default:
		return nil, false
	}
	return d, !passing
}

// failedHelper finds a setup container that failed, or a sidecar that ended before its time.
func failedHelper(pod *corev1.Pod) (name string, end *corev1.ContainerStateTerminated) {
	// The last first, since the kubelet ends the sidecars before it when a setup container fails.
	for _, status := range slices.Backward(pod.Status.InitContainerStatuses) {
		end := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
		if end != nil && end.Reason != "ContainerStatusUnknown" && (end.ExitCode != 0 || namesSidecar(pod, status.Name)) {
			return status.Name, end
		}
	}
	return "", nil
}

func namesSidecar(pod *corev1.Pod, name string) bool {
	c := findContainer(pod.Spec.InitContainers, name)
	return c != nil && isSidecar(*c)
}

func helperProblem(pod *corev1.Pod, name string, end *corev1.ContainerStateTerminated) *runner.Diagnosis {
	d := &runner.Diagnosis{Cause: runner.CauseSidecarFailed, Detail: fmt.Sprintf("%s: exit code %d", end.Reason, end.ExitCode)}
	// Any other message was written by the container, and may hold a secret.
	if failedExec(pod, end) != nil {
		d.Detail = words(end.Reason, end.Message)
	}
	c := findContainer(pod.Spec.InitContainers, name)
	switch {
	case end.Reason == reasonOOM:
		d.Message, d.Hint = fmt.Sprintf("container %q was killed for memory", name), "Raise that container's memory."
	case !namesSidecar(pod, name):
		d.Message = fmt.Sprintf("setup container %q failed with exit code %d", name, end.ExitCode)
	case outlivedProbe(c.StartupProbe, end):
		d.Message = fmt.Sprintf("sidecar %q did not become ready, and ended with exit code %d", name, end.ExitCode)
	case end.ExitCode == 0:
		d.Message = fmt.Sprintf("sidecar %q ran to its end, and is restarted for ever", name)
		d.Hint = "If it is a one-off step, remove its restartPolicy: Always, or make it a setup container."
	default:
		d.Message = fmt.Sprintf("sidecar %q ended with exit code %d", name, end.ExitCode)
	}
	return d
}

// outlivedProbe reports whether a container ran for as long as its startup probe may fail.
func outlivedProbe(probe *corev1.Probe, end *corev1.ContainerStateTerminated) bool {
	return probe != nil && !end.StartedAt.IsZero() && end.StartedAt.Unix() > 0 &&
		end.FinishedAt.Unix()-end.StartedAt.Unix() >= int64(probe.PeriodSeconds)*int64(probe.FailureThreshold-1)
}

// restartedSidecar names a sidecar that does not stay up beside a runner that has started.
func restartedSidecar(pod *corev1.Pod) *runner.Diagnosis {
	for _, status := range pod.Status.InitContainerStatuses {
		if end := status.LastTerminationState.Terminated; end != nil && status.RestartCount > 0 && status.State.Running == nil {
			d := helperProblem(pod, status.Name, end)
			if end.ExitCode != 0 {
				d.Message = fmt.Sprintf("sidecar %q ended with exit code %d while the runner ran", status.Name, end.ExitCode)
			}
			return d
		}
	}
	return nil
}
