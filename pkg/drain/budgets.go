package drain

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kube"
)

type budget struct {
	*policyv1.PodDisruptionBudget
	selector labels.Selector
}

// budgets is keyed by namespace.
type budgets map[string][]budget

func readBudgets(ctx context.Context, client kubernetes.Interface, namespace string) (budgets, error) {
	all := budgets{}
	err := kube.Each(ctx, client.PolicyV1().PodDisruptionBudgets(namespace).List, metav1.ListOptions{},
		func(object *policyv1.PodDisruptionBudget) {
			// To the API server too, an invalid selector matches nothing.
			if selector, err := metav1.LabelSelectorAsSelector(object.Spec.Selector); err == nil {
				all[object.Namespace] = append(all[object.Namespace], budget{object, selector})
			}
		})
	return all, err
}

func (b budgets) covering(pod *corev1.Pod) []budget {
	var covering []budget
	for _, budget := range b[pod.Namespace] {
		if budget.selector.Matches(labels.Set(pod.Labels)) {
			covering = append(covering, budget)
		}
	}
	return covering
}

func budgetNames(list []budget) string {
	var names []string
	for _, budget := range list {
		names = append(names, nameOf(budget))
	}
	slices.Sort(names)
	return strings.Join(names, " and ")
}

// objections foretells the eviction API's answer.
func (b budgets) objections(pod *corev1.Pod) []reason {
	covering := b.covering(pod)
	if len(covering) == 0 || pod.Status.Phase == corev1.PodPending {
		return nil
	}
	fixed := lasting(covering, pod)
	if len(fixed) == len(covering) {
		return objectionsOf(covering, pod)
	}
	// Only what would still hold the pod once its operator has let go can block.
	if reasons := objectionsOf(fixed, pod); len(reasons) > 0 || len(objectionsOf(covering, pod)) == 0 {
		return reasons
	}
	return []reason{{passing: true,
		why: "PodDisruptionBudget " + budgetNames(covering) + " allows no eviction until an operator lifts it",
		cure: "nothing, if the operator does that once the node is cordoned; " +
			"the drain waits for it until --drain-timeout"}}
}

// objectionsOf returns why the budgets that cover a pod would refuse its eviction, as they are now.
func objectionsOf(covering []budget, pod *corev1.Pod) []reason {
	if len(covering) == 0 {
		return nil
	}
	budget, name := covering[0], budgetNames(covering)
	switch status := budget.Status; {
	case len(covering) > 1:
		return []reason{
			{why: "PodDisruptionBudgets " + name + " overlap, and Kubernetes evicts no pod that has more than one",
				cure: "delete one of them, or narrow its selector"},
		}
	case status.DisruptionsAllowed > 0, !cluster.PodReady(pod) && budget.releasesUnreadyPods():
		return nil
	case budget.neverAllows(pod):
		return []reason{{why: "PodDisruptionBudget " + name + " allows no eviction even when all its pods are healthy",
			cure: "add a replica, or relax the PodDisruptionBudget; if something lifts it once the node is cordoned, " +
				"pass --ignore-checks=" +
				string(check.DrainBlocked) + "; --no-drain leaves the pods running instead"}}
	default:
		detail := fmt.Sprintf("it needs %d healthy pods and has %d", status.DesiredHealthy, status.CurrentHealthy)
		if condition := meta.FindStatusCondition(status.Conditions,
			policyv1.DisruptionAllowedCondition); condition != nil && condition.Reason == policyv1.SyncFailedReason {
			detail = condition.Message
		}
		return []reason{
			{passing: true, why: fmt.Sprintf("PodDisruptionBudget %s allows no eviction right now (%s)", name, detail),
				cure: "make its pods healthy; the drain waits for that until --drain-timeout"},
		}
	}
}

func (b budget) releasesUnreadyPods() bool {
	policy := b.Spec.UnhealthyPodEvictionPolicy
	return policy != nil && *policy == policyv1.AlwaysAllow ||
		b.Status.DesiredHealthy > 0 && b.Status.CurrentHealthy >= b.Status.DesiredHealthy
}

func (b budget) neverAllows(pod *corev1.Pod) bool {
	spec, expected := b.Spec, int(b.Status.ExpectedPods)
	switch {
	case spec.MaxUnavailable == nil && spec.MinAvailable == nil,
		spec.MaxUnavailable != nil && scaled(spec.MaxUnavailable, 100) == 0:
		return true
	case expected == 0:
		// Only a plain minAvailable works without a controller that says how many pods there should be.
		return metav1.GetControllerOf(pod) == nil &&
			(spec.MinAvailable == nil || spec.MinAvailable.Type == intstr.String)
	}
	return spec.MinAvailable != nil && scaled(spec.MinAvailable, expected) >= expected
}

func scaled(value *intstr.IntOrString, total int) int {
	number, _ := intstr.GetScaledValueFromIntOrPercent(value, total, true) // the API server has validated it
	return number
}
