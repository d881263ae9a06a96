//go:build linux

package lab

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const readyTimeout = 4 * time.Minute

// awaitNode waits until the node takes pods and its own are Ready.
func (c *Cluster) awaitNode(ctx context.Context, node *Node, controlPlane bool) error {
	components := []string{"kube-proxy"}
	if controlPlane {
		components = append(components, "kube-apiserver", "kube-controller-manager", "kube-scheduler")
		if !c.record.Options.ExternalEtcd {
			components = append(components, "etcd")
		}
	}
	err := eventually(ctx, readyTimeout, node.Name, func(ctx context.Context) error {
		if err := c.checkNodeReady(ctx, node.Name); err != nil {
			return err
		}
		return c.checkPodsReady(ctx, node.Name, components)
	})
	if err == nil {
		c.log.printf("%s is Ready", node.Name)
	}
	return err
}

func (c *Cluster) awaitCoreDNS(ctx context.Context) error {
	return eventually(ctx, readyTimeout, "CoreDNS", func(ctx context.Context) error {
		deployment, err := c.client.AppsV1().Deployments(metav1.NamespaceSystem).Get(ctx, "coredns",
			metav1.GetOptions{})
		if err == nil && deployment.Status.ReadyReplicas < *deployment.Spec.Replicas {
			return fmt.Errorf("%d of its pods are Ready", deployment.Status.ReadyReplicas)
		}
		return err
	})
}

func (c *Cluster) checkNodeReady(ctx context.Context, name string) error {
	node, err := c.client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(node.Status.Conditions, func(condition corev1.NodeCondition) bool {
		return condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue
	}) {
		return errors.New("it is not Ready")
	}
	if slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Key == corev1.TaintNodeNotReady
	}) {
		return errors.New("it still has the not-ready taint")
	}
	return nil
}

func (c *Cluster) checkPodsReady(ctx context.Context, node string, components []string) error {
	pods, err := c.client.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{
		FieldSelector: "spec.nodeName=" + node,
	})
	if err != nil {
		return err
	}
	for _, component := range components {
		if !slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool {
			return strings.HasPrefix(pod.Name, component+"-") && podReady(pod)
		}) {
			return fmt.Errorf("it has no Ready %s pod", component)
		}
	}
	return nil
}

func podReady(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	})
}
