package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kube"
)

// AllNodes lists every node, sorted by name. To stay small they lack managedFields, and all images but pause images.
func AllNodes(ctx context.Context, client kubernetes.Interface) ([]*Node, error) {
	var nodes []*Node
	err := kube.Each(ctx, client.CoreV1().Nodes().List, metav1.ListOptions{}, func(node *corev1.Node) {
		nodes = append(nodes, NodeOf(slim(node)))
	})
	if err != nil {
		return nil, fmt.Errorf("listing the nodes: %w", err)
	}
	awaitStartingKubelets(ctx, client, nodes)
	slices.SortFunc(nodes, func(a, b *Node) int { return strings.Compare(a.Name, b.Name) })
	return nodes, nil
}

// slim returns a copy, so that the rest of its page can be freed.
func slim(node *corev1.Node) *corev1.Node {
	var pause []corev1.ContainerImage
	for _, image := range node.Status.Images {
		if slices.ContainsFunc(image.Names, host.IsPauseImage) {
			pause = append(pause, image)
		}
	}
	node.ManagedFields, node.Status.Images = nil, pause
	return new(*node)
}

// Current reads a node again, as AllNodes gives it.
func Current(ctx context.Context, client kubernetes.Interface, name string) (*Node, error) {
	object, err := kube.Get(ctx, client.CoreV1().Nodes(), name)
	if err != nil {
		return nil, fmt.Errorf("reading Node %s: %w", name, err)
	}
	node := NodeOf(slim(object))
	awaitStartingKubelets(ctx, client, []*Node{node})
	return node, nil
}

// AddWorkers adds every node that Observe has left out.
func (s *State) AddWorkers(ctx context.Context, client kubernetes.Interface) error {
	all, err := AllNodes(ctx, client)
	for _, node := range all {
		if s.Nodes[node.Name] == nil {
			s.Nodes[node.Name] = node
		}
	}
	return err
}
