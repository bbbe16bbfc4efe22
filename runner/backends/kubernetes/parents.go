package kubernetes

import (
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// parentsDir holds the mounts by which directories are made. A job has no use for them.
const parentsDir = "/runnerkit/parents"

// openParents lets the container's user write to the directories that lie between a mount and a volume
// above it, which the runtime would make as root's alone. The kubelet makes the subPath of a mount
// earlier, and with the mode of its volume. Each is mounted out of the way, so that it stays a plain directory.
func (m *containerMerger) openParents() {
	var made []corev1.VolumeMount
	mounts := m.into.VolumeMounts
	for _, inner := range mounts {
		outer, found := nearestAbove(mounts, inner)
		if !found || !m.isScratch(outer) {
			continue
		}
		between := strings.TrimPrefix(path.Dir(path.Clean(inner.MountPath)), path.Clean(outer.MountPath))
		for dir := between; len(dir) > 1; dir = path.Dir(dir) {
			parent := corev1.VolumeMount{Name: outer.Name, SubPath: path.Join(outer.SubPath, dir[1:])}
			if !slices.ContainsFunc(made, func(o corev1.VolumeMount) bool { return o.Name == parent.Name && o.SubPath == parent.SubPath }) {
				made = append(made, parent)
			}
		}
	}
	slices.SortStableFunc(made, func(a, b corev1.VolumeMount) int { return strings.Compare(a.SubPath, b.SubPath) })
	for i, parent := range made {
		parent.MountPath = path.Join(parentsDir, strconv.Itoa(i))
		m.into.VolumeMounts = append(m.into.VolumeMounts, parent)
	}
}

// nearestAbove returns the mount in which the path of inner lies.
func nearestAbove(mounts []corev1.VolumeMount, inner corev1.VolumeMount) (outer corev1.VolumeMount, found bool) {
	for _, mount := range mounts {
		if strings.HasPrefix(path.Clean(inner.MountPath), path.Clean(mount.MountPath)+"/") && len(mount.MountPath) > len(outer.MountPath) {
			outer, found = mount, true
		}
	}
	return outer, found
}

// isScratch reports whether mount is of a writable volume that only this pod has. In a shared
// one, a job could leave a link that fails the mount of every later pod.
func (p *podBuilder) isScratch(mount corev1.VolumeMount) bool {
	return !mount.ReadOnly && mount.SubPathExpr == "" && slices.ContainsFunc(p.pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.Name == mount.Name && (v.EmptyDir != nil || v.Ephemeral != nil)
	})
}
