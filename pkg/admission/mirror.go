package admission

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const configHashAnnotation = "kubernetes.io/config.hash"

// isMirror reports whether a request is for a real mirror pod.
// The mirror annotation is not enough, since anyone can write it. The API server lets no update add or remove it.
//
// A kubelet may run with any credentials, so only Strict insists on a node's. A forgery that passes does not last:
// a kubelet deletes every mirror pod on its node for which it has no static pod.
func (p Policy) isMirror(request PodRequest) bool {
	if !looksLikeMirror(request.Pod) {
		return false
	}
	return request.Old != nil || request.byItsNode() || p.Mode != Strict && madeAsByKubelet(request.Pod)
}

func (r PodRequest) byItsNode() bool {
	return r.User.Username == "system:node:"+r.Pod.Spec.NodeName && slices.Contains(r.User.Groups, "system:nodes")
}

// madeAsByKubelet checks what every kubelet does:
// it ends the name with its node's, and writes the static pod's hash twice.
func madeAsByKubelet(pod *corev1.Pod) bool {
	hash := pod.Annotations[configHashAnnotation]
	return hash != "" && hash == pod.Annotations[corev1.MirrorPodAnnotationKey] &&
		strings.HasSuffix(pod.Name, "-"+pod.Spec.NodeName)
}

func looksLikeMirror(pod *corev1.Pod) bool {
	_, annotated := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return annotated && pod.Spec.NodeName != ""
}
