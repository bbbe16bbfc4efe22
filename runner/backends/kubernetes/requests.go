package kubernetes

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// podRequests sums requests as the scheduler does: a setup container runs
// beside the sidecars before it, and all sidecars beside the runner.
func podRequests(pod corev1.PodSpec) corev1.ResourceList {
	running, peak := corev1.ResourceList{}, corev1.ResourceList{}
	for _, c := range pod.InitContainers {
		with := sum(running, containerRequests(c))
		if raise(peak, with); isSidecar(c) {
			running = with
		}
	}
	for _, c := range pod.Containers {
		running = sum(running, containerRequests(c))
	}
	raise(peak, running)
	if pod.Resources != nil {
		raise(peak, pod.Resources.Requests)
	}
	return sum(peak, pod.Overhead)
}

// containerRequests lets a limit stand for a request that is left out, as the API server does.
func containerRequests(c corev1.Container) corev1.ResourceList {
	requests := corev1.ResourceList{}
	maps.Copy(requests, c.Resources.Limits)
	maps.Copy(requests, c.Resources.Requests)
	return requests
}

func sum(a, b corev1.ResourceList) corev1.ResourceList {
	total := corev1.ResourceList{}
	for _, list := range []corev1.ResourceList{a, b} {
		for name, amount := range list {
			value := total[name]
			value.Add(amount)
			total[name] = value
		}
	}
	return total
}

// raise makes each amount in list at least that in floor.
func raise(list, floor corev1.ResourceList) {
	for name, amount := range floor {
		if amount.Cmp(list[name]) > 0 {
			list[name] = amount
		}
	}
}

func describeRequests(pod *corev1.Pod) string {
	total := podRequests(pod.Spec)
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(total)) {
		parts = append(parts, fmt.Sprintf("%s %s", name, new(total[name])))
	}
	if len(parts) == 0 {
		return "no resources"
	}
	return strings.Join(parts, ", ") + " in all"
}
