package join

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/cpjoin/cpjoin/pkg/cluster"
)

// remaining lists the Ready nodes that this command leaves as they are.
func (j *job) remaining() []*cluster.Node {
	return slices.DeleteFunc(slices.Clone(j.nodes), func(node *cluster.Node) bool {
		return !node.Ready() || j.promotes(node.Name)
	})
}

func repels(taint corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }

func takesAnyPod(node *cluster.Node) bool {
	return !node.RunsWindows() && !node.Object.Spec.Unschedulable &&
		!slices.ContainsFunc(node.Object.Spec.Taints, repels)
}

// withholdTaint leaves the last nodes that take ordinary pods untainted. An interrupted promotion keeps its choice.
func (c *candidate) withholdTaint() {
	taint := c.record.Added.Taint
	if taint == nil || !repels(*taint) || c.resumed || c.job.options.Taint ||
		slices.ContainsFunc(c.job.remaining(), takesAnyPod) {
		return
	}
	// A node that is set aside by a taint of the admin's took no ordinary pod before either. A cordon passes.
	if slices.ContainsFunc(c.Object.Spec.Taints, func(own corev1.Taint) bool {
		return repels(own) && own.Key != corev1.TaintNodeUnschedulable
	}) {
		return
	}
	c.record.Added.Taint = nil
	c.result.Withheld = append(c.result.Withheld,
		Withheld{
			Mark: "the taint " + taint.ToString(), Reason: "no node would be left to schedule on", Flag: "--taint",
		})
}

// withholdExclusion keeps the node in the load balancers if one of the services that use it would have no other.
func (c *candidate) withholdExclusion(ctx context.Context, services []corev1.Service) (bool, error) {
	if c.resumed || c.job.options.ExcludeFromBalancers {
		return false, nil
	}
	balanced := slices.DeleteFunc(c.job.remaining(), func(node *cluster.Node) bool {
		return node.HasLabel(corev1.LabelNodeExcludeBalancers)
	})
	for _, service := range services {
		served := len(balanced) > 0
		if served && isLocal(&service) {
			pods, err := c.livePods(ctx, service.Namespace, metav1.ListOptions{
				LabelSelector: labels.SelectorFromSet(service.Spec.Selector).String(),
			})
			if err != nil {
				return false, err
			}
			served = slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
				return cluster.PodReady(&pod) &&
					slices.ContainsFunc(balanced, func(node *cluster.Node) bool {
						return node.Name == pod.Spec.NodeName
					})
			})
		}
		if !served {
			c.record.Added.Labels = slices.DeleteFunc(c.record.Added.Labels, func(label string) bool {
				return label == corev1.LabelNodeExcludeBalancers
			})
			c.result.Withheld = append(c.result.Withheld, Withheld{
				Mark: "the label " + corev1.LabelNodeExcludeBalancers, Flag: "--exclude-from-load-balancers",
				Reason: fmt.Sprintf("the load balancer of service %s/%s would be left with no node",
					service.Namespace, service.Name),
			})
			return true, nil
		}
	}
	return false, nil
}
