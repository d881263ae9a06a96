package host

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// PullImages makes sure that the node has the images, and returns the reason for each that it cannot get.
// The kubelet does the pulling, so mirrors and credential providers work as they do for static pods,
// whatever the container runtime. The Node's own image list is not trusted: it lags by half a minute.
func (p *Pool) PullImages(ctx context.Context, node *corev1.Node, images []string) (map[string]string, error) {
	pod := p.basePod("cpjoin-pull-", node.Name)
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	wanted := map[string]string{}
	for _, image := range slices.Compact(slices.Sorted(slices.Values(images))) {
		name := fmt.Sprintf("image-%d", len(wanted))
		wanted[name] = image
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{
			Name: name, Image: image, ImagePullPolicy: corev1.PullIfNotPresent,
			// The kubelet sees the contradiction only after the pull, so nothing from the image ever runs.
			SecurityContext: &corev1.SecurityContext{RunAsNonRoot: new(true), RunAsUser: new(int64(0))},
			Command:         []string{"/cpjoin-only-pulls-this-image"},
		})
	}
	failures := map[string]string{}
	if len(wanted) == 0 {
		return failures, nil
	}
	err := p.visit(ctx, pod, func(pod *corev1.Pod) bool {
		for _, status := range pod.Status.ContainerStatuses {
			waiting := status.State.Waiting
			image, pending := wanted[status.Name]
			if !pending ||
				waiting != nil && (waiting.Reason == "ContainerCreating" || waiting.Reason == "PodInitializing") {
				continue
			}
			if waiting != nil && pullFailed(waiting.Reason) {
				failures[image] = waiting.Message
			}
			delete(wanted, status.Name)
		}
		return len(wanted) == 0
	}, func() error { return nil })
	if err != nil {
		return nil, fmt.Errorf("pulling images on %s: %w", node.Name, err)
	}
	return failures, nil
}
