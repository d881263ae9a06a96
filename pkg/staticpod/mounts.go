package staticpod

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// HostPath returns the node's path for a path inside the pod, by the innermost mount that holds it.
func HostPath(pod *corev1.Pod, inside string) (string, bool) {
	inside = path.Clean(inside)
	var onNode, innermost string
	for _, container := range pod.Spec.Containers {
		for _, mount := range container.VolumeMounts {
			point := path.Clean(mount.MountPath)
			index := slices.IndexFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
				return v.Name == mount.Name && v.HostPath != nil
			})
			if index >= 0 && strings.HasPrefix(inside+"/", strings.TrimSuffix(point, "/")+"/") &&
				len(point) > len(innermost) {
				onNode, innermost = path.Join(pod.Spec.Volumes[index].HostPath.Path, mount.SubPath,
					strings.TrimPrefix(inside, point)), point
			}
		}
	}
	return onNode, innermost != ""
}

// Mounts reports whether one of the pod's volumes is a file on the node, or holds it.
func Mounts(pod *corev1.Pod, onNode string) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
		return volume.HostPath != nil && Within(onNode, path.Clean(volume.HostPath.Path))
	})
}
