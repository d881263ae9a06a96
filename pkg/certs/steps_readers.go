package certs

import (
	"context"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// readerSteps restart the other static pods that mount a renewed file, as kube-vip does admin.conf.
// Such a pod keeps the old file, and would fail on the day that it expires.
func (t *turn) readerSteps() []operation.Step {
	var steps []operation.Step
	for _, pod := range controlplane.StaticPods(t.files) {
		if !slices.Contains(t.renewal.state.Config.Components(), pod.Name) && slices.ContainsFunc(pod.Spec.Volumes, t.renews) {
			steps = append(steps, t.step("restart the static pod "+pod.Name+", which mounts a renewed file", func(ctx context.Context) error {
				return controlplane.StaticPod{Host: t.host, Manifest: pod}.RestartContainers(ctx)
			}))
		}
	}
	return steps
}

func (t *turn) renews(volume corev1.Volume) bool {
	return volume.HostPath != nil && slices.ContainsFunc(t.old, func(old Certificate) bool { return old.Path == path.Clean(volume.HostPath.Path) })
}
