package drain

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const helmRelease = "meta.helm.sh/release-name"

// builtInGroups hold the controllers of pods that come with Kubernetes. None of them touches a budget.
var builtInGroups = []string{"", "apps", "batch"}

// operated reports a budget that a program keeps, and may lift once the node is cordoned or its data is safe.
// CloudNativePG and Rook own theirs. Longhorn's shows only in the kind of its pod's controller.
func (b budget) operated(pod *corev1.Pod) bool {
	if len(b.OwnerReferences) > 0 {
		return true
	}
	controller := metav1.GetControllerOf(pod)
	return controller != nil && b.Annotations[helmRelease] == "" &&
		!slices.Contains(builtInGroups, schema.FromAPIVersionAndKind(controller.APIVersion, controller.Kind).Group)
}

// lasting returns the budgets that no operator may lift.
func lasting(covering []budget, pod *corev1.Pod) []budget {
	return slices.DeleteFunc(slices.Clone(covering), func(b budget) bool { return b.operated(pod) })
}
