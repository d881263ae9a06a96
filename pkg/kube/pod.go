package kube

import corev1 "k8s.io/api/core/v1"

// PodEnded reports whether a pod has run to its end, and so takes no room on its node.
func PodEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
