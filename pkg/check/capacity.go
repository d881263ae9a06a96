package check

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// Preemption reports a node whose kubelet would preempt running pods to admit static ones, which are always critical.
// A slot is counted for the helper pod. Static pods that run already need nothing more.
func Preemption(node string, allocatable corev1.ResourceList, running []corev1.Pod, static []*corev1.Pod) Findings {
	static = slices.DeleteFunc(slices.Clone(static), func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(running, func(other corev1.Pod) bool {
			return other.Name == kubeadm.MirrorPodName(pod.Name, node) &&
				other.Annotations[corev1.MirrorPodAnnotationKey] != ""
		})
	})
	var findings Findings
	for _, name := range []corev1.ResourceName{
		corev1.ResourcePods, corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage,
	} {
		total, limited := allocatable[name]
		free, needed := total.DeepCopy(), resource.Quantity{}
		for i := range running {
			free.Sub(requested(&running[i], name))
		}
		for _, pod := range static {
			needed.Add(requested(pod, name))
		}
		if !limited || needed.IsZero() {
			continue
		}
		what, cure := "of "+string(name), "move some pods to another node, or enlarge the machine"
		if name == corev1.ResourcePods {
			needed.Add(resource.MustParse("1"))
			what, cure = "pod slots, with the helper pod's",
				"move some pods to another node, or raise the kubelet's maxPods"
		}
		if free.Cmp(needed) < 0 {
			findings = append(findings, NodeCapacity.Block(node,
				fmt.Sprintf("the control plane needs %s %s, but its pods leave %s free, "+
					"so the kubelet would preempt some of them", &needed, what, &free), cure)...)
		}
	}
	return findings
}

// requested is what the kubelet counts for a pod when it admits one.
func requested(pod *corev1.Pod, name corev1.ResourceName) resource.Quantity {
	if name == corev1.ResourcePods {
		return resource.MustParse("1")
	}
	var total, peak resource.Quantity
	for _, container := range pod.Spec.InitContainers {
		during := request(container.Resources, name)
		during.Add(total)
		if policy := container.RestartPolicy; policy != nil && *policy == corev1.ContainerRestartPolicyAlways {
			total = during.DeepCopy()
		}
		if during.Cmp(peak) > 0 {
			peak = during
		}
	}
	for _, container := range pod.Spec.Containers {
		total.Add(request(container.Resources, name))
	}
	if peak.Cmp(total) > 0 {
		total = peak
	}
	if whole := pod.Spec.Resources; whole != nil {
		if own, set := whole.Requests[name]; set {
			total = own.DeepCopy()
		}
	}
	total.Add(pod.Spec.Overhead[name])
	return total
}

// request returns how much of a resource a container asks for.
// It falls back on the limit, as defaulting does, which a manifest has not been through.
func request(resources corev1.ResourceRequirements, name corev1.ResourceName) resource.Quantity {
	if quantity, set := resources.Requests[name]; set {
		return quantity.DeepCopy()
	}
	return resources.Limits[name].DeepCopy()
}
