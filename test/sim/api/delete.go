package api

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

func (s *Server) serveDelete(r Request) error {
	options := &metav1.DeleteOptions{}
	if len(r.body) > 0 {
		if err := r.decode(options); err != nil {
			return err
		}
	}
	if r.Verb == "delete" {
		return s.delete(r, options)
	}
	found, err := s.page(r)
	for _, e := range found.entries {
		r.Namespace, r.Name = e.object.GetNamespace(), e.object.GetName()
		_ = s.delete(r, options) // one that has gone meanwhile is no failure
	}
	return err
}

// delete only marks an object that has finalizers, or a pod that its kubelet must stop first.
func (s *Server) delete(r Request, options *metav1.DeleteOptions) error {
	for {
		old, err := s.existing(r)
		if err == nil {
			err = checkPreconditions(old, options.Preconditions)
		}
		if err != nil || r.DryRun || len(options.DryRun) > 0 {
			return err
		}
		var marked Object
		if grace := gracePeriod(old.object, options); grace > 0 || len(old.object.GetFinalizers()) > 0 {
			if earlier := old.object.GetDeletionGracePeriodSeconds(); earlier != nil && *earlier <= grace {
				return nil
			}
			marked = clone(old.object)
			marked.SetDeletionGracePeriodSeconds(&grace)
			marked.SetDeletionTimestamp(new(metav1.NewTime(s.now().Add(time.Duration(grace) * time.Second))))
		}
		if _, ok := s.swap(old, marked); ok {
			return nil
		}
	}
}

func checkPreconditions(e *entry, wanted *metav1.Preconditions) error {
	switch {
	case wanted == nil:
	case wanted.UID != nil && *wanted.UID != e.object.GetUID():
		return apierrors.NewConflict(e.kind.resource, e.object.GetName(),
			errors.New("the UID in the precondition does not match"))
	case wanted.ResourceVersion != nil && *wanted.ResourceVersion != e.object.GetResourceVersion():
		return apierrors.NewConflict(e.kind.resource, e.object.GetName(), errModified)
	}
	return nil
}

func gracePeriod(object Object, options *metav1.DeleteOptions) int64 {
	pod, ok := object.(*corev1.Pod)
	if !ok || pod.Spec.NodeName == "" || pod.Status.Phase == corev1.PodSucceeded ||
		pod.Status.Phase == corev1.PodFailed {
		return 0
	}
	return *cmp.Or(options.GracePeriodSeconds, pod.Spec.TerminationGracePeriodSeconds,
		new(int64(corev1.DefaultTerminationGracePeriodSeconds)))
}

func (s *Server) evict(r Request) error {
	eviction := &policyv1.Eviction{}
	if err := r.decode(eviction); err != nil {
		return err
	}
	options := cmp.Or(eviction.DeleteOptions, &metav1.DeleteOptions{})
	e, err := s.existing(r)
	if err != nil {
		return err
	}
	if pod := e.object.(*corev1.Pod); pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
		if err := s.spendBudget(pod, r.DryRun || len(options.DryRun) > 0); err != nil {
			return err
		}
	}
	return s.delete(r, options)
}

// spendBudget takes one disruption from the pod's budget. Giving it back is a controller's job.
func (s *Server) spendBudget(pod *corev1.Pod, dryRun bool) error {
	budgets := slices.DeleteFunc(Peek[*policyv1.PodDisruptionBudget](s, pod.Namespace),
		func(budget *policyv1.PodDisruptionBudget) bool {
			selection, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
			return err != nil || !selection.Matches(labels.Set(pod.Labels))
		})
	switch {
	case len(budgets) > 1:
		return apierrors.NewInternalError(errors.New(
			"this pod has more than one PodDisruptionBudget, which the eviction subresource does not support"))
	case len(budgets) == 0 || !ready(pod) && sparesUnready(budgets[0]):
		return nil
	}
	var refusal error
	Edit(s, pod.Namespace, budgets[0].Name, func(budget *policyv1.PodDisruptionBudget) {
		refusal = nil
		if budget.Status.DisruptionsAllowed <= 0 {
			refusal = budgetSpent(budget)
		} else if !dryRun {
			budget.Status.DisruptionsAllowed--
		}
	})
	return refusal
}

func ready(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	})
}

// sparesUnready reports whether a pod that is not ready may go without counting against the budget.
func sparesUnready(budget *policyv1.PodDisruptionBudget) bool {
	policy, status := budget.Spec.UnhealthyPodEvictionPolicy, budget.Status
	return policy != nil && *policy == policyv1.AlwaysAllow ||
		status.DesiredHealthy > 0 && status.CurrentHealthy >= status.DesiredHealthy
}

func budgetSpent(budget *policyv1.PodDisruptionBudget) error {
	err := apierrors.NewTooManyRequests("Cannot evict pod as it would violate the pod's disruption budget.", 0)
	err.ErrStatus.Details.Causes = []metav1.StatusCause{{
		Type: policyv1.DisruptionBudgetCause,
		Message: fmt.Sprintf("The disruption budget %s needs %d healthy pods and has %d currently",
			budget.Name, budget.Status.DesiredHealthy, budget.Status.CurrentHealthy),
	}}
	return err
}
