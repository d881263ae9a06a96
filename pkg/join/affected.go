package join

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/cpjoin/cpjoin/internal/retry"
)

// findAffected lists the workloads that will feel the node's new taint and label.
func (c *candidate) findAffected(ctx context.Context) error {
	core := c.session.Client.CoreV1()
	pods, err := retry.Value(ctx, func(ctx context.Context) (*corev1.PodList, error) {
		return core.Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", c.name).String()})
	})
	if err != nil {
		return fmt.Errorf("listing the pods on %s: %w", c.name, err)
	}
	running := slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	})
	if taint := c.record.Marks.Taint; taint != nil {
		c.result.IntolerantPods = intolerant(running, *taint)
	}
	if !slices.Contains(c.record.Marks.Labels, corev1.LabelNodeExcludeBalancers) {
		return nil
	}
	for options := (metav1.ListOptions{Limit: 500}); ; {
		services, err := retry.Value(ctx, func(ctx context.Context) (*corev1.ServiceList, error) {
			return core.Services(metav1.NamespaceAll).List(ctx, options)
		})
		if err != nil {
			return fmt.Errorf("listing services: %w", err)
		}
		c.result.LoadBalancers = append(c.result.LoadBalancers, balancersThrough(services.Items, running)...)
		if options.Continue = services.Continue; options.Continue == "" {
			return nil
		}
	}
}

func intolerant(pods []corev1.Pod, taint corev1.Taint) []string {
	var names []string
	for _, pod := range pods {
		tolerates := slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
			return (t.Key == "" || t.Key == taint.Key) && (t.Effect == "" || t.Effect == taint.Effect) &&
				(t.Operator == corev1.TolerationOpExists || t.Value == taint.Value)
		})
		if !tolerates && pod.Annotations[corev1.MirrorPodAnnotationKey] == "" {
			names = append(names, pod.Namespace+"/"+pod.Name)
		}
	}
	return names
}

// balancersThrough returns the LoadBalancer services that send traffic to a node with these pods.
func balancersThrough(services []corev1.Service, pods []corev1.Pod) []LoadBalancer {
	var affected []LoadBalancer
	for _, service := range services {
		if service.Spec.Type != corev1.ServiceTypeLoadBalancer {
			continue
		}
		local := service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
		servedHere := len(service.Spec.Selector) > 0 && slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
			return pod.Namespace == service.Namespace && labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(pod.Labels))
		})
		if !local || servedHere {
			affected = append(affected, LoadBalancer{Service: service.Namespace + "/" + service.Name, LosesPods: local})
		}
	}
	return affected
}
