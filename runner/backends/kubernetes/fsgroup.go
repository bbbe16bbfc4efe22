package kubernetes

import (
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// volumeGroup owns the claims of a pod that names no group. Any will do: the kubelet adds it to each container's.
const volumeGroup = 1000

// setDefaultGroup lets a runner that is not root write to a new claim, which often belongs to root.
// It reports whether it changed pod.
func setDefaultGroup(pod *corev1.PodSpec) bool {
	if pod.SecurityContext == nil {
		pod.SecurityContext = &corev1.PodSecurityContext{}
	}
	security := pod.SecurityContext
	if security.FSGroup != nil {
		return false
	}
	security.FSGroup = new(int64(volumeGroup))
	if security.FSGroupChangePolicy == nil {
		security.FSGroupChangePolicy = new(corev1.FSGroupChangeOnRootMismatch) // Or each start would walk the whole cache.
	}
	return true
}

// createPod calls create, and again without the default group if admission insists on choosing one, as OpenShift's does.
func (m manifest) createPod(create func(*corev1.Pod) error) error {
	err := create(m.pod)
	if m.defaultGroup && apierrors.IsForbidden(err) && containsAny(err.Error(), "fsGroup") && m.pod.Spec.SecurityContext != nil {
		m.pod.Spec.SecurityContext.FSGroup = nil
		return create(m.pod)
	}
	return err
}
