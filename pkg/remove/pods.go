package remove

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kube"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// readPods lists the DaemonSets, and the pods that the node will still run as a worker.
func (j *job) readPods(ctx context.Context) error {
	client, leaving := j.Session.Client, map[types.UID]bool{}
	err := kube.Each(ctx, client.AppsV1().DaemonSets(metav1.NamespaceAll).List, metav1.ListOptions{},
		func(set *appsv1.DaemonSet) {
			j.daemonSets, leaving[set.UID] = append(j.daemonSets, set), onlyOnControlPlane(set.Spec.Template.Spec)
		})
	if err != nil || j.target == nil {
		return err
	}
	stopped := j.stoppedPods()
	here := metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector("spec.nodeName", j.options.Name).String(),
		LabelSelector: "!" + host.RunLabel,
	}
	return kube.Each(ctx, client.CoreV1().Pods(metav1.NamespaceAll).List, here, func(pod *corev1.Pod) {
		owner := metav1.GetControllerOf(pod)
		if (owner == nil || !leaving[owner.UID]) && !kube.PodEnded(pod) &&
			!slices.ContainsFunc(stopped, func(name string) bool {
				return pod.Name == kubeadm.MirrorPodName(name, j.options.Name)
			}) {
			j.stayingPods = append(j.stayingPods, pod)
		}
	})
}

func onlyOnControlPlane(spec corev1.PodSpec) bool {
	isRole := func(label string) bool { return label == kubeadm.ControlPlaneRole || label == legacyRole }
	for label := range spec.NodeSelector {
		if isRole(label) {
			return true
		}
	}
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil {
		return false
	}
	required := spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	return required != nil && !slices.ContainsFunc(required.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
		return !slices.ContainsFunc(term.MatchExpressions, func(wanted corev1.NodeSelectorRequirement) bool {
			return isRole(wanted.Key) &&
				(wanted.Operator == corev1.NodeSelectorOpExists || wanted.Operator == corev1.NodeSelectorOpIn)
		})
	})
}

func commandLines(spec corev1.PodSpec) []string {
	var words []string
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		words = slices.Concat(words, container.Command, container.Args)
	}
	return words
}

func variables(spec corev1.PodSpec) map[string]string {
	values := map[string]string{}
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, variable := range container.Env {
			values[variable.Name] = variable.Value
		}
	}
	return values
}

// configMapsOf names the ConfigMaps that a pod reads.
func configMapsOf(spec corev1.PodSpec) []string {
	var names []string
	for _, volume := range spec.Volumes {
		if volume.ConfigMap != nil {
			names = append(names, volume.ConfigMap.Name)
		}
		if volume.Projected == nil {
			continue
		}
		for _, source := range volume.Projected.Sources {
			if source.ConfigMap != nil {
				names = append(names, source.ConfigMap.Name)
			}
		}
	}
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, source := range container.EnvFrom {
			if source.ConfigMapRef != nil {
				names = append(names, source.ConfigMapRef.Name)
			}
		}
		for _, variable := range container.Env {
			if variable.ValueFrom != nil && variable.ValueFrom.ConfigMapKeyRef != nil {
				names = append(names, variable.ValueFrom.ConfigMapKeyRef.Name)
			}
		}
	}
	return names
}
